package manifest

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Widens reports whether every value of type from is also one of type to, with
// the same meaning, so that files of the first can serve a column of the second.
func Widens(from, to arrow.DataType) bool {
	a, b := from.ID(), to.ID()
	switch {
	case arrow.TypeEqual(from, to) || a == arrow.NULL:
		return true
	case arrow.IsInteger(a) && arrow.IsInteger(b):
		return bitWidth(from) < bitWidth(to) && (arrow.IsUnsignedInteger(a) || arrow.IsSignedInteger(b))
	case arrow.IsFloating(a) && arrow.IsFloating(b):
		return bitWidth(from) < bitWidth(to)
	case a == arrow.STRING && b == arrow.LARGE_STRING, a == arrow.BINARY && b == arrow.LARGE_BINARY:
		return true
	case a == arrow.LIST && (b == arrow.LIST || b == arrow.LARGE_LIST), a == arrow.LARGE_LIST && b == a:
		return childrenWiden(from, to)
	case a == arrow.FIXED_SIZE_LIST && b == a:
		return from.(*arrow.FixedSizeListType).Len() == to.(*arrow.FixedSizeListType).Len() && childrenWiden(from, to)
	case a == arrow.STRUCT && b == a:
		return childrenWiden(from, to)
	}
	small, isDecimal := from.(arrow.DecimalType)
	large, staysDecimal := to.(arrow.DecimalType)
	return isDecimal && staysDecimal && small.GetScale() == large.GetScale() && small.GetPrecision() <= large.GetPrecision()
}

func bitWidth(dt arrow.DataType) int { return dt.(arrow.FixedWidthDataType).BitWidth() }

func childrenWiden(from, to arrow.DataType) bool {
	return slices.EqualFunc(from.(arrow.NestedType).Fields(), to.(arrow.NestedType).Fields(), func(a, b arrow.Field) bool {
		return (a.Name == b.Name || from.ID() != arrow.STRUCT) && (b.Nullable || !a.Nullable) && Widens(a.Type, b.Type)
	})
}

// IsVector reports whether a type holds dense, sparse or multi-vectors.
func IsVector(dt arrow.DataType) bool {
	switch t := dt.(type) {
	case arrow.ExtensionType:
		return IsVector(t.StorageType())
	case *arrow.MapType:
		return arrow.IsInteger(t.KeyType().ID()) && arrow.IsFloating(t.ItemType().ID())
	case *arrow.StructType:
		return t.NumFields() == 2 && (isSparse(t.Field(0), t.Field(1)) || isSparse(t.Field(1), t.Field(0)))
	case arrow.ListLikeType:
		elem := t.Elem().ID()
		quantized := dt.ID() == arrow.FIXED_SIZE_LIST && (elem == arrow.INT8 || elem == arrow.UINT8)
		return arrow.IsFloating(elem) || quantized || IsVector(t.Elem())
	}
	return false
}

func isSparse(indices, values arrow.Field) bool {
	i, isList := indices.Type.(arrow.ListLikeType)
	v, alsoList := values.Type.(arrow.ListLikeType)
	return isList && alsoList && arrow.IsInteger(i.Elem().ID()) && arrow.IsFloating(v.Elem().ID())
}

// Settles reports whether to supplies the type that from lacks, having held only
// nulls or empty lists. The first write with values widens such a column by itself.
func Settles(from, to arrow.DataType) bool {
	open := func(dt arrow.DataType) bool {
		for list, ok := dt.(arrow.ListLikeType); ok; list, ok = dt.(arrow.ListLikeType) {
			dt = list.Elem()
		}
		return dt.ID() == arrow.NULL
	}
	return open(from) && !arrow.TypeEqual(from, to) && Widens(from, to)
}
