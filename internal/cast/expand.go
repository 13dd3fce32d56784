package cast

import (
	"iter"
	"math"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

// expand returns d as its plain type.
func expand(d arrow.ArrayData) (arrow.Array, error) {
	if isPlain(d.DataType()) {
		return array.MakeFromData(d), nil
	}
	switch d.DataType().ID() {
	case arrow.EXTENSION:
		s := storage(d)
		defer s.Release()
		return expand(s.Data())
	case arrow.STRING_VIEW, arrow.BINARY_VIEW:
		return takeViews(d, []arrays.Run{{Len: int32(d.Len())}})
	case arrow.DICTIONARY:
		return expandDictionary(d)
	case arrow.RUN_END_ENCODED:
		runs := make([]arrays.Run, 0, d.Len())
		for value, n := range repeats(d, 0, d.Len()) {
			for range n {
				runs = append(runs, arrays.Run{Start: int32(value), Len: 1})
			}
		}
		return take(d.Children()[1], runs)
	case arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		return expandListView(d)
	}
	return rebuild(d, plainOf(d.DataType()), func(c int, _ arrow.Field) (arrow.Array, error) {
		part := child(d, c)
		defer part.Release()
		return expand(part)
	})
}

func expandDictionary(d arrow.ArrayData) (arrow.Array, error) {
	index := indices(d)
	runs := make([]arrays.Run, 0, d.Len())
	for i := range d.Len() {
		run := arrays.Run{Source: arrays.Null, Len: 1}
		if !isNull(d, i) {
			at := index(i)
			if at < 0 || at >= d.Dictionary().Len() {
				panic("a dictionary index is out of range")
			}
			run = arrays.Run{Start: int32(at), Len: 1}
		}
		runs = arrays.AppendRun(runs, run)
	}
	return take(d.Dictionary(), runs)
}

func indices(d arrow.ArrayData) func(int) int {
	return integers(d, d.DataType().(*arrow.DictionaryType).IndexType, 1)
}

// repeats yields the runs in rows [start, end) of a run-end encoded array: each
// one's index among the values, and how many of those rows it covers.
func repeats(d arrow.ArrayData, start, end int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		ends := d.Children()[0]
		runEnd := integers(ends, ends.DataType(), 1)
		at, stop := d.Offset()+start, d.Offset()+end
		for run := sort.Search(ends.Len(), func(i int) bool { return runEnd(i) > at }); at < stop; run++ {
			next := min(runEnd(run), stop)
			if !yield(run, next-at) {
				return
			}
			at = next
		}
	}
}

// listViews returns a function giving the elements of row i of a list view.
func listViews(d arrow.ArrayData) func(i int) (start, n int) {
	ot := offsetType(d.DataType())
	start, size := integers(d, ot, 1), integers(d, ot, 2)
	return func(i int) (int, int) {
		if isNull(d, i) {
			return 0, 0
		}
		return start(i), size(i)
	}
}

func expandListView(d arrow.ArrayData) (arrow.Array, error) {
	to, view := plainOf(d.DataType()), listViews(d)
	var runs []arrays.Run
	offsets := make([]int, d.Len()+1)
	for i := range d.Len() {
		start, n := view(i)
		if offsets[i+1] = offsets[i] + n; n > 0 {
			runs = arrays.AppendRun(runs, arrays.Run{Start: int32(start), Len: int32(n)})
		}
	}
	if total := offsets[d.Len()]; total > math.MaxInt32 {
		return nil, overflow(total, "elements", to)
	}
	elements, err := take(d.Children()[0], runs)
	if err != nil {
		return nil, err
	}
	buf := tabulate(offsetType(to), len(offsets), func(i int) int { return offsets[i] })
	return like(d, to, []*memory.Buffer{buf}, elements), nil
}

// take returns runs of d as its plain type, expanding nothing but those.
func take(d arrow.ArrayData, runs []arrays.Run) (arrow.Array, error) {
	switch dt := d.DataType(); {
	case isPlain(dt):
		return arrays.Gather(dt, []arrow.ArrayData{d}, runs), nil
	case dt.ID() == arrow.STRING_VIEW, dt.ID() == arrow.BINARY_VIEW:
		return takeViews(d, runs)
	}
	var pieces []arrow.ArrayData
	whole := make([]arrays.Run, len(runs))
	for i, r := range runs {
		if whole[i] = r; r.Source == arrays.Null {
			continue
		}
		slice := array.NewSliceData(d, int64(r.Start), int64(r.Start+r.Len))
		piece, err := expand(slice)
		slice.Release()
		if err != nil {
			return nil, err
		}
		defer piece.Release()
		whole[i] = arrays.Run{Source: int32(len(pieces)), Len: r.Len}
		pieces = append(pieces, piece.Data())
	}
	return arrays.Gather(plainOf(d.DataType()), pieces, whole), nil
}

// viewBytes returns the bytes that rows [start, end) of a string or binary view hold.
func viewBytes(d arrow.ArrayData, views []arrow.ViewHeader, start, end int) (total int) {
	for i := start; i < end; i++ {
		if !isNull(d, i) {
			total += views[i].Len()
		}
	}
	return total
}

func takeViews(d arrow.ArrayData, runs []arrays.Run) (arrow.Array, error) {
	to, views := plainOf(d.DataType()), values[arrow.ViewHeader](d, 1)
	length, total := 0, 0
	for _, r := range runs {
		if length += int(r.Len); r.Source != arrays.Null {
			total += viewBytes(d, views, int(r.Start), int(r.Start+r.Len))
		}
	}
	if total > math.MaxInt32 {
		return nil, overflow(total, "bytes", to)
	}
	validity, data := buffers.Zeroed((length+7)/8), buffers.Dirty(total)
	offsetBuf, offsets := allocate[int32](length + 1)
	offsets[0] = 0
	row, at, nulls := 0, 0, length
	for _, r := range runs {
		for i := int(r.Start); i < int(r.Start+r.Len); i++ {
			if r.Source != arrays.Null && !isNull(d, i) {
				at += copy(data.Bytes()[at:], viewed(d, &views[i]))
				bitutil.SetBit(validity.Bytes(), row)
				nulls--
			}
			row++
			offsets[row] = int32(at)
		}
	}
	return arrays.Make(to, length, nulls, []*memory.Buffer{validity, offsetBuf, data}), nil
}

func viewed(d arrow.ArrayData, v *arrow.ViewHeader) []byte {
	if v.IsInline() {
		return v.InlineBytes()
	}
	data := arrays.Bytes(d, 2+int(v.BufferIndex()))
	return data[:len(data):len(data)][v.BufferOffset():][:v.Len()]
}
