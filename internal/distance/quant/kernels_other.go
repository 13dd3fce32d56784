//go:build !amd64

package quant

// Elsewhere isa.Current is Portable, so these are named but never called.
var (
	prefetchAVX2                                       func(*byte, int)
	addScaledAVX2, addScaledAVX512                     func(*float32, *float32, float32, *float32, int) (float32, float32)
	toBytesAVX2, toBytesAVX512                         func(*int8, *float32, float32, int) int32
	toNibblesAVX2, toNibblesAVX512                     func(*byte, *float32, float32, int)
	leastAVX2, leastAVX512                             func(*float32, int) int
	mixAVX2                                            func(*float32, *float32, *float32, *float32, int)
	toSignsAVX2                                        func(*byte, *float32, *float32, int) (float32, float32)
	scanSignsAVX2, scanSignsAVX512                     func(*float32, *uint32, *byte, *byte, int, int, float32, float32, float32)
	dotNibblesAVX2, dotNibblesAVX512                   func(*float32, *float32, *byte, *uint32, int, int, int)
	dotBytesAVX2, dotBytesAVX512                       func(*int32, *int8, *byte, *uint32, int, int, int)
	panel1AVX2, panel4AVX2, panel1AVX512, panel4AVX512 func(*float32, int, *byte, *byte, int, int)
)
