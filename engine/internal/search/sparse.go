package search

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/index/postings"
	"example.com/grebe/index/sparse"
	"example.com/grebe/manifest"
)

// A Sparse ranks the rows that share an index with a sparse vector by their dot product with it.
type Sparse struct {
	Column  string
	Queries []sparse.Vector
	// Weight is its part in a fusion: 1.
	Weight float64
}

// Len implements [Ranking].
func (r Sparse) Len() int { return len(r.Queries) }

func (r Sparse) bind(ctx context.Context, v packed.View) (ranker, error) {
	at, err := v.State.Lookup(r.Column)
	if err != nil {
		return ranker{}, err
	} else if err := sparse.Check(v.Column(at).Plain); err != nil {
		return ranker{}, fmt.Errorf("column %q: %w", r.Column, err)
	}
	d := new(dotProduct)
	if d.queries, err = parseAll(r.Column, r.Queries, sparse.NewQuery); err != nil {
		return ranker{}, err
	}
	d.Column, err = Cover(ctx, v, at, v.State.FindIndex(v.State.Columns[at].ID, "sparse"))
	return ranker{column: d.Column, weight: r.Weight, scored: true, rank: d.rank}, err
}

// dotProduct is a Sparse's ranker.
type dotProduct struct {
	*Column
	queries []*sparse.Query
}

func (d *dotProduct) rank(ctx context.Context, in *Scope, k int) ([][]index.Hit, error) {
	tops, queries := newTops(len(d.queries), k), make([]*postings.Query, len(d.queries))
	for i, q := range d.queries {
		queries[i] = &q.Query
	}
	parts := d.storedParts(in, postings.Sparse)
	d.prefetch(ctx, parts, queries)
	if err := d.searchParts(ctx, parts, queries, tops); err != nil {
		return nil, err
	}
	err := in.EachUnindexed(ctx, func(b index.Batch) error {
		const group = 16
		return inParallel((len(tops)+group-1)/group, false, func(i int) error {
			from, to := i*group, min((i+1)*group, len(tops))
			sparse.Rank(b, d.queries[from:to], tops[from:to])
			return ctx.Err()
		})
	})
	return hitsOf(tops), err
}

type sparseKind struct{}

func (sparseKind) configure(dt arrow.DataType, spec *manifest.IndexSpec) error {
	return configureInverted(spec, sparse.Check(dt), &struct{}{})
}

func (sparseKind) segmentRows(ctx context.Context, c *Column) (int64, error) {
	return c.invertedRows(ctx, sparse.NewSplit)
}

func (sparseKind) build(ctx context.Context, c *Column, w io.Writer, rows index.Source, progress index.Progress) (codecs.Seal, error) {
	return postings.Build(ctx, w, postings.Sparse, rows, sparse.NewSplit, c.invertedOptions(progress))
}
