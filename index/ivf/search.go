package ivf

import (
	"context"
	"math"
	"slices"
	"sync"

	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

const (
	// waveBytes bounds the lists that a search holds at once, beyond those in the cache.
	waveBytes = 128 << 20
	// Looking at a row's nibbles costs about as much as scanning this many rows' signs.
	nibbleCost = 32
	// Fetching a row's vector costs about as much as this many bytes of lists.
	localRowCost, remoteRowCost = 8 << 10, 128 << 10
)

type search struct {
	dense.Search
	segment *Segment
	table   quant.Table
	row     []byte
	scores  []float32 // of each list, or NaN once it is in order
	order   []int     // the nearest lists so far
	chosen  []uint32  // under a narrow filter, a bit for each allowed place
	refused int       // rows that were near enough but not allowed
	allowed []int     // under a filter, about how many rows it allows in each list of the order
	wave    []int
	lows    []float32
	masks   []uint32
	picked  picks
}

var searches = sync.Pool{New: func() any { return new(search) }}

// Candidates implements [index.VectorSegment].
func (s *Segment) Candidates(ctx context.Context, query index.VectorQuery) ([]int64, error) {
	q := searches.Get().(*search)
	defer func() {
		q.End()
		q.segment, q.picked = nil, picks{}
		searches.Put(q)
	}()
	if err := q.Begin(s.base, query); err != nil {
		return nil, err
	}
	if q.Count <= q.K {
		return s.base.Every(q.Allowed), nil
	}
	q.segment, q.order, q.allowed, q.chosen, q.refused = s, q.order[:0], q.allowed[:0], q.chosen[:0], 0
	q.row, q.scores = dense.Sized(q.row, s.centroids.RowSize()), dense.Sized(q.scores, s.centroids.Width())
	s.centroids.Row(q.row, q.Projected, q.Peak)
	s.centroids.Compare(q.scores, q.row)
	q.table.Set(q.Projected, q.Squares, q.Peak)

	for done, probes := 0, int(math.Ceil(min(q.Work, float64(len(s.sizes))))); done < probes; {
		rows := q.rank(probes)
		if q.cheaperToFetch(q.order[done:]) {
			return s.base.Every(q.Allowed), nil
		}
		if len(q.chosen) == 0 && q.Share < 1.0/nibbleCost && q.Count < rows/4 {
			if err := q.choose(ctx); err != nil {
				return nil, err
			}
		}
		if err := q.probe(ctx, done, probes); err != nil {
			return nil, err
		}
		if done = probes; q.Found() < q.K || q.unsettled() {
			probes = min(2*probes, len(s.sizes))
		}
	}
	return q.Candidates(), nil
}

// unsettled reports whether a filter seems to go with the vectors, and so to push the
// nearest rows further out than its share suggests. The sign of that is finding
// them late: in the second half of the lists, or of the allowed rows in them.
func (q *search) unsettled() bool {
	if q.refused < q.K && len(q.chosen) == 0 {
		return false
	}
	total, half := 0, 0
	for _, n := range q.allowed {
		total += n
	}
	for seen := q.allowed[0]; half < len(q.allowed)/2 && 2*seen <= total && total > 0; seen += q.allowed[half] {
		half++
	}
	return q.Since(half) > q.K/20
}

// rank extends the order to n lists, and returns the rows that they hold.
func (q *search) rank(n int) (rows int) {
	for len(q.order) < n {
		list := quant.Least(q.scores)
		q.order, q.scores[list] = append(q.order, min(list, len(q.segment.sizes)-1)), float32(math.NaN())
		q.allowed = append(q.allowed, 0)
	}
	for _, list := range q.order {
		rows += int(q.segment.sizes[list])
	}
	return rows
}

// cheaperToFetch reports whether a filter leaves so few rows that the caller should
// rank them all. Reading lists from a local file pays off if the cache can keep them.
func (q *search) cheaperToFetch(lists []int) bool {
	s, cost := q.segment, remoteRowCost
	if !s.file.Store.Remote() {
		if cost = localRowCost; s.file.Seal.Size <= s.file.Cache.Size() {
			return false
		}
	}
	budget := q.Count * cost
	if q.Share == 1 || int64(budget) > s.file.Seal.Size {
		return false
	}
	for _, list := range lists {
		if s.lists.Cached(list) == nil {
			budget -= listSize(s.base.Dim, int(s.sizes[list]))
		}
	}
	return budget < 0
}

// choose marks the places of the allowed rows, so that probes go straight to them.
func (q *search) choose(ctx context.Context) error {
	s := q.segment
	q.wave = q.wave[:0]
	for i := range s.places.Len() {
		q.wave = append(q.wave, i)
	}
	places, err := s.places.Load(ctx, q.wave...)
	if err != nil {
		return err
	}
	q.chosen = dense.Sized(q.chosen, s.starts[len(s.sizes)])
	clear(q.chosen)
	s.base.Allowed(q.Allowed, func(_ int64, member int) {
		if place := (*places[member/placesPerBlock])[member%placesPerBlock]; int(place/32) < len(q.chosen) {
			q.chosen[place/32] |= 1 << (place % 32)
		}
	})
	return nil
}

func (q *search) chosenIn(list int) []uint32 {
	return q.chosen[q.segment.starts[list]:q.segment.starts[list+1]]
}

// probe searches the lists in a range of the order. It reads them in one wave,
// unless they would take too much memory.
func (q *search) probe(ctx context.Context, from, to int) error {
	s := q.segment
	for from < to {
		q.wave = q.wave[:0]
		step := from
		for bytes := 0; from < to && bytes < waveBytes; from++ {
			list := q.order[from]
			if len(q.chosen) == 0 || slices.ContainsFunc(q.chosenIn(list), func(word uint32) bool { return word != 0 }) {
				q.wave, bytes = append(q.wave, list), bytes+listSize(s.base.Dim, int(s.sizes[list]))
			}
		}
		lists, err := s.lists.Load(ctx, q.wave...)
		if err != nil {
			return err
		}
		for i, l := range lists {
			for q.order[step] != q.wave[i] {
				step++
			}
			if i+1 < len(lists) {
				lists[i+1].prefetch(len(q.chosen) == 0)
			}
			q.scan(l, step)
		}
		q.refine()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
