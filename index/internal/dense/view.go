package dense

import (
	"slices"
	"unsafe"
)

// View returns the values that data holds. T must consist of numbers.
func View[T any](data []byte) []T {
	var value T
	n := len(data) / int(unsafe.Sizeof(value))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), n)
}

// Bytes is the reverse of View.
func Bytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// Sized returns a slice of n elements, which reuses s if it can and is not cleared.
func Sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
