package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
)

// Arrange returns rows of values with a column for each of a statement's parameters,
// in their order. Columns go by name if they have all the names that the statement
// gave, and otherwise by position. Without values, or parameters, it returns nil.
func Arrange(st *statement.Statement, values arrow.RecordBatch) (arrow.RecordBatch, error) {
	var given []arrow.Field
	if values != nil {
		given = values.Schema().Fields()
	}
	if len(given) != len(st.Parameters) {
		return nil, errs.Invalid("the statement has %d parameters, but %d values were bound", len(st.Parameters), len(given))
	} else if len(given) == 0 {
		return nil, nil
	}
	sources, fields := make([]int, len(given)), make([]arrow.Field, len(given))
	for i, name := range st.Parameters {
		if _, err := strconv.Atoi(name); err == nil { // Drivers number their columns from 0 or from 1.
			sources = nil
			break
		}
		sources[i] = slices.IndexFunc(given, func(f arrow.Field) bool { return syntax.Fold(f.Name) == name })
	}
	if i := slices.Index(sources, -1); i >= 0 && slices.Max(sources) >= 0 {
		return nil, errs.Invalid("parameter $%s has no value", st.Parameters[i])
	} else if i >= 0 {
		sources = nil
	}
	for i, name := range st.Parameters {
		from := given[i]
		if sources != nil {
			from = given[sources[i]]
		}
		fields[i] = arrow.Field{Name: name, Type: shownType(from.Type), Nullable: true}
	}
	return convert(values, arrow.NewSchema(fields, nil), sources)
}

// literal returns parameter n as a constant for a filter, if it can be one. With no
// values it is NULL. Text goes between quotes, from which nothing in it can escape.
func literal(parameters arrow.RecordBatch, n int) (string, bool) {
	if parameters == nil {
		return "NULL", true
	}
	values := parameters.Column(n - 1)
	if values.DataType().ID() == arrow.NULL || values.IsNull(0) {
		return "NULL", true
	}
	name, text := expr.ScalarName(values.DataType()), ""
	switch v := values.(type) {
	case *array.Decimal128:
		text = v.Value(0).ToString(v.DataType().(arrow.DecimalType).GetScale())
	case interface{ Value(int) []byte }:
		var escaped strings.Builder
		for _, b := range v.Value(0) {
			fmt.Fprintf(&escaped, `\x%02X`, b)
		}
		text = escaped.String()
	default:
		if name == "" || name == "INTERVAL" || arrow.IsDecimal(v.DataType().ID()) {
			return "", false
		} else if text = v.ValueStr(0); name == "VARCHAR" { // As in DuckDB, it adapts to what it is compared with.
			return syntax.QuoteText(text), true
		}
	}
	return "CAST(" + syntax.QuoteText(text) + " AS " + name + ")", name != ""
}

// Prepare checks a statement, and returns the schemas of its parameters and, for a
// query, its result. A parameter whose type the statement does not tell is text.
func (s *Session) Prepare(ctx context.Context, st *statement.Statement) (parameters, result *arrow.Schema, err error) {
	var types map[string]string
	q, err := s.probe(ctx, st)
	if err != nil {
		return nil, nil, err
	}
	if q != nil && len(st.Parameters) > 0 {
		if d, err := q.outline(ctx); err == nil { // Any fault will come up again, below or when it runs.
			types = d.Parameters
		}
	}
	fields := make([]arrow.Field, len(st.Parameters))
	for i, name := range st.Parameters {
		dt := statement.ParseType(cmp.Or(types[name], types[strconv.Itoa(i+1)]))
		fields[i] = arrow.Field{Name: name, Type: cmp.Or[arrow.DataType](dt, arrow.BinaryTypes.String), Nullable: true}
	}
	if parameters = arrow.NewSchema(fields, nil); Writes(st) {
		return parameters, nil, nil
	}
	plan, err := s.Plan(ctx, st, nil)
	if err == nil {
		result, err = plan.Describe(ctx)
	}
	// It may bind once it has values. A driver must still see that it has a result.
	if e, ok := errors.AsType[*duck.Error](err); ok && !e.Syntax && len(fields) > 0 {
		return parameters, arrow.NewSchema([]arrow.Field{{Name: "unknown", Type: arrow.BinaryTypes.String, Nullable: true}}, nil), nil
	}
	return parameters, result, err
}

// probe returns a query that uses a statement's parameters as the statement does.
func (s *Session) probe(ctx context.Context, st *statement.Statement) (*query, error) {
	if len(st.Parameters) == 0 {
		return nil, nil
	}
	switch body := st.Body.(type) {
	case *statement.Query:
		return s.part(ctx, st, body.Fragment, nil), nil
	case *statement.Create:
		return s.part(ctx, st, body.Query, nil), nil
	case *statement.Insert:
		in, err := s.newInsertion(ctx, st, body, nil)
		if err != nil {
			return nil, err
		}
		return in.query(ctx, nil), nil
	case *statement.Update:
		u, err := s.newUpdate(ctx, st, body, nil)
		if err != nil {
			return nil, err
		}
		return u.query, nil
	case *statement.Delete:
		return s.compose(ctx, st, choose(body.From, nil, body.Others, body.Where), nil), nil
	}
	return nil, nil
}
