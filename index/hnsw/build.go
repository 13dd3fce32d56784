package hnsw

import (
	"cmp"
	"context"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/errs"
)

type builder struct {
	*dense.Base
	graph  *graph
	locks  locks
	top    sync.Mutex
	firsts []uint32
}

// Build writes a segment of a source's vectors to w. Rows that are null, of another
// dimension, or without a distance are left out. It samples the source and scans it
// once. The graph must fit in the memory: see [MaxRows].
func Build(ctx context.Context, w io.Writer, src index.Source, opts index.VectorOptions) (codecs.Seal, error) {
	opts, err := dense.Settle(opts, src)
	if err != nil {
		return codecs.Seal{}, err
	}
	if most := MaxRows(opts.Space, opts.Memory); src.Len() > most {
		return codecs.Seal{}, errs.Invalid("an hnsw segment built in %s can have %d rows, not %d",
			humanize.IBytes(uint64(opts.Memory)), most, src.Len())
	}
	base, _, queries, err := dense.Start(ctx, src, opts, 2048)
	if err != nil {
		return codecs.Seal{}, err
	}
	b, trial := &builder{Base: base}, base.NewTrial(queries, src.Len(), 2)
	if err := b.encode(ctx, src, trial, dense.Stage(opts.Progress, 0, 0.1)); err != nil {
		return codecs.Seal{}, err
	}
	// A query that is in the graph would lead straight to its neighbours, so those go in last.
	order, held := b.plan(queries)
	if err := b.insert(ctx, order, dense.Stage(opts.Progress, 0.1, 0.95)); err != nil {
		return codecs.Seal{}, err
	}
	if b.Ladder, err = b.calibrate(ctx, trial, held); err != nil {
		return codecs.Seal{}, err
	}
	if err := b.insert(ctx, held, nil); err != nil {
		return codecs.Seal{}, err
	}
	seal, err := b.write(ctx, w)
	if err == nil {
		opts.Progress.Report(1)
	}
	return seal, err
}

func (b *builder) encode(ctx context.Context, src index.Source, trial *dense.Trial, progress index.Progress) error {
	g := &graph{dim: b.Dim, entry: none}
	g.records = allocate(int(src.Len()) * g.stride())
	err := b.Scan(ctx, src, dense.Pass{Progress: progress, Worker: func() func(*dense.Chunk) {
		measure := trial.Worker()
		return func(c *dense.Chunk) {
			measure(c)
			for i, ordinal := range c.Ordinals {
				id := uint32(ordinal)
				*g.node(id) = node{size: encode(g.point(id).codes, c.Vector(i), c.Lifts[i]).size, row: c.Offsets[i], levels: 1}
			}
		}
	}})
	b.graph, g.records = g, g.records[:b.Len()*g.stride()]
	return err
}

// plan gives the nodes their levels. It returns those of the queries in ascending
// order, and the rest in a random one, since rows often come sorted by topic.
func (b *builder) plan(queries []dense.Point) (order, held []uint32) {
	g, rng, upper := b.graph, rand.New(rand.NewPCG(2, 2)), 0
	isQuery := make(map[int64]bool, len(queries))
	for _, q := range queries {
		isQuery[q.Row] = true
	}
	b.firsts, order = make([]uint32, g.len()), make([]uint32, 0, g.len())
	for id := range uint32(g.len()) {
		n := g.node(id)
		if b.firsts[id], n.twin = id, none; n.levels == 0 {
			continue
		}
		above := min(bits.LeadingZeros64(rng.Uint64())/levelBits, maxLevel)
		n.levels, n.upper, upper = uint32(1+above), uint32(upper), upper+above*(1+upperLinks)
		if isQuery[b.First+int64(n.row)] {
			held = append(held, id)
		} else {
			order = append(order, id)
		}
	}
	g.upper = make([]uint32, upper)
	rng.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	// With the highest first, the upper levels are built while they fit the CPU's cache.
	slices.SortStableFunc(order, func(x, y uint32) int { return cmp.Compare(g.node(y).levels, g.node(x).levels) })
	return order, held
}

func (b *builder) insert(ctx context.Context, ids []uint32, progress index.Progress) error {
	// The first few go in alone: nodes that go in together cannot find each other.
	for done := 0; done < len(ids); {
		n := min(max(done/4, 1), len(ids)/50+1, len(ids)-done)
		err := dense.Parallel(ctx, n, func() func(int) {
			in := &inserter{walker: walker{locks: &b.locks}, top: &b.top, firsts: b.firsts}
			in.use(b.graph)
			return func(i int) { in.insert(ids[done+i]) }
		})
		if err != nil {
			return err
		}
		done += n
		progress.Report(float64(done) / float64(len(ids)))
	}
	return nil
}

// calibrate finds, for each rung, the narrowest beam that comes upon enough of the
// true neighbours. If none beats measuring every node, it asks for that.
func (b *builder) calibrate(ctx context.Context, trial *dense.Trial, held []uint32) (ladder dense.Ladder, err error) {
	most, width := b.Len()/visitsPerStop+1, dense.TrialK
	answers := trial.Answers()
	for _, a := range answers {
		for i, sibling := range a.Siblings {
			a.Siblings[i] = b.firsts[sibling]
		}
	}
	for rung := range trial.Rungs() {
		low := width - 1 // too narrow
		enough := func(width int) (ok bool) {
			if width < most && err == nil {
				ok, err = b.try(ctx, trial, answers, held, rung, width)
			}
			return ok || width >= most || err != nil
		}
		for !enough(width) {
			low, width = width, 2*width
		}
		for width-low > 1+width/16 {
			if middle := (low + width) / 2; enough(middle) {
				width = middle
			} else {
				low = middle
			}
		}
		ladder = append(ladder, width)
	}
	return ladder, err
}

// try reports whether a beam misses few enough of the true neighbours.
func (b *builder) try(ctx context.Context, trial *dense.Trial, answers []dense.Answer, held []uint32, rung, width int) (bool, error) {
	var missed, wanted atomic.Int64
	err := dense.Parallel(ctx, len(trial.Queries), func() func(int) {
		w, codes := walker{}, make([]int8, b.Dim)
		w.use(b.graph)
		return func(q int) {
			to := encode(codes, trial.Queries[q].Vector, 0)
			w.hidden = answers[q].Siblings
			w.explore(to, w.descend(to, w.entry, 0), 0, width)
			for _, member := range answers[q].Neighbours[rung] {
				if _, absent := slices.BinarySearch(held, member); !absent {
					if wanted.Add(1); !w.has(b.firsts[member]) {
						missed.Add(1)
					}
				}
			}
		}
	})
	return wanted.Load() > 0 && int(missed.Load()) <= trial.Misses(int(wanted.Load())), err
}

func (b *builder) write(ctx context.Context, w io.Writer) (codecs.Seal, error) {
	out := index.NewWriter(w, format)
	for i, data := range [][]byte{b.graph.records, arrow.GetBytes(b.graph.upper)} {
		out.Section(sections[i])
		for block := range slices.Chunk(data, blockBytes) {
			if err := cmp.Or(ctx.Err(), out.Block(block)); err != nil {
				return codecs.Seal{}, err
			}
		}
	}
	return b.Close(out, header{b.Header, b.graph.entry})
}
