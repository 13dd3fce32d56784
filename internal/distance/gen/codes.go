package main

import (
	"encoding/binary"
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels here compare quantized vectors of dim elements, a multiple of 64.
// Package quant says what each computes.
func (t target) codeKernels() {
	t.scanSigns()
	t.dotNibbles()
	t.dotBytes()
	t.panel(1)
	t.panel(4)
	if t == avx2 {
		t.prefetch()
	}
}

func (t target) prefetch() {
	t.function("prefetch", "(data *byte, n int)")
	data := pointer("data")
	repeat("lines", integer("n"), 64, func() {
		PREFETCHT0(data)
		advance(data, 64)
	})
	RET()
}

func (t target) scanSigns() {
	t.function("scanSigns", "(dst *float32, masks *uint32, blocks, table *byte, n, dim int, slope, offset, bound float32)")
	dst, masks, codes := pointer("dst"), pointer("masks"), pointer("blocks")
	slope, offset, bound := avx2.broadcast("slope"), avx2.broadcast("offset"), avx2.broadcast("bound")
	nibble := t.splat(0x0f0f0f0f)
	repeat("blocks", integer("n"), 1, func() {
		// Each pair of sums takes whole words and their upper bytes; the lower
		// bytes' sum is the difference.
		table, sums := pointer("table"), t.zeros(4)
		repeat("dims", integer("dim"), 64, func() {
			for at := 0; at < 256; at += t.bytes() {
				if at%64 == 0 {
					PREFETCHT0(codes.Offset(at + 2048))
				}
				low, high := t.lookUp(t.load(table.Offset(at)), t.load(codes.Offset(at)), nibble)
				for i, x := range []vec{low, high} {
					VPADDW(x, sums[2*i], sums[2*i])
					VPSRLW(U8(8), x, x)
					VPADDW(x, sums[2*i+1], sums[2*i+1])
				}
			}
			advance(table, 256)
			advance(codes, 256)
		})
		for i := 0; i < 4; i += 2 {
			upper := t.vec()
			VPSLLW(U8(8), sums[i+1], upper)
			VPSUBW(upper, sums[i], sums[i])
		}
		for i, sum := range sums {
			x, mask := YMM(), GP32()
			PREFETCHT0(codes.Offset(64*i + 2048))
			VPMOVZXWD(t.fold(VPADDW, sum), x)
			VCVTDQ2PS(x, x)
			VFMADD213PS(offset, slope, x)
			VMULPS(codes.Offset(32*i), x, x)
			VADDPS(codes.Offset(128+32*i), x, x)
			VMOVUPS(x, dst.Offset(32*i))
			VCMPPS(U8(2), bound, x, x)
			VMOVMSKPS(x, mask)
			MOVB(mask.As8(), masks.Offset(i))
		}
		advance(codes, 256)
		advance(dst, 128)
		advance(masks, 4)
	})
	finish()
}

// gather writes the loop over picked rows, and stores what body returns for each.
// The rows lie anywhere in memory, so all are asked for before one is read.
func gather(dimsPerLine int, body func(row Mem) reg.Register) {
	eachPick("ahead", func(row Mem) {
		repeat("lines", integer("dim"), dimsPerLine, func() {
			PREFETCHT0(row)
			advance(row, 64)
		})
		PREFETCHT0(row)
	})
	dst := pointer("dst")
	eachPick("rows", func(row Mem) {
		VMOVSS(body(row), dst)
		advance(dst, 4)
	})
	finish()
}

func eachPick(label string, body func(row Mem)) {
	picks, rows, stride := pointer("picks"), integer("rows"), integer("stride")
	repeat(label, integer("n"), 1, func() {
		row := GP64()
		MOVL(picks, row.As32())
		IMULQ(stride, row)
		ADDQ(rows, row)
		body(Mem{Base: row})
		advance(picks, 4)
	})
}

func (t target) dotNibbles() {
	t.function("dotNibbles", "(dst, query *float32, rows *byte, picks *uint32, n, dim, stride int)")
	// value turns the low four bits of each lane into a number from -7.5 to 7.5.
	var value func(x vec)
	if t == avx512 {
		var data []byte
		for i := range 16 {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(i)-7.5))
		}
		levels := t.load(table("levels", data))
		value = func(x vec) { VPERMPS(levels, x, x) }
	} else {
		nibble, middle := t.splat(15), t.constant(7.5)
		value = func(x vec) {
			VPAND(nibble, x, x)
			VCVTDQ2PS(x, x)
			VSUBPS(middle, x, x)
		}
	}
	gather(128, func(row Mem) reg.Register {
		query, sums := pointer("query"), t.zeros(4)
		repeat("dims", integer("dim"), 64, func() {
			for i := 0; i < 32; i += t.lanes() {
				halves := []vec{t.vec(), t.vec()}
				VPMOVZXBD(row.Offset(i), halves[0])
				VPSRLD(U8(4), halves[0], halves[1])
				for half, x := range halves {
					value(x)
					VFMADD231PS(query.Offset(4*(i/16*32+i%16+16*half)), x, sums[i/t.lanes()%2*2+half])
				}
			}
			advance(query, 256)
			advance(row, 32)
		})
		return t.reduce(VADDPS, 4, sums...)
	})
}

