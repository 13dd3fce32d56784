package simd

// Prefetch starts loading b into the CPU's cache. It never faults.
//
//go:noescape
func Prefetch(b []byte)
