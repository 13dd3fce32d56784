package sql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/statement"
	"example.com/grebe/manifest"
)

// choose returns a query of the IDs of the rows that an edit concerns, and some values for each.
func choose(target statement.From, values []string, others, where statement.Fragment) string {
	// The schema keeps a CTE from hiding the table.
	name, alias := MainSchema+"."+syntax.QuoteName(target.Table[len(target.Table)-1]), syntax.QuoteName(target.Alias)
	text := fmt.Sprintf("SELECT %s FROM %s AS %s", strings.Join(append([]string{alias + "." + rowID.Name}, values...), ", "), name, alias)
	if !others.Empty() {
		text += ", " + others.String()
	}
	if !where.Empty() {
		text += " WHERE " + where.String()
	}
	if !others.Empty() { // A join can find a row more than once.
		text = fmt.Sprintf(`SELECT * FROM (SELECT DISTINCT * FROM (%s)) QUALIFY CASE count(*) OVER (PARTITION BY %s)
			WHEN 1 THEN true ELSE error('the join gives one row different values') END ORDER BY 1`, text, rowID.Name)
	}
	return text
}

// An update is a backfill of a query's result.
type update struct {
	sink
	query *query
	adds  bool
}

func (s *Session) update(ctx context.Context, st *statement.Statement, body *statement.Update, parameters arrow.RecordBatch) (engine.Result, error) {
	u, err := s.newUpdate(ctx, st, body, parameters)
	if err != nil {
		return engine.Result{}, err
	}
	defer u.abort()
	if err := u.drain(ctx, u.query.read); err != nil {
		return engine.Result{}, err
	}
	return u.commit(engine.CommitOptions{}, u.adds)
}

func (s *Session) newUpdate(ctx context.Context, st *statement.Statement, body *statement.Update, parameters arrow.RecordBatch) (*update, error) {
	editor, t, err := s.target(ctx, auth.Write, body.Table)
	if err != nil {
		return nil, err
	}
	u := &update{sink: sink{editor: editor, names: []string{rowID.Name}}}
	u.options = engine.WriteOptions{Mode: engine.Backfill, ReadVersion: t.Version(), ColumnLineage: map[string]engine.Lineage{}}
	var values []string
	for _, set := range body.Set {
		field, err := t.stored(set.Column)
		if _, exists := t.column(set.Column); !exists {
			field, u.adds, err = arrow.Field{Name: set.Column, Type: arrow.Null}, true, t.checkNew(set.Column, body)
		} else if slices.ContainsFunc(t.Key(), func(key arrow.Field) bool { return key.Name == field.Name }) {
			err = errs.Invalid("column %q is part of the primary key, which cannot change: delete the row, and insert another", field.Name)
		}
		if err != nil {
			return nil, err
		}
		values, u.names = append(values, assigned(valueOf(set.Value, nil), field)), append(u.names, field.Name)
		u.options.ColumnLineage[field.Name] = engine.Lineage{Inputs: t.inputs(set.Value, field.Name, body.Alias)}
	}
	u.query = s.compose(ctx, st, choose(body.From, values, body.Others, body.Where), parameters)
	return u, nil
}

// checkNew lets an UPDATE of every row add a column, as a backfill does, unless it
// looks more like a slip of the finger.
func (t *table) checkNew(name string, body *statement.Update) error {
	const advice = "add it first, with ALTER TABLE … ADD COLUMN"
	for _, field := range t.columns() {
		if len(name) < 256 && len(field.Name) < 256 && levenshtein.ComputeDistance(syntax.Fold(name), syntax.Fold(field.Name)) <= min(len(name)/3, 2) {
			return errs.Invalid("table %q has no column %q, but has %q: if you mean a new one, %s", t.name, name, field.Name, advice)
		}
	}
	if !body.Where.Empty() {
		return errs.Invalid("table %q has no column %.200q: %s", t.name, name, advice)
	}
	return nil
}

// inputs returns the columns that an expression names, but for one.
func (t *table) inputs(value statement.Fragment, column, alias string) (names []string) {
	tokens := value.Tokens
	for i, token := range tokens {
		field, found := t.column(token.Text)
		called := i+1 < len(tokens) && tokens[i+1].Key == "("
		foreign := i > 1 && tokens[i-1].Key == "." && syntax.Fold(tokens[i-2].Text) != syntax.Fold(alias)
		if token.IsName() && found && !called && !foreign && field.Name != column && field.Name != rowID.Name && !slices.Contains(names, field.Name) {
			names = append(names, field.Name)
		}
	}
	return names
}

func (s *Session) delete(ctx context.Context, st *statement.Statement, body *statement.Delete, parameters arrow.RecordBatch) (engine.Result, error) {
	editor, t, err := s.target(ctx, auth.Write, body.Table)
	if err != nil {
		return engine.Result{}, err
	}
	if filter, ok := t.filter(ctx, body.Where, body.Alias, parameters); ok && body.Others.Empty() {
		return editor.Delete(ctx, engine.Deletion{Filter: cmp.Or(filter, "true")})
	}
	batches, err := s.compose(ctx, st, choose(body.From, nil, body.Others, body.Where), parameters).read(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	defer batches.Release()
	rows := new(manifest.Bitmap)
	for batches.Next() {
		rows.AddMany(arrow.GetData[uint64](arrow.GetBytes(batches.RecordBatch().Column(0).(*array.Int64).Int64Values())))
	}
	if err := batches.Err(); err != nil {
		return engine.Result{}, err
	}
	return editor.Delete(ctx, engine.Deletion{Set: rows, Read: t.Snapshot, Tested: t.inputs(body.Where, "", body.Alias)})
}
