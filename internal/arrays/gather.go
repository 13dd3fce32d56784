package arrays

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/buffers"
)

// Null is the Source of a run of nulls.
const Null = -1

// A Run is Len consecutive values of one source array.
type Run struct{ Source, Start, Len int32 }

// AppendRun adds r to runs, extending the last run if r continues it.
func AppendRun(runs []Run, r Run) []Run {
	if n := len(runs); n > 0 {
		last := &runs[n-1]
		if last.Source == r.Source && (r.Source == Null || last.Start+last.Len == r.Start) {
			last.Len += r.Len
			return runs
		}
	}
	return append(runs, r)
}

// Gather copies runs of the sources, in order, into one new array of plain type
// dt. Concatenating, filtering, taking and overlaying are all this one operation.
//
// Callers size batches in bytes, so a result past the reach of 32-bit offsets is
// a bug, and panics.
func Gather(dt arrow.DataType, sources []arrow.ArrayData, runs []Run) arrow.Array {
	length, lowest := 0, int32(0)
	for _, r := range runs {
		length, lowest = length+int(r.Len), min(lowest, r.Source)
	}
	g := gather{dt: dt, sources: sources, runs: runs, length: length, gaps: lowest == Null}
	if dt.ID() == arrow.NULL {
		return array.NewNull(g.length)
	}
	g.gatherValidity()
	switch dt.ID() {
	case arrow.BOOL:
		return g.finish([]*memory.Buffer{g.bits(1)})
	case arrow.STRING, arrow.BINARY:
		return gatherBytes[int32](&g)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return gatherBytes[int64](&g)
	case arrow.LIST, arrow.MAP:
		return gatherList[int32](&g)
	case arrow.LARGE_LIST:
		return gatherList[int64](&g)
	case arrow.FIXED_SIZE_LIST:
		return g.aligned(int(dt.(*arrow.FixedSizeListType).Len()))
	case arrow.STRUCT:
		return g.aligned(1)
	}
	return g.fixed()
}

// Concat joins arrays of plain type dt.
func Concat(dt arrow.DataType, parts []arrow.Array) arrow.Array {
	if len(parts) == 1 {
		parts[0].Retain()
		return parts[0]
	}
	sources, runs := make([]arrow.ArrayData, len(parts)), make([]Run, len(parts))
	for i, p := range parts {
		sources[i], runs[i] = p.Data(), Run{Source: int32(i), Len: int32(p.Len())}
	}
	return Gather(dt, sources, runs)
}

type gather struct {
	dt       arrow.DataType
	sources  []arrow.ArrayData
	runs     []Run
	length   int
	gaps     bool // some run is Null
	validity *memory.Buffer
	nulls    int
}

func (g *gather) finish(bufs []*memory.Buffer, children ...arrow.Array) arrow.Array {
	return Make(g.dt, g.length, g.nulls, append([]*memory.Buffer{g.validity}, bufs...), children...)
}

func (g *gather) gatherValidity() {
	needed := g.gaps
	for _, s := range g.sources {
		needed = needed || s.NullN() != 0 && Bytes(s, 0) != nil
	}
	if needed {
		g.validity = g.bits(0)
		g.nulls = g.length - bitutil.CountSetBits(g.validity.Bytes(), 0, g.length)
	}
}

// bits gathers a bitmap buffer. A source that lacks it counts as all ones.
func (g *gather) bits(buffer int) *memory.Buffer {
	out := buffers.Zeroed((g.length + 7) / 8)
	dst, at := out.Bytes(), 0
	for _, r := range g.runs {
		n := int(r.Len)
		if r.Source != Null && n > 0 {
			s := g.sources[r.Source]
			src, from := Bytes(s, buffer), s.Offset()+int(r.Start)
			switch {
			case len(src) == 0:
				bitutil.SetBitsTo(dst, int64(at), int64(n), true)
			case n < 32:
				for i := range n {
					dst[(at+i)>>3] |= src[(from+i)>>3] >> ((from + i) & 7) & 1 << ((at + i) & 7)
				}
			default:
				bitutil.CopyBitmap(src, from, n, dst, at)
			}
		}
		at += n
	}
	return out
}

func (g *gather) fixed() arrow.Array {
	width := g.dt.(arrow.FixedWidthDataType).BitWidth() / 8
	out := buffers.Dirty(g.length * width)
	switch width {
	case 8:
		gatherValues[uint64](g, out, 1)
	case 4:
		gatherValues[uint32](g, out, 1)
	default:
		gatherValues[byte](g, out, width)
	}
	return g.finish([]*memory.Buffer{out})
}

// gatherValues copies values that are each scale Ts wide.
func gatherValues[T byte | uint32 | uint64](g *gather, out *memory.Buffer, scale int) {
	values := make([][]T, len(g.sources))
	for i, s := range g.sources {
		if s.Len() > 0 {
			values[i] = arrow.GetData[T](Bytes(s, 1))[s.Offset()*scale:]
		}
	}
	dst, at := arrow.GetData[T](out.Bytes()), 0
	for _, r := range g.runs {
		from, n := int(r.Start)*scale, int(r.Len)*scale
		switch {
		case r.Source == Null:
			clear(dst[at : at+n])
		case n == 1:
			dst[at] = values[r.Source][from]
		case n > 0:
			copy(dst[at:at+n], values[r.Source][from:from+n])
		}
		at += n
	}
}

