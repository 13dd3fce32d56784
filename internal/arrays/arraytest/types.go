// Package arraytest makes seeded random arrays of every plain type, and
// compares arrays more strictly than Arrow does.
package arraytest

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Types returns every plain type, with a sample of parameters and nestings.
func Types() []arrow.DataType {
	return slices.Concat(scalarTypes(), temporalTypes(), nestedTypes(), vectorTypes())
}

var (
	boolean = arrow.FixedWidthTypes.Boolean
	i8      = arrow.PrimitiveTypes.Int8
	i32     = arrow.PrimitiveTypes.Int32
	i64     = arrow.PrimitiveTypes.Int64
	u8      = arrow.PrimitiveTypes.Uint8
	u32     = arrow.PrimitiveTypes.Uint32
	f16     = arrow.FixedWidthTypes.Float16
	f32     = arrow.PrimitiveTypes.Float32
	f64     = arrow.PrimitiveTypes.Float64
	text    = arrow.BinaryTypes.String
)

func scalarTypes() []arrow.DataType {
	return []arrow.DataType{
		arrow.Null, boolean,
		i8, arrow.PrimitiveTypes.Int16, i32, i64,
		u8, arrow.PrimitiveTypes.Uint16, u32, arrow.PrimitiveTypes.Uint64,
		f16, f32, f64,
		&arrow.Decimal32Type{Precision: 9, Scale: 2},
		&arrow.Decimal64Type{Precision: 18, Scale: 4},
		&arrow.Decimal128Type{Precision: 5, Scale: 0},
		&arrow.Decimal128Type{Precision: 10, Scale: -2},
		&arrow.Decimal128Type{Precision: 38, Scale: 10},
		&arrow.Decimal256Type{Precision: 76, Scale: 20},
		&arrow.FixedSizeBinaryType{ByteWidth: 3},
		&arrow.FixedSizeBinaryType{ByteWidth: 16},
		text, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.Binary, arrow.BinaryTypes.LargeBinary,
	}
}

func temporalTypes() []arrow.DataType {
	fixed := arrow.FixedWidthTypes
	types := []arrow.DataType{
		fixed.Date32, fixed.Date64, fixed.Time32s, fixed.Time32ms, fixed.Time64us, fixed.Time64ns,
		fixed.MonthInterval, fixed.DayTimeInterval, fixed.MonthDayNanoInterval,
	}
	zones := []string{"UTC", "Europe/Paris", "+05:30", "America/New_York"}
	for i, unit := range arrow.TimeUnitValues {
		types = append(types,
			&arrow.TimestampType{Unit: unit},
			&arrow.TimestampType{Unit: unit, TimeZone: zones[i]},
			&arrow.DurationType{Unit: unit})
	}
	return types
}

func nestedTypes() []arrow.DataType {
	point := arrow.StructOf(optional("x", f64), optional("label", text))
	return []arrow.DataType{
		arrow.ListOf(i64), arrow.ListOf(text), arrow.ListOf(boolean), arrow.ListOf(arrow.Null),
		arrow.LargeListOf(arrow.BinaryTypes.LargeString),
		arrow.ListOfField(required("element", i32)),
		arrow.ListOf(arrow.LargeListOf(arrow.ListOf(i8))),
		arrow.ListOf(point),
		arrow.ListOf(&arrow.TimestampType{Unit: arrow.Second, TimeZone: "UTC"}),
		arrow.FixedSizeListOf(3, text), arrow.FixedSizeListOf(5, boolean), arrow.FixedSizeListOf(2, point),
		arrow.FixedSizeListOf(2, arrow.ListOf(i32)),
		arrow.MapOf(text, i64), arrow.MapOf(i32, arrow.ListOf(text)), arrow.MapOf(text, point),
		point,
		arrow.StructOf(required("id", i64), required("tags", arrow.ListOf(text)), optional("none", arrow.Null)),
		arrow.StructOf(optional("inner", point), required("box", arrow.FixedSizeListOf(4, f32))),
		arrow.StructOf(
			optional("a.b", i32), optional("a", arrow.StructOf(optional("b", boolean))),
			optional("A", text), optional(`$x "é" y`, &arrow.Decimal128Type{Precision: 20, Scale: 3})),
	}
}

func vectorTypes() []arrow.DataType {
	return []arrow.DataType{
		// Dense.
		arrow.FixedSizeListOf(1, f32), arrow.FixedSizeListOf(96, f32), arrow.FixedSizeListOf(7, f16),
		arrow.FixedSizeListOf(33, f64), arrow.FixedSizeListOf(16, i8), arrow.FixedSizeListOf(9, u8),
		arrow.FixedSizeListOfField(8, required("element", f32)),
		arrow.ListOf(f32), arrow.ListOf(f16), arrow.LargeListOf(f64),
		// Sparse.
		arrow.StructOf(optional("indices", arrow.ListOf(u32)), optional("values", arrow.ListOf(f32))),
		arrow.MapOf(u32, f32),
		arrow.ListOf(arrow.StructOf(required("index", u32), required("value", f32))),
		// Several to a row.
		arrow.ListOf(arrow.FixedSizeListOf(8, f32)), arrow.ListOf(arrow.ListOf(f32)),
		arrow.FixedSizeListOf(3, arrow.FixedSizeListOf(4, f16)),
	}
}

func optional(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

func required(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt}
}
