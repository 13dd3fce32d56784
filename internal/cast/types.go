package cast

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// Plain returns the plain type that holds the values of dt. It refuses unions,
// and ordered dictionaries below the top level, whose order would be lost.
func Plain(dt arrow.DataType) (arrow.DataType, error) {
	if err := refuseUnions(dt); err != nil {
		return nil, err
	}
	for _, part := range parts(dt) {
		if d := find(part, isOrdered); d != nil {
			return nil, errs.Unsupported("an ordered dictionary (%s) cannot keep its order inside %s; "+
				"make it a column of its own, or unordered", d, dt)
		}
	}
	return plainOf(dt), nil
}

func refuseUnions(dt arrow.DataType) error {
	if u := find(dt, func(t arrow.DataType) bool { return arrow.IsUnion(t.ID()) }); u != nil {
		return errs.Unsupported("union types such as %s are not supported", u)
	}
	return nil
}

func isOrdered(dt arrow.DataType) bool {
	d, ok := dt.(*arrow.DictionaryType)
	return ok && d.Ordered
}

func isEncoded(dt arrow.DataType) bool {
	switch dt.ID() {
	case arrow.DICTIONARY, arrow.RUN_END_ENCODED, arrow.EXTENSION,
		arrow.STRING_VIEW, arrow.BINARY_VIEW, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		return true
	}
	return false
}

func isPlain(dt arrow.DataType) bool { return find(dt, isEncoded) == nil }

// find returns the first type that matches among dt and all it is made of.
func find(dt arrow.DataType, match func(arrow.DataType) bool) arrow.DataType {
	if match(dt) {
		return dt
	}
	for _, part := range parts(dt) {
		if found := find(part, match); found != nil {
			return found
		}
	}
	return nil
}

// parts returns the types that hold the values of dt.
func parts(dt arrow.DataType) (types []arrow.DataType) {
	switch t := dt.(type) {
	case arrow.ExtensionType:
		return append(types, t.StorageType())
	case *arrow.DictionaryType:
		return append(types, t.ValueType)
	case *arrow.RunEndEncodedType:
		return append(types, t.Encoded())
	case arrow.NestedType:
		for _, f := range t.Fields() {
			types = append(types, f.Type)
		}
	}
	return types
}

// plainOf is Plain without its refusals.
func plainOf(dt arrow.DataType) arrow.DataType {
	if isPlain(dt) {
		return dt
	}
	switch t := dt.(type) {
	case *arrow.StringViewType:
		return arrow.BinaryTypes.String
	case *arrow.BinaryViewType:
		return arrow.BinaryTypes.Binary
	case *arrow.ListType, *arrow.ListViewType:
		return arrow.ListOfField(plainField(elemField(t)))
	case *arrow.LargeListType, *arrow.LargeListViewType:
		return arrow.LargeListOfField(plainField(elemField(t)))
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), plainField(t.ElemField()))
	case *arrow.MapType:
		m := arrow.MapOfFields(plainField(t.KeyField()), plainField(t.ItemField()))
		m.KeysSorted = t.KeysSorted
		return m
	case *arrow.StructType:
		fields := t.Fields()
		for i, f := range fields {
			fields[i] = plainField(f)
		}
		return arrow.StructOf(fields...)
	}
	return plainOf(parts(dt)[0])
}

func plainField(f arrow.Field) arrow.Field {
	f.Type = plainOf(f.Type)
	return f
}

func elemField(list arrow.DataType) arrow.Field { return list.(arrow.ListLikeType).ElemField() }

// A family is the plain types that hold the same kind of value.
type family int

const (
	loner family = iota // converts to nothing but itself
	numbers
	decimals
	texts
	binaries
	instants
	wallClocks
	dates
	times
	durations
	lists
	maps
	structs
)

func familyOf(dt arrow.DataType) family {
	switch id := dt.ID(); {
	case arrow.IsInteger(id), isFloat(dt):
		return numbers
	case arrow.IsDecimal(id):
		return decimals
	}
	switch t := dt.(type) {
	case *arrow.StringType, *arrow.LargeStringType:
		return texts
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.FixedSizeBinaryType:
		return binaries
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return wallClocks
		}
		return instants
	case *arrow.Date32Type, *arrow.Date64Type:
		return dates
	case *arrow.Time32Type, *arrow.Time64Type:
		return times
	case *arrow.DurationType:
		return durations
	case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType:
		return lists
	case *arrow.MapType:
		return maps
	case *arrow.StructType:
		return structs
	}
	return loner
}

