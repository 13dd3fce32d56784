package packed

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/errs"
)

// filter reads only the filter's columns, so that the others are fetched only
// for the rows that pass.
func (s *scan) filter(ctx context.Context, t task) (arrow.RecordBatch, []task, error) {
	w, err := s.window(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	w.prefetch(ctx, s.FilterColumns, true)
	rows, err := w.trim(ctx, s.Filter, s.FilterColumns)
	if err != nil || rows.Len() == 0 {
		return nil, nil, err
	}
	w.rows, w.order, t.layers = rows, nil, w.layers
	size, err := w.size(ctx, s.FilterColumns)
	if err != nil {
		return nil, nil, err
	}
	if n := s.parts(size); n > 1 && rows.Len() > 1 {
		return nil, t.keep(rows).split(n), nil
	}
	p := &passed{window: w, columns: s.FilterColumns, values: make([]arrow.Array, len(s.FilterColumns))}
	defer arrays.Release(p.values)
	err = w.Table.Wave(len(p.values), func(i int) (err error) {
		p.values[i], err = w.read(ctx, s.FilterColumns[i])
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	room := buffers.Dirty(4 * (rows.Len() + 64))
	defer room.Release()
	p.slots, err = s.Filter.Select(p.values, rows.Len(), arrow.GetData[int32](room.Bytes())[:0])
	if t.holes != nil && errors.Is(err, errs.ErrInvalid) { // The row at fault may be a hole.
		t.rows, t.holes = rowsOf(roaring64.AndNot(rows.Bitmap(), t.holes)), nil
		return nil, []task{t}, nil
	} else if err != nil {
		return nil, nil, err
	}
	if s.Rough && t.take == nil && len(p.slots) > rows.Len()/4 && (t.holes == nil || rows.Len() == t.rows.Len()) {
		// Picking out so many small rows would cost more than it spares the caller.
		const smallRow = 256
		if size, err := w.size(ctx, s.Columns); err == nil && size <= smallRow*rows.Len() {
			t.rows, t.filtered = rows, true
			return s.fetch(ctx, t)
		}
	}
	if t.holes != nil {
		p.drop(IDs(t.holes))
	}
	if t.take == nil && len(p.slots) > 0 && p.yields(s.Columns) {
		return s.batch(ctx, len(p.slots), p.read, func() task { return t.passing(p) })
	}
	return s.fetch(ctx, t.passing(p))
}

// passing returns the task's rows that passed.
func (t task) passing(p *passed) task {
	t.filtered, t.holes = true, nil
	return t.keep(p.window.rows.pick(p.slots))
}

// passed is the outcome of a filter on a window.
type passed struct {
	window  *window
	columns []Column
	values  []arrow.Array
	slots   []int32
}

// drop removes some rows, given in ascending order.
func (p *passed) drop(ids []int64) {
	p.slots = slices.DeleteFunc(p.slots, func(slot int32) bool {
		id := p.window.rows.At(int(slot))
		for len(ids) > 0 && ids[0] < id {
			ids = ids[1:]
		}
		return len(ids) > 0 && ids[0] == id
	})
}

func (p *passed) held(c Column) int {
	return slices.IndexFunc(p.columns, func(o Column) bool { return o.ID == c.ID && c.ID != 0 })
}

// yields reports whether the columns are best taken from the whole window: each is
// read already, or so narrow that the rows which passed touch all its pages anyway.
func (p *passed) yields(columns []Column) bool {
	width := 0
	for _, c := range columns {
		narrow := arrays.Width(c.Plain) > 0 && arrays.Width(c.Plain) <= 16 && len(p.slots) >= p.window.rows.Len()/256
		if width += arrays.Width(c.Plain); !narrow && p.held(c) < 0 {
			return false
		}
	}
	return parts(width*len(p.slots), batchBytes) == 1
}

func (p *passed) read(ctx context.Context, c Column) (values arrow.Array, err error) {
	if i := p.held(c); i >= 0 {
		values = p.values[i]
		values.Retain()
	} else if values, err = p.window.read(ctx, c); err != nil {
		return nil, err
	}
	if len(p.slots) == values.Len() {
		return values, nil
	}
	defer values.Release()
	return arrays.Take(values.Data(), p.slots), nil
}
