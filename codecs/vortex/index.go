package vortex

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/checksum"
)

// The index starts the file's tail. It is all 32-bit words, so that a reader
// can use its checksums where they lie.
const (
	indexKey     = "grebe.index"
	indexVersion = 1
	wordSize     = 4
	offsetSize   = 4
)

// A buffer is one chunk's share of a node's validity, offsets or values. One
// that is absent has size zero.
type buffer struct {
	offset      int64 // in the file
	size, block int
	sums        []uint32 // of each block; the last may be short
	resident    []byte   // the contents, if they came with the index
	cached      cache.Slot[[]byte]
}

type indexWriter struct{ words []uint32 }

func (w *indexWriter) word(v int)   { w.words = append(w.words, uint32(v)) }
func (w *indexWriter) long(v int64) { w.words = append(w.words, uint32(v), uint32(v>>32)) }

// grow adds n zero words and returns them.
func (w *indexWriter) grow(n int) []uint32 {
	w.words = append(w.words, make([]uint32, n)...)
	return w.words[len(w.words)-n:]
}

// absent adds the entry of a buffer that is not there.
func (w *indexWriter) absent() { w.word(0) }

// resident adds the entry of a buffer that readers should not have to fetch.
func (w *indexWriter) resident(b []byte) {
	w.word(len(b))
	w.word(0)
	copy(arrow.GetBytes(w.grow(ceilDiv(len(b), wordSize))), b)
}

// stored adds the entry of a buffer that lies at offset in the file.
func (w *indexWriter) stored(offset int64, block int, pieces [][]byte) {
	size := 0
	for _, p := range pieces {
		size += len(p)
	}
	if w.word(size); size > 0 {
		block = min(block, size)
		w.word(block)
		w.long(offset)
		sumBlocks(w.grow(ceilDiv(size, block)), block, pieces)
	}
}

// sumBlocks fills zeroed sums from pieces, whose borders may fall within blocks.
func sumBlocks(sums []uint32, block int, pieces [][]byte) {
	at := 0
	for _, p := range pieces {
		for len(p) > 0 {
			i, n := at/block, min(len(p), block-at%block)
			if n == block {
				n = len(p) / block * block
				checksum.Blocks(sums[i:i+n/block], p[:n], block)
			} else {
				sums[i] = checksum.Update(sums[i], p[:n])
			}
			p, at = p[n:], at+n
		}
	}
}

// An indexReader panics if the index ends early.
type indexReader struct{ words []uint32 }

func (r *indexReader) take(n int) []uint32 {
	taken := slices.Clip(r.words[:n])
	r.words = r.words[n:]
	return taken
}

func (r *indexReader) word() int { return int(r.take(1)[0]) }

func (r *indexReader) long() int64 {
	w := r.take(2)
	return int64(w[0]) | int64(w[1])<<32
}

func (r *indexReader) buffer(b *buffer) {
	if b.size = r.word(); b.size == 0 {
		return
	}
	if b.block = r.word(); b.block == 0 {
		b.resident = arrow.GetBytes(r.take(ceilDiv(b.size, wordSize)))[:b.size]
		return
	}
	b.offset = r.long()
	b.sums = r.take(ceilDiv(b.size, b.block))
}

// A node is what the index says of one level of a column's type. Its slices
// have an element for each chunk.
type node struct {
	*shape
	children []*node
	validity []buffer // nil if no chunk has a null
	data     []buffer // values, or the offsets of lists and strings
	even     []int    // the length of all lists, which then have no offsets, or zero
}

func newNode(s *shape, chunks int) *node {
	n := &node{shape: s}
	switch s.kind {
	case bytesKind, listKind:
		n.data, n.even = make([]buffer, chunks), make([]int, chunks)
	case boolKind, fixedKind:
		n.data = make([]buffer, chunks)
	}
	for _, c := range s.children {
		n.children = append(n.children, newNode(c, chunks))
	}
	return n
}

// parseChunk reads what encoder.encode wrote for one of the column's chunks.
func (n *node) parseChunk(r *indexReader, chunk, chunks int) {
	if n.kind == nullKind {
		return
	}
	validity := new(buffer)
	if r.words[0] != 0 {
		if n.validity == nil {
			n.validity = make([]buffer, chunks)
		}
		validity = &n.validity[chunk]
	}
	r.buffer(validity)
	even := 0
	if n.even != nil {
		even = r.word()
	}
	switch {
	case even > 0 && validity.size > 0:
		offsets := evenOffsets(validity.resident, even)
		n.data[chunk] = buffer{size: len(offsets), resident: offsets}
	case even > 0:
		n.even[chunk] = even
	case n.data != nil:
		r.buffer(&n.data[chunk])
	}
	for _, c := range n.children {
		c.parseChunk(r, chunk, chunks)
	}
}

// evenOffsets returns the offsets of lists that are null or have one length.
func evenOffsets(validity []byte, length int) []byte {
	offsets := make([]uint32, 8*len(validity)+1)
	for i := range 8 * len(validity) {
		if offsets[i+1] = offsets[i]; bitutil.BitIsSet(validity, i) {
			offsets[i+1] += uint32(length)
		}
	}
	return arrow.GetBytes(offsets)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