func isFloat(dt arrow.DataType) bool {
	return dt.ID() == arrow.FLOAT16 || dt.ID() == arrow.FLOAT32 || dt.ID() == arrow.FLOAT64
}

// Check returns an error if no array of type from can go into a column of type
// to. If it returns nil, [To] may still refuse particular values.
func Check(from, to arrow.DataType) error {
	if err := errors.Join(refuseUnions(from), refuseUnions(to)); err != nil {
		return err
	}
	if err := compatible(plainOf(from), plainOf(to)); err != nil {
		return errs.Invalid("cannot cast %s to %s: %v", from, to, err)
	}
	return nil
}

func compatible(from, to arrow.DataType) error {
	source, target := familyOf(from), familyOf(to)
	switch {
	case from.ID() == arrow.NULL, arrow.TypeEqual(from, to), arrow.IsInteger(from.ID()) && target == decimals,
		from.ID() == arrow.INTERVAL_MONTH_DAY_NANO && target == durations:
		return nil
	case source != target && from.ID() == to.ID():
		return errors.New("one timestamp has a time zone and the other has none")
	case source != target, source == loner:
		return fmt.Errorf("%s and %s hold different kinds of value", from.Name(), to.Name())
	case fixedLen(from) != varying && fixedLen(to) != varying && fixedLen(from) != fixedLen(to):
		return errors.New(wrongLength(to, fixedLen(from)))
	case source == lists:
		return compatible(elemField(from).Type, elemField(to).Type)
	case source == maps:
		return compatibleMaps(from.(*arrow.MapType), to.(*arrow.MapType))
	case source == structs:
		return compatibleStructs(from.(*arrow.StructType), to.(*arrow.StructType))
	}
	return nil
}

func compatibleMaps(from, to *arrow.MapType) error {
	if to.KeysSorted && !from.KeysSorted {
		return errors.New("the map's keys are not declared sorted")
	}
	if err := compatible(from.KeyType(), to.KeyType()); err != nil {
		return err
	}
	return compatible(from.ItemType(), to.ItemType())
}

func compatibleStructs(from, to *arrow.StructType) error {
	sources := matchFields(from, to)
	for i, f := range from.Fields() {
		if !slices.Contains(sources, i) {
			return fmt.Errorf("unknown field %q", f.Name)
		}
	}
	for i, f := range to.Fields() {
		if sources[i] == missing {
			if !f.Nullable {
				return fmt.Errorf("field %q is missing and not nullable", f.Name)
			}
		} else if err := compatible(from.Field(sources[i]).Type, f.Type); err != nil {
			return fmt.Errorf("field %q: %w", f.Name, err)
		}
	}
	return nil
}

const missing = -1

// matchFields returns, for each field of to, the index of its namesake in from,
// or missing. Fields that share a name pair up in order.
func matchFields(from, to *arrow.StructType) []int {
	sources, seen := make([]int, to.NumFields()), map[string]int{}
	for i, f := range to.Fields() {
		sources[i] = missing
		if namesakes := from.FieldIndices(f.Name); seen[f.Name] < len(namesakes) {
			sources[i] = namesakes[seen[f.Name]]
		}
		seen[f.Name]++
	}
	return sources
}

const varying = -1

// fixedLen returns the length of a fixed-size list or binary, or else varying.
func fixedLen(dt arrow.DataType) int {
	switch t := dt.(type) {
	case *arrow.FixedSizeListType:
		return int(t.Len())
	case *arrow.FixedSizeBinaryType:
		return t.ByteWidth
	}
	return varying
}

func wrongLength(to arrow.DataType, got int) string {
	if familyOf(to) == lists {
		return fmt.Sprintf("expected dimension %d, got %d", fixedLen(to), got)
	}
	return fmt.Sprintf("expected %d bytes, got %d", fixedLen(to), got)
}
