package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// The kernels here take float32 vectors of n elements, a multiple of 64. Package
// quant says what each computes.
func (t target) floatKernels() {
	t.addScaled()
	t.toBytes()
	t.toNibbles()
	t.least()
	if t == avx2 {
		t.mix()
		t.toSigns()
	}
}

func (t target) constant(x float32) vec { return t.splat(math.Float32bits(x)) }

func (t target) addScaled() {
	t.function("addScaled", "(dst, a *float32, scale float32, b *float32, n int) (squares, peak float32)")
	dst, a, b := pointer("dst"), pointer("a"), pointer("b")
	scale, magnitude := t.broadcast("scale"), t.splat(0x7fffffff)
	squares, peaks := t.zeros(4), t.zeros(4)
	repeat("loop", integer("n"), 4*t.lanes(), func() {
		for i := range 4 {
			x := t.load(b.Offset(i * t.bytes()))
			VFMADD231PS(a.Offset(i*t.bytes()), scale, x)
			VMOVUPS(x, dst.Offset(i*t.bytes()))
			VFMADD231PS(x, x, squares[i])
			VANDPS(magnitude, x, x)
			VMAXPS(x, peaks[i], peaks[i])
		}
		for _, m := range []Mem{dst, a, b} {
			advance(m, 4*t.bytes())
		}
	})
	result(t.reduce(VADDPS, 4, squares...), "squares")
	result(t.reduce(VMAXPS, 4, peaks...), "peak")
	finish()
}

// storeBytes stores 32-bit lanes as bytes, which they must fit under pack.
func (t target) storeBytes(x vec, dst Mem, pack func(...Op)) {
	if t == avx512 {
		VPMOVDB(x, dst)
		return
	}
	upper := XMM()
	VEXTRACTI128(U8(1), x, upper)
	VPACKSSDW(upper, x.AsX(), upper)
	pack(upper, upper, upper)
	VMOVQ(upper, dst)
}

func (t target) toBytes() {
	t.function("toBytes", "(dst *int8, src *float32, scale float32, n int) (sum int32)")
	dst, src, scale, sum := pointer("dst"), pointer("src"), t.broadcast("scale"), t.zero()
	repeat("loop", integer("n"), t.lanes(), func() {
		x := t.vec()
		VMULPS(src, scale, x)
		VCVTPS2DQ(x, x)
		VPADDD(x, sum, sum)
		t.storeBytes(x, dst, VPACKSSWB)
		advance(src, t.bytes())
		advance(dst, t.lanes())
	})
	total := GP32()
	VMOVD(t.reduce(VPADDD, 4, sum), total)
	Store(total, Return("sum"))
	finish()
}

func (t target) toNibbles() {
	t.function("toNibbles", "(dst *byte, src *float32, scale float32, n int)")
	dst, src, scale := pointer("dst"), pointer("src"), t.broadcast("scale")
	bottom, middle, top := t.zero(), t.constant(8), t.constant(15)
	level := func(i int) vec {
		x := t.vec()
		VMULPS(src.Offset(4*i), scale, x)
		VADDPS(middle, x, x)
		VMAXPS(bottom, x, x)
		VMINPS(top, x, x)
		VCVTTPS2DQ(x, x)
		return x
	}
	repeat("loop", integer("n"), 32, func() {
		for i := 0; i < 16; i += t.lanes() {
			low, high := level(i), level(16+i)
			VPSLLD(U8(4), high, high)
			VORPS(high, low, low)
			t.storeBytes(low, dst.Offset(i), VPACKUSWB)
		}
		advance(src, 4*32)
		advance(dst, 16)
	})
	finish()
}

func (t target) toSigns() {
	t.function("toSigns", "(dst *byte, src, other *float32, n int) (own, cross float32)")
	dst, src, other := pointer("dst"), pointer("src"), pointer("other")
	signBit, own, cross := t.splat(1<<31), t.zeros(2), t.zeros(2)
	repeat("loop", integer("n"), 16, func() {
		for i := range 2 {
			x, sign, mask := t.load(src.Offset(32*i)), t.vec(), GP32()
			VMOVMSKPS(x, mask)
			MOVB(mask.As8(), dst.Offset(i))
			VANDPS(signBit, x, sign)
			VXORPS(sign, x, x)
			VADDPS(x, own[i], own[i])
			VXORPS(other.Offset(32*i), sign, sign)
			VADDPS(sign, cross[i], cross[i])
		}
		advance(dst, 2)
		advance(src, 64)
		advance(other, 64)
	})
	result(t.reduce(VADDPS, 4, own...), "own")
	result(t.reduce(VADDPS, 4, cross...), "cross")
	finish()
}

func (t target) mix() {
	t.function("mix", "(dst, a, b, signs *float32, n int)")
	dst, a, b, signs := pointer("dst"), pointer("a"), pointer("b"), pointer("signs")
	norm := t.constant(math.Sqrt2 / 2)
	repeat("loop", integer("n"), 8, func() {
		x, y, sum, difference := t.load(a), t.vec(), t.vec(), t.vec()
		VMULPS(signs, x, x)
		VMULPS(b, norm, y)
		VADDPS(y, x, sum)
		VSUBPS(y, x, difference)
		VUNPCKLPS(difference, sum, x)
		VUNPCKHPS(difference, sum, y)
		VPERM2F128(U8(0x20), y, x, sum)
		VPERM2F128(U8(0x31), y, x, difference)
		VMOVUPS(sum, dst)
		VMOVUPS(difference, dst.Offset(32))
		advance(dst, 64)
		for _, m := range []Mem{a, b, signs} {
			advance(m, 32)
		}
	})
	finish()
}

// least finds the least value in one pass, and its first place in a second.
func (t target) least() {
	t.function("least", "(src *float32, n int) (at int)")
	src, lows := pointer("src"), make([]vec, 4)
	for i := range lows {
		lows[i] = t.constant(float32(math.Inf(1)))
	}
	repeat("values", integer("n"), 4*t.lanes(), func() {
		for i, low := range lows {
			// With NaN in either, the minimum is its first operand.
			VMINPS(low, t.load(src.Offset(i*t.bytes())), low)
		}
		advance(src, 4*t.bytes())
	})
	low, at, mask := t.vec(), GP64(), GP32()
	VBROADCASTSS(t.reduce(VMINPS, 4, lows...), low)
	src = pointer("src").Idx(at, 4)
	XORQ(at, at)
	repeat("places", integer("n"), t.lanes(), func() {
		if t == avx512 {
			equal := K()
			VCMPPS(U8(0), src, low, equal)
			KMOVW(equal, mask)
		} else {
			equal := t.vec()
			VCMPPS(U8(0), src, low, equal)
			VMOVMSKPS(equal, mask)
		}
		TESTL(mask, mask)
		JNZ(LabelRef("found"))
		ADDQ(U32(t.lanes()), at)
	})
	XORQ(at, at)
	JMP(LabelRef("done"))
	Label("found")
	BSFL(mask, mask)
	ADDL(mask, at.As32())
	Label("done")
	Store(at, Return("at"))
	finish()
}
