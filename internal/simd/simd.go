// Package simd holds the few loops worth writing in assembly. Each has a
// portable version, which defines its meaning and runs where AVX2 is absent.
//
// A bitmap is a []uint64 in which bit i%64 of word i/64 stands for value i.
package simd

import "math/bits"

// Number is a type that [Between] compares.
type Number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Between overwrites the first ⌈len(xs)/64⌉ words of dst with the bitmap of
// lo <= x && x <= hi. As in Go, that is false for NaN.
func Between[T Number](dst []uint64, xs []T, lo, hi T) {
	dst = dst[:(len(xs)+63)/64]
	words := betweenVector(dst, xs, lo, hi)
	betweenPortable(dst[words:], xs[words*64:], lo, hi)
}

func betweenPortable[T Number](dst []uint64, xs []T, lo, hi T) {
	for w := range dst {
		var word uint64
		for i, x := range xs[w*64 : min(w*64+64, len(xs))] {
			word |= (bit(lo <= x) & bit(x <= hi)) << (i & 63)
		}
		dst[w] = word
	}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// AppendOnes appends base+i for each set bit i, in ascending order. It may
// scribble on the spare capacity of dst.
func AppendOnes(dst []int32, bitmap []uint64, base int32) []int32 {
	dst, words := appendOnesVector(dst, bitmap, base)
	return appendOnesPortable(dst, bitmap[words:], base+int32(words*64))
}

func appendOnesPortable(dst []int32, bitmap []uint64, base int32) []int32 {
	for w, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			dst = append(dst, base+int32(w*64+bits.TrailingZeros64(word)))
		}
	}
	return dst
}
