package vortex

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs/vortex/internal/wire"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
)

// A kind is a way to arrange values. All but nullKind may add a validity bitmap.
// The numbers are part of a file's signature.
type kind uint8

const (
	nullKind      kind = iota // nothing
	boolKind                  // a bitmap
	fixedKind                 // size bytes for each value
	bytesKind                 // offsets into a child of single bytes
	listKind                  // offsets into a child
	fixedListKind             // size values of a child for each value
	structKind                // one value of every child for each value
)

// A shape is all that the writer and the reader need to know of an Arrow type.
type shape struct {
	arrowType arrow.DataType
	dtype     wire.DType // without children
	kind      kind
	size      int
	large     bool // Arrow's offsets have 64 bits
	children  []*shape
}

var byteShape = &shape{kind: fixedKind, size: 1}

func columnShape(f arrow.Field) (*shape, error) {
	s, err := shapeOf(f)
	if err == nil && 2*s.count() > wire.MaxBuffers {
		return nil, errs.Unsupported("a type of %d nested fields is too wide for Vortex", s.count())
	}
	return s, err
}

func shapeOf(f arrow.Field) (*shape, error) {
	s := &shape{arrowType: f.Type}
	switch id := f.Type.ID(); id {
	case arrow.NULL:
		s.kind, s.dtype.Kind = nullKind, wire.Null
	case arrow.BOOL:
		s.kind, s.dtype.Kind = boolKind, wire.Bool
	case arrow.STRING, arrow.LARGE_STRING:
		s.kind, s.dtype.Kind, s.large = bytesKind, wire.Utf8, id == arrow.LARGE_STRING
	case arrow.BINARY, arrow.LARGE_BINARY:
		s.kind, s.dtype.Kind, s.large = bytesKind, wire.Binary, id == arrow.LARGE_BINARY
	case arrow.LIST, arrow.LARGE_LIST, arrow.MAP:
		s.kind, s.dtype.Kind, s.large = listKind, wire.List, id == arrow.LARGE_LIST
	case arrow.FIXED_SIZE_LIST:
		s.kind, s.size = fixedListKind, int(f.Type.(*arrow.FixedSizeListType).Len())
		s.dtype = wire.DType{Kind: wire.FixedSizeList, Size: uint32(s.size)}
	case arrow.STRUCT:
		s.kind, s.size, s.dtype.Kind = structKind, 1, wire.Struct
	default:
		var ok bool
		if s.dtype, ok = fixedDType(f.Type); !ok {
			return nil, errs.Unsupported("Vortex files cannot hold type %s", f.Type)
		}
		s.kind, s.size = fixedKind, arrays.Width(f.Type)
	}
	s.dtype.Name, s.dtype.Nullable = f.Name, f.Nullable
	return s, s.addChildren()
}

func (s *shape) addChildren() error {
	if s.kind == bytesKind {
		s.children = []*shape{byteShape}
	}
	if nested, ok := s.arrowType.(arrow.NestedType); ok {
		for _, f := range nested.Fields() {
			child, err := shapeOf(f)
			if err != nil {
				return err
			}
			s.children = append(s.children, child)
		}
	}
	return nil
}

var primitives = map[arrow.Type]wire.PType{
	arrow.UINT8: wire.U8, arrow.UINT16: wire.U16, arrow.UINT32: wire.U32, arrow.UINT64: wire.U64,
	arrow.INT8: wire.I8, arrow.INT16: wire.I16, arrow.INT32: wire.I32, arrow.INT64: wire.I64,
	arrow.FLOAT16: wire.F16, arrow.FLOAT32: wire.F32, arrow.FLOAT64: wire.F64,
	arrow.INTERVAL_MONTHS: wire.I32, // Vortex has no intervals.
}

var units = map[arrow.TimeUnit]wire.TimeUnit{
	arrow.Second: wire.Seconds, arrow.Millisecond: wire.Milliseconds,
	arrow.Microsecond: wire.Microseconds, arrow.Nanosecond: wire.Nanoseconds,
}

func fixedDType(dt arrow.DataType) (wire.DType, bool) {
	opaque := wire.DType{Kind: wire.Binary}
	switch t := dt.(type) {
	case *arrow.Date32Type:
		return wire.Date(wire.I32, wire.Days), true
	case *arrow.Date64Type:
		return wire.Date(wire.I64, wire.Milliseconds), true
	case *arrow.Time32Type:
		return wire.Time(wire.I32, units[t.Unit]), true
	case *arrow.Time64Type:
		return wire.Time(wire.I64, units[t.Unit]), true
	case *arrow.TimestampType:
		return wire.Timestamp(units[t.Unit], t.TimeZone), true
	case *arrow.DurationType:
		return wire.Duration(units[t.Unit]), true
	case arrow.DecimalType:
		precision, scale := t.GetPrecision(), t.GetScale()
		if scale > precision || scale != int32(int8(scale)) {
			return opaque, true // Arrow allows such scales and Vortex does not.
		}
		return wire.DType{Kind: wire.Decimal, Precision: uint8(precision), Scale: int8(scale)}, true
	case *arrow.FixedSizeBinaryType, *arrow.DayTimeIntervalType, *arrow.MonthDayNanoIntervalType:
		return opaque, true
	}
	ptype, ok := primitives[dt.ID()]
	return wire.DType{Kind: wire.Primitive, PType: ptype}, ok
}

func (s *shape) count() int {
	n := 1
	for _, c := range s.children {
		n += c.count()
	}
	return n
}

// signature sums up all that decides how the index and the buffers are read.
func (s *shape) signature() uint32 {
	b := binary.LittleEndian.AppendUint32([]byte{byte(s.kind)}, uint32(s.size))
	for _, c := range s.children {
		b = binary.LittleEndian.AppendUint32(b, c.signature())
	}
	return checksum.Of(b)
}
