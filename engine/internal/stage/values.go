package stage

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// Convert casts values for a column, with errors that name it and count rows
// from first.
func Convert(values arrow.Array, to arrow.DataType, name string, first int64) (arrow.Array, error) {
	if typeless(values.DataType()) && values.NullN() == values.Len() {
		return arrays.Nulls(to, values.Len()), nil
	}
	converted, err := cast.To(values, to)
	return converted, located(err, name, first)
}

func located(err error, name string, first int64) error {
	if rowErr, ok := errors.AsType[*cast.RowError](err); ok {
		return errs.Invalid("column %q, row %d: %s", name, first+int64(rowErr.Row), rowErr.Cause)
	} else if err != nil {
		return fmt.Errorf("column %q: %w", name, err)
	}
	return nil
}

// convert returns the plain values to store, having checked that the column can
// give them back. The values start at position first.
func (w *Writer) convert(c *column, sent arrow.Array, first int64) (arrow.Array, error) {
	plain, err := Convert(sent, c.plain, c.Name, first)
	if err != nil {
		return nil, err
	}
	if err = w.checkCategories(c, sent, plain, first); err == nil {
		err = w.noteNulls(c, plain, first)
	}
	if err != nil {
		plain.Release()
		return nil, err
	}
	return plain, nil
}

func (w *Writer) noteNulls(c *column, values arrow.Array, first int64) error {
	if values.NullN() == 0 || c.field.Nullable && w.Mode == manifest.Backfill {
		return nil
	}
	for i := range values.Len() {
		if values.IsValid(i) && values.DataType().ID() != arrow.NULL {
			continue
		}
		if !c.field.Nullable {
			return errs.Invalid("column %q, row %d: null in a column that is not nullable", c.Name, first+int64(i))
		}
		c.nulls.Add(uint64(first) + uint64(i))
	}
	return nil
}

// checkCategories holds an ordered dictionary to one list of values, since their
// order is part of what they mean. The first list sent becomes the column's.
func (w *Writer) checkCategories(c *column, sent, plain arrow.Array, first int64) (err error) {
	dt, ok := c.field.Type.(*arrow.DictionaryType)
	if !ok || !dt.Ordered || plain.NullN() == plain.Len() {
		return nil
	}
	var offered arrow.Array
	if d, ok := sent.(*array.Dictionary); ok && d.DataType().(*arrow.DictionaryType).Ordered {
		if offered, err = Convert(d.Dictionary(), c.plain, c.Name, 0); err != nil {
			return err
		}
		defer offered.Release()
	}
	switch {
	case c.categories != nil:
	case !c.Categories.IsZero():
		c.categories, err = packed.Categories(w.view.Table.Source(w.ctx), c.Categories)
	case offered != nil:
		offered.Retain()
		c.categories = offered
		c.Categories, err = storeCategories(w.sidecar, offered)
	default:
		err = errs.Invalid("column %q has ordered categories, but none yet: send an ordered dictionary first", c.Name)
	}
	if err != nil {
		return err
	}
	encoded, err := cast.WithCategories(plain, dt, c.categories)
	if err != nil {
		return located(err, c.Name, first)
	}
	encoded.Release()
	if offered != nil && !inOrder(offered, dt, c.categories) {
		return errs.Invalid("column %q has the ordered categories %.300s, but was sent %.300s", c.Name, c.categories, offered)
	}
	return nil
}

// inOrder reports whether offered is some of the categories, in their order.
func inOrder(offered arrow.Array, dt *arrow.DictionaryType, categories arrow.Array) bool {
	encoded, err := cast.WithCategories(offered, dt, categories)
	if err != nil {
		return false
	}
	defer encoded.Release()
	ranks := encoded.(*array.Dictionary)
	for i := 1; i < ranks.Len(); i++ {
		if ranks.GetValueIndex(i) < ranks.GetValueIndex(i-1) {
			return false
		}
	}
	return true
}

func storeCategories(sink manifest.Sink, values arrow.Array) (manifest.Blob, error) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "category", Type: values.DataType(), Nullable: true}}, nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{values}, int64(values.Len()))
	defer batch.Release()
	var out bytes.Buffer
	stream := ipc.NewWriter(&out, ipc.WithSchema(schema))
	if err := errors.Join(stream.Write(batch), stream.Close()); err != nil {
		return manifest.Blob{}, err
	}
	return sink.Add(out.Bytes())
}