// multiplyBytes adds, to each lane of sum, four products of unsigned and signed
// bytes. With AVX2, two of them must fit 16 bits, and ones is 16-bit ones.
func (t target) multiplyBytes(unsigned vec, signed Op, sum, ones vec) {
	if t == avx512 {
		VPDPBUSD(signed, unsigned, sum)
		return
	}
	x := t.vec()
	VPMADDUBSW(signed, unsigned, x)
	VPMADDWD(ones, x, x)
	VPADDD(x, sum, sum)
}

// dotBytes needs one side unsigned. AVX-512 adds 128 to the row and takes that
// out again; AVX2, whose sums would overflow, moves the query's signs to the row.
func (t target) dotBytes() {
	t.function("dotBytes", "(dst *int32, query *int8, rows *byte, picks *uint32, n, dim, stride int)")
	var ones, shift vec
	start := t.zero()
	if t == avx512 {
		shift = t.splat(0x80808080)
		query := pointer("query")
		repeat("shifts", integer("dim"), 64, func() {
			VPDPBUSD(query, shift, start)
			advance(query, 64)
		})
		VPSUBD(start, t.zero(), start)
	} else {
		ones = t.splat(0x00010001)
	}
	gather(64, func(row Mem) reg.Register {
		query, sum := pointer("query"), t.vec()
		VMOVAPS(start, sum)
		repeat("dims", integer("dim"), 64, func() {
			for at := 0; at < 64; at += t.bytes() {
				x := t.load(row.Offset(at))
				if t == avx512 {
					VXORPS(shift, x, x)
					t.multiplyBytes(x, query, sum, ones)
				} else {
					q := t.load(query.Offset(at))
					VPSIGNB(q, x, x)
					VPABSB(q, q)
					t.multiplyBytes(q, x, sum, ones)
				}
			}
			advance(query, 64)
			advance(row, 64)
		})
		return t.reduce(VPADDD, 4, sum)
	})
}

// panel compares some rows with one strip of 64 columns. A row is its bytes, then
// the start of its sums and its scale. A strip is, for each four dimensions, those
// bytes of every column; then the columns' scales, and then their offsets.
func (t target) panel(rows int) {
	t.function(fmt.Sprint("panel", rows), "(dst *float32, dstStride int, rows, strip *byte, dim, stride int)")
	wide := 4 // registers of columns at a time
	var ones vec
	if t == avx2 {
		wide, ones = 2, t.splat(0x00010001)
	}
	dim, stride, dstStride := integer("dim"), integer("stride"), integer("dstStride")
	for column := 0; column < 64; column += wide * t.lanes() {
		strip, at := pointer("strip").Offset(4*column), GP64()
		starts, sums := make([]reg.Register, rows), make([][]vec, rows)
		for r := range rows {
			if starts[r] = integer("rows"); r > 0 {
				LEAQ(Mem{Base: starts[r-1]}.Idx(stride, 1), starts[r])
			}
			for range wide {
				sum := t.vec()
				VPBROADCASTD(Mem{Base: starts[r]}.Idx(dim, 1), sum)
				sums[r] = append(sums[r], sum)
			}
		}
		XORQ(at, at)
		loop := fmt.Sprint("dims", column)
		Label(loop)
		columns := make([]vec, wide)
		for c := range columns {
			columns[c] = t.load(strip.Offset(c * t.bytes()))
		}
		for r := range rows {
			x := t.vec()
			VPBROADCASTD(Mem{Base: starts[r]}.Idx(at, 1), x)
			for c := range columns {
				t.multiplyBytes(columns[c], x, sums[r][c], ones)
			}
		}
		advance(strip, 256)
		ADDQ(U8(4), at)
		CMPQ(at, dim)
		JL(LabelRef(loop))

		dst := pointer("dst").Offset(4 * column)
		for r := range rows {
			scale := t.vec()
			VBROADCASTSS(Mem{Base: starts[r], Disp: 4}.Idx(dim, 1), scale)
			for c, x := range sums[r] {
				VCVTDQ2PS(x, x)
				VMULPS(scale, x, x)
				VMULPS(strip.Offset(c*t.bytes()), x, x)
				VADDPS(strip.Offset(256+c*t.bytes()), x, x)
				VMOVUPS(x, dst.Offset(c*t.bytes()))
			}
			LEAQ(Mem{Base: dst.Base}.Idx(dstStride, 4), dst.Base)
		}
	}
	finish()
}
