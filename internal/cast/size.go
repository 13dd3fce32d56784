package cast

import (
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/arrays"
)

// Size returns the bytes that rows [start, end) of arr will take once plain, as
// [arrays.Size] counts them. It reads no values: at most one index, view or run
// for each of those rows.
func Size(arr arrow.Array, start, end int) int {
	return sizerOf(arr.Data())(start, end)
}

// A sizer is Size for one array, with the work that depends on its type done.
type sizer func(start, end int) int

func sizerOf(d arrow.ArrayData) sizer {
	dt := d.DataType()
	if isPlain(dt) {
		return func(start, end int) int { return arrays.Size(d, start, end) }
	}
	plain := plainOf(dt)
	if width := arrays.Width(plain); width > 0 {
		return func(start, end int) int { return width * (end - start) }
	}
	if plain.ID() == arrow.BOOL {
		return func(start, end int) int { return (end - start + 7) / 8 }
	}
	switch dt.ID() {
	case arrow.EXTENSION:
		return func(start, end int) int {
			s := storage(d)
			defer s.Release()
			return Size(s, start, end)
		}
	case arrow.STRING_VIEW, arrow.BINARY_VIEW:
		views := values[arrow.ViewHeader](d, 1)
		return func(start, end int) int { return 4*(end-start) + viewBytes(d, views, start, end) }
	case arrow.DICTIONARY:
		return dictionarySizer(d, plain)
	case arrow.RUN_END_ENCODED:
		value := sizerOf(d.Children()[1])
		return func(start, end int) (total int) {
			for i, n := range repeats(d, start, end) {
				total += n * value(i, i+1)
			}
			return total
		}
	case arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		view, elements := listViews(d), sizerOf(d.Children()[0])
		return rowByRow(func(i int) int {
			first, n := view(i)
			return arrays.Width(offsetType(dt)) + elements(first, first+n)
		})
	}
	return nestedSizer(d)
}

func rowByRow(size func(i int) int) sizer {
	return func(start, end int) (total int) {
		for i := start; i < end; i++ {
			total += size(i)
		}
		return total
	}
}

func dictionarySizer(d arrow.ArrayData, plain arrow.DataType) sizer {
	null := arrays.Nulls(plain, 1)
	defer null.Release()
	index, value, nullSize := indices(d), sizerOf(d.Dictionary()), arrays.Size(null.Data(), 0, 1)
	return rowByRow(func(i int) int {
		if isNull(d, i) {
			return nullSize
		}
		at := index(i)
		return value(at, at+1)
	})
}

func nestedSizer(d arrow.ArrayData) sizer {
	first, offsetWidth := starts(d), arrays.Width(offsetType(d.DataType()))
	children := make([]sizer, len(d.Children()))
	for c, data := range d.Children() {
		children[c] = sizerOf(data)
	}
	return func(start, end int) int {
		total := offsetWidth * (end - start)
		for _, size := range children {
			total += size(first(start), first(end))
		}
		return total
	}
}
