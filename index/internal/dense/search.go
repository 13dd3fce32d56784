package dense

import (
	"cmp"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"example.com/grebe/index"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/distance/quant"
	"example.com/grebe/internal/errs"
)

// A Search is one query's state, apart from the index's own. It can be reused.
//
// It gathers estimated distances, and keeps each row whose error could put it
// among the nearest k. So how many rows are ranked exactly follows from the data:
// few where neighbours stand out, and more where they are close.
type Search struct {
	index.VectorQuery
	// Projected is the query, with its squared length and largest magnitude.
	Projected     []float32
	Squares, Peak float32
	// Scratch is a vector that the index may overwrite.
	Scratch []float32
	// Count is how many members are allowed, at most, and Share what part of all that is.
	Count int
	Share float64
	// Work is what the ladder asks for, times the effort.
	Work float64
	// Doubt is how many standard deviations an estimate is taken to be off by.
	Doubt float32

	base *Base
	best index.TopK
	kept []estimate
}

type estimate struct {
	index.Hit
	low  float32
	step int
}

// Begin checks a query and starts a search for it.
func (s *Search) Begin(b *Base, q index.VectorQuery) error {
	switch {
	case q.Vector.Space() != b.Space:
		return errs.Invalid("the query is for %v, but the index holds %v", q.Vector.Space(), b.Space)
	case q.K < 1:
		return errs.Invalid("k must be at least 1, not %d", q.K)
	case !(q.Effort >= 0) || math.IsInf(q.Effort, 0):
		return errs.Invalid("effort must be a positive number, not %v", q.Effort)
	}
	q.Effort = cmp.Or(q.Effort, 1)
	s.VectorQuery, s.base = q, b
	s.Count = int(min(q.Allowed.Count(b.First, b.end), int64(b.count)))
	s.Share = float64(max(s.Count, 1)) / float64(max(b.count, 1))
	s.Work = q.Effort * b.Ladder.At(float64(q.K)/s.Share)
	// A normal error passes z deviations about exp(−z²/2) of the time.
	s.Doubt = float32(math.Sqrt(max(2*math.Log(q.Effort/(1-b.Recall)), 1)))
	s.Restart()

	s.Projected, s.Scratch = Sized(s.Projected, b.Dim), Sized(s.Scratch, b.Dim)
	length := q.Vector.Length()
	if b.Space.Metric == distance.Hamming {
		b.decode(s.Projected, q.Vector.Bits())
	} else {
		clear(s.Projected[copy(s.Projected, q.Vector.Vector()):])
	}
	b.projectQuery(s.Projected, length, s.Scratch)
	s.Squares, s.Peak = quant.Measure(s.Projected)
	return nil
}

// Restart forgets all estimates.
func (s *Search) Restart() {
	s.best.Reset(s.K)
	s.kept = s.kept[:0]
}

// Bound returns the k-th least estimate, or +Inf until there are k.
func (s *Search) Bound() float32 { return s.best.Bound() }

// Admits reports whether an estimate with a standard deviation could rank.
func (s *Search) Admits(distance, deviation float32) bool {
	return distance-s.Doubt*deviation <= s.best.Bound()
}

// Add offers an allowed row's estimated distance, with its standard deviation,
// and the step of the search that came upon it.
func (s *Search) Add(row int64, distance, deviation float32, step int) {
	if s.Admits(distance, deviation) {
		s.best.Add(row, distance)
		s.kept = append(s.kept, estimate{index.Hit{Row: row, Distance: distance}, distance - s.Doubt*deviation, step})
	}
}

// Found returns how many rows have been added, up to k.
func (s *Search) Found() int { return s.best.Len() }

// Since returns how many of the nearest k rows were added at a step or later.
func (s *Search) Since(step int) (n int) {
	for _, e := range s.kept {
		if e.step >= step && e.Distance < s.Bound() {
			n++
		}
	}
	return n
}

// Candidates returns the rows to rank exactly.
func (s *Search) Candidates() []int64 {
	kept := slices.DeleteFunc(s.kept, func(e estimate) bool { return e.low > s.Bound() })
	if len(kept)/2 > s.K {
		slices.SortFunc(kept, func(a, b estimate) int { return a.Compare(b.Hit) })
	}
	rows := make([]int64, 0, len(kept))
	for i, e := range kept {
		// Equal estimates are copies of one vector, of which only the first k can rank.
		if len(kept)/2 <= s.K || i < s.K || e.Distance != kept[i-s.K].Distance || e.low != kept[i-s.K].low {
			rows = append(rows, e.Row)
		}
	}
	if !s.base.strays.IsEmpty() {
		for offset := range roaring.Values(&s.base.strays) {
			if row := s.base.First + int64(offset); s.Allowed.Has(row) {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// End lets go of what the search refers to, so that it can wait in a pool.
func (s *Search) End() { s.VectorQuery, s.base = index.VectorQuery{}, nil }
