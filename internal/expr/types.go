package expr

import (
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
)

type kind uint8

// The numbers are in order of promotion: mixing two gives the later.
const (
	nullKind kind = iota
	booleanKind
	integerKind
	decimalKind
	floatKind
	doubleKind
	textKind
	blobKind
	dateKind
	timestampKind
	timeKind
	intervalKind
	listKind
	structKind
	opaqueKind // can only be tested for NULL
)

// A form says which scalar holds a type's values. It is stored in [Bounds].
type form uint8

const (
	noForm form = iota
	intForm
	floatForm
	textForm
)

const (
	maxPrecision = 38
	day          = 24 * time.Hour
)

// A sqlType is the type that DuckDB would give a value.
type sqlType struct {
	kind             kind
	unsigned, zoned  bool
	bits             int            // of an integer
	precision, scale int            // of a decimal
	unit             time.Duration  // values of a date or time are multiples of it
	months           int            // of an interval; its value counts each as 30 days
	arrow            arrow.DataType // of a list, struct or opaque value
}

var (
	booleanType  = sqlType{kind: booleanKind}
	integerType  = signed(32)
	bigintType   = signed(64)
	hugeintType  = signed(128)
	floatType    = sqlType{kind: floatKind}
	doubleType   = sqlType{kind: doubleKind}
	textType     = sqlType{kind: textKind}
	blobType     = sqlType{kind: blobKind}
	dateType     = sqlType{kind: dateKind, unit: day}
	intervalType = sqlType{kind: intervalKind, unit: time.Microsecond}
)

func signed(bits int) sqlType   { return sqlType{kind: integerKind, bits: bits} }
func unsigned(bits int) sqlType { return sqlType{kind: integerKind, bits: bits, unsigned: true} }

func decimal(precision, scale int) sqlType {
	return sqlType{kind: decimalKind, precision: precision, scale: scale}
}

func timestamp(unit time.Duration, zoned bool) sqlType {
	if zoned {
		unit = min(unit, time.Microsecond)
	}
	return sqlType{kind: timestampKind, unit: unit, zoned: zoned}
}

func timeOfDay(unit time.Duration) sqlType {
	return sqlType{kind: timeKind, unit: min(unit, time.Microsecond)}
}

// namedTypes gives each type's names, the one for messages first.
var namedTypes = []struct {
	sqlType
	names []string
}{
	{booleanType, []string{"BOOLEAN", "BOOL"}},
	{signed(8), []string{"TINYINT", "INT1"}},
	{signed(16), []string{"SMALLINT", "INT2", "INT16"}},
	{integerType, []string{"INTEGER", "INT", "INT4", "INT32"}},
	{bigintType, []string{"BIGINT", "INT8", "INT64", "LONG"}},
	{hugeintType, []string{"HUGEINT", "INT128"}},
	{unsigned(8), []string{"UTINYINT", "UINT8"}},
	{unsigned(16), []string{"USMALLINT", "UINT16"}},
	{unsigned(32), []string{"UINTEGER", "UINT32"}},
	{unsigned(64), []string{"UBIGINT", "UINT64"}},
	{decimal(18, 3), []string{"DECIMAL", "NUMERIC"}},
	{floatType, []string{"FLOAT", "REAL", "FLOAT4"}},
	{doubleType, []string{"DOUBLE", "FLOAT8"}},
	{textType, []string{"VARCHAR", "TEXT", "STRING"}},
	{blobType, []string{"BLOB", "BYTEA", "BINARY", "VARBINARY"}},
	{dateType, []string{"DATE"}},
	{timeOfDay(time.Microsecond), []string{"TIME"}},
	{timeOfDay(time.Nanosecond), []string{"TIME_NS"}},
	{timestamp(time.Second, false), []string{"TIMESTAMP_S"}},
	{timestamp(time.Millisecond, false), []string{"TIMESTAMP_MS"}},
	{timestamp(time.Microsecond, false), []string{"TIMESTAMP", "DATETIME", "TIMESTAMP_US"}},
	{timestamp(time.Nanosecond, false), []string{"TIMESTAMP_NS"}},
	{timestamp(time.Microsecond, true), []string{"TIMESTAMPTZ"}},
	{timestamp(time.Nanosecond, true), []string{"TIMESTAMPTZ_NS"}},
	{intervalType, []string{"INTERVAL"}},
}

