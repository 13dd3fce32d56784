// Package arrays holds the Arrow array operations that every read and write
// shares.
//
// They work on plain types, which are all that files, filters and the reader
// ever see: null, boolean, every fixed-width type, string, binary and their
// large forms, list, large list, fixed-size list, map and struct. Package cast
// turns the others (dictionaries, views, extensions) into these and back.
package arrays

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Offset is the type of a string's or list's offsets.
type Offset interface{ int32 | int64 }

// Make builds an array and takes over the caller's references to its buffers
// and children. Nil buffers are allowed.
func Make(dt arrow.DataType, length, nulls int, bufs []*memory.Buffer, children ...arrow.Array) arrow.Array {
	childData := make([]arrow.ArrayData, len(children))
	for i, c := range children {
		childData[i] = c.Data()
	}
	data := array.NewData(dt, length, bufs, childData, nulls, 0)
	defer data.Release()
	for _, b := range bufs {
		if b != nil {
			b.Release()
		}
	}
	Release(children)
	return array.MakeFromData(data)
}

// Nulls returns n nulls of a plain type.
func Nulls(dt arrow.DataType, n int) arrow.Array {
	return Gather(dt, nil, []Run{{Source: Null, Len: int32(n)}})
}

// Release releases every array that is not nil.
func Release(arrs []arrow.Array) {
	for _, a := range arrs {
		if a != nil {
			a.Release()
		}
	}
}

// Bytes returns buffer i of d, whole, or nil if it has none.
func Bytes(d arrow.ArrayData, i int) []byte {
	if b := d.Buffers()[i]; b != nil {
		return b.Bytes()
	}
	return nil
}

// Offsets returns the d.Len()+1 offsets of a string, binary, list or map array.
func Offsets[O Offset](d arrow.ArrayData) []O {
	if d.Len() == 0 {
		return make([]O, 1) // Arrow lets an empty array omit its offsets.
	}
	return arrow.GetData[O](Bytes(d, 1))[d.Offset() : d.Offset()+d.Len()+1]
}

// Width returns the bytes that one value takes if dt is a fixed-width type or
// a fixed-size list of such, and otherwise zero. Booleans have no width.
func Width(dt arrow.DataType) int {
	switch t := dt.(type) {
	case *arrow.BooleanType, *arrow.DictionaryType, arrow.ExtensionType:
		return 0
	case *arrow.FixedSizeListType:
		return int(t.Len()) * Width(t.Elem())
	case arrow.FixedWidthDataType:
		return t.BitWidth() / 8
	}
	return 0
}