// gatherOffsets builds the result's offsets, and lists the runs of bytes or
// elements that they point to.
func gatherOffsets[O Offset](g *gather) (out *memory.Buffer, inner []extent, total int) {
	offsets := make([][]O, len(g.sources))
	for i, s := range g.sources {
		offsets[i] = Offsets[O](s)
	}
	out = buffers.Dirty((g.length + 1) * len(arrow.GetBytes(make([]O, 1))))
	dst := arrow.GetData[O](out.Bytes())
	dst[0], dst = 0, dst[1:]
	inner = make([]extent, 0, len(g.runs))
	for _, r := range g.runs {
		if r.Source == Null {
			for i := range r.Len {
				dst[i] = O(total)
			}
		} else {
			src := offsets[r.Source][r.Start : r.Start+r.Len+1]
			shift := O(total) - src[0]
			for i, end := range src[1:] {
				dst[i] = end + shift
			}
			if n := int(src[r.Len] - src[0]); n > 0 {
				inner = append(inner, extent{r.Source, int(src[0]), n})
				total += n
			}
		}
		dst = dst[r.Len:]
	}
	if int(O(total)) != total {
		panic(fmt.Sprintf("arrays: %d bytes or elements overflow the offsets of %s", total, g.dt))
	}
	return out, inner, total
}

// An extent is a Run one level down, where positions may pass 32 bits.
type extent struct {
	source   int32
	start, n int
}

func gatherBytes[O Offset](g *gather) arrow.Array {
	offsets, inner, total := gatherOffsets[O](g)
	out := buffers.Dirty(total)
	dst := out.Bytes()
	data := make([][]byte, len(g.sources))
	for i, s := range g.sources {
		data[i] = Bytes(s, 2)
	}
	for _, e := range inner {
		dst = dst[copy(dst, data[e.source][e.start:e.start+e.n]):]
	}
	return g.finish([]*memory.Buffer{offsets, out})
}

func gatherList[O Offset](g *gather) arrow.Array {
	offsets, inner, _ := gatherOffsets[O](g)
	return g.finish([]*memory.Buffer{offsets}, g.children(inner)...)
}

// aligned gathers a struct or fixed-size list, whose children hold scale values
// for each of the parent's.
func (g *gather) aligned(scale int) arrow.Array {
	inner := make([]extent, len(g.runs))
	for i, r := range g.runs {
		inner[i] = extent{source: r.Source, n: int(r.Len) * scale}
		if r.Source != Null {
			inner[i].start = (g.sources[r.Source].Offset() + int(r.Start)) * scale
		}
	}
	return g.finish(nil, g.children(inner)...)
}

func (g *gather) children(inner []extent) []arrow.Array {
	runs := make([]Run, len(inner))
	for i, e := range inner {
		if e.start+e.n > math.MaxInt32 {
			panic(fmt.Sprintf("arrays: a source of %s has over 2^31 elements", g.dt))
		}
		runs[i] = Run{e.source, int32(e.start), int32(e.n)}
	}
	fields := g.dt.(arrow.NestedType).Fields()
	children := make([]arrow.Array, len(fields))
	sources := make([]arrow.ArrayData, len(g.sources))
	for c, f := range fields {
		for i, s := range g.sources {
			sources[i] = s.Children()[c]
		}
		children[c] = gatherChild(f, sources, runs)
	}
	return children
}

// gatherChild is Gather, except that Null runs stand beneath null parents. They
// become zeros where they can, so that a null vector needs no bitmap over its
// elements and a field that is not nullable holds no null.
func gatherChild(f arrow.Field, sources []arrow.ArrayData, runs []Run) arrow.Array {
	longest := int32(0)
	for _, r := range runs {
		if r.Source == Null {
			longest = max(longest, r.Len)
		}
	}
	if longest == 0 {
		return Gather(f.Type, sources, runs)
	}
	zeros := zeros(f.Type, int(longest))
	defer zeros.Release()
	filled := make([]Run, len(runs))
	for i, r := range runs {
		if filled[i] = r; r.Source == Null {
			filled[i] = Run{Source: int32(len(sources)), Len: r.Len}
		}
	}
	return Gather(f.Type, append(sources[:len(sources):len(sources)], zeros.Data()), filled)
}

// zeros returns n valid values that are zero or empty.
func zeros(dt arrow.DataType, n int) arrow.Array {
	nulls := Nulls(dt, n)
	if dt.ID() == arrow.NULL {
		return nulls
	}
	defer nulls.Release()
	d := nulls.Data()
	data := array.NewData(dt, n, append([]*memory.Buffer{nil}, d.Buffers()[1:]...), d.Children(), 0, 0)
	defer data.Release()
	return array.MakeFromData(data)
}
