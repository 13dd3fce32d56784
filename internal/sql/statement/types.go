package statement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr"
	"example.com/grebe/internal/expr/syntax"
)

// ParseType returns the Arrow type for a SQL type, or nil if there is none.
func ParseType(text string) arrow.DataType {
	p := &parser{source: text}
	p.tokenize()
	dt := p.dataType()
	if p.finish(); p.err != nil {
		return nil
	}
	return dt
}

// TypeName returns the SQL type of a plain type, or "" if it has none.
func TypeName(dt arrow.DataType) string {
	var names, parts []string
	if nested, ok := dt.(arrow.NestedType); ok {
		fields := nested.Fields()
		if m, ok := dt.(*arrow.MapType); ok {
			fields = []arrow.Field{m.KeyField(), m.ItemField()}
		}
		for _, f := range fields {
			part := TypeName(f.Type)
			if part == "" {
				return ""
			}
			names, parts = append(names, syntax.QuoteName(f.Name)+" "+part), append(parts, part)
		}
	}
	switch dt.ID() {
	case arrow.LIST, arrow.LARGE_LIST:
		return parts[0] + "[]"
	case arrow.FIXED_SIZE_LIST:
		return fmt.Sprintf("%s[%d]", parts[0], dt.(*arrow.FixedSizeListType).Len())
	case arrow.MAP:
		return "MAP(" + strings.Join(parts, ", ") + ")"
	case arrow.STRUCT:
		return "STRUCT(" + strings.Join(names, ", ") + ")"
	case arrow.INTERVAL_MONTH_DAY_NANO:
		return "INTERVAL"
	}
	return expr.ScalarName(dt)
}

func (p *parser) dataType() arrow.DataType {
	const deepest = 64
	defer func(depth int) { p.depth = depth }(p.depth)
	deeper := func() {
		if p.depth++; p.depth > deepest {
			p.fail(p.peek(0).Pos, "a type is nested more than %d deep", deepest)
		}
	}
	deeper()
	dt := p.baseType()
	for ; p.accept("["); p.expect("]") {
		if deeper(); p.peek(0).Key == "]" {
			dt = arrow.ListOf(dt)
		} else {
			dt = arrow.FixedSizeListOf(p.size(1, 1<<24), dt)
		}
	}
	return dt
}

func (p *parser) size(least, most int32) int32 {
	n, err := strconv.ParseInt(p.peek(0).Text, 10, 32)
	if err != nil || int32(n) < least || int32(n) > most {
		p.unexpected(fmt.Sprintf("a number from %d to %d", least, most))
		return least
	}
	p.advance()
	return int32(n)
}

// baseType returns some type even after an error.
func (p *parser) baseType() arrow.DataType {
	switch {
	case p.accept("struct", "("):
		var fields []arrow.Field
		p.list(func() {
			at := p.peek(0).Pos
			field := arrow.Field{Name: p.word("a field's name"), Type: p.dataType(), Nullable: true}
			if len(fields) >= 4096 || slices.ContainsFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, field.Name) }) {
				p.fail(at, "a struct has at most 4096 fields, with distinct names")
			}
			fields = append(fields, field)
		})
		p.expect(")")
		return arrow.StructOf(fields...)
	case p.accept("map", "("):
		key := p.dataType()
		p.expect(",")
		defer p.expect(")")
		return arrow.MapOf(key, p.dataType())
	case p.accept("double", "precision"):
		return arrow.PrimitiveTypes.Float64
	case p.accept("timestamp", "with", "time", "zone"):
		return expr.ScalarNamed("TIMESTAMPTZ")
	case p.accept("timestamp", "without", "time", "zone"):
		return expr.ScalarNamed("TIMESTAMP")
	case p.accept("character", "varying"), p.accept("char"), p.accept("varchar"):
		if p.accept("(") { // The length means nothing, as in DuckDB.
			p.size(1, 1<<30)
			p.expect(")")
		}
		return arrow.BinaryTypes.String
	case p.accept("float16"):
		return arrow.FixedWidthTypes.Float16
	case p.accept("interval"):
		return arrow.FixedWidthTypes.MonthDayNanoInterval
	}
	t := p.peek(0)
	dt := expr.ScalarNamed(strings.ToUpper(p.word("a type")))
	switch {
	case dt == nil:
		p.fail(t.Pos, "a column cannot have type %.40s", t.Text)
		return arrow.Null
	case dt.ID() == arrow.DECIMAL128 && p.accept("("):
		decimal := &arrow.Decimal128Type{Precision: p.size(1, 38)}
		if p.accept(",") {
			decimal.Scale = p.size(0, decimal.Precision)
		}
		p.expect(")")
		return decimal
	}
	return dt
}
