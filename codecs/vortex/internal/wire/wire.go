// Package wire serialises the structures that the Vortex format defines: data
// types, array trees, layouts and the container around them. It knows nothing
// of Arrow, nor of Grebe's checksums.
package wire

import (
	"fmt"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// A ref points to something already in the FlatBuffer. Zero means absent.
type ref = flatbuffers.UOffsetT

// A builder makes one FlatBuffer.
type builder struct{ *flatbuffers.Builder }

func build(root func(builder) ref) []byte {
	b := builder{flatbuffers.NewBuilder(256)}
	b.Finish(root(b))
	return b.FinishedBytes()
}

// table adds a table whose i-th slot holds slots[i]. Nil leaves a slot out.
func (b builder) table(slots ...any) ref {
	b.StartObject(len(slots))
	for i, slot := range slots {
		switch v := slot.(type) {
		case nil:
		case bool:
			b.PrependBoolSlot(i, v, false)
		case uint8:
			b.PrependUint8Slot(i, v, 0)
		case uint16:
			b.PrependUint16Slot(i, v, 0)
		case uint32:
			b.PrependUint32Slot(i, v, 0)
		case uint64:
			b.PrependUint64Slot(i, v, 0)
		case ref:
			b.PrependUOffsetTSlot(i, v, 0)
		default:
			panic(fmt.Sprintf("wire: a slot cannot hold %T", v))
		}
	}
	return b.EndObject()
}

func (b builder) bytes(v []byte) ref {
	if len(v) == 0 {
		return 0
	}
	return b.CreateByteVector(v)
}

// inline adds a vector of scalars or structs of size bytes each.
func inline[T any](b builder, items []T, size int, prepend func(T)) ref {
	b.StartVector(size, len(items), min(size, 8))
	for _, item := range slices.Backward(items) {
		prepend(item)
	}
	return b.EndVector(len(items))
}

// vector adds a vector of tables or strings.
func vector[T any](b builder, items []T, add func(T, builder) ref) ref {
	refs := make([]ref, len(items))
	for i, item := range items {
		refs[i] = add(item, b)
	}
	return inline(b, refs, flatbuffers.SizeUOffsetT, b.PrependUOffsetT)
}
