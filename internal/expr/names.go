package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Scalars are the Arrow types that SQL's scalar types stand for, one for each.
var Scalars = []arrow.DataType{
	arrow.FixedWidthTypes.Boolean,
	arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64,
	arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Uint64,
	arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, &arrow.Decimal128Type{Precision: 18, Scale: 3},
	arrow.BinaryTypes.String, arrow.BinaryTypes.Binary,
	arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Time64us, arrow.FixedWidthTypes.Time64ns,
	&arrow.TimestampType{Unit: arrow.Second}, &arrow.TimestampType{Unit: arrow.Millisecond},
	&arrow.TimestampType{Unit: arrow.Microsecond}, &arrow.TimestampType{Unit: arrow.Nanosecond},
	arrow.FixedWidthTypes.Timestamp_us, arrow.FixedWidthTypes.Timestamp_ns,
}

// ScalarNamed returns the one of [Scalars] that has an upper-case SQL name, or nil.
func ScalarNamed(name string) arrow.DataType {
	for _, named := range namedTypes {
		if slices.Contains(named.names, name) {
			if i := slices.IndexFunc(Scalars, func(dt arrow.DataType) bool { return typeOf(dt) == named.sqlType }); i >= 0 {
				return Scalars[i]
			}
		}
	}
	return nil
}

// ScalarName returns the SQL type of a plain scalar type, or "" if filters have none for it.
func ScalarName(dt arrow.DataType) string {
	if t := typeOf(dt); t.arrow == nil && dt.ID() != arrow.NULL {
		return t.String()
	}
	return ""
}
