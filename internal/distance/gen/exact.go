package main

import (
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An element is a type of row, and how to load it as the query's type.
type element struct {
	name string
	size int
	load func(from Mem, to vec)
}

var elements = []element{
	{"Float16", 2, func(m Mem, v vec) { VCVTPH2PS(m, v) }},
	{"Float32", 4, func(m Mem, v vec) { VMOVUPS(m, v) }},
	{"Float64", 8, func(m Mem, v vec) { VMOVUPD(m, v) }},
	{"Int8", 1, func(m Mem, v vec) { VPMOVSXBD(m, v); VCVTDQ2PS(v, v) }},
	{"Uint8", 1, func(m Mem, v vec) { VPMOVZXBD(m, v); VCVTDQ2PS(v, v) }},
}

func (t target) exactKernels() {
	for _, e := range elements {
		t.exact("l2", e)
		t.exact("dot", e)
	}
	t.hamming()
}

// eachRow writes a kernel that stores two float64 sums for each of n rows. The
// body adds up the first dim elements, which fill whole registers.
func (t target) eachRow(name string, setup func(), body func(dst, query, row Mem, dim reg.Register)) {
	t.function(name, "(dst *float64, query, rows *byte, n, dim, stride int)")
	dst, rows, stride := pointer("dst"), integer("rows"), integer("stride")
	setup()
	repeat("rows", integer("n"), 1, func() {
		body(dst, pointer("query"), Mem{Base: copyOf(rows)}, integer("dim"))
		advance(dst, 16)
		ADDQ(stride, rows)
	})
	finish()
}

// exact sums squared differences for "l2", and for "dot" products and squares.
func (t target) exact(op string, e element) {
	const unroll = 4
	size, add, subtract, multiplyAdd := 4, VADDPS, VSUBPS, VFMADD231PS
	if e.size == 8 {
		size, add, subtract, multiplyAdd = 8, VADDPD, VSUBPD, VFMADD231PD
	}
	lanes := t.bytes() / size
	t.eachRow(op+e.name, func() {}, func(dst, query, row Mem, dim reg.Register) {
		sums := [][]vec{t.zeros(unroll)}
		if op == "dot" {
			sums = append(sums, t.zeros(unroll))
		}
		steps := func(n int) {
			for i := range n {
				x, q := t.vec(), query.Offset(i*t.bytes())
				e.load(row.Offset(i*lanes*e.size), x)
				if op == "dot" {
					multiplyAdd(q, x, sums[0][i])
					multiplyAdd(x, x, sums[1][i])
				} else {
					subtract(q, x, x)
					multiplyAdd(x, x, sums[0][i])
				}
			}
			advance(query, n*t.bytes())
			advance(row, n*lanes*e.size)
		}
		repeat("many", dim, unroll*lanes, func() { steps(unroll) })
		repeat("one", dim, lanes, func() { steps(1) })
		for i, parts := range sums {
			x := t.reduce(add, size, parts...)
			if size == 4 {
				VCVTSS2SD(x, x, x)
			}
			VMOVSD(x, dst.Offset(8*i))
		}
	})
}

// hamming counts bits by looking up each half of a byte.
func (t target) hamming() {
	counts := make([]byte, t.bytes())
	for i := range counts {
		counts[i] = byte(bits.OnesCount(uint(i % 16)))
	}
	var lookup, mask, zero vec
	t.eachRow("hamming", func() {
		lookup = t.load(table(map[target]string{avx2: "counts32", avx512: "counts64"}[t], counts))
		mask, zero = t.splat(0x0f0f0f0f), t.zero()
	}, func(dst, query, row Mem, dim reg.Register) {
		total := t.zero()
		repeat("bytes", dim, t.bytes(), func() {
			x := t.load(row)
			VXORPS(query, x, x)
			low, high := t.lookUp(lookup, x, mask)
			VPADDB(low, high, low)
			VPSADBW(zero, low, low)
			VPADDQ(low, total, total)
			advance(query, t.bytes())
			advance(row, t.bytes())
		})
		x := t.reduce(VPADDQ, 8, total)
		VCVTDQ2PD(x, x)
		VMOVSD(x, dst)
	})
}

// lookUp returns the table's entries for the low and the high half of each byte.
func (t target) lookUp(table, x, mask vec) (low, high vec) {
	low, high = t.vec(), t.vec()
	VPSRLW(U8(4), x, high)
	VANDPS(mask, x, low)
	VANDPS(mask, high, high)
	VPSHUFB(low, table, low)
	VPSHUFB(high, table, high)
	return low, high
}
