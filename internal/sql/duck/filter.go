package duck

// #include "api.h"
import "C"

import (
	"slices"
	"strings"

	"example.com/grebe/internal/expr/syntax"
)

// grebeFilter writes the filters on a scan back out as SQL. It claims none of them,
// so DuckDB checks each again: when it copies a plan it binds the scan afresh, and
// a claimed filter would be lost.
//
//export grebeFilter
func grebeFilter(call C.arguments, _ C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var data C.uintptr_t
		var n C.idx
		a.do(C.duckdb_v2_table_function_filter_pushdown_get_bind_data(call, &data, a.why))
		a.do(C.duckdb_v2_table_function_filter_pushdown_get_filter_count(call, &n, a.why))
		w := filterWriter{a, call, given[*binding](data)}
		for i := range n {
			var filter C.expression
			a.do(C.duckdb_v2_table_function_filter_pushdown_get_filter(call, i, &filter, a.why))
			if text := w.write(filter, true); text != "" && !slices.Contains(w.binding.filters, text) {
				w.binding.filters = append(w.binding.filters, text)
			}
		}
		return nil
	})
}

// DuckDB's kinds of expression.
const (
	kindCast     = 12
	kindIn       = 35
	kindNotIn    = 36
	kindBetween  = 38
	kindAnd      = 50
	kindOr       = 51
	kindConstant = 75
	kindFunction = 141
	kindColumn   = 228
)

// These forms have "_" for each operand. None can fail on any row.
var (
	operators = map[C.int]string{
		13: "NOT _", 14: "_ IS NULL", 15: "_ IS NOT NULL",
		25: "_ = _", 26: "_ <> _", 27: "_ < _", 28: "_ > _", 29: "_ <= _", 30: "_ >= _",
		37: "_ IS DISTINCT FROM _", 40: "_ IS NOT DISTINCT FROM _",
	}
	functions = map[string]string{
		"prefix": "starts_with", "starts_with": "starts_with", "suffix": "ends_with", "ends_with": "ends_with", "contains": "contains",
	}
	// widths orders the types among which a cast upwards loses nothing.
	widths = [][]string{
		{"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"},
		{"UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "HUGEINT"},
		{"TINYINT", "SMALLINT", "INTEGER", "DOUBLE"},
		{"FLOAT", "DOUBLE"},
	}
)

// maxOperands keeps a long IN list quick: the API goes through all to get each.
const maxOperands = 1000

type filterWriter struct {
	*api
	call    C.arguments
	binding *binding
}

// write returns an expression as SQL, or "" if Grebe's filters might not agree on it.
// If loose, the result may also be true where the expression is not.
func (w filterWriter) write(e C.expression, loose bool) string {
	var kind C.int
	var n C.idx
	w.do(C.duckdb_v2_expression_get_type(e, &kind, w.why))
	w.do(C.duckdb_v2_expression_get_child_count(e, &n, w.why))
	if n > maxOperands {
		return ""
	}
	children, args := make([]C.expression, n), make([]string, n)
	for i := range n {
		w.do(C.duckdb_v2_expression_get_child(e, i, &children[i], w.why))
		args[i] = w.write(children[i], loose && (kind == kindAnd || kind == kindOr))
	}
	if loose && kind == kindAnd {
		args = slices.DeleteFunc(args, func(term string) bool { return term == "" })
	}
	if n > 0 && len(args) == 0 || slices.Contains(args, "") {
		return ""
	}
	switch form := operators[kind]; {
	case form != "" && strings.Count(form, "_") == len(args):
		out := "("
		for i, between := range strings.Split(form, "_") {
			if out += between; i < len(args) {
				out += args[i]
			}
		}
		return out + ")"
	case kind == kindAnd:
		return "(" + strings.Join(args, " AND ") + ")"
	case kind == kindOr:
		return "(" + strings.Join(args, " OR ") + ")"
	case kind == kindBetween && loose: // The API does not say whether the bounds are included.
		return "(" + args[0] + " BETWEEN " + args[1] + " AND " + args[2] + ")"
	case kind == kindIn:
		return "(" + args[0] + " IN (" + strings.Join(args[1:], ", ") + "))"
	case kind == kindNotIn:
		return "(" + args[0] + " NOT IN (" + strings.Join(args[1:], ", ") + "))"
	case kind == kindCast && widens(w.typeOf(children[0]), w.typeOf(e)):
		return args[0] + "::" + w.typeOf(e)
	case kind == kindConstant:
		return w.constant(e)
	case kind == kindColumn:
		return w.column(e)
	case kind == kindFunction && n == 2:
		return w.function(e, children, args)
	}
	return ""
}

func widens(from, to string) bool {
	return slices.ContainsFunc(widths, func(order []string) bool {
		i := slices.Index(order, from)
		return i >= 0 && slices.Contains(order[i:], to)
	})
}

func (w filterWriter) typeOf(e C.expression) string {
	var t C.logical_type
	defer C.duckdb_v2_logical_type_destroy(&t)
	w.do(C.duckdb_v2_expression_get_return_type(e, &t, w.why))
	return w.typeName(t)
}

func (w filterWriter) constant(e C.expression) string {
	var value C.value
	var null C.bool
	defer C.duckdb_v2_value_destroy(&value)
	w.do(C.duckdb_v2_expression_constant_get_value(e, &value, w.why))
	w.do(C.duckdb_v2_value_is_null(value, &null, w.why))
	name := w.typeOf(e)
	if null || name == "INTERVAL" { // DuckDB has rounded the durations that it compares.
		return ""
	}
	text := syntax.QuoteText(w.written(func(to *C.char, capacity C.idx, n *C.idx) C.int {
		return C.duckdb_v2_value_to_string(value, to, capacity, n, w.why)
	}))
	if name == "VARCHAR" {
		return text
	}
	return "CAST(" + text + " AS " + name + ")"
}

func (w filterWriter) column(e C.expression) string {
	var at C.idx
	w.do(C.duckdb_v2_expression_column_ref_get_index(e, &at, w.why))
	w.do(C.duckdb_v2_table_function_filter_pushdown_get_column_index(w.call, at, &at, w.why))
	if w.typeOf(e) == "INTERVAL" {
		return ""
	}
	return syntax.QuoteName(w.binding.Schema().Field(int(at)).Name)
}

func (w filterWriter) function(e C.expression, children []C.expression, args []string) string {
	var called C.str
	w.do(C.duckdb_v2_expression_function_get_name(e, &called, w.why))
	switch name := goString(called); {
	case name == "struct_extract" && args[1][0] == '\'' && w.typeOf(e) != "INTERVAL":
		return args[0] + "[" + args[1] + "]"
	case w.typeOf(children[0]) != "VARCHAR":
	case name == "~~":
		return "(" + args[0] + " LIKE " + args[1] + ")"
	case functions[name] != "":
		return functions[name] + "(" + args[0] + ", " + args[1] + ")"
	}
	return ""
}
