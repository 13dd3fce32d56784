package distance

import (
	"unsafe"

	"example.com/grebe/internal/distance/isa"
)

//go:generate go run -C gen . -pkg distance -out ../generated_amd64.s -stubs ../generated_amd64.go

type kernel func(dst *float64, query, rows *byte, n, dim, stride int)

// accumulateVector fills dst from as many of each row's first elements as fill
// whole registers, and returns their number.
func (s Space) accumulateVector(dst []sums, v *vector, rows []byte) (done int) {
	if isa.Current == isa.Portable {
		return 0
	}
	query, lanes := unsafe.Pointer(&v.narrow[0]), 8
	if s.Metric == Hamming {
		query, lanes = unsafe.Pointer(&v.bits[0]), 32
	} else if s.Element == Float64 {
		query, lanes = unsafe.Pointer(&v.wide[0]), 4
	}
	// Narrower registers are better where they leave less to plain Go.
	wide := 0
	if isa.Current == isa.AVX512 && s.Dim&lanes == 0 {
		wide = 1
	}
	if done = s.Dim &^ (lanes - 1); done > 0 {
		s.kernels()[wide](&dst[0].main, (*byte)(query), &rows[0], len(dst), done, s.RowSize())
	}
	return done
}

// kernels returns the space's kernel for AVX2 and for AVX-512.
func (s Space) kernels() [2]kernel {
	var l2, dot [2]kernel
	switch s.Element {
	case Float16:
		l2, dot = [2]kernel{l2Float16AVX2, l2Float16AVX512}, [2]kernel{dotFloat16AVX2, dotFloat16AVX512}
	case Float32:
		l2, dot = [2]kernel{l2Float32AVX2, l2Float32AVX512}, [2]kernel{dotFloat32AVX2, dotFloat32AVX512}
	case Float64:
		l2, dot = [2]kernel{l2Float64AVX2, l2Float64AVX512}, [2]kernel{dotFloat64AVX2, dotFloat64AVX512}
	case Int8:
		l2, dot = [2]kernel{l2Int8AVX2, l2Int8AVX512}, [2]kernel{dotInt8AVX2, dotInt8AVX512}
	case Uint8:
		l2, dot = [2]kernel{l2Uint8AVX2, l2Uint8AVX512}, [2]kernel{dotUint8AVX2, dotUint8AVX512}
	}
	switch s.Metric {
	case Hamming:
		return [2]kernel{hammingAVX2, hammingAVX512}
	case L2:
		return l2
	}
	return dot
}
