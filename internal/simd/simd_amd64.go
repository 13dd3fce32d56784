package simd

import (
	"math"
	"unsafe"

	"golang.org/x/sys/cpu"
)

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasPOPCNT

// betweenVector does as many whole words of [Between] as it can.
func betweenVector[T Number](dst []uint64, xs []T, lo, hi T) (words int) {
	words = len(xs) / 64
	if !hasAVX2 || words == 0 || lo > hi {
		return 0
	}
	out, in := &dst[0], unsafe.Pointer(&xs[0])
	switch any(lo).(type) {
	case float32:
		betweenFloat32(out, in, words, uint64(math.Float32bits(float32(lo))), uint64(math.Float32bits(float32(hi))))
		return words
	case float64:
		betweenFloat64(out, in, words, math.Float64bits(float64(lo)), math.Float64bits(float64(hi)))
		return words
	}
	// An integer of either sign is outside the range if x-lo > hi-lo, unsigned.
	// AVX2 compares only signed numbers, so both sides have their top bit flipped.
	size := unsafe.Sizeof(lo)
	top := uint64(1) << (8*size - 1)
	origin, span := uint64(lo)^top, uint64(hi-lo)^top
	switch size {
	case 1:
		betweenInt8(out, in, words, origin, span)
	case 2:
		betweenInt16(out, in, words, origin, span)
	case 4:
		betweenInt32(out, in, words, origin, span)
	default:
		betweenInt64(out, in, words, origin, span)
	}
	return words
}

// appendOnesVector does words of [AppendOnes] for as long as dst has room for
// a full one.
func appendOnesVector(dst []int32, bitmap []uint64, base int32) (_ []int32, words int) {
	if !hasAVX2 {
		return dst, 0
	}
	written, words := ones(dst[len(dst):cap(dst)], bitmap, base)
	return dst[:len(dst)+written], words
}

//go:noescape
func betweenInt8(dst *uint64, src unsafe.Pointer, words int, a, b uint64)

//go:noescape
func betweenInt16(dst *uint64, src unsafe.Pointer, words int, a, b uint64)

//go:noescape
func betweenInt32(dst *uint64, src unsafe.Pointer, words int, a, b uint64)

//go:noescape
func betweenInt64(dst *uint64, src unsafe.Pointer, words int, a, b uint64)

//go:noescape
func betweenFloat32(dst *uint64, src unsafe.Pointer, words int, a, b uint64)

//go:noescape
func betweenFloat64(dst *uint64, src unsafe.Pointer, words int, a, b uint64)

//go:noescape
func ones(dst []int32, bitmap []uint64, base int32) (written, words int)
