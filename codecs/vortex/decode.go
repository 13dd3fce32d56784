package vortex

import (
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/errs"
)

// A span is consecutive values of a node within one chunk.
type span struct{ chunk, start, end int }

func (s span) len() int { return s.end - s.start }

// A selection is spans in ascending order, each to be multiplied by scale. The
// scale lets the elements of fixed-size lists share their parent's spans.
type selection struct {
	spans  []span
	scale  int
	length int // in all, scaled
}

func (s selection) times(k int) selection { return selection{s.spans, s.scale * k, s.length * k} }

func (s selection) at(i int) span {
	return span{s.spans[i].chunk, s.spans[i].start * s.scale, s.spans[i].end * s.scale}
}

// A result is an array that is complete once its fetch has run. After an error
// it is left to the garbage collector.
type result struct {
	*shape
	length         int
	validity, data *memory.Buffer
	children       []*result
}

// read asks f for the selected values. All nodes of a column share f's waves,
// so a read takes one more than the depth of offsets that it has to fetch.
func (n *node) read(f *fetch, sel selection) *result {
	r := &result{shape: n.shape, length: sel.length}
	if n.hasNulls(sel) {
		r.validity = readBits(f, n.validity, sel)
	}
	switch n.kind {
	case boolKind:
		r.data = readBits(f, n.data, sel)
	case fixedKind:
		r.data = readBytes(f, n.data, sel.times(n.size))
	case bytesKind, listKind:
		n.readLists(f, sel, r)
	case fixedListKind, structKind:
		for _, c := range n.children {
			r.children = append(r.children, c.read(f, sel.times(n.size)))
		}
	}
	return r
}

func (n *node) hasNulls(sel selection) bool {
	return n.validity != nil && slices.ContainsFunc(sel.spans, func(s span) bool { return n.validity[s.chunk].size > 0 })
}

func readBytes(f *fetch, from []buffer, sel selection) *memory.Buffer {
	out := buffers.Dirty(sel.length)
	dst := out.Bytes()
	for i := range sel.spans {
		s := sel.at(i)
		f.want(&from[s.chunk], s.start, dst[:s.len()])
		dst = dst[s.len():]
	}
	return out
}

// readBits takes an absent bitmap to be all set.
func readBits(f *fetch, from []buffer, sel selection) *memory.Buffer {
	covering := func(s span) int { return (s.end+7)/8 - s.start/8 }
	out := buffers.Zeroed((sel.length + 7) / 8)
	raw := f.scratch(sel.length/8 + 2*len(sel.spans))
	mark, rest := f.mark(), raw
	for i := range sel.spans {
		if s := sel.at(i); from[s.chunk].size > 0 {
			f.wantCached(&from[s.chunk], s.start/8, rest[:covering(s)])
			rest = rest[covering(s):]
		}
	}
	f.after(mark, func() {
		dst, at := out.Bytes(), 0
		for i := range sel.spans {
			s := sel.at(i)
			if from[s.chunk].size > 0 {
				copyBits(dst, at, raw, s.start%8, s.len())
				raw = raw[covering(s):]
			} else {
				bitutil.SetBitsTo(dst, int64(at), int64(s.len()), true)
			}
			at += s.len()
		}
	})
	return out
}

func (n *node) readLists(f *fetch, sel selection, r *result) {
	raw := f.scratch((sel.length + len(sel.spans)) * offsetSize)
	mark, rest := f.mark(), raw
	for i := range sel.spans {
		if s := sel.at(i); n.even[s.chunk] == 0 {
			size := (s.len() + 1) * offsetSize
			f.wantCached(&n.data[s.chunk], s.start*offsetSize, rest[:size])
			rest = rest[size:]
		}
	}
	f.after(mark, func() {
		var inner selection
		if n.large {
			r.data, inner = joinOffsets[int64](f, n, sel, arrow.GetData[uint32](raw))
		} else {
			r.data, inner = joinOffsets[int32](f, n, sel, arrow.GetData[uint32](raw))
			if inner.length > math.MaxInt32 {
				f.err = errs.Invalid("%d bytes or elements are too many for one array of %s", inner.length, n.arrowType)
				return
			}
		}
		r.children = []*result{n.children[0].read(f, inner)}
	})
}

// joinOffsets turns each span's stored offsets into the result's, and selects
// the elements that they point to.
func joinOffsets[O arrays.Offset](f *fetch, n *node, sel selection, stored []uint32) (*memory.Buffer, selection) {
	out := buffers.Dirty((sel.length + 1) * int(unsafe.Sizeof(O(0))))
	ends := arrow.GetData[O](out.Bytes())
	ends[0], ends = 0, ends[1:]
	inner := selection{spans: f.spans(len(sel.spans)), scale: 1}
	for i := range sel.spans {
		s := sel.at(i)
		var elements span
		if even := n.even[s.chunk]; even > 0 {
			elements = span{s.chunk, s.start * even, s.end * even}
			for j := range s.len() {
				ends[j] = O(inner.length + (j+1)*even)
			}
		} else {
			elements = span{s.chunk, int(stored[0]), int(stored[s.len()])}
			for j, end := range stored[1 : s.len()+1] {
				ends[j] = O(inner.length + int(end) - elements.start)
			}
			stored = stored[s.len()+1:]
		}
		if ends = ends[s.len():]; elements.len() > 0 {
			inner.spans = append(inner.spans, elements)
			inner.length += elements.len()
		}
	}
	return out, inner
}

func (r *result) array() arrow.Array {
	if r.kind == nullKind {
		return array.NewNull(r.length)
	}
	nulls := 0
	if r.validity != nil {
		nulls = r.length - bitutil.CountSetBits(r.validity.Bytes(), 0, r.length)
	}
	bufs := []*memory.Buffer{r.validity}
	if r.data != nil {
		bufs = append(bufs, r.data)
	}
	if r.kind == bytesKind {
		return arrays.Make(r.arrowType, r.length, nulls, append(bufs, r.children[0].data))
	}
	children := make([]arrow.Array, len(r.children))
	for i, c := range r.children {
		children[i] = c.array()
	}
	return arrays.Make(r.arrowType, r.length, nulls, bufs, children...)
}
