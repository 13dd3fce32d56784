//go:build !amd64

package simd

// Prefetch starts loading b into the CPU's cache, where that is supported.
func Prefetch([]byte) {}
