package distance

import (
	"math"
	"sync"

	"example.com/grebe/internal/errs"
)

// A Query is one vector, or for MaxSim several, ready to be compared with rows.
// It is safe for concurrent use.
type Query struct {
	space   Space
	vectors []vector
}

// A vector holds its numbers in the form that its space's kernel takes.
type vector struct {
	narrow []float32
	wide   []float64 // for rows of float64
	bits   []byte    // for Hamming
	norm   float64
}

// Query checks and prepares a query: one vector, or in a Multi space one or more.
func (s Space) Query(vectors ...[]float64) (*Query, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if len(vectors) == 0 || len(vectors[0]) == 0 {
		return nil, errs.Invalid("the query is empty")
	}
	if len(vectors) > 1 && !s.Multi {
		return nil, errs.Invalid("the query has %d vectors, but the column holds one in each row", len(vectors))
	}
	if s.Dim == 0 {
		s.Dim = len(vectors[0])
	}
	q := &Query{s, make([]vector, len(vectors))}
	for i, values := range vectors {
		var err error
		if q.vectors[i], err = s.prepare(values); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func (s Space) prepare(values []float64) (v vector, err error) {
	if len(values) != s.Dim {
		return v, errs.Invalid("the query has %d dimensions, but the column has %d", len(values), s.Dim)
	}
	v.narrow = make([]float32, len(values))
	squares := 0.0
	for i, x := range values {
		if !(math.Abs(x) <= math.MaxFloat32) {
			return v, errs.Invalid("the query holds %v at position %d: its numbers must be finite as float32", x, i)
		}
		v.narrow[i] = float32(x)
		squares += x * x
	}
	if v.norm = math.Sqrt(squares); v.norm == 0 && s.Metric == Cosine {
		return v, errs.Invalid("the query is a zero vector, which has no cosine distance")
	}
	if s.Element == Float64 {
		v.wide = append(v.wide, values...)
	}
	if s.Metric == Hamming {
		v.bits = make([]byte, len(values))
		for i, x := range values {
			if v.bits[i] = byte(x); float64(v.bits[i]) != x {
				return v, errs.Invalid("the query holds %v at position %d: hamming takes bytes, from 0 to 255", x, i)
			}
		}
	}
	return v, nil
}

// Space returns the query's space, whose Dim is never zero.
func (q *Query) Space() Space { return q.space }

// Vector returns the query's first vector. Callers must not change it.
func (q *Query) Vector() []float32 { return q.vectors[0].narrow }

// Bits returns the first vector of a Hamming query. Callers must not change it.
func (q *Query) Bits() []byte { return q.vectors[0].bits }

// Length returns the Euclidean length of the query's first vector.
func (q *Query) Length() float64 { return q.vectors[0].norm }

// Rows sets dst[i] to the distance from the query's first vector to the i-th
// vector in rows, which must hold len(dst) of them back to back.
func (q *Query) Rows(dst []float32, rows []byte) { q.space.measure(dst, &q.vectors[0], rows) }

// buffers hold sums, which escape to the heap since kernels are called through values.
var buffers = sync.Pool{New: func() any { return new([64]sums) }}

// measure is Rows for any vector.
func (s Space) measure(dst []float32, v *vector, rows []byte) {
	buffer := buffers.Get().(*[64]sums)
	defer buffers.Put(buffer)
	for size := s.RowSize(); len(dst) > 0; {
		part := buffer[:min(len(buffer), len(dst))]
		s.accumulate(part, v, rows[:len(part)*size])
		for i, sum := range part {
			d := sum.main
			switch s.Metric {
			case Dot:
				d = 0 - d // unlike -d, never a negative zero
			case Cosine:
				// The last term is NaN after an overflow or underflow, which would pass for an angle.
				cosine := d / (v.norm * math.Sqrt(sum.squares))
				d = min(max(1-cosine, 0), 2) + 0*(cosine+sum.squares)
			}
			dst[i] = finite(float32(d))
		}
		dst, rows = dst[len(part):], rows[len(part)*size:]
	}
}

var undefined = float32(math.NaN())

// finite turns infinities into NaN.
func finite(x float32) float32 { return x + (x - x) }
