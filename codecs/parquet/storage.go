package parquet

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
)

// A storage is how a leaf's values are kept.
type storage struct {
	coding
	physical parquet.Type
	logical  schema.LogicalType // nil if Parquet has no name for the type
	length   int                // of a fixed-length byte array
	// Snappy shrinks bytes. It would gain little on floats or packed integers.
	compressed bool
}

// A coding moves values between pages and Arrow arrays that have no nulls.
type coding interface {
	// encode appends values [start, end) of d, at least one, to a page.
	encode(page []byte, d arrow.ArrayData, start, end int) ([]byte, parquet.Encoding)
	// decoder makes room for n values from pages of size bytes in all.
	decoder(dt arrow.DataType, n, size int) decoder
}

// A decoder builds one array from the values of many pages.
type decoder interface {
	// add decodes a page's n values, at least one, as values [at, at+n).
	add(page []byte, encoding parquet.Encoding, at, n int)
	// finish returns the n values added.
	finish(n int) arrow.Array
}

// An ordered coding can give statistics.
type ordered interface {
	// bounds returns limits to values [start, end) of d, as Parquet's statistics
	// spell them, or nil for either if there is none to trust.
	bounds(d arrow.ArrayData, start, end int) (low, high []byte)
	compare(a, b []byte) int
}

// storageOf chooses how to keep a type. Where Parquet has no exact match, such
// as for seconds, it keeps Arrow's own integers or bytes without an annotation.
func storageOf(dt arrow.DataType) (storage, error) {
	if s, ok := integerStorage(dt); ok {
		return s, nil
	}
	types := parquet.Types
	switch dt.ID() {
	case arrow.NULL:
		return storage{coding: blanks{}, physical: types.Int32, logical: schema.NullLogicalType{}}, nil
	case arrow.BOOL:
		return storage{coding: booleans{}, physical: types.Boolean}, nil
	case arrow.FLOAT32:
		return storage{coding: floats[float32]{}, physical: types.Float}, nil
	case arrow.FLOAT64:
		return storage{coding: floats[float64]{}, physical: types.Double}, nil
	case arrow.FLOAT16:
		return storage{coding: verbatim{}, physical: types.FixedLenByteArray, logical: schema.Float16LogicalType{}, length: 2}, nil
	case arrow.STRING, arrow.BINARY:
		return bytesStorage(byteArrays[int32]{}, dt), nil
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return bytesStorage(byteArrays[int64]{}, dt), nil
	case arrow.DECIMAL128, arrow.DECIMAL256:
		if logical := decimalType(dt); logical != nil {
			return storage{decimals{}, types.FixedLenByteArray, logical, arrays.Width(dt), true}, nil
		}
		fallthrough
	case arrow.FIXED_SIZE_BINARY, arrow.INTERVAL_DAY_TIME, arrow.INTERVAL_MONTH_DAY_NANO:
		if width := arrays.Width(dt); width > 0 {
			return storage{verbatim{}, types.FixedLenByteArray, nil, width, true}, nil
		}
	case arrow.STRUCT: // It has no fields, which a Parquet group must have.
		return storage{coding: blanks{}, physical: types.Boolean}, nil
	}
	return storage{}, errs.Unsupported("Parquet files cannot hold %s", dt)
}

func bytesStorage(c coding, dt arrow.DataType) storage {
	s := storage{coding: c, physical: parquet.Types.ByteArray, compressed: true}
	if dt.(arrow.BinaryDataType).IsUtf8() {
		s.logical = schema.StringLogicalType{}
	}
	return s
}

func integerStorage(dt arrow.DataType) (s storage, ok bool) {
	switch dt.ID() {
	case arrow.INT8:
		s.coding = integers[int8]{}
	case arrow.INT16:
		s.coding = integers[int16]{}
	case arrow.INT32, arrow.DATE32, arrow.TIME32, arrow.DECIMAL32, arrow.INTERVAL_MONTHS:
		s.coding = integers[int32]{}
	case arrow.INT64, arrow.DATE64, arrow.TIME64, arrow.DECIMAL64, arrow.TIMESTAMP, arrow.DURATION:
		s.coding = integers[int64]{}
	case arrow.UINT8:
		s.coding = integers[uint8]{}
	case arrow.UINT16:
		s.coding = integers[uint16]{}
	case arrow.UINT32:
		s.coding = integers[uint32]{}
	case arrow.UINT64:
		s.coding = integers[uint64]{}
	default:
		return s, false
	}
	if s.physical, s.logical = parquet.Types.Int32, integerType(dt); arrays.Width(dt) == 8 {
		s.physical = parquet.Types.Int64
	}
	return s, true
}

var timeUnits = map[arrow.TimeUnit]schema.TimeUnitType{
	arrow.Millisecond: schema.TimeUnitMillis,
	arrow.Microsecond: schema.TimeUnitMicros,
	arrow.Nanosecond:  schema.TimeUnitNanos,
}

func integerType(dt arrow.DataType) schema.LogicalType {
	switch id := dt.ID(); {
	case arrow.IsInteger(id):
		return schema.NewIntLogicalType(int8(8*arrays.Width(dt)), arrow.IsSignedInteger(id))
	case arrow.IsDecimal(id):
		return decimalType(dt)
	case id == arrow.DATE32:
		return schema.DateLogicalType{}
	case id == arrow.TIME32, id == arrow.TIME64, id == arrow.TIMESTAMP:
		unit, ok := timeUnits[dt.(arrow.TemporalWithUnit).TimeUnit()]
		if !ok {
			return nil
		}
		if t, ok := dt.(*arrow.TimestampType); ok {
			return schema.NewTimestampLogicalType(t.TimeZone != "", unit)
		}
		return schema.NewTimeLogicalType(false, unit)
	}
	return nil
}

func decimalType(dt arrow.DataType) schema.LogicalType {
	precision, scale := dt.(arrow.DecimalType).GetPrecision(), dt.(arrow.DecimalType).GetScale()
	if precision < 1 || scale < 0 || scale > precision {
		return nil
	}
	return schema.NewDecimalLogicalType(precision, scale)
}
