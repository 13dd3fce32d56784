package wire

import (
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"
)

// An encoding is a position in arrayIDs, which every footer lists.
type encoding uint16

const (
	nullEncoding encoding = iota
	boolEncoding
	primitiveEncoding
	decimalEncoding
	sequenceEncoding
	varBinEncoding
	listEncoding
	fixedSizeListEncoding
	structEncoding
	extensionEncoding
)

var arrayIDs = []string{
	nullEncoding:          "vortex.null",
	boolEncoding:          "vortex.bool",
	primitiveEncoding:     "vortex.primitive",
	decimalEncoding:       "vortex.decimal",
	sequenceEncoding:      "vortex.sequence",
	varBinEncoding:        "vortex.varbin",
	listEncoding:          "vortex.list",
	fixedSizeListEncoding: "vortex.fixed_size_list",
	structEncoding:        "vortex.struct",
	extensionEncoding:     "vortex.ext",
}

// An Array is a node in the tree that describes a segment. Its type and length
// come from its parent.
type Array struct {
	encoding encoding
	metadata []byte
	buffers  []Buffer
	children []Array
}

// A Buffer is a position among a segment's buffers.
type Buffer uint16

// MaxBuffers is the most buffers that a segment can have.
const MaxBuffers = 1<<16 - 1

// NullArray returns an array of type null.
func NullArray() Array { return Array{encoding: nullEncoding} }

// BoolArray returns an array of bits.
func BoolArray(bitmap Buffer) Array { return Array{encoding: boolEncoding, buffers: []Buffer{bitmap}} }

// PrimitiveArray returns an array of numbers.
func PrimitiveArray(values Buffer) Array {
	return Array{encoding: primitiveEncoding, buffers: []Buffer{values}}
}

// DecimalArray returns an array of decimals of width bytes each.
func DecimalArray(values Buffer, width int) Array {
	metadata := varint(nil, 1, bits.TrailingZeros(uint(width)))
	return Array{encoding: decimalEncoding, metadata: metadata, buffers: []Buffer{values}}
}

// SequenceArray returns the unsigned integers 0, step, 2×step and so on.
func SequenceArray(step int) Array {
	const unsignedScalar = 4
	metadata := message(nil, 1, varint(nil, unsignedScalar, 0))
	return Array{encoding: sequenceEncoding, metadata: message(metadata, 2, varint(nil, unsignedScalar, step))}
}

// VarBinArray returns an array of strings or binary values with U32 offsets.
func VarBinArray(bytes Buffer, offsets Array) Array {
	return Array{varBinEncoding, varint(nil, 1, int(U32)), []Buffer{bytes}, []Array{offsets}}
}

// ListArray returns an array of lists with U32 offsets into count elements.
func ListArray(elements Array, count int, offsets Array) Array {
	metadata := varint(varint(nil, 1, count), 2, int(U32))
	return Array{encoding: listEncoding, metadata: metadata, children: []Array{elements, offsets}}
}

// FixedSizeListArray returns an array of lists whose size the type gives.
func FixedSizeListArray(elements Array) Array {
	return Array{encoding: fixedSizeListEncoding, children: []Array{elements}}
}

// StructArray returns an array of structs.
func StructArray(fields []Array) Array { return Array{encoding: structEncoding, children: fields} }

// ExtensionArray returns an array of an extension type.
func ExtensionArray(storage Array) Array {
	return Array{encoding: extensionEncoding, children: []Array{storage}}
}

// WithValidity returns a with nulls where the bitmap is clear.
func (a Array) WithValidity(bitmap Buffer) Array {
	switch a.encoding {
	case extensionEncoding:
		return ExtensionArray(a.children[0].WithValidity(bitmap))
	case structEncoding:
		a.children = append([]Array{BoolArray(bitmap)}, a.children...)
	default:
		a.children = append(a.children, BoolArray(bitmap))
	}
	return a
}

func (a Array) add(b builder) ref {
	buffers := inline(b, a.buffers, 2, func(i Buffer) { b.PrependUint16(uint16(i)) })
	return b.table(uint16(a.encoding), b.bytes(a.metadata), vector(b, a.children, Array.add), buffers)
}

func varint(to []byte, tag protowire.Number, v int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(to, tag, protowire.VarintType), uint64(v))
}

func message(to []byte, tag protowire.Number, m []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, tag, protowire.BytesType), m)
}
