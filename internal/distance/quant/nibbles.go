package quant

import "example.com/grebe/internal/distance/isa"

// ToNibbles encodes src×scale in four bits a dimension, as the nearest of -7.5,
// -6.5, ... 7.5. Of each 32 dimensions, the first 16 take the low halves of 16
// bytes and the rest their high halves.
func ToNibbles(dst []byte, src []float32, scale float32) {
	n := length(src)
	dst = dst[:n/2]
	switch isa.Current {
	case isa.AVX512:
		toNibblesAVX512(&dst[0], &src[0], scale, n)
	case isa.AVX2:
		toNibblesAVX2(&dst[0], &src[0], scale, n)
	default:
		level := func(x float32) byte { return byte(min(max(float32(x*scale)+8, 0), 15)) }
		for i := range dst {
			at := i/16*32 + i%16
			dst[i] = level(src[at]) | level(src[at+16])<<4
		}
	}
}

// DotNibbles sets dst[i] to the dot product of query and the nibbles that start
// at rows[picks[i]×stride].
func DotNibbles(dst, query []float32, rows []byte, stride int, picks []uint32) {
	if len(picks) == 0 {
		return
	}
	dim, dst := length(query), dst[:len(picks)]
	checkPicks(rows, stride, dim/2, picks)
	switch isa.Current {
	case isa.AVX512:
		dotNibblesAVX512(&dst[0], &query[0], &rows[0], &picks[0], len(picks), dim, stride)
	case isa.AVX2:
		dotNibblesAVX2(&dst[0], &query[0], &rows[0], &picks[0], len(picks), dim, stride)
	default:
		for i, pick := range picks {
			var low, high float32
			for j, x := range rows[int(pick)*stride:][:dim/2] {
				at := j/16*32 + j%16
				low += (float32(x&15) - 7.5) * query[at]
				high += (float32(x>>4) - 7.5) * query[at+16]
			}
			dst[i] = low + high
		}
	}
}
