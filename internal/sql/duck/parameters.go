package duck

// #include "api.h"
import "C"

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// parameters returns the values that were given, or else nulls of some types.
func (s *session) parameters(statement C.statement, types map[string]string) (names []C.str, values []C.value) {
	var n C.idx
	if s.do(C.duckdb_v2_sql_statement_get_parameter_count(statement, &n, s.why)); n == 0 {
		return nil, nil
	}
	var row []C.value
	if p := s.query.Parameters; p != nil {
		row = s.row(s.register(source{NewRows(p), s, false}, withoutRowID), nil, int(p.NumCols()))
	}
	names, values = make([]C.str, n), make([]C.value, n)
	for i := range names {
		s.do(C.duckdb_v2_sql_statement_get_parameter_name(statement, C.idx(i), &names[i], s.why))
		if name := goString(names[i]); row == nil {
			t := s.namedType(s.factory, nullType(types[name]))
			s.do(C.duckdb_v2_value_create_null(s.factory, t, s.newValue(&values[i]), s.why))
			C.duckdb_v2_logical_type_destroy(&t)
		} else if at := place(s.query.Parameters.Schema(), name); at >= 0 {
			values[i] = row[at]
		} else if s.err == nil {
			s.err = errs.Invalid("parameter $%s has no value", name)
		}
	}
	return names, values
}

func nullType(inferred string) string {
	if inferred == "" {
		return `"NULL"`
	}
	return inferred
}

func place(parameters *arrow.Schema, name string) int {
	if n, err := strconv.Atoi(name); err == nil && n <= parameters.NumFields() {
		return n - 1
	}
	for i, field := range parameters.Fields() {
		if strings.EqualFold(field.Name, name) {
			return i
		}
	}
	return -1
}

// infer returns the types of the parameters, as far as binding without values gets.
func (s *session) infer(statement C.statement) map[string]string {
	a, types := newAPI(), map[string]string{}
	defer a.end() //nolint:errcheck // A real fault comes up again, with nulls for values.
	var n C.idx
	var result, parameters C.schema
	if a.do(C.duckdb_v2_sql_statement_get_parameter_count(statement, &n, a.why)); n > 0 {
		s.binding(func() { a.do(C.duckdb_v2_statement_bind(s.connection, statement, &result, &parameters, a.why)) })
		C.duckdb_v2_schema_destroy(&result)
		a.fields(parameters, func(name string, t C.logical_type) {
			if text := a.typeName(t); !strings.Contains(text, "UNKNOWN") && !strings.Contains(text, "ANY") && text != "INVALID" {
				types[name] = text
			}
		})
	}
	return types
}
