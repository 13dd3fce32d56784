package vortex

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs/vortex/internal/wire"
	"example.com/grebe/internal/errs"
)

const (
	// Rows this wide have a checksum each, which adds at most 1.6% to the file.
	minCheckedRow = 256
	// Narrower rows share a checksum for at least this many bytes.
	minSharedBlock = 512
	// Values this wide repeat their validity in the index, which adds at most 0.4%.
	minResidentWidth = 32
)

// blockSize returns how many bytes share a checksum in a buffer that is only
// ever read in multiples of unit bytes.
func blockSize(unit int) int {
	if unit >= minCheckedRow {
		return unit
	}
	unit = max(unit, 1)
	return (minSharedBlock + unit - 1) / unit * unit
}

// An encoder writes a chunk's buffers to the file and their entries to the
// index, in the order that node.parseChunk expects.
type encoder struct {
	file  *wire.Writer
	index *indexWriter
	err   error
}

// encode writes b's values, which readers ask for in groups of stride.
func (e *encoder) encode(b *builder, stride int) wire.Array {
	if b.kind == nullKind {
		return wire.NullArray()
	}
	if b.nulls == 0 {
		e.index.absent()
		return e.contents(b, stride, true)
	}
	b.validity.fill(b.length)
	var validity wire.Buffer
	resident := b.width() >= minResidentWidth
	if resident {
		validity, _ = e.file.Buffer(1, b.validity.bytes)
		e.index.resident(b.validity.bytes)
	} else {
		validity = e.buffer(1, 1, b.validity.bytes)
	}
	return e.contents(b, stride, resident).WithValidity(validity)
}

// contents writes all but validity. nullsKnown says that the index alone tells
// which values are null.
func (e *encoder) contents(b *builder, stride int, nullsKnown bool) wire.Array {
	switch b.kind {
	case boolKind:
		return wire.BoolArray(e.buffer(1, 1, b.bits.bytes))
	case fixedKind:
		return fixedArray(b.shape, e.values(b, stride))
	case bytesKind, listKind:
		return e.lists(b, stride, nullsKnown)
	case fixedListKind:
		return wire.FixedSizeListArray(e.encode(b.children[0], stride*b.size))
	}
	fields := make([]wire.Array, len(b.children))
	for i, c := range b.children {
		fields[i] = e.encode(c, stride)
	}
	return wire.StructArray(fields)
}

func fixedArray(s *shape, values wire.Buffer) wire.Array {
	switch s.dtype.Kind {
	case wire.Decimal:
		return wire.DecimalArray(values, s.size)
	case wire.Binary:
		return wire.VarBinArray(values, wire.SequenceArray(s.size))
	case wire.Extension:
		return wire.ExtensionArray(wire.PrimitiveArray(values))
	}
	return wire.PrimitiveArray(values)
}

func (e *encoder) lists(b *builder, stride int, nullsKnown bool) wire.Array {
	child, even := b.children[0], b.evenLength()
	if child.length > math.MaxUint32 {
		e.err = errs.Invalid("a value of about %d elements passes Vortex's limit of 2^32", child.length)
	}
	var offsets wire.Array
	stored := [][]byte{make([]byte, offsetSize), arrow.GetBytes(b.ends)}
	switch {
	case even == 0 || !nullsKnown:
		e.index.word(0)
		offsets = wire.PrimitiveArray(e.buffer(offsetSize, offsetSize, stored...))
	case b.nulls == 0:
		e.index.word(even)
		offsets = wire.SequenceArray(even)
	default:
		e.index.word(even)
		forOthers, _ := e.file.Buffer(offsetSize, stored...) // Our reader works them out from validity.
		offsets = wire.PrimitiveArray(forOthers)
	}
	stride = max(stride*even, 1)
	if b.kind == bytesKind {
		e.index.absent() // Bytes have no validity.
		return wire.VarBinArray(e.values(child, stride), offsets)
	}
	return wire.ListArray(e.encode(child, stride), child.length, offsets)
}

func (e *encoder) values(b *builder, stride int) wire.Buffer {
	width := b.size
	if b.dtype.Kind == wire.Binary {
		width = 1
	}
	return e.buffer(width, stride*b.size, b.values.pieces()...)
}

// buffer writes elements of width bytes, which readers ask for unit bytes at a time.
func (e *encoder) buffer(width, unit int, pieces ...[]byte) wire.Buffer {
	buffer, offset := e.file.Buffer(width, pieces...)
	e.index.stored(offset, blockSize(unit), pieces)
	return buffer
}
