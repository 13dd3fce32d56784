package sparse

import (
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/cast"
)

// vectors yields the place and the tidy entries of each vector that can rank: one
// with as many values as indices, and no null, NaN or infinity.
func vectors(column arrow.Array, wanted *sieve) iter.Seq2[int, []entry] {
	var indexLists, valueLists array.ListLike
	var indices, values arrow.Array
	if m, ok := column.(*array.Map); ok {
		indexLists, valueLists, indices, values = m, m, m.Keys(), m.Items()
	} else {
		fields := column.(*array.Struct)
		indexLists, valueLists = fields.Field(0).(array.ListLike), fields.Field(1).(array.ListLike)
		if arrow.IsFloating(indexLists.ListValues().DataType().ID()) {
			indexLists, valueLists = valueLists, indexLists
		}
		indices, values = indexLists.ListValues(), valueLists.ListValues()
	}
	return func(yield func(int, []entry) bool) {
		if values.DataType().ID() == arrow.FLOAT16 {
			values, _ = cast.To(values, arrow.PrimitiveTypes.Float32) // Widening cannot fail.
			defer values.Release()
		}
		var entries []entry
		for i := range column.Len() {
			if column.IsNull(i) || indexLists.IsNull(i) || valueLists.IsNull(i) {
				continue
			}
			start, end := indexLists.ValueOffsets(i)
			first, last := valueLists.ValueOffsets(i)
			if end-start != last-first || hasNull(indices, start, end) || hasNull(values, first, last) {
				continue
			}
			entries = slices.Grow(entries[:0], int(end-start))[:end-start]
			readIndices(entries, indices, start)
			readValues(entries, values, first)
			if kept, finite := tidy(entries, wanted); finite && !yield(i, kept) {
				return
			}
		}
	}
}

func hasNull(a arrow.Array, start, end int64) bool {
	for i := start; i < end && a.NullN() > 0; i++ {
		if a.IsNull(int(i)) {
			return true
		}
	}
	return false
}

func readIndices(dst []entry, a arrow.Array, start int64) {
	switch a := a.(type) {
	case *array.Int8:
		setIndices(dst, a.Values()[start:])
	case *array.Int16:
		setIndices(dst, a.Values()[start:])
	case *array.Int32:
		setIndices(dst, a.Values()[start:])
	case *array.Int64:
		setIndices(dst, a.Values()[start:])
	case *array.Uint8:
		setIndices(dst, a.Values()[start:])
	case *array.Uint16:
		setIndices(dst, a.Values()[start:])
	case *array.Uint32:
		setIndices(dst, a.Values()[start:])
	case *array.Uint64:
		setIndices(dst, a.Values()[start:])
	}
}

func setIndices[T arrow.IntType | arrow.UintType](dst []entry, indices []T) {
	for i := range dst {
		dst[i].index = int64(indices[i])
	}
}

func readValues(dst []entry, a arrow.Array, start int64) {
	switch a := a.(type) {
	case *array.Float32:
		for i, x := range a.Values()[start:][:len(dst)] {
			dst[i].value = x
		}
	case *array.Float64:
		for i, x := range a.Values()[start:][:len(dst)] {
			dst[i].value = float32(x)
		}
	}
}
