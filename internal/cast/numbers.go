package cast

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
)

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number interface{ integer | float32 | float64 }
)

// A kernel converts src into dst until a value does not fit. It returns that
// value's index, or len(src), having written dst up to and including that index.
type kernel[S, D number] func(dst []D, src []S) int

// apply runs a kernel over the values of d, skipping hidden ones that do not fit.
func apply[S, D number](d arrow.ArrayData, src []S, to arrow.DataType, at place, k kernel[S, D]) (arrow.Array, error) {
	buf, dst := allocate[D](len(src))
	for i := 0; i < len(src); i++ {
		if i += k(dst[i:], src[i:]); i < len(src) && at(i) != hidden {
			buf.Release()
			return nil, misfit(d, i, to, at)
		}
	}
	return like(d, to, []*memory.Buffer{buf}), nil
}

func misfit(d arrow.ArrayData, i int, to arrow.DataType, at place) error {
	return at.refuse(i, "%s cannot hold the value %s", to, show(d, i))
}

func convertNumbers(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	switch d.DataType().ID() {
	case arrow.INT8:
		return convertFrom(d, values[int8](d, 1), to, at)
	case arrow.INT16:
		return convertFrom(d, values[int16](d, 1), to, at)
	case arrow.INT32:
		return convertFrom(d, values[int32](d, 1), to, at)
	case arrow.INT64:
		return convertFrom(d, values[int64](d, 1), to, at)
	case arrow.UINT8:
		return convertFrom(d, values[uint8](d, 1), to, at)
	case arrow.UINT16:
		return convertFrom(d, values[uint16](d, 1), to, at)
	case arrow.UINT32:
		return convertFrom(d, values[uint32](d, 1), to, at)
	case arrow.UINT64:
		return convertFrom(d, values[uint64](d, 1), to, at)
	case arrow.FLOAT32:
		return convertFrom(d, values[float32](d, 1), to, at)
	case arrow.FLOAT64:
		return convertFrom(d, values[float64](d, 1), to, at)
	}
	buf, widened := allocate[float32](d.Len())
	defer buf.Release()
	for i, h := range values[uint16](d, 1) {
		widened[i] = fromHalf(h)
	}
	return convertFrom(d, widened, to, at)
}

func convertFrom[S number](d arrow.ArrayData, src []S, to arrow.DataType, at place) (arrow.Array, error) {
	from := d.DataType()
	switch to.ID() {
	case arrow.INT8:
		return apply(d, src, to, at, kernelFor[S, int8](from, to))
	case arrow.INT16:
		return apply(d, src, to, at, kernelFor[S, int16](from, to))
	case arrow.INT32:
		return apply(d, src, to, at, kernelFor[S, int32](from, to))
	case arrow.INT64:
		return apply(d, src, to, at, kernelFor[S, int64](from, to))
	case arrow.UINT8:
		return apply(d, src, to, at, kernelFor[S, uint8](from, to))
	case arrow.UINT16:
		return apply(d, src, to, at, kernelFor[S, uint16](from, to))
	case arrow.UINT32:
		return apply(d, src, to, at, kernelFor[S, uint32](from, to))
	case arrow.UINT64:
		return apply(d, src, to, at, kernelFor[S, uint64](from, to))
	case arrow.FLOAT32:
		return apply(d, src, to, at, kernelFor[S, float32](from, to))
	case arrow.FLOAT64:
		return apply(d, src, to, at, kernelFor[S, float64](from, to))
	}
	return apply(d, src, to, at, halves[S](!isFloat(from)))
}

func kernelFor[S, D number](from, to arrow.DataType) kernel[S, D] {
	switch {
	case isFloat(from) && isFloat(to):
		return rounded[S, D]
	case from.ID() == arrow.FLOAT64 && ceiling(to) > 1<<53:
		return unrounded[S, D]
	case isFloat(from):
		return exactly[S, D](ceiling(to), math.Inf(1))
	case isFloat(to):
		return exactly[S, D](math.Inf(1), ceiling(from))
	}
	return exactly[S, D](math.Inf(1), math.Inf(1))
}

// ceiling returns the first power of two that an integer type does not reach.
func ceiling(dt arrow.DataType) float64 {
	if arrow.IsSignedInteger(dt.ID()) {
		return math.Ldexp(1, 8*arrays.Width(dt)-1)
	}
	return math.Ldexp(1, 8*arrays.Width(dt))
}

// exactly accepts the values that survive a round trip. Some processors saturate
// a float that is too large for an integer, which can pass for one; so the float
// side must also stay below the integer side's ceiling.
func exactly[S, D number](srcCeiling, dstCeiling float64) kernel[S, D] {
	return func(dst []D, src []S) int {
		for i, v := range src {
			w := D(v)
			dst[i] = w
			if S(w) != v || (w < 0) != (v < 0) || float64(v) >= srcCeiling || float64(w) >= dstCeiling {
				return i
			}
		}
		return len(src)
	}
}

// unrounded accepts the whole float64s that cannot be a rounded integer, which is
// what pandas makes of large ones in a column with nulls.
func unrounded[S, D number](dst []D, src []S) int {
	for i, v := range src {
		if dst[i] = D(v); S(dst[i]) != v || (dst[i] < 0) != (v < 0) || math.Abs(float64(v)) >= 1<<53 {
			return i
		}
	}
	return len(src)
}

// rounded converts floats, and accepts all but finite values that overflow.
func rounded[S, D number](dst []D, src []S) int {
	dst = dst[:len(src)]
	for i, v := range src {
		w := D(v)
		dst[i] = w
		if w*0 != 0 && v*0 == 0 { // Only infinities and NaN survive a product with zero.
			return i
		}
	}
	return len(src)
}

func halves[S number](exact bool) kernel[S, uint16] {
	return func(dst []uint16, src []S) int {
		for i, v := range src {
			h := toHalf(float64(v))
			dst[i] = h
			if h&^halfSign == halfInfinity && v*0 == 0 || exact && float64(fromHalf(h)) != float64(v) {
				return i
			}
		}
		return len(src)
	}
}

const (
	halfSign     = 0x8000
	halfInfinity = 0x7C00
	halfNaN      = 0x7E00
)

// toHalf rounds f to the nearest float16, ties to even. It starts from float64
// because rounding through float32 can land on a false tie.
func toHalf(f float64) uint16 {
	sign := uint16(math.Float64bits(f)>>48) & halfSign
	switch f = math.Abs(f); {
	case math.IsNaN(f):
		return sign | halfNaN
	case f >= 0x1p16:
		return sign | halfInfinity
	case f < 0x1p-14:
		return sign | uint16(math.RoundToEven(f*0x1p24))
	}
	// Rebias the exponent and round off 42 bits. A carry out of the fraction
	// raises the exponent, as it should.
	const dropped = 52 - 10
	bits := math.Float64bits(f) - (1023-15)<<52
	return sign | uint16((bits+1<<(dropped-1)-1+bits>>dropped&1)>>dropped)
}

func fromHalf(h uint16) float32 {
	sign, rest := uint32(h&halfSign)<<16, uint32(h&^halfSign)<<13
	if h&halfInfinity == halfInfinity {
		return math.Float32frombits(sign | 0xFF<<23 | rest)
	}
	return math.Float32frombits(sign|rest) * 0x1p112 // rebiases subnormals too
}
