package search

import (
	"context"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/index/bitmap"
	"example.com/grebe/internal/expr"
	"example.com/grebe/manifest"
)

// A scalarKind is an index that filters use. "bitmap" and "sorted" are both this,
// since it suits each value by how common that is.
type scalarKind struct{}

func (scalarKind) configure(dt arrow.DataType, spec *manifest.IndexSpec) error {
	return configureInverted(spec, bitmap.Check(dt), &struct{}{})
}

func (scalarKind) segmentRows(ctx context.Context, c *Column) (int64, error) {
	return c.invertedRows(ctx, bitmap.NewSplit)
}

func (scalarKind) build(ctx context.Context, c *Column, w io.Writer, rows index.Source, progress index.Progress) (codecs.Seal, error) {
	return bitmap.Build(ctx, w, rows, c.invertedOptions(progress))
}

// NewSieve returns the sieve of a scan's filter, or nil if none of its columns has an index.
func NewSieve(v packed.View, scan packed.Scan) packed.Sieve {
	var indexes []*manifest.Index // parallel to the filter's columns
	for i, x := range v.State.Indexes {
		at := slices.IndexFunc(scan.FilterColumns, func(c packed.Column) bool { return c.ID == x.Field })
		if _, scalar := kinds[x.Type].(scalarKind); scalar && at >= 0 {
			if indexes == nil {
				indexes = make([]*manifest.Index, len(scan.FilterColumns))
			}
			if indexes[at] == nil { // The older of two is the likelier to be complete.
				indexes[at] = &v.State.Indexes[i]
			}
		}
	}
	if indexes == nil {
		return nil
	}
	return func(ctx context.Context, rows *manifest.Bitmap, limit int64) (sifted packed.Sifted, err error) {
		if size(rows) < fewestSifted(v) {
			return sifted, nil
		}
		lookups := make([]expr.Index, len(indexes))
		for i, x := range indexes {
			if x != nil {
				lookups[i] = &lookup{ctx: ctx, view: v, index: x, rows: rows, limit: limit, err: &err}
			}
		}
		sifted.Maybe, sifted.Open = scan.Filter.Sift(rows, lookups)
		if !sifted.Open.Equals(rows) {
			for _, l := range lookups {
				if l, ok := l.(*lookup); ok && l.used {
					sifted.Indexes = append(sifted.Indexes, l.index)
				}
			}
		}
		return sifted, err
	}
}

// fewestSifted is how many rows are quicker to read than an index is to open.
func fewestSifted(v packed.View) int64 {
	if v.Table.Store.Remote() {
		return 1 << 16
	}
	return 1 << 10
}

// A lookup is an index as one scan uses it. It is an [expr.Index].
type lookup struct {
	ctx   context.Context
	view  packed.View
	index *manifest.Index
	rows  *manifest.Bitmap
	limit int64
	err   *error // the first of any lookup of the scan
	used  bool

	column   *Column
	shares   []manifest.Served // of the scan's rows
	segments []*bitmap.Segment
	// unknown rows are neither in a share nor unwritten.
	unknown, unwritten *manifest.Bitmap
}

func (l *lookup) open() (err error) {
	if l.column, err = Cover(l.ctx, l.view, l.view.State.Index(l.index.Field), l.index); err != nil {
		return err
	}
	l.unwritten = roaring64.And(l.column.Unwritten, l.rows)
	l.unknown = roaring64.AndNot(l.rows, l.unwritten)
	for _, s := range l.column.Served {
		if s.Rows = roaring64.And(s.Rows, l.rows); !s.Rows.IsEmpty() {
			l.shares = append(l.shares, s)
			l.unknown.AndNot(s.Rows)
		}
	}
	l.segments = make([]*bitmap.Segment, len(l.shares))
	return l.view.Table.Wave(len(l.shares), func(i int) (err error) {
		l.segments[i], err = openSegment(l.ctx, l.view, l.shares[i].Segment, bitmap.Open)
		return err
	})
}

// Rows asks each segment. One that declines leaves its rows unknown.
func (l *lookup) Rows(spans []expr.Span) (found, unknown *manifest.Bitmap) {
	if *l.err == nil && l.column == nil {
		*l.err = l.open()
	}
	if *l.err != nil {
		return nil, nil
	}
	sets := make([]*manifest.Bitmap, len(l.shares))
	*l.err = l.view.Table.Wave(len(sets), func(i int) (err error) {
		if err = l.ctx.Err(); err == nil {
			sets[i], err = l.segments[i].Rows(l.ctx, spans, l.budget(size(l.shares[i].Rows), len(spans)))
		}
		return err
	})
	found, unknown = new(manifest.Bitmap), l.unknown
	if slices.Contains(spans, expr.NullSpan) {
		found = l.unwritten.Clone()
	}
	for i, set := range sets {
		if set == nil {
			unknown = roaring64.Or(unknown, l.shares[i].Rows)
		} else {
			found.Or(roaring64.And(set, l.shares[i].Rows))
		}
	}
	if size(unknown) == size(l.rows) {
		return nil, nil
	}
	l.used = true
	return found, unknown
}

// budget returns how many rows a segment may find in about the time that filtering its share takes.
func (l *lookup) budget(share int64, spans int) int {
	const window, least = 1 << 16, 64
	if l.limit > 0 {
		// With more matches than this, a scan is soon at its limit.
		share = min(share, max(window, l.limit*256))
	}
	if spans <= 16 && l.column.Values.Quick() {
		return int(max(share/64, least))
	}
	return int(max(share/4, least))
}
