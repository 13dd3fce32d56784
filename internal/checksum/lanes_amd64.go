package checksum

import (
	"hash/crc32"

	"github.com/klauspost/cpuid/v2"
)

// step is the bytes that sumLanes takes from each block at a time.
const step = 32

var (
	accelerated = cpuid.CPU.Supports(cpuid.SSE42, cpuid.AVX2, cpuid.VPCLMULQDQ)

	// Multiplying by these moves the two halves of 128 bits one step further
	// into the message. The halves lie 64 bits apart, and a reflected product of
	// 64 by 32 bits lands 33 bits further on by itself.
	foldBy = [2]uint64{powerOfX(8*step + 64 - 33), powerOfX(8*step - 33)}
)

// powerOfX returns x^n modulo the CRC's polynomial, bits reflected.
func powerOfX(n int) uint64 {
	p := uint64(1) << 31
	for range n {
		p = p>>1 ^ p&1*crc32.Castagnoli
	}
	return p
}

// startLanes sums as many leading bytes of each block as this CPU can do fast,
// and returns how many that is.
func startLanes(sums *[lanes]uint32, blocks *[lanes][]byte) int {
	n := len(blocks[0]) &^ (step - 1)
	if !accelerated || n == 0 {
		return 0
	}
	sumLanes(sums, blocks, n, &foldBy)
	return n
}

//go:noescape
func sumLanes(sums *[lanes]uint32, blocks *[lanes][]byte, n int, foldBy *[2]uint64)
