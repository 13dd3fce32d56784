package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

const (
	// MaxEffort bounds Vector.Effort.
	MaxEffort = 1000
	// MaxVectors bounds the vectors of one Point.
	MaxVectors = 4096
)

// A Vector ranks rows by the distance of a dense vector or multi-vector.
type Vector struct {
	Column  string
	Queries []Point
	// Metric is "l2", "cosine", "dot" or "hamming". The default is that of the
	// column's first index, or else "l2". An index serves only its own.
	Metric string
	// Exact uses no index.
	Exact bool
	// Effort multiplies the work that an index does, for more recall or less: 1.
	Effort float64
	// Weight is its part in a fusion: 1.
	Weight float64
}

// A Point is one query: a vector, or for a column of multi-vectors several.
type Point [][]float64

// Len implements [Ranking].
func (r Vector) Len() int { return len(r.Queries) }

func (r Vector) bind(ctx context.Context, v packed.View) (ranker, error) {
	if !(r.Effort >= 0 && r.Effort <= MaxEffort) {
		return ranker{}, errs.Invalid("effort is %v, but must be above 0 and at most %d", r.Effort, MaxEffort)
	}
	at, err := v.State.Lookup(r.Column)
	if err != nil {
		return ranker{}, err
	}
	var indexes []*manifest.Index
	for i, x := range v.State.Indexes {
		if _, dense := kinds[x.Type].(vectorKind); dense && x.Field == v.State.Columns[at].ID {
			indexes = append(indexes, &v.State.Indexes[i])
		}
	}
	r.Metric = cmp.Or(r.Metric, defaultMetric(v.State, v.State.Columns[at].ID))
	space, err := spaceOf(v.Column(at).Plain, r.Metric)
	if err != nil {
		return ranker{}, fmt.Errorf("column %q: %w", r.Column, err)
	}
	n := &nearest{Vector: r}
	if n.queries, err = r.prepare(space); err != nil {
		return ranker{}, err
	}
	indexes = slices.DeleteFunc(indexes, func(x *manifest.Index) bool { return r.Exact || x.Metric != string(space.Metric) })
	n.column, err = bestCover(ctx, v, at, indexes)
	n.ragged = space.Dim == 0
	return ranker{column: n.column, weight: r.Weight, rank: n.rank, dense: n, metric: string(space.Metric)}, err
}

// defaultMetric returns that of a field's first index of dense vectors, if it has one.
func defaultMetric(s *manifest.State, field manifest.FieldID) string {
	for _, x := range s.Indexes {
		if x.Field == field && x.Metric != "" {
			return x.Metric
		}
	}
	return ""
}

func spaceOf(dt arrow.DataType, name string) (distance.Space, error) {
	metric, err := distance.ParseMetric(cmp.Or(name, string(distance.L2)))
	if err != nil {
		return distance.Space{}, err
	}
	return distance.SpaceOf(dt, metric)
}

func (r Vector) prepare(space distance.Space) ([]*distance.Query, error) {
	queries := make([]*distance.Query, len(r.Queries))
	for i, point := range r.Queries {
		var err error
		if len(point) > MaxVectors {
			err = errs.Invalid("the query has %d vectors, more than the limit of %d", len(point), MaxVectors)
		} else if queries[i], err = space.Query(point...); err == nil {
			space = queries[i].Space() // The first settles an open dimension.
			continue
		}
		if len(queries) > 1 {
			err = fmt.Errorf("query %d: %w", i, err)
		}
		return nil, fmt.Errorf("column %q: %w", r.Column, err)
	}
	return queries, nil
}

// bestCover chooses the index that leaves the fewest rows to scan, of those that fit
// in memory. Among equals it prefers one that is resident, which is quicker.
func bestCover(ctx context.Context, v packed.View, at int, indexes []*manifest.Index) (best *Column, _ error) {
	for _, x := range indexes {
		c, err := Cover(ctx, v, at, x)
		if err != nil {
			return nil, err
		}
		resident := kinds[x.Type].(vectorKind).memory != nil
		if resident && c.Bytes() > residentRoom(v) {
			continue
		}
		if best == nil || size(c.Unindexed) < size(best.Unindexed) || resident && size(c.Unindexed) == size(best.Unindexed) {
			best = c
		}
	}
	if best == nil {
		return Cover(ctx, v, at, nil)
	}
	return best, nil
}

// Bytes returns the size of the index's files.
func (c *Column) Bytes() (bytes int64) {
	for _, s := range c.Served {
		bytes += s.Size()
	}
	return bytes
}

// dimensions counts the lengths of the first vectors of a column whose type fixes
// none. It is empty only if the column has no vector.
func (c *Column) dimensions(ctx context.Context) (map[int]int, error) {
	const enough = 64
	return remember(ctx, c, "dimensions", func(ctx context.Context) (map[int]int, int, error) {
		lengths, seen, done := map[int]int{}, 0, errors.New("seen enough")
		written := c.written()
		count := func(b index.Batch) error {
			for length := range vectorLengths(b.Values.(array.ListLike)) {
				lengths[length]++
				seen++
			}
			if seen >= enough {
				return done
			}
			return nil
		}
		err := c.Source(packed.BitmapOf(packed.NextIDs(written.ManyIterator(), int(min(size(written), enough))))).Scan(ctx, count)
		if err == nil && seen == 0 {
			err = c.Source(written).Scan(ctx, count)
		}
		if errors.Is(err, done) {
			err = nil
		}
		return lengths, 64 * len(lengths), err
	})
}

// sampledDimensions is dimensions for vectors from all over the column, which take longer to read.
func (c *Column) sampledDimensions(ctx context.Context) (map[int]int, error) {
	lengths, err := remember(ctx, c, "sampled dimensions", func(ctx context.Context) (map[int]int, int, error) {
		lengths := map[int]int{}
		err := c.Source(c.written()).Sample(ctx, 256, func(b index.Batch) error {
			for length := range vectorLengths(b.Values.(array.ListLike)) {
				lengths[length]++
			}
			return nil
		})
		return lengths, 64 * len(lengths), err
	})
	if err == nil && len(lengths) == 0 {
		return c.dimensions(ctx)
	}
	return lengths, err
}

// vectorLengths yields the length of each vector that is not empty; of a multi-vector, its first.
func vectorLengths(rows array.ListLike) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for i := range rows.Len() {
			start, end := rows.ValueOffsets(i)
			if inner, multi := rows.ListValues().(array.ListLike); multi && start < end {
				start, end = inner.ValueOffsets(int(start))
			}
			if rows.IsValid(i) && start < end && !yield(int(end-start)) {
				return
			}
		}
	}
}

// usual returns the commonest of some lengths, or 1 if there are none.
func usual(lengths map[int]int) int {
	best := 1
	for _, length := range slices.Sorted(maps.Keys(lengths)) {
		if lengths[length] > lengths[best] {
			best = length
		}
	}
	return best
}
