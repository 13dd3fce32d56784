package sql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/statement"
)

// direct plans a SELECT that the engine can answer alone. It returns nil for any
// other, right or wrong, so that DuckDB has the last word on what SQL means.
func (s *Session) direct(ctx context.Context, sel *statement.Select, parameters arrow.RecordBatch, explain bool) (*Plan, error) {
	t, err := s.open(ctx, sel.Table)
	if err != nil {
		return nil, err
	}
	scan := &Scan{Table: t.name, Snapshot: t.Snapshot, Query: engine.Query{Columns: []string{}}}
	var filtered, limited bool
	scan.Query.Filter, filtered = t.filter(ctx, sel.Where, sel.Alias, parameters)
	scan.Query.Limit, limited = limitOf(sel.Limit, parameters)
	counts := len(sel.Items) == 1 && sel.Items[0].Count && sel.Limit.Empty()
	switch {
	case !filtered || !limited || !counts && !scan.project(t, sel):
		return nil, nil
	case explain:
		return explanation(t, scan.Query), nil
	case counts:
		field := arrow.Field{Name: cmp.Or(sel.Items[0].Alias, "count_star()"), Type: arrow.PrimitiveTypes.Int64}
		return fixed(arrow.NewSchema([]arrow.Field{field}, t.stamp()), scan.count), nil
	}
	return &Plan{
		Scan:     scan,
		Describe: func(context.Context) (*arrow.Schema, error) { return scan.schema, nil },
		Read:     func(ctx context.Context) (array.RecordReader, error) { return scan.read(ctx, scan.Query) },
	}, nil
}

// project reports whether the items are all columns of the table.
func (scan *Scan) project(t *table, sel *statement.Select) bool {
	var fields []arrow.Field
	read := map[string]int{}
	for _, item := range sel.Items {
		field, found := t.column(item.Column)
		named := []arrow.Field{field}
		if item.Star {
			named, found = t.columns(), true
		}
		if !found || item.Count || item.Table != "" && syntax.Fold(item.Table) != syntax.Fold(sel.Alias) {
			return false
		}
		for _, field := range named {
			if _, again := read[field.Name]; !again {
				read[field.Name], scan.Query.Columns = len(read), append(scan.Query.Columns, field.Name)
			}
			scan.sources, field.Name = append(scan.sources, read[field.Name]), cmp.Or(item.Alias, field.Name)
			fields = append(fields, field)
		}
		if len(fields) > 4*t.schema.NumFields()+64 { // "*, *, *" would take memory that no limit covers.
			return false
		}
	}
	scan.schema = arrow.NewSchema(fields, t.stamp())
	return true
}

// filter returns a condition as the engine's filter, if that is sure to mean the same.
func (t *table) filter(ctx context.Context, where statement.Fragment, alias string, parameters arrow.RecordBatch) (text string, ok bool) {
	if where.Empty() {
		return "", true
	}
	tokens, ok := where.Tokens, true
	qualifies := func(i int) bool {
		if i < 0 || i+2 >= len(tokens) || !tokens[i].IsName() || tokens[i+1].Key != "." || i > 0 && tokens[i-1].Key == "." {
			return false
		}
		_, found := t.column(tokens[i+2].Text)
		return found && syntax.Fold(tokens[i].Text) == syntax.Fold(alias)
	}
	text = where.Render(func(i int, token statement.Token) (string, bool) {
		switch {
		case token.Parameter > 0:
			value, known := literal(parameters, token.Parameter)
			ok = ok && known
			return " " + value + " ", true
		case qualifies(i - 2): // It may be a keyword.
			return syntax.QuoteName(token.Text), true
		}
		return "", qualifies(i) || qualifies(i-1)
	})
	tree, err := syntax.Parse(text)
	return text, ok && err == nil && !castsValues(tree) && t.accepts(ctx, text)
}

// castsValues reports whether an expression casts anything but a literal. DuckDB
// reads more spellings from text than the engine does.
func castsValues(n *syntax.Node) bool {
	return n.Kind == syntax.Cast && n.Args[0].Kind != syntax.String && n.Args[0].Kind != syntax.Number ||
		slices.ContainsFunc(n.Args, castsValues)
}

func limitOf(limit statement.Fragment, parameters arrow.RecordBatch) (_ *int64, ok bool) {
	if limit.Empty() {
		return nil, true
	}
	text := limit.String()
	if at := limit.Tokens[0].Parameter; at > 0 && len(limit.Tokens) == 1 {
		if parameters == nil {
			return nil, true
		} else if values := parameters.Column(at - 1); arrow.IsInteger(values.DataType().ID()) {
			text = values.ValueStr(0)
		}
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return &n, err == nil && n >= 0
}

func (scan *Scan) count(ctx context.Context, b *array.RecordBuilder) error {
	rows := scan.Snapshot.Rows()
	if scan.Query.Filter != "" {
		batches, err := scan.Snapshot.Read(ctx, scan.Query)
		if err != nil {
			return err
		}
		defer batches.Release()
		for rows = 0; batches.Next(); {
			rows += batches.RecordBatch().NumRows()
		}
		if err := batches.Err(); err != nil {
			return err
		}
	}
	b.Field(0).(*array.Int64Builder).Append(rows)
	return nil
}

// explanation has the columns of DuckDB's own EXPLAIN.
func explanation(t *table, q engine.Query) *Plan {
	text := fmt.Sprintf("table: %s@%d\ncolumns: %s", t.name, t.Version(), cmp.Or(strings.Join(q.Columns, ", "), "none"))
	if q.Filter != "" {
		text += "\nfilter: " + strings.TrimSpace(q.Filter)
	}
	if q.Limit != nil {
		text += fmt.Sprintf("\nlimit: %d", *q.Limit)
	}
	return texts([]string{"explain_key", "explain_value"}, []string{"direct_scan"}, []string{text})
}

// texts returns a plan of text columns.
func texts(names []string, columns ...[]string) *Plan {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: arrow.BinaryTypes.String}
	}
	return fixed(arrow.NewSchema(fields, nil), func(_ context.Context, b *array.RecordBuilder) error {
		for i, values := range columns {
			b.Field(i).(*array.StringBuilder).AppendValues(values, nil)
		}
		return nil
	})
}
