package arrays

import (
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
)

// Size returns the bytes that values [start, end) of a plain array take in
// memory, validity aside. It costs O(depth of the type), not O(values).
func Size(d arrow.ArrayData, start, end int) int {
	n := end - start
	if n == 0 {
		return 0
	}
	switch dt := d.DataType(); dt.ID() {
	case arrow.NULL:
		return 0
	case arrow.BOOL:
		return (n + 7) / 8
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		return 4*n + innerSize[int32](d, start, end)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LARGE_LIST:
		return 8*n + innerSize[int64](d, start, end)
	case arrow.FIXED_SIZE_LIST:
		k := int(dt.(*arrow.FixedSizeListType).Len())
		return Size(d.Children()[0], (d.Offset()+start)*k, (d.Offset()+end)*k)
	case arrow.STRUCT:
		total := 0
		for _, c := range d.Children() {
			total += Size(c, d.Offset()+start, d.Offset()+end)
		}
		return total
	default:
		return n * Width(dt)
	}
}

func innerSize[O Offset](d arrow.ArrayData, start, end int) int {
	offsets := Offsets[O](d)
	if len(d.Children()) == 0 {
		return int(offsets[end] - offsets[start])
	}
	return Size(d.Children()[0], int(offsets[start]), int(offsets[end]))
}

// Fit returns how many rows from start on, across plain columns of one length,
// fit in limit bytes. It returns at least one if any remain.
func Fit(columns []arrow.Array, start, limit int) int {
	left := columns[0].Len() - start
	n := sort.Search(left, func(i int) bool {
		total := 0
		for _, c := range columns {
			total += Size(c.Data(), start, start+i+1)
		}
		return total > limit
	})
	return min(max(n, 1), left)
}

// Memory returns the memory that d keeps alive.
func Memory(d arrow.ArrayData) (total int) {
	for _, b := range d.Buffers() {
		if b != nil {
			total += cap(b.Bytes())
		}
	}
	for _, child := range d.Children() {
		total += Memory(child)
	}
	return total
}
