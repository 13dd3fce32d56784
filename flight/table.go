package flight

import (
	"fmt"

	flatbuffers "github.com/google/flatbuffers/go"
)

// A table is a FlatBuffers table. Its methods panic on what lies outside the bytes.
type table struct{ flatbuffers.Table }

func slot(field int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*field) }

func (t table) offset(field int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(slot(field)))
}

func (t table) at(position flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(position)}}
}

func (t table) child(field int) table {
	if t.offset(field) == 0 {
		panic("a required part is missing")
	}
	return t.at(t.Pos + t.offset(field))
}

// length returns the number of elements, each of some bytes, in a vector or string.
func (t table) length(field, width int) int {
	if t.offset(field) == 0 {
		return 0
	}
	n := t.VectorLen(t.offset(field))
	if n > (len(t.Bytes)-int(t.Vector(t.offset(field))))/width {
		panic(fmt.Sprintf("a list of %d is longer than the header", n))
	}
	return n
}

func (t table) element(field, i int) table {
	return t.at(t.Vector(t.offset(field)) + flatbuffers.UOffsetT(4*i))
}

// number reads a vector as one of int64s.
func (t table) number(field, i int) int64 {
	return t.GetInt64(t.Vector(t.offset(field)) + flatbuffers.UOffsetT(8*i))
}
