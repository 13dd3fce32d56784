// Package i128 is signed 128-bit arithmetic that reports overflow and, for
// values of ordinary size, does not allocate. Arrow's decimal128 does neither.
package i128

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// An Int is laid out like an Arrow decimal128.
type Int struct {
	Lo uint64
	Hi int64
}

// The ends of the range.
var (
	Min = Int{0, math.MinInt64}
	Max = Int{math.MaxUint64, math.MaxInt64}
)

// From widens an integer.
func From[T int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](x T) Int {
	if x < 0 {
		return Int{uint64(x), -1}
	}
	return Int{uint64(x), 0}
}

// FromBig narrows x, if its magnitude is below 2^127.
func FromBig(x *big.Int) (_ Int, ok bool) {
	if x.BitLen() > 127 {
		return Int{}, false
	}
	return fromDecimal(decimal128.FromBigInt(x)), true
}

// FromFloat converts a whole number, if its magnitude is below 2^127.
func FromFloat(f float64) (_ Int, ok bool) {
	size := math.Abs(f)
	if !(size < 0x1p127) {
		return Int{}, false
	}
	hi := math.Floor(size / 0x1p64)
	return Int{uint64(size - hi*0x1p64), int64(hi)}.negateIf(f < 0), true
}

// Pow10 returns 10^n for n up to 38.
func Pow10(n int) Int { return fromDecimal(decimal128.GetScaleMultiplier(n)) }

func fromDecimal(d decimal128.Num) Int { return Int{d.LowBits(), d.HighBits()} }

// Big widens x.
func (x Int) Big() *big.Int {
	hi := big.NewInt(x.Hi)
	return hi.Add(hi.Lsh(hi, 64), new(big.Int).SetUint64(x.Lo))
}

func (x Int) String() string { return x.Big().String() }

// IsInt64 reports whether [Int.Int64] loses nothing.
func (x Int) IsInt64() bool { return x.Hi == int64(x.Lo)>>63 }

// Int64 returns the low half of x.
func (x Int) Int64() int64 { return int64(x.Lo) }

// IsZero reports whether x is 0.
func (x Int) IsZero() bool { return x == Int{} }

// Less reports whether x < y.
func (x Int) Less(y Int) bool { return x.Hi < y.Hi || x.Hi == y.Hi && x.Lo < y.Lo }

// Cmp returns the sign of x-y.
func (x Int) Cmp(y Int) int {
	switch {
	case x == y:
		return 0
	case x.Less(y):
		return -1
	}
	return 1
}

// Add returns x+y.
func (x Int) Add(y Int) (_ Int, ok bool) {
	lo, carry := bits.Add64(x.Lo, y.Lo, 0)
	hi := x.Hi + y.Hi + int64(carry)
	return Int{lo, hi}, (x.Hi^hi)&(y.Hi^hi) >= 0
}

// Sub returns x-y.
func (x Int) Sub(y Int) (_ Int, ok bool) {
	lo, borrow := bits.Sub64(x.Lo, y.Lo, 0)
	hi := x.Hi - y.Hi - int64(borrow)
	return Int{lo, hi}, (x.Hi^y.Hi)&(x.Hi^hi) >= 0
}

// Neg returns -x. Min stays Min, which read as unsigned is its magnitude.
func (x Int) Neg() Int {
	neg, _ := Int{}.Sub(x)
	return neg
}

// Abs returns the magnitude of x, with the same exception as [Int.Neg].
func (x Int) Abs() Int { return x.negateIf(x.Hi < 0) }

func (x Int) negateIf(negate bool) Int {
	if negate {
		return x.Neg()
	}
	return x
}

// Mul returns x*y.
func (x Int) Mul(y Int) (_ Int, ok bool) {
	if x.IsInt64() && y.IsInt64() {
		hi, lo := bits.Mul64(x.Lo, y.Lo)
		return Int{lo, int64(hi - uint64(x.Hi)&y.Lo - uint64(y.Hi)&x.Lo)}, true
	}
	wide, narrow := x.Abs(), y.Abs()
	if narrow.Hi != 0 {
		wide, narrow = narrow, wide
	}
	hi, lo := bits.Mul64(wide.Lo, narrow.Lo)
	over, middle := bits.Mul64(uint64(wide.Hi), narrow.Lo)
	hi, carry := bits.Add64(hi, middle, 0)
	size, negative := Int{lo, int64(hi)}, x.Hi^y.Hi < 0
	return size.negateIf(negative), narrow.Hi == 0 && over|carry == 0 && (size.Hi >= 0 || negative && size == Min)
}

// QuoRem divides by a y that is not zero, rounding towards zero. As with Go's
// own integers, Min / -1 is Min.
func (x Int) QuoRem(y Int) (quo, rem Int) {
	a, b := x.Abs(), y.Abs()
	if b.Hi == 0 {
		quo.Hi = int64(uint64(a.Hi) / b.Lo)
		quo.Lo, rem.Lo = bits.Div64(uint64(a.Hi)%b.Lo, a.Lo, b.Lo)
		return quo.negateIf(x.Hi^y.Hi < 0), rem.negateIf(x.Hi < 0)
	}
	q, r := new(big.Int).QuoRem(x.Big(), y.Big(), new(big.Int))
	quo, _ = FromBig(q)
	rem, _ = FromBig(r)
	return quo, rem
}

// QuoRound divides by a positive y, rounding halves away from zero.
func (x Int) QuoRound(y Int) Int {
	quo, rem := x.QuoRem(y)
	if rest, _ := y.Sub(rem.Abs()); !rem.Abs().Less(rest) {
		quo, _ = quo.Add(From(1).negateIf(x.Hi < 0))
	}
	return quo
}

// Mod returns the remainder, never negative, of dividing by a positive y.
func (x Int) Mod(y Int) Int {
	_, rem := x.QuoRem(y)
	if rem.Hi < 0 {
		rem, _ = rem.Add(y)
	}
	return rem
}

// Mean returns (x+y)/2, rounded down.
func (x Int) Mean(y Int) Int {
	differ := Int{x.Lo ^ y.Lo, x.Hi ^ y.Hi}
	mean, _ := Int{x.Lo & y.Lo, x.Hi & y.Hi}.Add(Int{differ.Lo>>1 | uint64(differ.Hi)<<63, differ.Hi >> 1})
	return mean
}
