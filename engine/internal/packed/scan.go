package packed

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/expr"
	"example.com/grebe/manifest"
)

const (
	// windowRows is the most row IDs that one task looks at.
	windowRows = 1 << 16
	// batchBytes is what a batch is cut to. It is cut if it has twice that.
	batchBytes = 1 << 20
)

// A Scan says what to read.
type Scan struct {
	Schema  *arrow.Schema // of the result; if nil, that of the columns
	Columns []Column

	// The rows are those in Take, in that order, if it is not nil. They must be
	// live. Otherwise they are those in Set, or if that is nil
	// the live ones in Ranges.
	Take   []int64
	Set    *manifest.Bitmap
	Ranges []manifest.Range
	// Narrow, if set, returns those of some rows that are wanted.
	Narrow func(ctx context.Context, rows *manifest.Bitmap) (*manifest.Bitmap, error)
	// Hidden rows read as null in every stored column.
	Hidden *manifest.Bitmap

	Filter        *expr.Filter
	FilterColumns []Column
	// Limit, if positive, is the most rows to return.
	Limit int64
}

// A task is a stretch of the result. Running it gives a batch, or smaller tasks.
type task struct {
	take []int64 // if not nil, stands in for rows
	rows Rows
	// some, if not nil, holds those of the rows that are wanted.
	some *manifest.Bitmap
	// narrowed and filtered say which steps the rows have been through.
	narrowed, filtered bool
}

type scan struct {
	Scan
	view View
}

// tasks returns a function that yields the top-level tasks in order.
func (s *scan) tasks(ctx context.Context) (func() (task, bool), error) {
	if s.Take != nil {
		// Cutting by what is known without a plan saves planning twice.
		width := 8
		for _, c := range s.Columns {
			width += arrays.Width(c.Plain)
		}
		left := s.Take
		step := min(len(left)/max(parts(len(left)*width), 1)+1, windowRows)
		return func() (task, bool) {
			t := task{take: left[:min(step, len(left))]}
			left = left[len(t.take):]
			return t, len(t.take) > 0
		}, nil
	}
	set, err := s.view.RowsOf(ctx, s.Scan)
	if err != nil {
		return nil, err
	}
	rows := set.Iterator()
	return func() (task, bool) {
		if !rows.HasNext() {
			return task{}, false
		}
		start := int64(rows.PeekNext())
		window := manifest.Range{Start: start, End: (start/windowRows + 1) * windowRows}
		rows.AdvanceIfNeeded(uint64(window.End))
		return task{some: roaring64.And(window.Bitmap(), set)}, true
	}, nil
}

// RowsOf returns the rows that a scan starts from, unless it is a take.
func (v View) RowsOf(ctx context.Context, s Scan) (*manifest.Bitmap, error) {
	if s.Set != nil {
		return s.Set, nil
	}
	deleted, err := v.Deleted(ctx)
	if err != nil {
		return nil, err
	}
	set := BitmapOfRanges(s.Ranges, v.State.NextRow)
	set.AndNot(deleted)
	return set, nil
}

// parts returns how many batches some bytes should make.
func parts(bytes int) int {
	if bytes <= 2*batchBytes {
		return 1
	}
	return (bytes + batchBytes - 1) / batchBytes
}

func (t task) length() int {
	if t.take != nil {
		return len(t.take)
	}
	return t.rows.Len()
}

func (t task) slice(from, to int) task {
	if t.take != nil {
		t.take = t.take[from:to]
	} else {
		t.rows = t.rows.slice(from, to)
	}
	return t
}

func (t task) split(parts int) []task {
	n := t.length()
	tasks := make([]task, min(parts, n))
	for i := range tasks {
		tasks[i] = t.slice(i*n/len(tasks), (i+1)*n/len(tasks))
	}
	return tasks
}

// keep narrows the task to some of its rows.
func (t task) keep(rows Rows) task {
	if t.rows = rows; t.take != nil {
		t.take = slices.DeleteFunc(slices.Clone(t.take), func(id int64) bool {
			slot := rows.Slot(id)
			return slot == rows.Len() || rows.At(slot) != id
		})
	}
	return t
}

func (s *scan) run(ctx context.Context, t task) (arrow.RecordBatch, []task, error) {
	if s.Narrow != nil && !t.narrowed {
		if t.take != nil {
			t.some = BitmapOf(t.take)
		}
		var err error
		if t.some, err = s.Narrow(ctx, t.some); err != nil {
			return nil, nil, err
		}
	}
	if t.narrowed = true; t.some != nil {
		t = t.keep(rowsOf(t.some))
		t.some = nil
	}
	if s.Filter != nil && !t.filtered && t.length() > 0 {
		return s.filter(ctx, t)
	}
	return s.fetch(ctx, t, nil)
}

