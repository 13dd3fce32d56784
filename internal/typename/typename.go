// Package typename writes Arrow types as short text, and reads the common ones
// back, so that requests can name a type in JSON.
package typename

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// Format returns a type's name, such as "fixed_size_list<float32>[768]".
func Format(dt arrow.DataType) string {
	switch t := dt.(type) {
	case *arrow.FixedSizeListType:
		return fmt.Sprintf("fixed_size_list<%s>[%d]", Format(t.Elem()), t.Len())
	case *arrow.MapType:
		return fmt.Sprintf("map<%s, %s>", Format(t.KeyType()), Format(t.ItemType()))
	case arrow.ListLikeType:
		return fmt.Sprintf("%s<%s>", t.Name(), Format(t.Elem()))
	case *arrow.StructType:
		fields := make([]string, t.NumFields())
		for i, f := range t.Fields() {
			fields[i] = f.Name + ": " + Format(f.Type)
		}
		return "struct<" + strings.Join(fields, ", ") + ">"
	case *arrow.DictionaryType:
		return fmt.Sprintf("dictionary<%s, %s>", Format(t.IndexType), Format(t.ValueType))
	case *arrow.StringType:
		return "string"
	case *arrow.LargeStringType:
		return "large_string"
	}
	return dt.String()
}

var simple = func() map[string]arrow.DataType {
	fixed, numbers := arrow.FixedWidthTypes, arrow.PrimitiveTypes
	byName := map[string]arrow.DataType{
		"float": numbers.Float32, "double": numbers.Float64, "halffloat": fixed.Float16,
		"date32[day]": fixed.Date32, "date64[ms]": fixed.Date64,
	}
	for _, dt := range []arrow.DataType{
		fixed.Boolean, numbers.Int8, numbers.Int16, numbers.Int32, numbers.Int64, numbers.Uint8, numbers.Uint16,
		numbers.Uint32, numbers.Uint64, fixed.Float16, numbers.Float32, numbers.Float64, fixed.Date32, fixed.Date64,
		fixed.Time32s, fixed.Time32ms, fixed.Time64us, fixed.Time64ns,
		fixed.Duration_s, fixed.Duration_ms, fixed.Duration_us, fixed.Duration_ns,
		arrow.BinaryTypes.String, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.Binary, arrow.BinaryTypes.LargeBinary,
	} {
		byName[Format(dt)] = dt
	}
	return byName
}()

var (
	listPattern      = regexp.MustCompile(`^(list|large_list|fixed_size_list)<(?:(?:item|element): )?(.+)>(?:\[([1-9]\d{0,6})\])?$`)
	timestampPattern = regexp.MustCompile(`^timestamp\[(s|ms|us|ns)(?:, ?tz=(.+))?\]$`)
	decimalPattern   = regexp.MustCompile(`^decimal(32|64|128|256|)\((\d{1,2}), ?(\d{1,2})\)$`)
	bytesPattern     = regexp.MustCompile(`^fixed_size_binary\[([1-9]\d{0,6})\]$`)
	units            = map[string]arrow.TimeUnit{"s": arrow.Second, "ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond}
	decimals         = map[string]arrow.Type{"32": arrow.DECIMAL32, "64": arrow.DECIMAL64, "": arrow.DECIMAL128, "128": arrow.DECIMAL128, "256": arrow.DECIMAL256}
	maxDigits        = map[arrow.Type]int32{arrow.DECIMAL32: 9, arrow.DECIMAL64: 18, arrow.DECIMAL128: 38, arrow.DECIMAL256: 76}
)

// Parse reads the name that Format or pyarrow gives to a scalar type or to lists
// of one. A column of any other type is added by writing to it.
func Parse(name string) (arrow.DataType, error) {
	if dt := parse(name); dt != nil {
		return dt, nil
	}
	return nil, errs.Invalid("type %.200q is unknown: give one like int64, float32, string, timestamp[us, tz=UTC], decimal(18, 2), list<string> or fixed_size_list<float32>[768]", name)
}

func parse(name string) arrow.DataType {
	if len(name) > 256 {
		return nil
	}
	if m := timestampPattern.FindStringSubmatch(name); m != nil {
		dt := &arrow.TimestampType{Unit: units[m[1]], TimeZone: m[2]}
		if _, err := dt.GetZone(); err == nil {
			return dt
		}
	}
	if m := decimalPattern.FindStringSubmatch(name); m != nil {
		if id, digits := decimals[m[1]], number(m[2]); digits > 0 && digits <= maxDigits[id] && number(m[3]) <= digits {
			dt, _ := arrow.NewDecimalType(id, digits, number(m[3]))
			return dt
		}
	}
	if m := bytesPattern.FindStringSubmatch(name); m != nil {
		return &arrow.FixedSizeBinaryType{ByteWidth: int(number(m[1]))}
	}
	if m := listPattern.FindStringSubmatch(name); m != nil {
		switch elem, n := parse(m[2]), number(m[3]); {
		case elem == nil || (m[1] == "fixed_size_list") != (n > 0):
		case n > 0:
			return arrow.FixedSizeListOf(n, elem)
		case m[1] == "list":
			return arrow.ListOf(elem)
		default:
			return arrow.LargeListOf(elem)
		}
	}
	return simple[name]
}

// number reads digits that a pattern has matched; none are zero.
func number(digits string) int32 {
	n, _ := strconv.ParseInt(digits, 10, 32)
	return int32(n)
}
