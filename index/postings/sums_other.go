//go:build !amd64

package postings

var vectorized = false

// addDense is never called, since no list has nibbles.
func addDense(*[windowDocs]byte, *nibbles, *[levels]byte) {}

func drain(sums *[windowDocs]byte, full *[windowWords]uint64) bool { return drainPortable(sums, full) }
