//go:build !amd64

package simd

func betweenVector[T Number]([]uint64, []T, T, T) (words int) { return 0 }

func appendOnesVector(dst []int32, _ []uint64, _ int32) (_ []int32, words int) { return dst, 0 }
