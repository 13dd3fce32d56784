package index

import (
	"cmp"
	"math"
	"slices"
)

// A Hit is a row and how far it is from a query. Less is better, so a score goes
// in negated.
type Hit struct {
	Row      int64
	Distance float32
}

// Compare orders hits by distance, and equal ones by row ID.
func (h Hit) Compare(o Hit) int {
	return cmp.Or(cmp.Compare(h.Distance, o.Distance), cmp.Compare(h.Row, o.Row))
}

func (h Hit) before(o Hit) bool {
	return h.Distance < o.Distance || h.Distance == o.Distance && h.Row < o.Row
}

// A TopK keeps the best k hits, whatever order they come in. NaN never ranks.
// Its memory grows with the hits kept, not with k.
type TopK struct {
	k     int
	bound float32
	heap  []Hit // the worst is first
}

// NewTopK returns a collector of k hits.
func NewTopK(k int) *TopK {
	t := new(TopK)
	t.Reset(k)
	return t
}

// Reset empties the collector and makes it keep k hits.
func (t *TopK) Reset(k int) { t.k, t.bound, t.heap = k, float32(math.Inf(1)), t.heap[:0] }

// Len returns the number of hits kept.
func (t *TopK) Len() int { return len(t.heap) }

// Bound returns the distance beyond which no hit can rank: +Inf until k are kept.
func (t *TopK) Bound() float32 { return t.bound }

// Add offers a hit.
func (t *TopK) Add(row int64, distance float32) {
	if distance <= t.bound {
		t.add(Hit{row, distance})
	}
}

func (t *TopK) add(h Hit) {
	i := 0
	switch {
	case len(t.heap) < t.k:
		i, t.heap = len(t.heap), append(t.heap, h)
		for ; i > 0 && t.heap[(i-1)/2].before(h); i = (i - 1) / 2 {
			t.heap[i] = t.heap[(i-1)/2]
		}
	case t.k > 0 && h.before(t.heap[0]):
		for child := 1; child < len(t.heap); i, child = child, 2*child+1 {
			if child+1 < len(t.heap) && t.heap[child].before(t.heap[child+1]) {
				child++
			}
			if !h.before(t.heap[child]) {
				break
			}
			t.heap[i] = t.heap[child]
		}
	default:
		return
	}
	t.heap[i] = h
	if len(t.heap) == t.k {
		t.bound = t.heap[0].Distance
	}
}

// Hits returns a copy of the hits kept, best first.
func (t *TopK) Hits() []Hit {
	hits := slices.Clone(t.heap)
	slices.SortFunc(hits, Hit.Compare)
	return hits
}
