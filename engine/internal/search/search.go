// Package search ranks rows, and builds the indexes that make that quick.
//
// An index never has to be current. For each version, a [Column] divides the rows
// between the segments that are still right about them and the rest, which are read
// from the table. A [Ranking] orders the rows of one column, and a [Plan] fuses several.
package search

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// The limits of one search.
const (
	// MaxK bounds K and Depth.
	MaxK = 10_000
	// MaxQueries bounds a batch.
	MaxQueries = 10_000
	// MaxHits bounds the rows that all rankings of all queries return.
	MaxHits = 1_000_000
	// MaxRankings bounds a hybrid.
	MaxRankings = 16
)

// A Request asks for the best rows by one ranking, or by a fusion of several.
type Request struct {
	// K is how many rows to return for each query: 10.
	K int
	// By has the rankings, which must have equally many queries.
	By []Ranking
	// Batch numbers each row with its query even if there is only one.
	Batch bool
	// Fusion says how several rankings make one.
	Fusion Fusion
	// Depth is how many rows of each ranking are fused: four times K, within MaxK.
	Depth int
}

// A Ranking is a way to order rows, with one query or a batch of them.
type Ranking interface {
	// Len returns the number of queries.
	Len() int
	// bind checks the ranking against a version. It reads no data.
	bind(ctx context.Context, v packed.View) (ranker, error)
}

// A ranker is a Ranking of one version.
type ranker struct {
	column *Column
	weight float64
	// scored says that its hits hold negated scores, not distances.
	scored bool
	// rank returns the best k rows of the scope for each query, best first.
	rank func(ctx context.Context, in *Scope, k int) ([][]index.Hit, error)
	// dense is set if that is a search of dense vectors, which goes on to read the column.
	dense *nearest
	// metric or language is the one in use, if the ranking has one.
	metric, language string
}

func (r *Request) k() int { return cmp.Or(r.K, 10) }

func (r *Request) depth() int {
	if len(r.By) < 2 {
		return r.k()
	}
	return cmp.Or(r.Depth, min(4*r.k(), MaxK))
}

func (r *Request) queries() int {
	if len(r.By) == 0 {
		return 0
	}
	return r.By[0].Len()
}

// Size returns the most rows that the request returns.
func (r *Request) Size() int64 { return int64(r.k()) * int64(r.queries()) }

func (r *Request) check() error {
	switch n := r.queries(); {
	case len(r.By) == 0 || len(r.By) > MaxRankings:
		return errs.Invalid("a search needs from 1 to %d of vector, sparse and text, and has %d", MaxRankings, len(r.By))
	case r.K < 0 || r.K > MaxK:
		return errs.Invalid("k is %d, but must be from 1 to %d", r.K, MaxK)
	case r.Depth != 0 && (r.Depth < r.k() || r.Depth > MaxK):
		return errs.Invalid("depth is %d, but must be from k, %d, to %d", r.Depth, r.k(), MaxK)
	case n > MaxQueries:
		return errs.Invalid("the search has %d queries, more than the limit of %d", n, MaxQueries)
	case slices.ContainsFunc(r.By, func(by Ranking) bool { return by.Len() != n }):
		return errs.Invalid("every part of a hybrid search needs the same number of queries")
	case n*len(r.By)*r.depth() > MaxHits:
		return errs.Invalid("%d queries would rank %d rows each, more than the limit of %d in all: send fewer at once", n, len(r.By)*r.depth(), MaxHits)
	}
	return r.Fusion.check()
}

// A Plan is a request that has been checked against a version.
type Plan struct {
	request  *Request
	view     packed.View
	rankers  []ranker
	foreseen foresight
}

// Prepare checks a request. It reads no data.
func Prepare(ctx context.Context, v packed.View, r *Request) (*Plan, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	p := &Plan{request: r, view: v, rankers: make([]ranker, len(r.By))}
	return p, v.Table.Wave(len(r.By), func(i int) (err error) {
		if p.rankers[i], err = r.By[i].bind(ctx, v); err != nil {
			return err
		} else if w := p.rankers[i].weight; !(w >= 0 && w <= math.MaxInt32) {
			return errs.Invalid("a weight is %v, but must be positive, and below 2³¹", w)
		}
		return nil
	})
}

// Scored reports whether the hits hold negated scores, rather than distances.
func (p *Plan) Scored() bool { return len(p.rankers) > 1 || p.rankers[0].scored }

// Batch reports whether rows must say which query they answer.
func (p *Plan) Batch() bool { return p.request.Batch || p.request.queries() != 1 }

// Gaps counts the table's rows that fall short in some column that a search ranks by.
type Gaps struct {
	// Unwritten rows cannot be found. Stale ones are ranked by a value whose inputs
	// have changed, and Unindexed ones by reading them.
	Unwritten, Stale, Unindexed int64
}

// Gaps returns those of the plan's columns, whatever the filter.
func (p *Plan) Gaps() Gaps {
	count := func(of func(*Column) *manifest.Bitmap) int64 {
		rows := of(p.rankers[0].column)
		for _, r := range p.rankers[1:] {
			rows = roaring64.Or(rows, of(r.column))
		}
		return size(rows)
	}
	return Gaps{
		count(func(c *Column) *manifest.Bitmap { return c.Unwritten }),
		count(func(c *Column) *manifest.Bitmap { return c.Stale }),
		count(func(c *Column) *manifest.Bitmap { return c.Unindexed }),
	}
}

// Settings returns the metric of each Vector and the language of each Text, in order.
func (p *Plan) Settings() (metrics, languages []string) {
	for _, r := range p.rankers {
		if r.metric != "" {
			metrics = append(metrics, r.metric)
		} else if r.language != "" {
			languages = append(languages, r.language)
		}
	}
	return metrics, languages
}

// Indexes returns those that the plan ranks with.
func (p *Plan) Indexes() (indexes []*manifest.Index) {
	for _, r := range p.rankers {
		if len(r.column.Served) > 0 {
			indexes = append(indexes, r.column.Index)
		}
	}
	return indexes
}

// Run returns the best of the selected rows for each query, best first. The caller
// means to read their wanted columns. A plan runs once.
func (p *Plan) Run(ctx context.Context, among Selection, wanted []packed.Column) ([][]index.Hit, error) {
	if p.request.queries() == 0 {
		return nil, nil
	}
	if p.view.Table.Store.Remote() {
		var ahead sync.WaitGroup
		defer ahead.Wait()
		ahead.Go(func() {
			defer errs.Recover(new(error), fmt.Errorf, "opening files")
			p.openAhead(ctx, wanted)
		})
		if !p.Scored() && p.request.queries() == 1 {
			p.rankers[0].dense.foresee = func(rows []int64) { p.readAhead(ctx, wanted, rows) }
		}
	}
	ranked := make([][][]index.Hit, len(p.rankers))
	err := p.view.Table.Wave(len(ranked), func(i int) error {
		scope, err := p.rankers[i].column.scope(ctx, among)
		if err == nil {
			ranked[i], err = p.rankers[i].rank(ctx, scope, p.request.depth())
		}
		return err
	})
	if err != nil || len(ranked) == 1 {
		return ranked[0], err
	}
	return p.fuse(ranked), nil
}

func size(rows *manifest.Bitmap) int64 { return int64(rows.GetCardinality()) }
