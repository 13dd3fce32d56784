package cast

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

func isNull(d arrow.ArrayData, i int) bool {
	if d.DataType().ID() == arrow.NULL {
		return true
	}
	bits := arrays.Bytes(d, 0)
	return len(bits) > 0 && bitutil.BitIsNotSet(bits, d.Offset()+i)
}

// values returns the part of a buffer that has one T for each value of d.
func values[T arrow.FixedWidthType | arrow.ViewHeader](d arrow.ArrayData, buffer int) []T {
	if d.Len() == 0 {
		return nil
	}
	return arrow.GetData[T](arrays.Bytes(d, buffer))[d.Offset():][:d.Len()]
}

// fixedBytes returns the bytes of value i of a fixed-width array.
func fixedBytes(d arrow.ArrayData, i int) []byte {
	width := arrays.Width(d.DataType())
	return arrays.Bytes(d, 1)[(d.Offset()+i)*width:][:width]
}

// allocate returns a dirty buffer of n Ts.
func allocate[T arrow.FixedWidthType | arrow.ViewHeader](n int) (*memory.Buffer, []T) {
	var one [1]T
	buf := buffers.Dirty(n * len(arrow.GetBytes(one[:])))
	return buf, arrow.GetData[T](buf.Bytes())[:n]
}

// integers returns a function that reads an array of integers of any type.
func integers(d arrow.ArrayData, dt arrow.DataType, buffer int) func(i int) int {
	switch dt.ID() {
	case arrow.INT8:
		return integersOf(values[int8](d, buffer))
	case arrow.UINT8:
		return integersOf(values[uint8](d, buffer))
	case arrow.INT16:
		return integersOf(values[int16](d, buffer))
	case arrow.UINT16:
		return integersOf(values[uint16](d, buffer))
	case arrow.INT32:
		return integersOf(values[int32](d, buffer))
	case arrow.UINT32:
		return integersOf(values[uint32](d, buffer))
	}
	return integersOf(values[int64](d, buffer))
}

func integersOf[T integer](v []T) func(int) int { return func(i int) int { return int(v[i]) } }

// tabulate returns a buffer of the integers f(0) to f(n-1), which must fit dt.
func tabulate(dt arrow.DataType, n int, f func(i int) int) *memory.Buffer {
	switch arrays.Width(dt) {
	case 1:
		return tabulateAs[uint8](n, f)
	case 2:
		return tabulateAs[uint16](n, f)
	case 4:
		return tabulateAs[uint32](n, f)
	}
	return tabulateAs[uint64](n, f)
}

func tabulateAs[T integer](n int, f func(int) int) *memory.Buffer {
	buf, out := allocate[T](n)
	for i := range out {
		out[i] = T(f(i))
	}
	return buf
}

// largest returns the largest int that an integer type holds.
func largest(dt arrow.DataType) int {
	bits := 8 * arrays.Width(dt)
	if arrow.IsSignedInteger(dt.ID()) {
		bits--
	}
	return math.MaxInt64 >> max(63-bits, 0)
}

// offsetType returns the type of dt's offsets, or nil if it has none.
func offsetType(dt arrow.DataType) arrow.DataType {
	switch dt.ID() {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP, arrow.LIST_VIEW:
		return arrow.PrimitiveTypes.Int32
	case arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LARGE_LIST, arrow.LARGE_LIST_VIEW:
		return arrow.PrimitiveTypes.Int64
	}
	return nil
}

// starts returns a function giving where value i of a string, binary, list, map
// or struct starts among its bytes or children. Value d.Len() marks the end.
func starts(d arrow.ArrayData) func(i int) int {
	switch offsetType(d.DataType()) {
	case arrow.PrimitiveTypes.Int32:
		return integersOf(arrays.Offsets[int32](d))
	case arrow.PrimitiveTypes.Int64:
		return integersOf(arrays.Offsets[int64](d))
	}
	first, each := d.Offset(), fixedLen(d.DataType())
	if each == varying {
		each = 1
	}
	return func(i int) int { return (first + i) * each }
}

// content returns the bytes that starts(d) points into.
func content(d arrow.ArrayData) []byte { return arrays.Bytes(d, len(d.Buffers())-1) }

// child returns a new reference to the part of child c that d uses.
func child(d arrow.ArrayData, c int) arrow.ArrayData {
	start := starts(d)
	return array.NewSliceData(d.Children()[c], int64(start(0)), int64(start(d.Len())))
}

// share returns a new reference to part of a buffer.
func share(b *memory.Buffer, start, end int) *memory.Buffer {
	if start == end {
		return memory.NewBufferBytes(nil)
	}
	return memory.SliceBuffer(b, start, end-start)
}

// like builds an array with the length and nulls of d, at offset zero. It takes
// over the references to bufs, which follow the validity bitmap, and to children.
func like(d arrow.ArrayData, dt arrow.DataType, bufs []*memory.Buffer, children ...arrow.Array) arrow.Array {
	var validity *memory.Buffer
	nulls := 0
	if bits := arrays.Bytes(d, 0); d.NullN() != 0 && len(bits) > 0 && d.Len() > 0 {
		validity = buffers.Zeroed((d.Len() + 7) / 8)
		bitutil.CopyBitmap(bits, d.Offset(), d.Len(), validity.Bytes(), 0)
		nulls = d.Len() - bitutil.CountSetBits(validity.Bytes(), 0, d.Len())
	}
	return arrays.Make(dt, d.Len(), nulls, append([]*memory.Buffer{validity}, bufs...), children...)
}

// rebased returns offsets for type to that cut the bytes or elements that d uses
// as d does, counting from zero. It returns none if the type has none.
func rebased(d arrow.ArrayData, to arrow.DataType) ([]*memory.Buffer, error) {
	ot := offsetType(to)
	if ot == nil {
		return nil, nil
	}
	start := starts(d)
	first := start(0)
	if total := start(d.Len()) - first; total > largest(ot) {
		return nil, overflow(total, "bytes or elements", to)
	}
	return []*memory.Buffer{tabulate(ot, d.Len()+1, func(i int) int { return start(i) - first })}, nil
}

// rebuild returns the list, map or struct d as type to, with the children that
// build returns for each of that type's fields.
func rebuild(d arrow.ArrayData, to arrow.DataType, build func(c int, f arrow.Field) (arrow.Array, error)) (arrow.Array, error) {
	offsets, err := rebased(d, to)
	if err != nil {
		return nil, err
	}
	fields := to.(arrow.NestedType).Fields()
	children := make([]arrow.Array, len(fields))
	for c, f := range fields {
		if children[c], err = build(c, f); err != nil {
			arrays.Release(children)
			return nil, err
		}
	}
	return like(d, to, offsets, children...), nil
}

// relabel returns d's buffers under another type of the same layout.
func relabel(d arrow.ArrayData, to arrow.DataType) arrow.Array {
	children := d.Children()
	if nested, ok := to.(arrow.NestedType); ok && to.ID() != arrow.EXTENSION {
		children = make([]arrow.ArrayData, len(children))
		for c, f := range nested.Fields() {
			relabelled := relabel(d.Children()[c], f.Type)
			defer relabelled.Release()
			children[c] = relabelled.Data()
		}
	}
	data := array.NewData(to, d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
	defer data.Release()
	if dictionary, _ := d.Dictionary().(*array.Data); dictionary != nil {
		data.SetDictionary(dictionary)
	}
	return array.MakeFromData(data)
}

// storage returns an extension array as its storage type.
func storage(d arrow.ArrayData) arrow.Array {
	return relabel(d, d.DataType().(arrow.ExtensionType).StorageType())
}
