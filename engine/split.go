package engine

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/manifest"
)

// An Outline is what metadata alone tells of a query's result.
type Outline struct {
	Schema *arrow.Schema
	// Rows is the most that the result can have, and Exact says that it has that many.
	Rows  int64
	Exact bool
	// Bytes estimates the size of that many rows.
	Bytes int64

	rows *manifest.Bitmap // of a scan
}

// Outline checks a query and sizes up its result. It reads no data.
func (s *Snapshot) Outline(ctx context.Context, q Query) (_ *Outline, err error) {
	defer func() { err = s.explain(ctx, err) }()
	scan, err := s.compile(ctx, q)
	if err != nil {
		return nil, err
	}
	o := &Outline{Schema: scan.Schema, Exact: q.Filter == ""}
	switch {
	case q.Search != nil:
		o.Rows, o.Exact = q.Search.Size(), false
	case len(q.Keys) > 0:
		o.Rows, o.Exact = int64(q.Keys[0].Len()), o.Exact && q.Pending == nil && !q.SkipMissing
	case q.takes():
		ids, err := s.taken(ctx, q)
		if err != nil {
			return nil, err
		}
		o.Rows, o.Exact = int64(len(ids)), o.Exact && q.Pending == nil
	default:
		if o.rows, err = s.view.RowsOf(ctx, scan); err == nil && scan.Narrow != nil {
			o.rows, err = scan.Narrow(ctx, o.rows)
		}
		if err != nil {
			return nil, err
		}
		o.Rows = int64(o.rows.GetCardinality())
	}
	if q.Limit != nil {
		o.Rows = min(o.Rows, *q.Limit)
	}
	width, err := s.rowBytes(ctx, scan.Columns)
	o.Bytes = int64(width * float64(o.Rows))
	return o, err
}

// rowBytes estimates a row's size. A file's text and lists are taken to share
// equally what its fixed-width columns leave.
func (s *Snapshot) rowBytes(ctx context.Context, columns []packed.Column) (float64, error) {
	state, total := s.view.State, 0.0
	var variable []manifest.FieldID
	for _, c := range columns {
		width := arrays.Width(c.Plain)
		if total += float64(width); width == 0 && c.Compute == nil {
			variable = append(variable, c.ID)
		}
	}
	if len(variable) == 0 {
		return total, nil
	}
	type sum struct{ bytes, rows int64 }
	byShape := map[*manifest.Shape]sum{}
	err := state.Files.Each(s.view.Table.Source(ctx), manifest.Everything, func(f *manifest.File) error {
		was := byShape[state.Shape(f)]
		byShape[state.Shape(f)] = sum{was.bytes + f.Bytes, was.rows + f.Positions}
		return nil
	})
	sums := map[manifest.FieldID]sum{}
	for shape, files := range byShape {
		sharing := slices.Clone(shape.Fields)[:0]
		for i, field := range shape.Schema.Fields() {
			if width := int64(arrays.Width(field.Type)); width > 0 {
				files.bytes -= width * files.rows
			} else {
				sharing = append(sharing, shape.Fields[i])
			}
		}
		for _, id := range sharing {
			sums[id] = sum{sums[id].bytes + files.bytes/int64(len(sharing)), sums[id].rows + files.rows}
		}
	}
	for _, id := range variable {
		total += float64(sums[id].bytes) / float64(max(sums[id].rows, 1))
	}
	return total, err
}

// Split cuts a scan's row IDs into at most n ranges with equally many rows. There
// is always at least one. Each is to be read within the query's own Ranges. A take
// has no ranges: split its rows or keys instead.
func (o *Outline) Split(n int) []Range {
	if o.rows == nil {
		return nil
	}
	total := o.rows.GetCardinality()
	parts := max(min(uint64(max(n, 1)), total), 1)
	ranges, cursor := make([]Range, parts), newCursor(o.rows)
	for i := range parts {
		ranges[i].Start = cursor.seek(total * i / parts)
		ranges[i].End = cursor.seek(max(total*(i+1)/parts, 1)-1) + int64(min(total, 1))
	}
	return ranges
}

// A cursor finds rows by rank, moving forward. Bitmap.Select starts from the
// front each time, which is quadratic over many partitions of a large table.
type cursor struct {
	all    *manifest.Bitmap
	ids    roaring64.IntPeekable64
	block  *manifest.Bitmap
	before uint64 // rows ahead of the block
}

func newCursor(rows *manifest.Bitmap) *cursor {
	return &cursor{all: rows, ids: rows.Iterator(), block: new(manifest.Bitmap)}
}

func (c *cursor) seek(rank uint64) int64 {
	const blockRows = 1 << 22
	for rank >= c.before+c.block.GetCardinality() && c.ids.HasNext() {
		start := int64(c.ids.PeekNext())
		c.before += c.block.GetCardinality()
		c.block = roaring64.And(Range{Start: start, End: start + blockRows}.Bitmap(), c.all)
		c.ids.AdvanceIfNeeded(uint64(start + blockRows))
	}
	id, _ := c.block.Select(rank - c.before) // It fails only if there are no rows.
	return int64(id)
}
