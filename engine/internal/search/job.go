package search

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/index"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/manifest"
)

const (
	// A segment is rebuilt with new rows unless it serves over this many times as many,
	// so their number grows with the logarithm of the rows.
	mergeRatio = 3
	// A segment that serves no more than this always is.
	tinyRows = 256
	// maxSpan bounds the row IDs between a segment's first and last, which it stores in 32 bits.
	maxSpan = 1 << 31
)

// A job is some rows of a column to put in new segments.
type job struct {
	*Column
	kind kind
	rows *manifest.Bitmap
	most int64 // rows in a segment
}

// newJob plans to index what is unindexed, along with the segments that are small
// beside that, or of whose entries a quarter are masked. With full, it plans to index all.
func newJob(ctx context.Context, c *Column, full bool) (j job, err error) {
	j = job{Column: c, rows: c.Unindexed.Clone()}
	if j.kind, err = kindNamed(c.Index.Type); err != nil {
		return j, err
	}
	if j.most, err = j.kind.segmentRows(ctx, c); err != nil {
		return j, fmt.Errorf("column %q: %w", c.Values.Field.Name, err)
	}
	for _, s := range c.Served {
		if full || size(s.Rows) < s.Count-s.Count/4 {
			j.rows.Or(s.Rows)
		}
	}
	bySize := func(a, b manifest.Served) int { return cmp.Compare(size(a.Rows), size(b.Rows)) }
	for _, s := range slices.SortedFunc(slices.Values(c.Served), bySize) {
		if n, have := size(s.Rows), size(j.rows); have > 0 && n <= max(mergeRatio*have, tinyRows) && have+n <= j.most {
			j.rows.Or(s.Rows)
		}
	}
	return j, nil
}

// cut returns ranges with equally many of the rows: n, if there are enough.
func (j job) cut(n int64) (ranges []manifest.Range) {
	total := size(j.rows)
	n = min(n, total)
	for i := range n {
		first, _ := j.rows.Select(uint64(total * i / n)) // Both are below the total.
		last, _ := j.rows.Select(uint64(total*(i+1)/n - 1))
		ranges = append(ranges, manifest.Range{Start: int64(first), End: int64(last) + 1})
	}
	return ranges
}

// pieces returns the rows of each segment to build.
func (j job) pieces() (pieces []*manifest.Bitmap) {
	for _, r := range j.cut((size(j.rows) + j.most - 1) / j.most) {
		for start := r.Start; start < r.End; start += maxSpan {
			if rows := roaring64.And(r.Intersect(manifest.Range{Start: start, End: start + maxSpan}).Bitmap(), j.rows); !rows.IsEmpty() {
				pieces = append(pieces, rows)
			}
		}
	}
	return pieces
}

// run writes the segments, for work that has the given ID, and returns the edit
// that adds them and retires those which they leave nothing to serve.
func (j job) run(ctx context.Context, id string, progress index.Progress) (manifest.Indexing, error) {
	edit, done, total := manifest.Indexing{Base: j.State.Version, Index: *j.Index}, 0.0, float64(size(j.rows))
	err := j.Table.WithSidecar(ctx, chain.IndexDir, id, func(sink manifest.Sink) error {
		for _, rows := range j.pieces() {
			share := float64(size(rows)) / total
			segment, err := j.write(ctx, id, rows, func(part float64) { progress.Report(done + share*part) })
			if err != nil {
				return fmt.Errorf("indexing column %q: %w", j.Values.Field.Name, err)
			}
			if segment.Rows, err = j.claimed(ctx, sink, rows); err != nil {
				return err
			}
			edit.Add, done = append(edit.Add, segment), done+share
		}
		return nil
	})
	for _, s := range j.Served {
		if s.Rows.AndCardinality(j.rows) == s.Rows.GetCardinality() {
			edit.Retire = append(edit.Retire, *s.Segment)
		}
	}
	return edit, err
}

// claimed stores a segment's rows, with the deleted ones between them, which usually makes them a range.
func (j job) claimed(ctx context.Context, sink manifest.Sink, rows *manifest.Bitmap) (manifest.RowSet, error) {
	deleted, err := j.Deleted(ctx)
	if err != nil {
		return manifest.RowSet{}, err
	}
	hull := manifest.HullOf(rows)
	if size(rows)+int64(deleted.AndCardinality(hull.Bitmap())) == hull.Len() {
		return manifest.Span(hull.Start, hull.End), nil
	}
	return manifest.NewRowSet(sink, rows)
}

func (j job) write(ctx context.Context, id string, rows *manifest.Bitmap, progress index.Progress) (manifest.Segment, error) {
	path := chain.FileName(chain.IndexDir, id, j.Index.Type)
	file, err := j.Table.Store.Create(ctx, j.Table.Object(path))
	if err != nil {
		return manifest.Segment{}, err
	}
	defer file.Abort()
	w := &summer{Writer: file}
	seal, err := j.kind.build(ctx, j.Column, w, j.Source(rows), progress)
	if err != nil {
		return manifest.Segment{}, err
	}
	tail := manifest.Blob{Path: path, Offset: seal.Size - seal.Tail, Length: seal.Tail, Checksum: seal.Checksum}
	return manifest.Segment{Read: j.State.Version, Count: size(rows), Tail: tail, Checksum: w.sum}, file.Commit()
}

// A summer checksums what passes through it.
type summer struct {
	io.Writer
	sum uint32
}

func (s *summer) Write(data []byte) (int, error) {
	s.sum = checksum.Update(s.sum, data)
	return s.Writer.Write(data)
}
