package packed

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/expr"
	"example.com/grebe/manifest"
)

const (
	// windowRows is the most row IDs that one task looks at.
	windowRows = 1 << 16
	// batchBytes is what a batch is cut to. It is cut if it has twice that.
	batchBytes = 1 << 20
	// A remote store is read in larger batches, which the Reader hands out in slices.
	remoteBatchBytes = 7 << 20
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
	// Rough lets the live rows near those that pass the filter through as well.
	Rough bool
	// Sieve, if set, settles the Filter for some rows without reading them.
	Sieve Sieve
	// Limit, if positive, is the most rows to return.
	Limit int64
}

// A task is a stretch of the result. Running it gives a batch, or smaller tasks.
type task struct {
	take []int64 // if not nil, stands in for rows
	rows Rows
	// some, if not nil, holds those of the rows that are wanted.
	some *manifest.Bitmap
	// holes, if not nil, are among the rows only because filtering and planning are
	// faster over a whole range than around a few gaps.
	holes *manifest.Bitmap
	// open, if not nil, holds the few of some that the filter has yet to settle. The others pass.
	open *manifest.Bitmap
	// layers, if not nil, include all the files of the rows.
	layers *layers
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
		// As few parts as fit, but equally many for each thread that is worth waking.
		threads := max(min(runtime.GOMAXPROCS(0), len(left)/256), 1)
		rounds := len(left)*width/(threads*2*s.batchBytes()) + 1
		step := min((len(left)-1)/(threads*rounds)+1, windowRows)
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
	verdict, err := s.sift(ctx, set)
	if err != nil {
		return nil, err
	}
	return verdict.tasks(), nil
}

// tasks yields a task for each window in which some row may pass.
func (v verdict) tasks() func() (task, bool) {
	rows := v.Maybe.Iterator()
	return func() (task, bool) {
		if !rows.HasNext() {
			return task{}, false
		}
		start := int64(rows.PeekNext())
		window := manifest.Range{Start: start, End: (start/windowRows + 1) * windowRows}
		rows.AdvanceIfNeeded(uint64(window.End))
		return v.task(window.Bitmap()), true
	}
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

func (s *scan) batchBytes() int {
	if s.view.Table.Store.Remote() {
		return remoteBatchBytes
	}
	return batchBytes
}

// parts returns how many batches some bytes should make.
func (s *scan) parts(bytes int) int { return parts(bytes, s.batchBytes()) }

func parts(bytes, each int) int {
	if bytes <= 2*each {
		return 1
	}
	return (bytes + each - 1) / each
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
	if t.open != nil {
		var err error
		if t, err = s.settle(ctx, t); err != nil {
			return nil, nil, err
		}
	}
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
		hull, n := manifest.HullOf(t.some), int64(t.some.GetCardinality())
		filtering := s.Filter != nil && !t.filtered && n > hull.Len()/4*3
		if t.take == nil && n < hull.Len() && (filtering || s.Limit <= 0 && n > hull.Len()/16*15) {
			t.rows, t.holes = Rows{Range: hull}, roaring64.AndNot(hull.Bitmap(), t.some)
		} else {
			t = t.keep(rowsOf(t.some))
		}
		t.some = nil
	}
	if s.Filter != nil && !t.filtered && t.length() > 0 {
		return s.filter(ctx, t)
	}
	return s.fetch(ctx, t)
}

func (s *scan) window(ctx context.Context, t task) (w *window, err error) {
	w = &window{View: s.view, rows: t.rows, hidden: s.Hidden, layers: t.layers, plans: map[string]*plan{}}
	if t.take != nil {
		w.rows, w.order = sorted(t.take)
	}
	if w.layers == nil {
		w.layers, err = s.view.layersOf(ctx, w.rows)
	}
	return w, err
}

func (s *scan) fetch(ctx context.Context, t task) (arrow.RecordBatch, []task, error) {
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
	if t.layers = w.layers; t.holes != nil {
		if w.holes = IDs(roaring64.And(t.holes, w.rows.Bitmap())); w.length() == 0 {
			return nil, nil, nil
		}
	}
	w.prefetch(ctx, s.Columns, false)
	if n, err := s.cut(ctx, w); err != nil || n > 1 {
		return nil, t.split(n), err
	}
	return s.batch(ctx, w.length(), w.read, func() task { return t })
}

// batch reads the columns of n rows. If they prove too many, it splits their task.
func (s *scan) batch(ctx context.Context, n int, read func(context.Context, Column) (arrow.Array, error), whole func() task) (arrow.RecordBatch, []task, error) {
	values := make([]arrow.Array, len(s.Columns))
	defer arrays.Release(values)
	var overflow atomic.Bool
	err := s.view.Table.Wave(len(values), func(i int) error {
		plain, err := read(ctx, s.Columns[i])
		if err != nil {
			return err
		}
		if values[i], err = s.Columns[i].present(s.view.Table.Source(ctx), plain); errors.Is(err, cast.ErrOverflow) {
			overflow.Store(true)
		}
		return err
	})
	if overflow.Load() && n > 1 {
		return nil, whole().split(2), nil // Fewer rows need a smaller dictionary.
	} else if err != nil {
		return nil, nil, err
	}
	return array.NewRecordBatch(s.Schema, values, int64(n)), nil, nil
}

// cut returns how many batches a window should make.
func (s *scan) cut(ctx context.Context, w *window) (int, error) {
	size, err := w.size(ctx, s.Columns)
	if err != nil || w.length() == 1 {
		return 1, err
	}
	if w.length() <= w.rows.Len() {
		return s.parts(size), nil
	}
	// The row that repeats most might be the one with all the bytes.
	repeats, most := make([]int, w.rows.Len()), 0
	for _, slot := range w.order {
		repeats[slot]++
		most = max(most, repeats[slot])
	}
	const allowance = 16
	return max(s.parts(size), min(s.parts(size*most/allowance), 2)), nil
}
