package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
)

// An insertion is an INSERT whose columns are known.
type insertion struct {
	*statement.Insert
	session   *Session
	statement *statement.Statement
	editor    engine.Editor
	fields    []arrow.Field
}

func (s *Session) insert(ctx context.Context, st *statement.Statement, body *statement.Insert, parameters arrow.RecordBatch) (engine.Result, error) {
	if parameters != nil && parameters.NumRows() == 0 {
		return engine.Result{}, nil
	}
	in, err := s.newInsertion(ctx, st, body, parameters)
	if err != nil {
		return engine.Result{}, err
	}
	out := &sink{editor: in.editor, options: engine.WriteOptions{Mode: engine.Append}}
	defer out.abort()
	if body.Replace {
		out.options.Mode = engine.Upsert
	}
	for _, field := range in.fields {
		out.names = append(out.names, field.Name)
	}
	if bulk := in.bulk(ctx, parameters); bulk != nil {
		err = out.drain(ctx, bulk.read)
	} else {
		err = eachRow(parameters, func(row arrow.RecordBatch) error { return out.drain(ctx, in.query(ctx, row).read) })
	}
	if err != nil {
		return engine.Result{}, err
	}
	return out.commit(engine.CommitOptions{}, false)
}

func (s *Session) newInsertion(ctx context.Context, st *statement.Statement, body *statement.Insert, parameters arrow.RecordBatch) (*insertion, error) {
	editor, t, err := s.target(ctx, auth.Write, body.Table)
	if err != nil {
		return nil, err
	}
	in, names := &insertion{body, s, st, editor, t.columns()}, body.Columns
	counts := make([]int, len(body.Values))
	for i, row := range body.Values {
		counts[i] = len(row)
	}
	if body.Values == nil {
		d, err := s.part(ctx, st, body.Query, parameters).outline(ctx)
		if err != nil {
			return nil, err
		}
		for i := 0; body.ByName && i < d.Schema.NumFields(); i++ {
			names = append(names, d.Schema.Field(i).Name)
		}
		counts = []int{d.Schema.NumFields()}
	}
	if names != nil {
		in.fields = make([]arrow.Field, len(names))
	}
	for i, name := range names {
		if in.fields[i], err = t.stored(name); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(counts, func(n int) bool { return n != len(in.fields) }); i >= 0 {
		return nil, errs.Invalid("the INSERT has %d values for %d columns of table %q", counts[i], len(in.fields), t.name)
	}
	return in, nil
}

// row returns a row of VALUES with each cast to its own column's type. Left to
// themselves, those of a column would first be cast to a type in common.
func (in *insertion) row(values []statement.Fragment, replace func(int, statement.Token) (string, bool)) string {
	items := make([]string, len(values))
	for i, value := range values {
		items[i] = assigned(valueOf(value, replace), in.fields[i])
	}
	return strings.Join(items, ", ")
}

// query returns the rows to insert, given one row of parameters.
func (in *insertion) query(ctx context.Context, parameters arrow.RecordBatch) *query {
	var parts []string
	if in.Values == nil {
		for i, field := range in.fields {
			parts = append(parts, assigned(fmt.Sprintf("#%d", i+1), field))
		}
		return in.session.compose(ctx, in.statement, fmt.Sprintf("SELECT %s FROM (%s)", strings.Join(parts, ", "), in.Query), parameters)
	}
	for _, values := range in.Values {
		parts = append(parts, "("+in.row(values, nil)+")")
	}
	return in.session.compose(ctx, in.statement, "VALUES "+strings.Join(parts, ", "), parameters)
}

// bulk returns one row of VALUES for each row of parameters, which it reads as
// a table. It returns nil if that cannot be, as where a function wants a constant.
func (in *insertion) bulk(ctx context.Context, parameters arrow.RecordBatch) *query {
	if parameters == nil || parameters.NumRows() == 1 || len(in.Values) != 1 {
		return nil
	}
	const name = "the parameters" // No table's name has a space.
	row := in.row(in.Values[0], func(_ int, t statement.Token) (string, bool) {
		return fmt.Sprintf(` %s."%d" `, syntax.QuoteName(name), t.Parameter), t.Parameter > 0
	})
	q := in.session.compose(ctx, in.statement, fmt.Sprintf("SELECT %s FROM %s", row, syntax.QuoteName(name)), nil)
	open := q.Table
	q.Table = func(qualified []string) (duck.Table, error) {
		if slices.Equal(qualified, []string{name}) {
			return duck.NewRows(parameters), nil
		}
		return open(qualified)
	}
	if _, err := q.outline(ctx); err != nil {
		return nil
	}
	return q
}
