package cast

import (
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

// tick returns what one unit of a date, time, timestamp or duration stands for.
func tick(dt arrow.DataType) time.Duration {
	switch dt.ID() {
	case arrow.DATE32:
		return 24 * time.Hour
	case arrow.DATE64:
		return time.Millisecond
	}
	return dt.(arrow.TemporalWithUnit).TimeUnit().Multiplier()
}

func convertTicks(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	from := d.DataType()
	switch {
	case tick(from) == tick(to):
		return relabel(d, to), nil
	case arrays.Width(from) == 4:
		return convertTicksFrom[int32](d, to, at)
	}
	return convertTicksFrom[int64](d, to, at)
}

func convertTicksFrom[S integer](d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	if arrays.Width(to) == 4 {
		return apply(d, values[S](d, 1), to, at, rescaled[S, int32](tick(d.DataType()), tick(to)))
	}
	return apply(d, values[S](d, 1), to, at, rescaled[S, int64](tick(d.DataType()), tick(to)))
}

func rescaled[S, D integer](from, to time.Duration) kernel[S, D] {
	up, down := int64(max(from/to, 1)), int64(max(to/from, 1))
	return func(dst []D, src []S) int {
		for i, v := range src {
			dst[i] = D(int64(v) * up / down)
			if int64(dst[i])*down/up != int64(v) {
				return i
			}
		}
		return len(src)
	}
}

// convertDecimals converts decimals, or integers, to another precision and scale.
// convertIntervals makes durations of SQL's intervals, whose days have 24 hours.
func convertIntervals(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	in, unit := array.NewMonthDayNanoIntervalData(d), int64(tick(to))
	defer in.Release()
	out := array.NewDurationBuilder(memory.DefaultAllocator, to.(*arrow.DurationType))
	defer out.Release()
	for i, v := range in.MonthDayNanoIntervalValues() {
		ticks := big.NewInt(int64(v.Days))
		ticks.Mul(ticks, big.NewInt(int64(24*time.Hour)/unit)).Add(ticks, big.NewInt(v.Nanoseconds/unit))
		switch {
		case in.IsNull(i):
			out.AppendNull()
		case at(i) != hidden && (v.Months != 0 || v.Nanoseconds%unit != 0 || !ticks.IsInt64()):
			return nil, at.refuse(i, "an interval with months, or too long or too fine, does not fit %s", to)
		default:
			out.Append(arrow.Duration(ticks.Int64()))
		}
	}
	return out.NewArray(), nil
}

func convertDecimals(d arrow.ArrayData, to arrow.DecimalType, at place) (arrow.Array, error) {
	shift, width := to.GetScale(), arrays.Width(to)
	if from, ok := d.DataType().(arrow.DecimalType); ok {
		shift -= from.GetScale()
		if shift == 0 && from.ID() == to.ID() && from.GetPrecision() <= to.GetPrecision() {
			return relabel(d, to), nil
		}
	}
	signed := !arrow.IsUnsignedInteger(d.DataType().ID())
	factor, limit := powerOfTen(max(shift, -shift)), powerOfTen(to.GetPrecision())
	out := buffers.Zeroed(d.Len() * width)
	var v, remainder big.Int
	for i := range d.Len() {
		if load(&v, fixedBytes(d, i), signed); shift >= 0 {
			v.Mul(&v, factor)
		} else {
			v.QuoRem(&v, factor, &remainder)
		}
		if remainder.Sign() == 0 && v.CmpAbs(limit) < 0 {
			save(out.Bytes()[i*width:][:width], &v)
		} else if at(i) != hidden {
			out.Release()
			return nil, misfit(d, i, to, at)
		}
	}
	return like(d, to, []*memory.Buffer{out}), nil
}

func powerOfTen(n int32) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// load sets v to a little-endian integer of up to 32 bytes.
func load(v *big.Int, b []byte, signed bool) {
	var scratch [32]byte
	digits := append(scratch[:0], b...)
	slices.Reverse(digits)
	if signed && digits[0] >= 0x80 {
		v.Not(v.SetBytes(invert(digits)))
	} else {
		v.SetBytes(digits)
	}
}

// save writes v, which it clobbers, as a little-endian two's complement.
func save(b []byte, v *big.Int) {
	if v.Sign() < 0 {
		invert(v.Not(v).FillBytes(b))
	} else {
		v.FillBytes(b)
	}
	slices.Reverse(b)
}

func invert(b []byte) []byte {
	for i := range b {
		b[i] = ^b[i]
	}
	return b
}
