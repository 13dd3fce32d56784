package parquet

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// This file is Parquet's DELTA_BINARY_PACKED encoding. After a header with the
// first value, each block has its least delta, a bit width for each miniblock,
// and the miniblocks, which hold each delta's excess over the least.
const (
	miniblocks   = 4
	miniblockLen = 32
	blockLen     = miniblocks * miniblockLen
	// A value no wider than this lies within one unaligned 8-byte word.
	maxDeltaBits = 56
)

// appendDeltas encodes at least one value. It fails only for 64-bit values that
// are too far apart to be worth packing.
func appendDeltas[T integer](dst []byte, values []T) (_ []byte, ok bool) {
	// Differences wrap around at the width of the Parquet type.
	spare := 64 - 8*physicalWidth[T]()
	wrap := func(v int64) int64 { return v << spare >> spare }

	dst = binary.AppendUvarint(dst, blockLen)
	dst = binary.AppendUvarint(dst, miniblocks)
	dst = binary.AppendUvarint(dst, uint64(len(values)))
	previous := int64(values[0])
	dst = binary.AppendVarint(dst, wrap(previous))

	var deltas [blockLen]int64
	for block := range slices.Chunk(values[1:], blockLen) {
		least := int64(math.MaxInt64)
		for i, v := range block {
			deltas[i] = wrap(int64(v) - previous)
			least, previous = min(least, deltas[i]), int64(v)
		}
		for i := len(block); i < blockLen; i++ {
			deltas[i] = least
		}
		if dst, ok = appendBlock(dst, &deltas, least); !ok {
			return nil, false
		}
	}
	return dst, true
}

// appendBlock relies on padding being equal to least: a miniblock of nothing
// else has width zero and so takes no bytes, as the format requires.
func appendBlock(dst []byte, deltas *[blockLen]int64, least int64) (_ []byte, ok bool) {
	dst = binary.AppendVarint(dst, least)
	widths := len(dst)
	dst = append(dst, make([]byte, miniblocks)...)
	for m := range miniblocks {
		miniblock, all := deltas[m*miniblockLen:][:miniblockLen], uint64(0)
		for _, d := range miniblock {
			all |= uint64(d - least)
		}
		width := uint(bits.Len64(all))
		if width > maxDeltaBits {
			return nil, false
		}
		dst[widths+m] = byte(width)

		var packed [miniblockLen*maxDeltaBits/8 + 8]byte
		var word uint64
		var at, held uint
		for _, d := range miniblock {
			word |= uint64(d-least) << (held & 7)
			binary.LittleEndian.PutUint64(packed[at:], word)
			held += width
			at, word, held = at+held/8, word>>(held&56), held&7
		}
		dst = append(dst, packed[:at]...)
	}
	return dst, true
}

// readDeltas fills dst from what appendDeltas wrote, and returns the bytes after it.
func readDeltas[T integer](dst []T, src []byte) []byte {
	in := cursor(src)
	if in.uvarint() != blockLen || in.uvarint() != miniblocks || in.uvarint() != len(dst) {
		panic("unexpected header of packed integers")
	}
	value := T(in.varint())
	dst[0], dst = value, dst[1:]
	for len(dst) > 0 {
		least := T(in.varint())
		for _, width := range in.bytes(miniblocks) {
			n := min(len(dst), miniblockLen)
			value = unpack(dst[:n], in.bytes(int(width)*miniblockLen/8), uint(width), value, least)
			dst = dst[n:]
		}
	}
	return in
}

// unpack decodes one miniblock that follows value, and returns its last value.
func unpack[T integer](dst []T, packed []byte, width uint, value, least T) T {
	if width == 0 {
		for i := range dst {
			value += least
			dst[i] = value
		}
		return value
	}
	var padded [256 + 8]byte // A byte can index it, so the loop checks no bounds.
	copy(padded[:], packed)
	mask, bit := uint64(1)<<width-1, uint(0)
	for i := range dst {
		at := uint(uint8(bit / 8))
		value += least + T(binary.LittleEndian.Uint64(padded[at:at+8])>>(bit%8)&mask)
		dst[i] = value
		bit += width
	}
	return value
}

// A cursor reads bytes that have passed their checksum. It panics at their end,
// which the reader reports as damage.
type cursor []byte

func (c *cursor) bytes(n int) []byte {
	b := (*c)[:n]
	*c = (*c)[n:]
	return b
}

func (c *cursor) uvarint() int {
	v, n := binary.Uvarint(*c)
	c.skipNumber(n)
	return int(v)
}

func (c *cursor) varint() int64 {
	v, n := binary.Varint(*c)
	c.skipNumber(n)
	return v
}

func (c *cursor) skipNumber(size int) {
	if size <= 0 {
		panic("a number is cut short")
	}
	*c = (*c)[size:]
}

func (c *cursor) uint32() uint32 { return binary.LittleEndian.Uint32(c.bytes(4)) }
