package cast

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
)

// encode returns d, which has the plain type of to, as type to.
func encode(d arrow.ArrayData, to arrow.DataType) (arrow.Array, error) {
	if isPlain(to) {
		return relabel(d, to), nil
	}
	switch t := to.(type) {
	case arrow.ExtensionType:
		s, err := encode(d, t.StorageType())
		if err != nil {
			return nil, err
		}
		defer s.Release()
		return relabel(s.Data(), to), nil
	case *arrow.DictionaryType:
		return encodeDictionary(d, t)
	case *arrow.RunEndEncodedType:
		return encodeRuns(d, t)
	case *arrow.StringViewType, *arrow.BinaryViewType:
		return encodeViews(d, to), nil
	case *arrow.ListViewType, *arrow.LargeListViewType:
		return encodeListView(d, to)
	}
	return rebuild(d, to, func(c int, f arrow.Field) (arrow.Array, error) { return encodeChild(d, c, f.Type) })
}

func encodeChild(d arrow.ArrayData, c int, to arrow.DataType) (arrow.Array, error) {
	part := child(d, c)
	defer part.Release()
	return encode(part, to)
}

// encodeRows returns some rows of d as type to.
func encodeRows(d arrow.ArrayData, rows []int, to arrow.DataType) (arrow.Array, error) {
	var runs []arrays.Run
	for _, row := range rows {
		runs = arrays.AppendRun(runs, arrays.Run{Start: int32(row), Len: 1})
	}
	taken := arrays.Gather(d.DataType(), []arrow.ArrayData{d}, runs)
	defer taken.Release()
	return encode(taken.Data(), to)
}

func encodeViews(d arrow.ArrayData, to arrow.DataType) arrow.Array {
	offsets, data := arrays.Offsets[int32](d), content(d)
	buf, views := allocate[arrow.ViewHeader](d.Len())
	clear(views)
	for i := range views {
		if isNull(d, i) {
			continue
		}
		if views[i].SetBytes(data[offsets[i]:offsets[i+1]]); !views[i].IsInline() {
			views[i].SetIndexOffset(0, offsets[i]-offsets[0])
		}
	}
	return like(d, to, []*memory.Buffer{buf, share(d.Buffers()[2], int(offsets[0]), int(offsets[d.Len()]))})
}

func encodeListView(d arrow.ArrayData, to arrow.DataType) (arrow.Array, error) {
	elements, err := encodeChild(d, 0, elemField(to).Type)
	if err != nil {
		return nil, err
	}
	start := starts(d)
	offsets := tabulate(offsetType(to), d.Len(), func(i int) int { return start(i) - start(0) })
	sizes := tabulate(offsetType(to), d.Len(), func(i int) int { return start(i+1) - start(i) })
	return like(d, to, []*memory.Buffer{offsets, sizes}, elements), nil
}

func encodeRuns(d arrow.ArrayData, to *arrow.RunEndEncodedType) (arrow.Array, error) {
	if d.Len() > largest(to.RunEnds()) {
		return nil, overflow(d.Len(), "rows", to)
	}
	var bounds []int // where each run starts, and then where the last one ends
	var key, last []byte
	appendKey := nullable(d)
	for i := range d.Len() {
		if key = appendKey(key[:0], i); !bytes.Equal(key, last) {
			bounds = append(bounds, i)
			key, last = last, key
		}
	}
	n := len(bounds)
	bounds = append(bounds, d.Len())
	distinct, err := encodeRows(d, bounds[:n], to.Encoded())
	if err != nil {
		return nil, err
	}
	defer distinct.Release()
	buf := tabulate(to.RunEnds(), n, func(i int) int { return bounds[i+1] })
	ends := arrays.Make(to.RunEnds(), n, 0, []*memory.Buffer{nil, buf})
	defer ends.Release()
	return array.NewRunEndEncodedArrayWithType(to, ends, distinct, d.Len(), 0), nil
}