func (t sqlType) String() string {
	switch {
	case t.arrow != nil:
		return t.arrow.String()
	case t.kind == decimalKind:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.precision, t.scale)
	case t.kind == listKind:
		return "a list"
	}
	t.months = 0
	for _, named := range namedTypes {
		if named.sqlType == t {
			return named.names[0]
		}
	}
	return "NULL"
}

func typeOf(dt arrow.DataType) sqlType {
	switch t := dt.(type) {
	case *arrow.NullType:
		return sqlType{}
	case *arrow.BooleanType:
		return booleanType
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Int64Type:
		return signed(dt.(arrow.FixedWidthDataType).BitWidth())
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		return unsigned(dt.(arrow.FixedWidthDataType).BitWidth())
	case *arrow.Float16Type, *arrow.Float32Type:
		return floatType
	case *arrow.Float64Type:
		return doubleType
	case arrow.DecimalType:
		if d := decimal(int(t.GetPrecision()), int(t.GetScale())); dt.ID() != arrow.DECIMAL256 && d.isValidDecimal() {
			return d
		}
	case *arrow.StringType, *arrow.LargeStringType:
		return textType
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.FixedSizeBinaryType:
		return blobType
	case *arrow.Date32Type, *arrow.Date64Type:
		return dateType
	case *arrow.Time32Type, *arrow.Time64Type:
		return timeOfDay(tickOf(dt))
	case *arrow.TimestampType:
		return timestamp(tickOf(dt), t.TimeZone != "")
	case *arrow.DurationType:
		return intervalType
	case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType:
		return sqlType{kind: listKind, arrow: dt}
	case *arrow.StructType:
		return sqlType{kind: structKind, arrow: dt}
	}
	return sqlType{kind: opaqueKind, arrow: dt}
}

// tickOf returns the time that a stored 1 stands for, or zero.
func tickOf(dt arrow.DataType) time.Duration {
	switch t := dt.(type) {
	case *arrow.Date32Type:
		return day
	case *arrow.Date64Type:
		return time.Millisecond
	case arrow.TemporalWithUnit:
		return t.TimeUnit().Multiplier()
	}
	return 0
}

func (t sqlType) isValidDecimal() bool {
	return 0 <= t.scale && max(t.scale, 1) <= t.precision && t.precision <= maxPrecision
}

func (t sqlType) isNumber() bool  { return integerKind <= t.kind && t.kind <= doubleKind }
func (t sqlType) isExact() bool   { return booleanKind <= t.kind && t.kind <= decimalKind }
func (t sqlType) isInstant() bool { return t.kind == dateKind || t.kind == timestampKind }

func (t sqlType) form() form {
	switch t.kind {
	case floatKind, doubleKind:
		return floatForm
	case textKind, blobKind:
		return textForm
	case listKind, structKind, opaqueKind:
		return noForm
	}
	return intForm
}

// limits returns the range of a type that is held as an integer.
func (t sqlType) limits() limits {
	switch {
	case t.kind == booleanKind:
		return limits{boolean(false), boolean(true)}
	case t.kind == decimalKind:
		hi, _ := i128.Pow10(t.precision).Sub(i128.From(1))
		return limits{hi.Neg(), hi}
	case t.unit != 0:
		ticks := bigintType.limits()
		if t.kind == dateKind {
			ticks = integerType.limits()
		}
		hi, _ := ticks.hi.Mul(nanos(t.unit))
		return limits{hi.Neg(), hi}
	case t.unsigned:
		return limits{hi: i128.From(^uint64(0) >> (64 - t.bits))}
	case t.bits < 128:
		lo := int64(-1) << (t.bits - 1)
		return limits{i128.From(lo), i128.From(^lo)}
	}
	return limits{i128.Min, i128.Max}
}

type limits struct{ lo, hi i128.Int }

func (l limits) has(x i128.Int) bool  { return !x.Less(l.lo) && !l.hi.Less(x) }
func (l limits) covers(o limits) bool { return l.has(o.lo) && l.has(o.hi) }

func nanos(d time.Duration) i128.Int { return i128.From(int64(d)) }

// asDecimal returns the narrowest decimal that holds an exact type.
func (t sqlType) asDecimal() sqlType {
	switch {
	case t.kind == decimalKind:
		return t
	case t.unsigned && t.bits == 64:
		return decimal(20, 0)
	}
	return decimal(integerDigits[t.bits], 0)
}

var integerDigits = map[int]int{0: 1, 8: 3, 16: 5, 32: 10, 64: 19, 128: maxPrecision}
