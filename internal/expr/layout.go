package expr

import (
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
	"example.com/grebe/internal/simd"
)

// A layout works on an array of machine numbers as they are stored.
type layout interface {
	// load widens a vector's view into its ints or floats.
	load(v *vector)
	// extremes returns the keys of the least and greatest of a consecutive view's
	// values, NaN aside. If there are none, least is above greatest.
	extremes(v *vector) (least, greatest key, nan bool)
	// kernel returns a test for stored values that lie in a span once they have
	// been through convert, or nil if convert can fail.
	kernel(s span, convert conversion) kernel
}

// A kernel overwrites dst with a bit for each of n consecutive values.
type kernel func(dst bitmap, v view, n int)

// A conversion maps stored integers to keys, and never reverses their order.
type conversion func(i128.Int) (key, error)

// layoutOf returns nil for a type that is not stored as machine numbers.
func layoutOf(dt arrow.DataType) layout {
	switch dt.ID() {
	case arrow.INT8:
		return intLayout[int8]{}
	case arrow.INT16:
		return intLayout[int16]{}
	case arrow.INT32, arrow.DATE32, arrow.TIME32, arrow.DECIMAL32:
		return intLayout[int32]{}
	case arrow.INT64, arrow.DATE64, arrow.TIME64, arrow.DECIMAL64, arrow.TIMESTAMP, arrow.DURATION:
		return intLayout[int64]{}
	case arrow.UINT8:
		return intLayout[uint8]{}
	case arrow.UINT16:
		return intLayout[uint16]{}
	case arrow.UINT32:
		return intLayout[uint32]{}
	case arrow.UINT64:
		return intLayout[uint64]{}
	case arrow.FLOAT32:
		return floatLayout[float32]{}
	case arrow.FLOAT64:
		return floatLayout[float64]{}
	}
	return nil
}

func between[T simd.Number](lo, hi T) kernel {
	return func(dst bitmap, v view, n int) { simd.Between(dst, buffer[T](v.data)[v.start:v.start+n], lo, hi) }
}

// extremes narrows least and greatest, which start at the wrong ends of T.
func extremes[T simd.Number](v *vector, least, greatest T) (_, _ T, nan bool) {
	values := buffer[T](v.view.data)[v.view.start:]
	for i := range v.valid.ones() {
		if x := values[i]; !(least <= x && x <= greatest) {
			if math.IsNaN(float64(x)) {
				nan = true
			} else {
				least, greatest = min(least, x), max(greatest, x)
			}
		}
	}
	return least, greatest, nan
}

type intLayout[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64] struct{}

func (intLayout[T]) limits() (lo, hi T) {
	if ^T(0) < 0 {
		lo = 1 << (8*unsafe.Sizeof(lo) - 1)
	}
	return lo, ^lo
}

func (intLayout[T]) load(v *vector) {
	src := buffer[T](v.view.data)
	for i := range v.valid.ones() {
		v.ints[i] = i128.From(src[v.view.position(i)])
	}
}

func (l intLayout[T]) extremes(v *vector) (least, greatest key, nan bool) {
	lo, hi := l.limits()
	lo, hi, _ = extremes(v, hi, lo)
	return key{n: i128.From(lo)}, key{n: i128.From(hi)}, false
}

// kernel finds the stored range by bisection, which inverts any conversion
// exactly, however it rounds.
func (l intLayout[T]) kernel(s span, convert conversion) kernel {
	lo, hi := l.limits()
	for _, end := range []T{lo, hi} {
		if _, err := convert(i128.From(end)); err != nil {
			return nil
		}
	}
	firstAtLeast := func(k key) i128.Int {
		from, to := i128.From(lo), next(i128.From(hi))
		for from != to {
			mid := from.Mean(to)
			if got, _ := convert(mid); got.less(k) {
				from = next(mid)
			} else {
				to = mid
			}
		}
		return from
	}
	from, to := firstAtLeast(s.from), firstAtLeast(s.to)
	if !from.Less(to) {
		return between(hi, lo)
	}
	return between(T(from.Lo), T(to.Lo-1))
}

func next(x i128.Int) i128.Int {
	x, _ = x.Add(i128.From(1))
	return x
}

type floatLayout[T float32 | float64] struct{}

func (floatLayout[T]) load(v *vector) {
	src := buffer[T](v.view.data)
	for i := range v.valid.ones() {
		v.floats[i] = float64(src[v.view.position(i)])
	}
}

func (floatLayout[T]) extremes(v *vector) (least, greatest key, nan bool) {
	lo, hi, nan := extremes(v, T(math.Inf(1)), T(math.Inf(-1)))
	return floatKey(float64(lo)), floatKey(float64(hi)), nan
}

// kernel ignores the conversion, since those of floats are never looked through.
func (l floatLayout[T]) kernel(s span, _ conversion) kernel {
	if !s.has(nanKey) {
		return between(l.nearest(s.from, 1), l.nearest(s.to, -1))
	}
	// The CPU finds NaN in no range, so look for what is below the span.
	below := between(T(math.Inf(-1)), l.nearest(s.from, -1))
	return func(dst bitmap, v view, n int) {
		below(dst, v, n)
		for i := range dst {
			dst[i] = ^dst[i]
		}
	}
}

// nearest returns the least T at or above k if side is 1, and the greatest T
// below k if side is -1. Where there is none it returns NaN.
func (floatLayout[T]) nearest(k key, side int) T {
	onSide := func(x T) bool { return floatKey(float64(x)).less(k) == (side < 0) }
	x, towards := T(k.float()), math.Inf(side)
	if !onSide(x) {
		if unsafe.Sizeof(x) == 4 {
			x = T(math.Nextafter32(float32(x), float32(towards)))
		} else {
			x = T(math.Nextafter(float64(x), towards))
		}
	}
	if !onSide(x) {
		return T(math.NaN())
	}
	return x
}
