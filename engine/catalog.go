package engine

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr"
	"example.com/grebe/manifest"
)

const producerPrefix = "_producer."

// A catalog finds the columns that a query can name, stored or computed.
type catalog struct {
	view    packed.View
	changes *changes // nil unless the query asks for them
}

func (c catalog) column(name string) (packed.Column, error) {
	stored, isProducer := strings.CutPrefix(name, producerPrefix)
	switch {
	case name == manifest.RowIDColumn:
		return packed.RowID, nil
	case name == changeField.Name && c.changes != nil:
		return computed(changeField, c.changes.kinds), nil
	case name == columnsField.Name && c.changes != nil:
		return computed(columnsField, c.changes.columns), nil
	}
	at, err := c.view.State.Lookup(stored)
	if err != nil {
		return packed.Column{}, err
	}
	column := c.view.Column(at)
	if isProducer {
		made := computed(producerField(stored), func(ctx context.Context, rows packed.Rows) (arrow.Array, error) {
			return c.producers(ctx, column.ID, rows)
		})
		made.About = column.ID
		return made, nil
	}
	column.Field.Nullable = column.Field.Nullable || c.changes != nil
	return column, nil
}

func computed(field arrow.Field, compute func(context.Context, packed.Rows) (arrow.Array, error)) packed.Column {
	return packed.Column{Field: field, Plain: field.Type, Compute: compute}
}

func (c catalog) project(names []string) ([]packed.Column, error) {
	if names == nil && c.changes != nil {
		names = []string{manifest.RowIDColumn, changeField.Name, columnsField.Name}
	}
	var columns []packed.Column
	if names == nil {
		for at := range c.view.State.Columns {
			columns = append(columns, c.view.Column(at))
		}
	}
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		column, err := c.column(name)
		if err != nil {
			return nil, err
		} else if seen[name] {
			return nil, errs.Invalid("column %q is asked for twice", name)
		}
		columns, seen[name] = append(columns, column), true
	}
	return columns, nil
}

// filter compiles a filter, and returns the columns that it reads.
func (c catalog) filter(ctx context.Context, text string) (*expr.Filter, []packed.Column, error) {
	type key struct {
		table   *arrow.Schema
		changes bool
	}
	k := key{c.view.State.Schema.Schema, c.changes != nil}
	schema, _ := cache.Load(ctx, c.view.Table.Metadata, k, func(context.Context) (*arrow.Schema, int, error) {
		var fields []arrow.Field
		for at := range c.view.State.Columns {
			field := c.view.Column(at).AsPlain().Field
			fields = append(fields, field, producerField(field.Name))
		}
		if fields = append(fields, packed.RowID.Field); k.changes {
			fields = append(fields, changeField, columnsField)
		}
		return arrow.NewSchema(fields, nil), 400 * len(fields), nil
	})
	filter, err := expr.Compile(text, schema)
	if err != nil {
		return nil, nil, err
	}
	columns := make([]packed.Column, len(filter.Columns()))
	for i, index := range filter.Columns() {
		if columns[i], err = c.column(schema.Field(index).Name); err != nil {
			return nil, nil, err
		}
	}
	return filter, columns, nil
}

func producerField(column string) arrow.Field {
	return arrow.Field{Name: producerPrefix + column, Type: arrow.BinaryTypes.String, Nullable: true}
}

// producers returns what made each row's cell; null if nothing or nobody said.
func (c catalog) producers(ctx context.Context, field manifest.FieldID, rows packed.Rows) (arrow.Array, error) {
	live := rows.Bitmap()
	if c.changes != nil {
		live.AndNot(c.changes.deleted)
	}
	byProducer, err := c.view.State.Producers(c.view.Table.Source(ctx), field, live)
	if err != nil {
		return nil, err
	}
	names, valid := make([]string, rows.Len()), make([]bool, rows.Len())
	for name, made := range byProducer {
		for _, id := range packed.IDs(made) {
			slot := rows.Slot(id)
			names[slot], valid[slot] = name, name != ""
		}
	}
	b := array.NewStringBuilder(memory.DefaultAllocator)
	defer b.Release()
	b.AppendValues(names, valid)
	return b.NewArray(), nil
}