func (s *scan) window(ctx context.Context, t task) (*window, error) {
	var order []int32
	if t.take != nil {
		t.rows, order = sorted(t.take)
	}
	w, err := s.view.newWindow(ctx, t.rows, order)
	w.hidden = s.Hidden
	return w, err
}

// filter reads only the filter's columns, so that the others are fetched only
// for the rows that pass.
func (s *scan) filter(ctx context.Context, t task) (arrow.RecordBatch, []task, error) {
	w, err := s.window(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	rows, err := w.trim(ctx, s.Filter, s.FilterColumns)
	if err != nil || rows.Len() == 0 {
		return nil, nil, err
	}
	w = w.narrowed(rows)
	size, err := w.size(ctx, s.FilterColumns)
	if err != nil {
		return nil, nil, err
	}
	if n := parts(size); n > 1 && rows.Len() > 1 {
		return nil, t.keep(rows).split(n), nil
	}
	passed := &passed{columns: s.FilterColumns, values: make([]arrow.Array, len(s.FilterColumns))}
	defer arrays.Release(passed.values)
	for i, c := range s.FilterColumns {
		if passed.values[i], err = w.read(ctx, c); err != nil {
			return nil, nil, err
		}
	}
	room := buffers.Dirty(4 * (rows.Len() + 64))
	defer room.Release()
	if passed.slots, err = s.Filter.Select(passed.values, rows.Len(), arrow.GetData[int32](room.Bytes())[:0]); err != nil {
		return nil, nil, err
	}
	if t, t.filtered = t.keep(rows.pick(passed.slots)), true; t.take != nil {
		passed = nil
	}
	return s.fetch(ctx, t, passed)
}

// passed is what a filter has read, which need not be read again.
type passed struct {
	columns []Column
	values  []arrow.Array
	slots   []int32
	runs    []arrays.Run
}

// take returns the column's values in the rows that passed, or nil if the filter
// did not read it.
func (p *passed) take(c Column, n int) arrow.Array {
	if p == nil || c.ID == 0 {
		return nil
	}
	i := slices.IndexFunc(p.columns, func(o Column) bool { return o.ID == c.ID })
	if i < 0 {
		return nil
	}
	if n == p.values[i].Len() {
		p.values[i].Retain()
		return p.values[i]
	}
	if p.runs == nil {
		p.runs = make([]arrays.Run, 0, n)
		for _, slot := range p.slots[:n] {
			p.runs = arrays.AppendRun(p.runs, arrays.Run{Start: slot, Len: 1})
		}
	}
	return arrays.Gather(c.Plain, []arrow.ArrayData{p.values[i].Data()}, p.runs)
}

func (s *scan) fetch(ctx context.Context, t task, passed *passed) (arrow.RecordBatch, []task, error) {
	if s.Limit > 0 && int64(t.length()) > s.Limit {
		t = t.slice(0, int(s.Limit))
	}
	if t.length() == 0 {
		return nil, nil, nil
	}
	w, err := s.window(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	if n, err := s.cut(ctx, w); err != nil || n > 1 {
		return nil, t.split(n), err
	}
	values := make([]arrow.Array, len(s.Columns))
	defer arrays.Release(values)
	for i, c := range s.Columns {
		plain := passed.take(c, t.length())
		if plain == nil {
			if plain, err = w.read(ctx, c); err != nil {
				return nil, nil, err
			}
		}
		values[i], err = c.present(s.view.Table.Source(ctx), plain)
		if errors.Is(err, cast.ErrOverflow) && t.length() > 1 {
			return nil, t.split(2), nil // Fewer rows need a smaller dictionary.
		} else if err != nil {
			return nil, nil, err
		}
	}
	return array.NewRecordBatch(s.Schema, values, int64(t.length())), nil, nil
}

// cut returns how many batches a window should make.
func (s *scan) cut(ctx context.Context, w *window) (int, error) {
	size, err := w.size(ctx, s.Columns)
	if err != nil || w.length() == 1 {
		return 1, err
	}
	if w.length() == w.rows.Len() {
		return parts(size), nil
	}
	// The row that repeats most might be the one with all the bytes.
	repeats, most := make([]int, w.rows.Len()), 0
	for _, slot := range w.order {
		repeats[slot]++
		most = max(most, repeats[slot])
	}
	const allowance = 16
	return max(parts(size), min(parts(size*most/allowance), 2)), nil
}
