// Package quant holds the kernels of approximate search: they rotate vectors,
// cut them down to 8, 4 or 1 bit a dimension, and compare the codes.
//
// Every vector's length is a positive multiple of [Align]. Each function checks
// its slices' bounds, since its assembly cannot.
package quant

import (
	"math"

	"example.com/grebe/internal/distance/isa"
)

//go:generate go run -C ../gen . -quant -pkg quant -out ../quant/generated_amd64.s -stubs ../quant/generated_amd64.go

// Align divides the length of every vector.
const Align = 64

// Pad returns the least valid length that holds n elements.
func Pad(n int) int { return max((n+Align-1)&^(Align-1), Align) }

// length returns that of a vector, which must be valid.
func length[T any](v []T) int {
	if len(v) == 0 || len(v)%Align != 0 {
		panic("quant: a vector's length is not a multiple of 64")
	}
	return len(v)
}

// AddScaled sets dst to a×scale + b, and returns its squared length and largest
// magnitude. dst may be a or b.
func AddScaled(dst, a []float32, scale float32, b []float32) (squares, peak float32) {
	n := length(dst)
	a, b = a[:n], b[:n]
	switch isa.Current {
	case isa.AVX512:
		return addScaledAVX512(&dst[0], &a[0], scale, &b[0], n)
	case isa.AVX2:
		return addScaledAVX2(&dst[0], &a[0], scale, &b[0], n)
	}
	for i := range dst {
		x := a[i]*scale + b[i]
		dst[i], squares, peak = x, squares+x*x, max(peak, x, -x)
	}
	return squares, peak
}

// Measure returns a vector's squared length and largest magnitude. It writes the
// vector back unchanged, so nothing else may be reading it.
func Measure(v []float32) (squares, peak float32) { return AddScaled(v, v, 0, v) }

// Least returns the first place of the least value, passing over NaN, or 0 if there is none.
func Least(values []float32) (at int) {
	switch n := length(values); isa.Current {
	case isa.AVX512:
		return leastAVX512(&values[0], n)
	case isa.AVX2:
		return leastAVX2(&values[0], n)
	}
	least := float32(math.NaN())
	for i, x := range values {
		if x < least || least != least && x == x {
			least, at = x, i
		}
	}
	return at
}

// Stretch returns the factor that takes peak to limit, or zero if there is none.
func Stretch(limit, peak float32) float32 {
	if scale := limit / peak; scale <= math.MaxFloat32 {
		return scale
	}
	return 0
}
