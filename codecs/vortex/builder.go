package vortex

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"example.com/grebe/codecs/vortex/internal/wire"
	"example.com/grebe/internal/arrays"
)

// A builder collects one node's values for the next chunk.
//
// It drops what Arrow lets a producer leave beneath a null: the contents of a
// null list, and nulls within a null vector or struct. Otherwise one missing
// embedding would cost a bitmap over every element of its chunk.
type builder struct {
	*shape
	children []*builder
	hadNulls bool // in any chunk

	length, nulls int
	validity      bitmap   // up to the last null
	bits          bitmap   // of booleans
	ends          []uint32 // of lists and strings
	values        rope
}

func newBuilder(s *shape) *builder {
	b := &builder{shape: s}
	for _, c := range s.children {
		b.children = append(b.children, newBuilder(c))
	}
	return b
}

// append adds values [start, end) of d, which are hidden if a parent is null.
// It borrows d's memory until the next call of own or reset.
func (b *builder) append(d arrow.ArrayData, start, end int, hidden bool) {
	start, end = d.Offset()+start, d.Offset()+end
	var validity []byte
	if !hidden && b.kind != nullKind && d.NullN() != 0 {
		validity = arrays.Bytes(d, 0)
	}
	for start < end {
		stop, null := end, false
		if len(validity) > 0 {
			stop, null = runEnd(validity, start, end), bitutil.BitIsNotSet(validity, start)
		}
		if null {
			b.validity.fill(b.length)
			b.validity.grow(stop - start)
			b.nulls, b.hadNulls = b.nulls+stop-start, true
		}
		b.appendRun(d, start, stop, hidden || null)
		start = stop
	}
}

// appendRun takes positions in d's buffers, so with d's offset added.
func (b *builder) appendRun(d arrow.ArrayData, start, end int, hidden bool) {
	b.length += end - start
	switch b.kind {
	case boolKind:
		at := b.bits.grow(end - start)
		copyBits(b.bits.bytes, at, arrays.Bytes(d, 1), start, end-start)
	case fixedKind:
		b.values.borrow(arrays.Bytes(d, 1)[start*b.size : end*b.size])
	case bytesKind, listKind:
		switch {
		case hidden:
			for range end - start {
				b.ends = append(b.ends, uint32(b.children[0].length))
			}
		case b.large:
			appendLists[int64](b, d, start, end)
		default:
			appendLists[int32](b, d, start, end)
		}
	case fixedListKind, structKind:
		for i, c := range b.children {
			c.append(d.Children()[i], start*b.size, end*b.size, hidden)
		}
	}
}

func appendLists[O arrays.Offset](b *builder, d arrow.ArrayData, start, end int) {
	offsets, child := arrow.GetData[O](arrays.Bytes(d, 1)), b.children[0]
	first, last := int(offsets[start]), int(offsets[end])
	shift := child.length - first
	for _, o := range offsets[start+1 : end+1] {
		b.ends = append(b.ends, uint32(int(o)+shift))
	}
	if b.kind == listKind {
		child.append(d.Children()[0], first, last, false)
	} else if last > first {
		child.values.borrow(arrays.Bytes(d, 2)[first:last])
		child.length += last - first
	}
}

// evenLength returns the length that all lists share, nulls aside, or zero.
func (b *builder) evenLength() int {
	total := b.children[0].length
	if total == 0 || total%(b.length-b.nulls) != 0 {
		return 0
	}
	// If each list is empty or has the mean length, only the nulls are empty.
	mean, start := total/(b.length-b.nulls), uint32(0)
	for _, end := range b.ends {
		if end != start && int(end-start) != mean {
			return 0
		}
		start = end
	}
	return mean
}

// width returns the bytes of each value if they all take the same, or zero.
func (b *builder) width() int {
	switch b.kind {
	case fixedKind:
		return b.size
	case fixedListKind:
		return b.size * b.children[0].width()
	case bytesKind, listKind:
		return b.evenLength() * b.children[0].width()
	}
	return 0
}

// own copies what append borrowed.
func (b *builder) own() {
	b.values.own()
	for _, c := range b.children {
		c.own()
	}
}

// reset starts the next chunk.
func (b *builder) reset() {
	b.length, b.nulls, b.ends = 0, 0, b.ends[:0]
	b.validity.reset()
	b.bits.reset()
	b.values.reset()
	for _, c := range b.children {
		c.reset()
	}
}

// finalDType returns the type of all chunks. Arrow does not enforce that a
// field is not nullable, and Vortex does.
func (b *builder) finalDType() wire.DType {
	t := b.dtype
	t.Nullable = t.Nullable || b.hadNulls
	if b.kind != bytesKind {
		for _, c := range b.children {
			t.Children = append(t.Children, c.finalDType())
		}
	}
	return t
}

// A rope is bytes of its own followed by borrowed ones.
type rope struct {
	owned    []byte
	borrowed [][]byte
}

func (r *rope) borrow(b []byte) {
	if len(b) == 0 {
		return
	}
	if n := len(r.borrowed); n > 0 {
		last := r.borrowed[n-1]
		if after := last[len(last):cap(last)]; len(after) >= len(b) && &after[0] == &b[0] {
			r.borrowed[n-1] = last[:len(last)+len(b)]
			return
		}
	}
	r.borrowed = append(r.borrowed, b)
}

func (r *rope) pieces() [][]byte { return append([][]byte{r.owned}, r.borrowed...) }

func (r *rope) own() {
	for _, b := range r.borrowed {
		r.owned = append(r.owned, b...)
	}
	r.borrowed = nil
}

func (r *rope) reset() { *r = rope{owned: r.owned[:0]} }
