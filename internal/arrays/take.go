package arrays

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/buffers"
)

// Take returns the values of a plain array at some indexes. It is Gather, with a
// short way for the numbers that most filters pass.
func Take[I int | int32](values arrow.ArrayData, indexes []I) arrow.Array {
	dt := values.DataType()
	if width := Width(dt); (width == 4 || width == 8) && len(values.Children()) == 0 && values.NullN() == 0 && len(indexes) > 0 {
		out, src := buffers.Dirty(len(indexes)*width), Bytes(values, 1)[values.Offset()*width:]
		if width == 4 {
			pick(arrow.GetData[uint32](out.Bytes()), arrow.GetData[uint32](src), indexes)
		} else {
			pick(arrow.GetData[uint64](out.Bytes()), arrow.GetData[uint64](src), indexes)
		}
		return Make(dt, len(indexes), 0, []*memory.Buffer{nil, out})
	}
	runs := make([]Run, 0, len(indexes))
	for _, i := range indexes {
		runs = AppendRun(runs, Run{Start: int32(i), Len: 1})
	}
	return Gather(dt, []arrow.ArrayData{values}, runs)
}

func pick[T uint32 | uint64, I int | int32](dst, src []T, indexes []I) {
	dst = dst[:len(indexes)]
	for k, i := range indexes {
		dst[k] = src[i]
	}
}

// Copy returns values [start, end) of a plain array, in memory of their own.
func Copy(values arrow.Array, start, end int) arrow.Array {
	return Gather(values.DataType(), []arrow.ArrayData{values.Data()}, []Run{{Start: int32(start), Len: int32(end - start)}})
}
