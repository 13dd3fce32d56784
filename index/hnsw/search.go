package hnsw

import (
	"context"
	"math"
	"slices"
	"sync"

	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
)

// visitsPerStop is about how many nodes could be measured in order for the cost of
// one place in the beam.
const visitsPerStop = 16

type search struct {
	dense.Search
	walker walker
	first  int64
	to     point
	ids    []uint32
	stops  []stop
}

var searches = sync.Pool{New: func() any { return new(search) }}

// Candidates implements [index.VectorSegment].
//
// A walk passes through all nodes, allowed or not, so no filter cuts the graph
// apart. The beam widens until it holds enough allowed ones, or until measuring
// every allowed node is cheaper.
func (s *Segment) Candidates(ctx context.Context, query index.VectorQuery) ([]int64, error) {
	q := searches.Get().(*search)
	defer func() {
		q.End()
		q.walker.graph = nil
		searches.Put(q)
	}()
	if err := q.Begin(s.base, query); err != nil {
		return nil, err
	}
	if q.Count <= q.K {
		return s.base.Every(q.Allowed), nil
	}
	g, err := s.graph(ctx)
	if err != nil {
		return nil, err
	}
	w := &q.walker
	w.use(g)
	q.first, q.to = s.base.First, encode(dense.Sized(q.to.codes, g.dim), q.Projected, 0)

	// The beam should hold k allowed nodes, with some to spare under a filter.
	narrowest := max(q.Work, float64(q.K)*(1.5/q.Share-0.5))
	for width := narrowest; g.entry != none && width*visitsPerStop < float64(q.Count); width *= 3 {
		w.explore(q.to, w.descend(q.to, g.entry, 0), 0, int(math.Ceil(width)))
		if q.settled(width > narrowest) {
			return q.Candidates(), nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		q.Restart()
	}
	q.measureAll(s.base)
	return q.Candidates(), nil
}

// settled offers what a walk has seen, and reports whether that is enough. Too few
// allowed nodes in the beam mean that the filter goes with the vectors, and that
// the nearest rows lie further out than its share suggests. A beam that has been
// widened to reach them counts only its nearer half, since it misses most at its edge.
func (q *search) settled(widened bool) bool {
	w := &q.walker
	if q.Allowed != nil {
		allowed, counted := 0, w.beam
		if widened {
			counted = counted[:len(counted)/2]
		}
		for _, s := range counted {
			if q.allows(w.node(s.id)) {
				allowed++
			}
		}
		if float64(allowed) < q.Share*float64(len(counted))/2 {
			return false
		}
	}
	// Most nodes are too far off for their own deviation to be worth working out.
	edge := w.beam[len(w.beam)-1]
	slack := 3 * q.Doubt * q.deviation(w.node(edge.id), edge)
	// The last seen are the nearest, and rule out the most.
	for _, s := range slices.Backward(w.seen) {
		if s.distance > q.Bound()+slack {
			continue
		}
		// The count of steps bounds a chain of twins that damage has made a ring.
		for steps, copies := w.len(), 0; s.id != none && copies < q.K && steps > 0; steps-- {
			n := w.node(s.id)
			deviation := q.deviation(n, s)
			if !q.Admits(s.distance, deviation) {
				break
			}
			if q.allows(n) {
				q.Add(q.first+int64(n.row), s.distance, deviation, 0)
				copies++
			}
			s.id = n.twin
		}
	}
	return q.Found() == q.K
}

func (q *search) allows(n *node) bool { return q.Allowed.Has(q.first + int64(n.row)) }

// deviation returns that of a stop's distance. Rounding moves each vector by a
// uniform error in each dimension, which matters as far as the two are apart.
func (q *search) deviation(n *node, s stop) float32 {
	variance := (n.step*n.step + q.to.step*q.to.step) / 12
	apart := max(s.distance-n.lift, 0)
	return 2 * float32(math.Sqrt(float64(variance)*float64(apart+variance*float32(len(q.to.codes)))))
}

func (q *search) measureAll(base *dense.Base) {
	w := &q.walker
	flush := func() {
		q.stops = w.measure(q.stops[:0], q.to, q.ids)
		for _, s := range q.stops {
			if n := w.node(s.id); n.levels > 0 {
				q.Add(q.first+int64(n.row), s.distance, q.deviation(n, s), 0)
			}
		}
		q.ids = q.ids[:0]
	}
	base.Allowed(q.Allowed, func(_ int64, member int) {
		if q.ids = append(q.ids, uint32(member)); len(q.ids) == 32 {
			flush()
		}
	})
	flush()
}
