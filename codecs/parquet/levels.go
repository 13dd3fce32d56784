package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

// levels places a leaf's values, nulls and empty lists among the rows. They take
// a byte each so that the common questions are vectorised counts and searches.
type levels struct {
	def []byte
	rep []byte // nil outside lists, where every entry starts a row
}

func (l levels) clone() levels { return levels{bytes.Clone(l.def), bytes.Clone(l.rep)} }

// repeats returns the repetition level of entry i.
func (l levels) repeats(i int) byte {
	if l.rep == nil {
		return 0
	}
	return l.rep[i]
}

// skipRows returns the entry that lies some rows after the one that starts a row.
func (l levels) skipRows(entry, rows int) int {
	if l.rep == nil {
		return entry + rows
	}
	for range rows {
		next := bytes.IndexByte(l.rep[entry+1:], 0)
		if next < 0 {
			return len(l.rep)
		}
		entry += 1 + next
	}
	return entry
}

func count(levels []byte, level byte) int { return bytes.Count(levels, []byte{level}) }

func fill(levels []byte, level byte) { memory.Set(levels, level) }

// appendFilled appends n copies of level.
func appendFilled(levels []byte, level byte, n int) []byte {
	levels = slices.Grow(levels, n)[:len(levels)+n]
	fill(levels[len(levels)-n:], level)
	return levels
}

// On a page, levels are a 4-byte length and then runs of two kinds: one level
// repeated, or groups of eight levels packed into as few bits as hold the highest.
const (
	groupLen  = 8
	minRepeat = 2 * groupLen
)

func appendLevels(page, levels []byte, highest byte) []byte {
	start, width := len(page), bits.Len8(highest)
	page = append(page, 0, 0, 0, 0)
	for len(levels) > 0 {
		n := repeated(levels)
		if n >= minRepeat || n == len(levels) {
			page = append(binary.AppendUvarint(page, uint64(n)<<1), levels[0])
		} else {
			for n = groupLen; n < len(levels) && repeated(levels[n:]) < minRepeat; {
				n += groupLen
			}
			page = binary.AppendUvarint(page, uint64(n/groupLen)<<1|1)
			n = min(n, len(levels))
			page = appendGroups(page, levels[:n], width)
		}
		levels = levels[n:]
	}
	binary.LittleEndian.PutUint32(page[start:], uint32(len(page)-start-4))
	return page
}

// repeated returns how many levels at the start are equal.
func repeated(levels []byte) (n int) {
	eight := uint64(levels[0]) * 0x0101010101010101
	for n+8 <= len(levels) && binary.LittleEndian.Uint64(levels[n:]) == eight {
		n += 8
	}
	for n < len(levels) && levels[n] == levels[0] {
		n++
	}
	return n
}

func appendGroups(page, levels []byte, width int) []byte {
	for group := range slices.Chunk(levels, groupLen) {
		var word uint64
		for i, level := range group {
			word |= uint64(level) << (i * width)
		}
		page = binary.LittleEndian.AppendUint64(page, word)[:len(page)+width]
	}
	return page
}

// readLevels fills dst from what appendLevels wrote, and returns the bytes after it.
func readLevels(dst, page []byte, highest byte) []byte {
	rest := cursor(page)
	in, width := cursor(rest.bytes(int(rest.uint32()))), bits.Len8(highest)
	for len(dst) > 0 {
		header := in.uvarint()
		if header&1 == 0 {
			fill(dst[:header>>1], in.bytes(1)[0])
			dst = dst[header>>1:]
			continue
		}
		for range header >> 1 {
			var word uint64
			for i, b := range in.bytes(width) {
				word |= uint64(b) << (8 * i)
			}
			n := min(groupLen, len(dst))
			for i := range n {
				dst[i], word = byte(word)&(1<<width-1), word>>width
			}
			dst = dst[n:]
		}
	}
	return rest
}
