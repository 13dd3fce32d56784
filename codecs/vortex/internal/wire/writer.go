package wire

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"math/bits"

	"example.com/grebe/internal/errs"
)

const (
	magic   = "VTXF"
	version = 1

	// Alignments are exponents of two. Buffers start on a cache line.
	bufferAlignment   = 6
	metadataAlignment = 3

	// Smaller writes are gathered. Larger ones go out from where they lie.
	directWrite = 32 << 10
)

// A Writer lays out one file: segments, each a run of buffers, then metadata.
// Its first error sticks, so callers need only ask at the end of a step.
type Writer struct {
	out      *bufio.Writer
	err      error
	position int64
	segments []extent
	buffers  []placedBuffer // of the segment being written
}

type extent struct{ start, end int64 }

type placedBuffer struct {
	extent
	alignment int // as declared
}

// NewWriter starts a file on w.
func NewWriter(w io.Writer) *Writer {
	out := &Writer{out: bufio.NewWriterSize(w, directWrite)}
	out.write([]byte(magic))
	return out
}

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// Flush passes on all that has been written, and returns the first error.
func (w *Writer) Flush() error {
	if w.err == nil {
		w.err = w.out.Flush()
	}
	return w.err
}

func (w *Writer) write(b []byte) {
	if len(b) > directWrite {
		_ = w.Flush() // It sticks.
	}
	if w.err == nil {
		_, w.err = w.out.Write(b)
	}
	w.position += int64(len(b))
}

var padding [1 << bufferAlignment]byte

func (w *Writer) align(exponent int) { w.write(padding[:-w.position&(1<<exponent-1)]) }

func (w *Writer) writeAligned(exponent int, pieces ...[]byte) extent {
	w.align(exponent)
	start := w.position
	for _, p := range pieces {
		w.write(p)
	}
	return extent{start, w.position}
}

// Buffer adds a buffer to the current segment, and also returns where in the
// file it starts. width is that of an element, a power of two. The buffer
// declares no stricter alignment, because readers hold its slices to it.
func (w *Writer) Buffer(width int, pieces ...[]byte) (Buffer, int64) {
	e := w.writeAligned(bufferAlignment, pieces...)
	w.buffers = append(w.buffers, placedBuffer{e, bits.TrailingZeros(uint(width))})
	return Buffer(len(w.buffers) - 1), e.start
}

// EndSegment describes the buffers since the last call as an array of rows.
func (w *Writer) EndSegment(root Array, rows int) Layout {
	if len(w.buffers) == 0 {
		w.Buffer(1) // A segment starts at its first buffer.
	}
	tree := build(func(b builder) ref { return b.table(root.add(b), w.addBuffers(b)) })
	end := w.writeAligned(metadataAlignment, tree, binary.LittleEndian.AppendUint32(nil, uint32(len(tree)))).end
	start := w.buffers[0].start
	if end-start > math.MaxUint32 && w.err == nil {
		w.err = errs.Invalid("a value of about %d bytes passes Vortex's limit of 4 GiB", end-start)
	}
	w.segments, w.buffers = append(w.segments, extent{start, end}), w.buffers[:0]
	// With the tree in the layout too, a reader can find buffers without the segment.
	return Layout{kind: flatLayout, rows: rows, metadata: message(nil, 1, tree), segments: []uint32{uint32(len(w.segments) - 1)}}
}

func (w *Writer) addBuffers(b builder) ref {
	specs := make([]uint64, len(w.buffers))
	at := w.buffers[0].start
	for i, e := range w.buffers {
		// u16 padding, u8 alignment, u8 compression, u32 length
		specs[i] = uint64(e.start-at) | uint64(e.alignment)<<16 | uint64(e.end-e.start)<<32
		at = e.end
	}
	return inline(b, specs, 8, b.PrependUint64)
}

// EndData pads the segments and flushes them, so that the next byte passed on
// is the first of Finish's metadata.
func (w *Writer) EndData() error {
	w.align(metadataAlignment)
	return w.Flush()
}

// Finish writes metadata, which Vortex keeps under key but does not interpret,
// and then the file's own description.
func (w *Writer) Finish(key string, metadata []byte, dtype DType, layout Layout) error {
	metadataAt := w.writeAligned(metadataAlignment, metadata)
	dtypeAt := w.writeAligned(metadataAlignment, build(dtype.add))
	layoutAt := w.writeAligned(metadataAlignment, build(layout.add))
	footerAt := w.writeAligned(metadataAlignment, build(w.addFooter))
	postscript := build(func(b builder) ref {
		entries := vector(b, []extent{metadataAt}, func(e extent, b builder) ref {
			return b.table(b.CreateString(key), e.add(b))
		})
		return b.table(dtypeAt.add(b), layoutAt.add(b), nil, footerAt.add(b), entries)
	})
	trailer := binary.LittleEndian.AppendUint16(nil, version)
	trailer = binary.LittleEndian.AppendUint16(trailer, uint16(len(postscript)))
	w.writeAligned(metadataAlignment, postscript, trailer, []byte(magic))
	return w.Flush()
}

func (e extent) add(b builder) ref {
	return b.table(uint64(e.start), uint32(e.end-e.start), uint8(metadataAlignment))
}

func (w *Writer) addFooter(b builder) ref {
	spec := func(id string, b builder) ref { return b.table(b.CreateString(id)) }
	segments := inline(b, w.segments, 16, func(e extent) {
		// u64 offset, u32 length, u8 alignment, three zero bytes
		b.PrependUint64(uint64(e.end-e.start) | bufferAlignment<<32)
		b.PrependUint64(uint64(e.start))
	})
	return b.table(vector(b, arrayIDs, spec), vector(b, layoutIDs, spec), segments)
}
