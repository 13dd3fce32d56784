package sql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
)

// A query runs in DuckDB on behalf of a statement.
type query struct {
	duck.Query
	session   *Session
	statement *statement.Statement
	// start is where its text stands in the statement's, or -1 if it was put together.
	start int
}

// compose returns a query whose text is made of a statement's fragments.
func (s *Session) compose(ctx context.Context, st *statement.Statement, text string, parameters arrow.RecordBatch) *query {
	open := func(name []string) (duck.Table, error) { return s.open(ctx, name) }
	search := func(table string, arguments []duck.Argument) (duck.Table, error) {
		return s.search(ctx, table, arguments)
	}
	if !st.With.Empty() {
		text = fmt.Sprintf("%s FROM (%s)", st.With, text)
	}
	return &query{duck.Query{Text: text, Parameters: parameters, Table: open, Search: search}, s, st, -1}
}

// part returns a query that is a statement's only fragment, if it can as it was written.
func (s *Session) part(ctx context.Context, st *statement.Statement, f statement.Fragment, parameters arrow.RecordBatch) *query {
	if !st.With.Empty() {
		return s.compose(ctx, st, f.String(), parameters)
	}
	start, end := f.Span()
	q := s.compose(ctx, st, st.Text[start:end], parameters)
	q.start = start
	return q
}

// limited returns a context that ends at the time limit.
func (s *Service) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.timeout,
		fmt.Errorf("the query has run for %s, which is this server's limit (--sql-timeout): %w", s.timeout, context.DeadlineExceeded))
}

func (q *query) outline(ctx context.Context) (duck.Description, error) {
	limited, cancel := q.session.limited(ctx)
	defer cancel()
	d, err := q.session.duck.Describe(limited, q.Query)
	return d, q.point(ctx, err)
}

// A description is a query's schema, for as long as its tables have theirs.
type description struct {
	schema *arrow.Schema
	names  [][]string
	tables []*arrow.Schema
}

// describe remembers its answer, since a driver asks when it prepares and again when it plans.
func (q *query) describe(ctx context.Context) (*arrow.Schema, error) {
	type key struct {
		text    string
		explain bool
	}
	k, open := key{q.Text, q.Explain}, q.Table
	d, known := cache.Get[description](q.session.described, k)
	known = known && q.Parameters == nil && slices.EqualFunc(d.names, d.tables, func(name []string, then *arrow.Schema) bool {
		t, err := open(name)
		return err == nil && t.Schema().Equal(then)
	})
	if known {
		return q.shown(d.schema)
	}
	var fresh description
	watched, size := *q, len(q.Text)
	watched.Table = func(name []string) (duck.Table, error) {
		t, err := open(name)
		if err == nil {
			fresh.names, fresh.tables, size = append(fresh.names, name), append(fresh.tables, t.Schema()), size+200*t.Schema().NumFields()
		}
		return t, err
	}
	lasting := q.Parameters == nil
	watched.Search = func(table string, arguments []duck.Argument) (duck.Table, error) {
		lasting = false
		return q.Search(table, arguments)
	}
	outline, err := watched.outline(ctx)
	if err != nil {
		return nil, err
	}
	if fresh.schema = outline.Schema; lasting {
		q.session.described.Put(k, fresh, size+200*fresh.schema.NumFields())
	}
	return q.shown(fresh.schema)
}

// shown returns the schema in which DuckDB's result is passed on.
func (q *query) shown(schema *arrow.Schema) (*arrow.Schema, error) {
	for _, field := range schema.Fields() {
		if _, err := cast.Plain(field.Type); err != nil {
			return nil, fmt.Errorf("cast column %q to another type: %w", field.Name, err)
		}
	}
	var stamp *arrow.Metadata
	if tables := slices.Compact(slices.Collect(maps.Values(q.session.opened))); len(tables) == 1 {
		stamp = tables[0].stamp()
	}
	return shownSchema(schema.Fields(), stamp), nil
}

const (
	duckRows   = 8192
	batchBytes = 1 << 20
)

func (q *query) read(ctx context.Context) (array.RecordReader, error) {
	limited, cancel := q.session.limited(ctx)
	raw, err := q.session.duck.Run(limited, q.Query, duckRows)
	if err != nil {
		cancel()
		return nil, q.point(ctx, err)
	}
	end := func() { raw.Release(); cancel() }
	schema, err := q.shown(raw.Schema())
	if err != nil {
		end()
		return nil, err
	}
	return cut(arrays.NewReader(schema, func() (arrow.RecordBatch, error) {
		if !raw.Next() {
			return nil, q.point(ctx, raw.Err())
		}
		return convert(raw.RecordBatch(), schema, nil)
	}, end), batchBytes, own), nil
}

// own copies values out of DuckDB's memory, which the collector would not free.
func own(values arrow.Array, start, end int) arrow.Array {
	copied := arrays.Copy(values, start, end)
	scrub(copied.Data(), nil)
	return copied
}

// scrub clears the bytes under nulls, where DuckDB leaves what an earlier query wrote.
// Value i is also null if hidden says so.
func scrub(d arrow.ArrayData, hidden func(i int) bool) {
	null := hidden
	if d.NullN() > 0 && d.DataType().ID() != arrow.NULL {
		validity := arrays.Bytes(d, 0)
		null = func(i int) bool { return validity[i/8]>>(i%8)&1 == 0 || hidden != nil && hidden(i) }
	}
	switch dt := d.DataType().(type) {
	case *arrow.FixedSizeListType:
		if n := int(dt.Len()); null != nil {
			scrub(d.Children()[0], func(i int) bool { return null(i / n) })
			return
		}
	case *arrow.StructType:
		for _, child := range d.Children() {
			scrub(child, null)
		}
		return
	case arrow.FixedWidthDataType:
		for i, width := 0, dt.BitWidth()/8; null != nil && width > 0 && i < d.Len(); i++ {
			if null(i) {
				clear(arrays.Bytes(d, 1)[i*width:][:width])
			}
		}
	}
	for _, child := range d.Children() {
		scrub(child, nil)
	}
}

// point adds to DuckDB's error the place in the statement that it is about.
func (q *query) point(ctx context.Context, err error) error {
	e, ok := errors.AsType[*duck.Error](err)
	if !ok {
		return err
	}
	text, start := q.statement.Text, q.start
	if start < 0 && e.Syntax {
		if original, ok := errors.AsType[*duck.Error](q.session.duck.Parse(ctx, text)); ok {
			e, start = original, 0
		}
	}
	switch {
	case e.Kind == nil:
		return fmt.Errorf("DuckDB failed: %.500s", e.Message)
	case e.Offset < 0 || start < 0 || !errors.Is(e, errs.ErrInvalid):
		return e
	}
	e.Message = statement.Point(text, start+e.Offset, e.Message)
	return e
}
