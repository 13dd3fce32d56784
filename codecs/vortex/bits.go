package vortex

import (
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// A bitmap grows at its end. Bits past its length are clear.
type bitmap struct {
	bytes  []byte
	length int
}

// grow adds n clear bits and returns the position of the first.
func (b *bitmap) grow(n int) int {
	at := b.length
	b.length += n
	b.bytes = append(b.bytes, make([]byte, (b.length+7)/8-len(b.bytes))...)
	return at
}

// fill adds set bits up to length.
func (b *bitmap) fill(length int) {
	n := length - b.length
	at := b.grow(n)
	bitutil.SetBitsTo(b.bytes, int64(at), int64(n), true)
}

func (b *bitmap) reset() { *b = bitmap{bytes: b.bytes[:0]} }

// copyBits copies n bits of src onto clear bits of dst.
func copyBits(dst []byte, to int, src []byte, from, n int) {
	if n >= 32 { // Below this, Arrow's set-up costs more than the copy.
		bitutil.CopyBitmap(src, from, n, dst, to)
		return
	}
	for i := range n {
		if bitutil.BitIsSet(src, from+i) {
			bitutil.SetBit(dst, to+i)
		}
	}
}

// runEnd returns where the run of equal bits at start ends, or end if sooner.
func runEnd(bits []byte, start, end int) int {
	set, wholeByte := bitutil.BitIsSet(bits, start), byte(0)
	if set {
		wholeByte = 0xFF
	}
	for start < end && bitutil.BitIsSet(bits, start) == set {
		if bits[start/8] == wholeByte {
			start |= 7
		}
		start++
	}
	return min(start, end)
}
