// Command gen writes the assembly of package distance, or with -quant that of
// package quant. It is a module of its own, so that Grebe does not depend on avo.
package main

import (
	"flag"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	quant := flag.Bool("quant", false, "write the kernels of package quant")
	flag.Parse()
	for _, t := range []target{avx2, avx512} {
		if *quant {
			t.floatKernels()
			t.codeKernels()
		} else {
			t.exactKernels()
		}
	}
	Generate()
}

// A target is an instruction set, known by the bytes in a register.
type target int

const (
	avx2   target = 32
	avx512 target = 64
)

type vec = reg.VecVirtual

func (t target) bytes() int { return int(t) }
func (t target) lanes() int { return int(t) / 4 }

func (t target) vec() vec {
	if t == avx512 {
		return ZMM()
	}
	return YMM()
}

// function starts a kernel, whose name ends in the target's.
func (t target) function(name, signature string) {
	TEXT(name+map[target]string{avx2: "AVX2", avx512: "AVX512"}[t], NOSPLIT, "func"+signature)
	Pragma("noescape")
}

func finish() {
	VZEROUPPER()
	RET()
}

func integer(name string) reg.Register { return Load(Param(name), GP64()) }
func pointer(name string) Mem          { return Mem{Base: integer(name)} }

func copyOf(r reg.Register) reg.Register {
	c := GP64()
	MOVQ(r, c)
	return c
}

func advance(m Mem, bytes int) { ADDQ(U32(bytes), m.Base) }

// repeat runs body while n is at least step, and takes step from n each time.
func repeat(label string, n reg.Register, step int, body func()) {
	CMPQ(n, U32(step))
	JL(LabelRef(label + "_end"))
	Label(label)
	body()
	SUBQ(U32(step), n)
	CMPQ(n, U32(step))
	JGE(LabelRef(label))
	Label(label + "_end")
}

func (t target) zero() vec {
	v := t.vec()
	VXORPS(v, v, v)
	return v
}

func (t target) zeros(n int) []vec {
	vs := make([]vec, n)
	for i := range vs {
		vs[i] = t.zero()
	}
	return vs
}

func (t target) load(m Mem) vec {
	v := t.vec()
	VMOVUPS(m, v)
	return v
}

// splat fills a register with a 32-bit pattern.
func (t target) splat(pattern uint32) vec {
	r, v := GP32(), t.vec()
	MOVL(U32(pattern), r)
	VMOVD(r, v.AsX())
	VPBROADCASTD(v.AsX(), v)
	return v
}

// broadcast fills a register with a float32 parameter.
func (t target) broadcast(name string) vec {
	param, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	v := t.vec()
	VBROADCASTSS(param.Addr, v)
	return v
}

// fold combines registers into the lowest 128 bits of the first.
func (t target) fold(op func(...Op), vs ...vec) reg.Register {
	v, upper := vs[0], YMM()
	for _, other := range vs[1:] {
		op(other, v, v)
	}
	if t == avx512 {
		VEXTRACTF64X4(U8(1), v, upper)
		op(upper, v.AsY(), v.AsY())
	}
	VEXTRACTF128(U8(1), v.AsY(), upper.AsX())
	op(upper.AsX(), v.AsX(), v.AsX())
	return v.AsX()
}

// reduce combines all lanes, of size bytes each, into the lowest.
func (t target) reduce(op func(...Op), size int, vs ...vec) reg.Register {
	x, swapped := t.fold(op, vs...), XMM()
	VPSHUFD(U8(0b01_00_11_10), x, swapped)
	op(swapped, x, x)
	if size == 4 {
		VPSHUFD(U8(0b10_11_00_01), x, swapped)
		op(swapped, x, x)
	}
	return x
}

// result returns a float32 from the lowest lane.
func result(x reg.Register, name string) {
	out, err := Return(name).Resolve()
	if err != nil {
		panic(err)
	}
	VMOVSS(x, out.Addr)
}

// table declares constant bytes.
func table(name string, data []byte) Mem { return ConstData(name, String(data)) }
