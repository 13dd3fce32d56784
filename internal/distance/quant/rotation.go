package quant

import (
	"math"
	"math/bits"

	"example.com/grebe/internal/distance/isa"
)

// A Rotation is a fixed, random-looking orthogonal transform. It spreads a vector
// evenly over all dimensions, so that rounding errs alike whatever the data.
// Stored codes depend on it: changing it changes the index formats.
//
// Each step pairs the two halves of the vector, flips some signs, and interleaves
// the pairs' sums and differences. That is a Hadamard transform's step, but it
// works for any even length, and after log2(n) steps every input reaches every output.
type Rotation struct {
	dim, steps int
	signs      []float32 // ±√½; each step starts further on
}

const (
	halfRoot = math.Sqrt2 / 2
	signStep = 24
)

// NewRotation returns the rotation for vectors of a length.
func NewRotation(dim int) *Rotation {
	r := &Rotation{dim: dim, steps: (bits.Len(uint(dim)) + 5) &^ 1}
	r.signs = make([]float32, dim/2+r.steps*signStep)
	state := uint64(1)
	for i := range r.signs {
		state = state*6364136223846793005 + 1442695040888963407
		r.signs[i] = halfRoot * (1 - 2*float32(state>>63))
	}
	return r
}

// Apply rotates v in place, and overwrites scratch, which is as long.
func (r *Rotation) Apply(v, scratch []float32) {
	half := length(v[:r.dim]) / 2
	src, dst := v, scratch[:r.dim]
	for step := range r.steps { // an even number, so the result lands in v
		a, b, signs := src[:half], src[half:][:half], r.signs[step*signStep:][:half]
		if isa.Current >= isa.AVX2 {
			mixAVX2(&dst[0], &a[0], &b[0], &signs[0], half)
		} else {
			for i := range a {
				x, y := float32(a[i]*signs[i]), float32(b[i]*halfRoot)
				dst[2*i], dst[2*i+1] = x+y, x-y
			}
		}
		src, dst = dst, src
	}
}
