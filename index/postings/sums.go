package postings

import (
	"encoding/binary"
	"math"
	"slices"
)

var (
	// presence is the table by which any document of a term overflows.
	presence   = [levels]byte(append([]byte{0}, slices.Repeat([]byte{math.MaxUint8}, levels-1)...))
	everything = [windowWords]uint64(slices.Repeat([]uint64{math.MaxUint64}, windowWords))
)

// addCells adds a table's byte for each cell's level to its document's sum, which stops at 255.
func addCells(sums *[windowDocs]byte, cells []cell, table *[levels]byte) {
	for _, c := range cells {
		sum := uint32(sums[c.doc()]) + uint32(table[c.level()])
		sums[c.doc()] = byte(sum | -(sum >> 8))
	}
}

// drainPortable sets a bit for each sum that is 255, zeroes all, and reports whether it set any.
func drainPortable(sums *[windowDocs]byte, full *[windowWords]uint64) bool {
	const low, high, gather = 0x0101010101010101, 0x8080808080808080, 0x0002040810204081
	var all uint64
	for i := range full {
		var word uint64
		for k := range 8 {
			eight := binary.LittleEndian.Uint64(sums[64*i+8*k:])
			word |= (eight&^high + low) & eight & high * gather >> 56 << (8 * k)
		}
		full[i], all = word, all|word
	}
	clear(sums[:])
	return all != 0
}

func intersect(a, b *[windowWords]uint64) {
	for i := range a {
		a[i] &= b[i]
	}
}
