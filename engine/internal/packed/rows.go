package packed

import (
	"context"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/manifest"
)

// Rows are some row IDs in ascending order: those in IDs or, if that is nil, all
// of the Range. A row's slot is its index among them.
type Rows struct {
	manifest.Range
	IDs []int64
}

func listed(ids []int64) Rows {
	if len(ids) == 0 {
		return Rows{}
	}
	rows := Rows{Range: manifest.Range{Start: ids[0], End: ids[len(ids)-1] + 1}}
	if rows.Range.Len() > int64(len(ids)) {
		rows.IDs = ids
	}
	return rows
}

func rowsOf(b *manifest.Bitmap) Rows {
	if hull := manifest.HullOf(b); hull.Len() == int64(b.GetCardinality()) {
		return Rows{Range: hull}
	}
	return listed(IDs(b))
}

// IDs lists a bitmap's rows.
func IDs(b *manifest.Bitmap) []int64 { return NextIDs(b.ManyIterator(), int(b.GetCardinality())) }

// NextIDs lists an iterator's next n rows.
func NextIDs(rows roaring64.ManyIntIterable64, n int) []int64 {
	ids := make([]uint64, n)
	rows.NextMany(ids)
	return unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(ids))), n)
}

// BitmapOf returns a bitmap of row IDs, which must not be negative.
func BitmapOf(ids []int64) *manifest.Bitmap {
	b := new(manifest.Bitmap)
	b.AddMany(unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(ids))), len(ids)))
	return b
}

// BitmapOfRanges returns the IDs in some ranges that are below end.
func BitmapOfRanges(ranges []manifest.Range, end int64) *manifest.Bitmap {
	b := new(manifest.Bitmap)
	for _, r := range ranges {
		b.AddRange(uint64(min(r.Start, end)), uint64(min(r.End, end)))
	}
	return b
}

// Len returns the number of rows.
func (r Rows) Len() int {
	if r.IDs != nil {
		return len(r.IDs)
	}
	return int(r.Range.Len())
}

// At returns the ID in a slot.
func (r Rows) At(slot int) int64 {
	if r.IDs != nil {
		return r.IDs[slot]
	}
	return r.Start + int64(slot)
}

// Slot returns the slot of the first row at or after id.
func (r Rows) Slot(id int64) int {
	switch {
	case id <= r.Start:
		return 0
	case id >= r.End:
		return r.Len()
	case r.IDs == nil:
		return int(id - r.Start)
	}
	slot, _ := slices.BinarySearch(r.IDs, id)
	return slot
}

// runAt returns how many consecutive IDs start at a slot, up to slot end.
func (r Rows) runAt(slot, end int) int {
	if r.IDs == nil {
		return end - slot
	}
	ids := r.IDs[slot:end]
	for n, id := range ids {
		if id != ids[0]+int64(n) {
			return n
		}
	}
	return len(ids)
}

// Bitmap returns a new bitmap of the rows.
func (r Rows) Bitmap() *manifest.Bitmap {
	if r.IDs != nil {
		return BitmapOf(r.IDs)
	}
	return r.Range.Bitmap()
}

func (r Rows) slice(from, to int) Rows {
	if r.IDs != nil {
		return listed(r.IDs[from:to])
	}
	return Rows{Range: manifest.Range{Start: r.Start + int64(from), End: r.Start + int64(to)}}
}

func (r Rows) pick(slots []int32) Rows {
	if len(slots) == r.Len() {
		return r
	}
	ids := make([]int64, len(slots))
	for i, slot := range slots {
		ids[i] = r.At(int(slot))
	}
	return listed(ids)
}

func (r Rows) touches(e manifest.Extent) bool {
	return r.Overlaps(e.Range) && (r.IDs == nil || r.At(r.Slot(e.Start)) < e.End)
}

// sorted returns the distinct rows among ids, and the slot of each of ids.
func sorted(ids []int64) (rows Rows, order []int32) {
	order = make([]int32, len(ids))
	distinct := make([]int64, 0, len(ids))
	for _, i := range argsort(ids) {
		if n := len(distinct); n == 0 || distinct[n-1] != ids[i] {
			distinct = append(distinct, ids[i])
		}
		order[i] = int32(len(distinct) - 1)
	}
	return listed(distinct), order
}

// argsort returns the indexes of values, which must not be negative, in the
// order of the values. A radix sort, as comparing would be a tenth of a take.
func argsort(values []int64) []int32 {
	scratch := make([]int32, 2*len(values))
	from, to := scratch[:len(values)], scratch[len(values):]
	var varying int64
	for i, v := range values {
		from[i], varying = int32(i), varying|(v^values[0])
	}
	for shift := 0; shift < bits.Len64(uint64(varying)); shift += 8 {
		var starts [257]int32
		for _, v := range values {
			starts[int(byte(v>>shift))+1]++
		}
		for digit := range 256 {
			starts[digit+1] += starts[digit]
		}
		for _, i := range from {
			digit := byte(values[i] >> shift)
			to[starts[digit]] = i
			starts[digit]++
		}
		from, to = to, from
	}
	return from
}

// RowID is the column of row IDs.
var RowID = Column{
	Field: arrow.Field{Name: manifest.RowIDColumn, Type: arrow.PrimitiveTypes.Int64},
	Plain: arrow.PrimitiveTypes.Int64,
	Compute: func(_ context.Context, rows Rows) (arrow.Array, error) {
		out := buffers.Dirty(8 * rows.Len())
		ids := arrow.GetData[int64](out.Bytes())
		for i := range ids {
			ids[i] = rows.At(i)
		}
		return arrays.Make(arrow.PrimitiveTypes.Int64, len(ids), 0, []*memory.Buffer{nil, out}), nil
	},
}
