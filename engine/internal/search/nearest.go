package search

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// nearest is a Vector's ranker. An index only proposes rows: every distance that it
// returns is measured on the table's own values.
type nearest struct {
	Vector
	column  *Column
	queries []*distance.Query
	// ragged says that the column's type fixes no dimension.
	ragged bool
	// foresee, if set, is shown the candidates while they are being measured.
	foresee func(rows []int64)
}

// A probe is a share and its open segment.
type probe struct {
	*Share
	segment vectorSegment
}

func (n *nearest) rank(ctx context.Context, in *Scope, k int) ([][]index.Hit, error) {
	tops := newTops(len(n.queries), k)
	measureAll := func(b index.Batch) error { return n.measureAll(tops, b) }
	var probes []probe
	err := n.column.Table.Wave(2, func(step int) (err error) {
		if step == 1 {
			probes, err = n.open(ctx, in, k)
			return err
		} else if err := n.checkDimension(ctx); err != nil {
			return err
		}
		return in.EachUnindexed(ctx, measureAll)
	})
	for i := 0; i < len(probes) && err == nil; i++ {
		if probes[i].segment == nil {
			err = n.column.Take(ctx, n.column.Values, packed.IDs(probes[i].Rows), func(rows []int64, values arrow.Array) error {
				return measureAll(index.Batch{Rows: rows, Values: values})
			})
		}
	}
	if err != nil {
		return nil, err
	}
	probes = slices.DeleteFunc(probes, func(p probe) bool { return p.segment == nil })
	hits := make([][]index.Hit, len(tops))
	return hits, inParallel(len(tops), n.column.Table.Store.Remote(), func(i int) error {
		err := cmp.Or(ctx.Err(), n.refine(ctx, probes, i, k, tops[i]))
		hits[i] = tops[i].Hits()
		return err
	})
}

func (n *nearest) checkDimension(ctx context.Context) error {
	if !n.ragged {
		return nil
	}
	dim := n.queries[0].Space().Dim
	lengths, err := n.column.dimensions(ctx)
	if err == nil && len(lengths) > 0 && lengths[dim] == 0 {
		lengths, err = n.column.sampledDimensions(ctx)
	}
	if err == nil && len(lengths) > 0 && lengths[dim] == 0 {
		return errs.Invalid("column %q: the query has %d dimensions, but the column has %d", n.Column, dim, usual(lengths))
	}
	return err
}

// open returns a probe for each share, with no segment if its rows are better read:
// an index would propose most of them anyway, or has them in another dimension.
func (n *nearest) open(ctx context.Context, in *Scope, k int) ([]probe, error) {
	probes := make([]probe, len(in.Shares))
	return probes, n.column.Table.Wave(len(probes), func(i int) error {
		if probes[i].Share = &in.Shares[i]; in.Shares[i].Len <= 4*int64(k) {
			return nil
		}
		segment, err := n.segment(ctx, in.Shares[i].Segment)
		if err == nil && segment.Space().Dim == n.queries[0].Space().Dim {
			probes[i].segment = segment
		}
		return err
	})
}

func (n *nearest) segment(ctx context.Context, g *manifest.Segment) (vectorSegment, error) {
	return openSegment(ctx, n.column.View, g, kinds[n.column.Index.Type].(vectorKind).open)
}

// refine measures the rows that the segments propose for the nth query.
func (n *nearest) refine(ctx context.Context, probes []probe, nth, k int, top *index.TopK) error {
	if len(probes) == 0 {
		return nil
	}
	query, proposed := n.queries[nth], make([][]int64, len(probes))
	err := n.column.Table.Wave(len(probes), func(i int) (err error) {
		q := index.VectorQuery{Vector: query, K: k, Effort: n.Effort, Allowed: probes[i].Allowed}
		if space := probes[i].segment.Space(); space != query.Space() { // The column has been widened since.
			q.Vector, err = space.Query(n.Queries[nth]...)
		}
		if err == nil {
			proposed[i], err = probes[i].segment.Candidates(ctx, q)
		}
		return err
	})
	if err != nil {
		return err
	}
	rows := slices.Concat(proposed...)
	slices.Sort(rows)
	return n.column.Table.Wave(2, func(step int) error {
		if step == 0 {
			return n.column.Take(ctx, n.column.Values, rows, func(rows []int64, values arrow.Array) error {
				measure(n.queries[nth:nth+1], []*index.TopK{top}, index.Batch{Rows: rows, Values: values})
				return nil
			})
		} else if n.foresee != nil {
			n.foresee(rows)
		}
		return nil
	})
}

// measureAll offers a batch to every query.
func (n *nearest) measureAll(tops []*index.TopK, b index.Batch) error {
	const group = 16
	return inParallel((len(tops)+group-1)/group, false, func(i int) error {
		from, to := i*group, min((i+1)*group, len(tops))
		measure(n.queries[from:to], tops[from:to], b)
		return nil
	})
}

func measure(queries []*distance.Query, tops []*index.TopK, b index.Batch) {
	room := buffers.Dirty(4 * len(b.Rows) * len(queries))
	defer room.Release()
	distances := slices.Collect(slices.Chunk(arrow.GetData[float32](room.Bytes()), len(b.Rows)))
	distance.Batch(distances, queries, b.Values)
	for i, top := range tops {
		for slot, row := range b.Rows {
			top.Add(row, distances[i][slot])
		}
	}
}

// inParallel runs n steps on every core, or if they wait for a remote store, more at once.
func inParallel(n int, waits bool, step func(i int) error) error {
	if n == 1 || runtime.GOMAXPROCS(0) == 1 && !waits {
		for i := range n {
			if err := step(i); err != nil {
				return err
			}
		}
		return nil
	}
	steps, failed := errgroup.WithContext(context.Background())
	if steps.SetLimit(runtime.GOMAXPROCS(0)); waits {
		steps.SetLimit(max(runtime.GOMAXPROCS(0), 32))
	}
	for i := 0; i < n && failed.Err() == nil; i++ {
		steps.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "searching")
			return step(i)
		})
	}
	return steps.Wait()
}
