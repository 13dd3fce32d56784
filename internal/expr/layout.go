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
	load(v vector)
	// extremes returns the keys of the least and greatest of a consecutive view's
	// values, NaN aside. If there are none, least is above greatest.
	extremes(v *vector) (least, greatest key, nan bool)
	// kernels returns, for each span, a test for the stored values that convert
	// takes into it. It returns nil if convert can fail.
	kernels(spans []span, convert conversion) []kernel
}

// A kernel overwrites dst with a bit for each machine number in values.
type kernel func(dst bitmap, values []byte)

// A conversion maps stored integers to keys, and never reverses their order.
type conversion func(i128.Int) (key, error)

// then returns the conversion that does c and then another.
func (c conversion) then(next conversion) conversion {
	return func(x i128.Int) (key, error) {
		k, err := c(x)
		if err != nil {
			return k, err
		}
		return next(k.n)
	}
}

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
	return func(dst bitmap, values []byte) { simd.Between(dst, arrow.GetData[T](values), lo, hi) }
}

// extremes narrows least and greatest, which start at the wrong ends of T.
func extremes[T simd.Number](v *vector, least, greatest T) (_, _ T, nan bool) {
	values := buffer[T](v.view.data)[v.view.start:]
	for i := range v.valid.ones() {
		switch x := values[i]; {
		case least <= x && x <= greatest:
		case math.IsNaN(float64(x)):
			nan = true
		default:
			least, greatest = min(least, x), max(greatest, x)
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

func (intLayout[T]) load(v vector) {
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

func (l intLayout[T]) kernels(spans []span, convert conversion) (kernels []kernel) {
	lo, hi := l.limits()
	for _, end := range []T{lo, hi} {
		if _, err := convert(i128.From(end)); err != nil {
			return nil
		}
	}
	stored := limits{i128.From(lo), i128.From(hi)}
	for _, s := range spans {
		if from, to := stored.reaching(s.from, convert), stored.reaching(s.to, convert); from.Less(to) {
			kernels = append(kernels, between(T(from.Lo), T(to.Lo-1)))
		} else {
			kernels = append(kernels, between(hi, lo)) // matches nothing
		}
	}
	return kernels
}

// reaching returns the first integer that converts to k or above. Bisection inverts
// any conversion exactly, however it rounds.
func (l limits) reaching(k key, convert conversion) i128.Int {
	return l.first(func(x i128.Int) bool {
		got, _ := convert(x)
		return !got.less(k)
	})
}

// first returns the integer from which on all pass a test, which may be the one after hi.
func (l limits) first(passes func(i128.Int) bool) i128.Int {
	from, to := l.lo, next(l.hi)
	for from != to {
		if mid := from.Mean(to); passes(mid) {
			to = mid
		} else {
			from = next(mid)
		}
	}
	return from
}

func next(x i128.Int) i128.Int {
	x, _ = x.Add(i128.From(1))
	return x
}

type floatLayout[T float32 | float64] struct{}

func (floatLayout[T]) load(v vector) {
	src := buffer[T](v.view.data)
	for i := range v.valid.ones() {
		v.floats[i] = float64(src[v.view.position(i)])
	}
}

func (floatLayout[T]) extremes(v *vector) (least, greatest key, nan bool) {
	lo, hi, nan := extremes(v, T(math.Inf(1)), T(math.Inf(-1)))
	return floatKey(float64(lo)), floatKey(float64(hi)), nan
}

// kernels ignores the conversion, since only integers have one.
func (l floatLayout[T]) kernels(spans []span, _ conversion) (kernels []kernel) {
	for _, s := range spans {
		kernels = append(kernels, l.kernel(s))
	}
	return kernels
}

func (l floatLayout[T]) kernel(s span) kernel {
	if !s.has(nanKey) {
		return between(l.nearest(s.from, 1), l.nearest(s.to, -1))
	}
	// The CPU finds NaN in no range, so look for what is below the span.
	below := between(T(math.Inf(-1)), l.nearest(s.from, -1))
	return func(dst bitmap, values []byte) {
		below(dst, values)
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
