package postings

import "golang.org/x/sys/cpu"

// vectorized says that lists are to have nibbles. Tests turn it off.
var vectorized = cpu.X86.HasAVX2

// addDense is addCells for a whole window.
//
//go:noescape
func addDense(sums *[windowDocs]byte, dense *nibbles, table *[levels]byte)

//go:noescape
func drainAVX2(sums *[windowDocs]byte, full *[windowWords]uint64) bool

func drain(sums *[windowDocs]byte, full *[windowWords]uint64) bool {
	if vectorized {
		return drainAVX2(sums, full)
	}
	return drainPortable(sums, full)
}
