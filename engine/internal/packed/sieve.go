package packed

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/manifest"
)

// A Sieve says what indexes know of a scan's filter in some rows.
type Sieve func(ctx context.Context, rows *manifest.Bitmap, limit int64) (Sifted, error)

// Sifted is a Sieve's answer. Its bitmaps are never modified.
type Sifted struct {
	// Maybe has every row that passes. All of it do, but for some that are Open.
	Maybe, Open *manifest.Bitmap
	// Indexes are those that told.
	Indexes []*manifest.Index
}

// A verdict is how a scan is to read some rows. With no Open, all are.
type verdict struct {
	Sifted
	rows *manifest.Bitmap
	// picking is about how many rows of a range are filtered in the time that one picked row is.
	picking uint64
}

// Quick reports whether filters compare a column's values many at a time.
func (c Column) Quick() bool {
	width := arrays.Width(c.Plain)
	return c.Plain.ID() == arrow.BOOL || width > 0 && width <= 8
}

func (s *scan) sift(ctx context.Context, rows *manifest.Bitmap) (verdict, error) {
	v := verdict{Sifted{Maybe: rows}, rows, 32}
	if s.Sieve == nil {
		return v, nil
	}
	if slices.ContainsFunc(s.FilterColumns, func(c Column) bool { return !c.Quick() }) {
		v.picking = 3
	}
	sifted, err := s.Sieve(ctx, rows, s.Limit)
	if len(sifted.Indexes) > 0 {
		v.Sifted = sifted
	}
	return v, err
}

// task returns the task of a window in which some row may pass. Unless the open
// rows are few, it is quicker to filter all that lie among them.
func (v verdict) task(window *manifest.Bitmap) task {
	t := task{some: roaring64.And(window, v.Maybe)}
	if v.Open == nil {
		return t
	}
	hull, open := manifest.HullOf(t.some), roaring64.And(window, v.Open)
	switch n := open.GetCardinality(); {
	case n == 0:
		t.filtered = true
	case n > max(uint64(hull.Len())/v.picking, 1):
		t.some = roaring64.And(hull.Bitmap(), v.rows)
	case n < t.some.GetCardinality():
		t.open = open
	}
	return t
}

// settle filters a task's open rows.
func (s *scan) settle(ctx context.Context, t task) (task, error) {
	filter := &scan{s.Scan, s.view}
	filter.Columns, filter.Limit = []Column{RowID}, 0
	filter.Schema = SchemaOf(filter.Columns, nil)
	passed := roaring64.AndNot(t.some, t.open)
	for todo := []task{{some: t.open}}; len(todo) > 0; {
		batch, parts, err := filter.run(ctx, todo[0])
		if todo = append(todo[1:], parts...); err != nil {
			return t, err
		} else if batch != nil {
			passed.Or(BitmapOf(batch.Column(0).(*array.Int64).Int64Values()))
			batch.Release()
		}
	}
	return task{some: passed, filtered: true}, nil
}

// Skips counts what becomes of the rows that a scan starts from.
type Skips struct {
	Indexes []*manifest.Index
	// ByIndex and ByBounds are never read. Matched ones pass with no reading of the
	// filter's columns, and Filtered ones have the filter run on them.
	ByIndex, ByBounds, Matched, Filtered int64
}

// Skips goes through a scan that is no take, as far as indexes and bounds
// take it. It reads no data, and takes no heed of Narrow.
func (v View) Skips(ctx context.Context, of Scan) (Skips, error) {
	s := &scan{of, v}
	rows, err := v.RowsOf(ctx, of)
	if err != nil {
		return Skips{}, err
	}
	verdict, err := s.sift(ctx, rows)
	if err != nil {
		return Skips{}, err
	}
	skips, next := Skips{Indexes: verdict.Indexes, ByIndex: int64(rows.GetCardinality())}, verdict.tasks()
	for t, ok := next(); ok; t, ok = next() {
		all, open := int64(t.some.GetCardinality()), t.some
		if skips.ByIndex -= all; t.filtered || s.Filter == nil {
			skips.Matched += all
			continue
		} else if t.open != nil {
			open = t.open
		}
		w, err := s.window(ctx, task{rows: Rows{Range: manifest.HullOf(open)}})
		if err != nil {
			return skips, err
		}
		w.prefetch(ctx, s.FilterColumns, true)
		kept, err := w.trim(ctx, s.Filter, s.FilterColumns)
		if err != nil {
			return skips, err
		}
		n, read := int64(open.GetCardinality()), int64(open.AndCardinality(kept.Bitmap()))
		skips.Matched, skips.ByBounds, skips.Filtered = skips.Matched+all-n, skips.ByBounds+n-read, skips.Filtered+read
	}
	return skips, nil
}
