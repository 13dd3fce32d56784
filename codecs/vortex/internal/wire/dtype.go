package wire

import "encoding/binary"

// A Kind is a variant of DType.
type Kind uint8

// The kinds, by their tags in the format.
const (
	Null Kind = iota + 1
	Bool
	Primitive
	Decimal
	Utf8
	Binary
	Struct
	List
	Extension
	FixedSizeList
)

// A PType is a primitive type.
type PType uint8

// The primitive types, by their codes in the format.
const (
	U8 PType = iota
	U16
	U32
	U64
	I8
	I16
	I32
	I64
	F16
	F32
	F64
)

// A TimeUnit is the unit of a temporal type.
type TimeUnit uint8

// The units, by their codes in the format.
const (
	Nanoseconds TimeUnit = iota
	Microseconds
	Milliseconds
	Seconds
	Days
)

// A DType is a logical type.
type DType struct {
	Kind     Kind
	Nullable bool
	Name     string  // as a field of a struct
	Children []DType // a struct's fields or a list's element

	PType     PType // of a primitive, or of the one that stores an extension
	Precision uint8 // of a decimal
	Scale     int8
	Size      uint32 // of a fixed-size list
	ID        string // of an extension
	Metadata  []byte
}

// Date returns the extension type for dates.
func Date(storage PType, unit TimeUnit) DType {
	return DType{Kind: Extension, PType: storage, ID: "vortex.date", Metadata: []byte{byte(unit)}}
}

// Time returns the extension type for times of day.
func Time(storage PType, unit TimeUnit) DType {
	return DType{Kind: Extension, PType: storage, ID: "vortex.time", Metadata: []byte{byte(unit)}}
}

// Duration returns the extension type for durations.
func Duration(unit TimeUnit) DType {
	return DType{Kind: Extension, PType: I64, ID: "vortex.duration", Metadata: []byte{byte(unit)}}
}

// Timestamp returns the extension type for timestamps. The zone may be empty.
func Timestamp(unit TimeUnit, zone string) DType {
	metadata := binary.LittleEndian.AppendUint16([]byte{byte(unit)}, uint16(len(zone)))
	return DType{Kind: Extension, PType: I64, ID: "vortex.timestamp", Metadata: append(metadata, zone...)}
}

func (t DType) add(b builder) ref { return b.table(uint8(t.Kind), t.addVariant(b)) }

func (t DType) addVariant(b builder) ref {
	switch t.Kind {
	case Null:
		return b.table()
	case Primitive:
		return b.table(uint8(t.PType), t.Nullable)
	case Decimal:
		return b.table(t.Precision, uint8(t.Scale), t.Nullable)
	case Struct:
		names := vector(b, t.Children, func(f DType, b builder) ref { return b.CreateString(f.Name) })
		return b.table(names, vector(b, t.Children, DType.add), t.Nullable)
	case List:
		return b.table(t.Children[0].add(b), t.Nullable)
	case FixedSizeList:
		return b.table(t.Children[0].add(b), t.Size, t.Nullable)
	case Extension:
		storage := DType{Kind: Primitive, PType: t.PType, Nullable: t.Nullable}
		return b.table(b.CreateString(t.ID), storage.add(b), b.bytes(t.Metadata))
	default:
		return b.table(t.Nullable)
	}
}
