package sql

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
	"example.com/grebe/tickets"
)

// A found is the rows of search('table', column := query, …). It is a duck.Table.
type found struct {
	table  *table
	schema *arrow.Schema
	query  engine.Query
	err    error // why it can only be described, as when its parameters are not yet bound
}

type object = map[string]jsontext.Value

// search writes a call's arguments as the wire's request, so that both take the same options.
func (s *Session) search(ctx context.Context, name string, arguments []duck.Argument) (duck.Table, error) {
	t, err := s.open(ctx, statement.Name{name})
	if err != nil {
		return nil, err
	}
	f, options, parts := &found{table: t}, map[string]any{}, map[string][]object{}
	request := map[string]any{"table": t.name, "search": options}
	own := []arrow.Field{{Name: "_score", Type: arrow.PrimitiveTypes.Float32}}
	for _, a := range arguments {
		switch key := syntax.Fold(a.Name); key {
		case "filter":
			request[key] = jsontext.Value(a.JSON)
		case "k", "fusion", "depth":
			options[key] = jsontext.Value(a.JSON)
		default:
			kind, part, err := t.part(a)
			if err != nil {
				return nil, err
			} else if part["queries"] != nil {
				own = append(own[:1], arrow.Field{Name: "_query", Type: arrow.PrimitiveTypes.Int32})
			}
			parts[kind] = append(parts[kind], part)
			options[kind] = parts[kind]
		}
	}
	if len(parts) == 0 {
		return nil, errs.Invalid("search needs a column and its query, as in search('clips', caption := 'red car')")
	} else if len(parts) == 1 && len(parts["vector"]) == 1 {
		own[0].Name = "_distance"
	}
	f.schema = arrow.NewSchema(append(t.schema.Fields(), own...), nil)
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	read, err := tickets.Parse[tickets.Read](encoded)
	if f.query.Filter = read.Filter; err == nil {
		f.query.Search, err = read.Search.Decode()
	}
	f.err = err
	return f, nil
}

// part returns one part of a search, and its kind, which is that of its column.
func (t *table) part(a duck.Argument) (kind string, part object, _ error) {
	value := jsontext.Value(a.JSON)
	if !value.IsValid() { // DuckDB writes them as words.
		return "", nil, errs.Invalid("the query for %.200q holds NaN or an infinity", a.Name)
	}
	if json.Unmarshal(value, &part) != nil || part["query"] == nil && part["queries"] == nil {
		part = object{"query": value}
	}
	name := a.Name
	if part["column"] != nil && json.Unmarshal(part["column"], &name) != nil {
		return "", nil, errs.Invalid("a column's name must be text")
	}
	field, err := t.stored(name)
	if err != nil {
		return "", nil, fmt.Errorf("%w: search takes columns, and k, filter, fusion and depth", err)
	}
	if part["column"], err = json.Marshal(field.Name); err != nil {
		return "", nil, err
	}
	switch field.Type.ID() {
	case arrow.STRING, arrow.LARGE_STRING:
		return "text", part, nil
	case arrow.STRUCT, arrow.MAP:
		return "sparse", part, nil
	}
	// JDBC can bind a vector only as text.
	var text string
	if query := part["query"]; bytes.HasPrefix(query, []byte(`"[`)) && json.Unmarshal(query, &text) == nil && jsontext.Value(text).IsValid() {
		part["query"] = jsontext.Value(text)
	}
	return "vector", part, nil
}

func (f *found) Schema() *arrow.Schema { return f.schema }

func (f *found) Rows() int64 {
	if f.err != nil {
		return 0
	}
	return f.query.Search.Size()
}

// Scan leaves a WHERE to DuckDB, for it applies to the rows that were found.
func (f *found) Scan(ctx context.Context, columns, _ []string) (array.RecordReader, error) {
	if f.err != nil {
		return nil, f.err
	}
	q := f.query
	q.Columns = slices.Clone(columns)
	batches, err := f.table.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	return show(batches, shownSchema(batches.Schema().Fields()[:len(columns)], nil), nil), nil
}
