package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql/statement"
)

// Write runs a statement that writes, once for each row of its parameters, which
// [Arrange] has returned. It has all its effect or none, unless it runs for several
// rows in a transaction.
func (s *Session) Write(ctx context.Context, st *statement.Statement, parameters arrow.RecordBatch) (result engine.Result, err error) {
	if insert, ok := st.Body.(*statement.Insert); ok && !readsTables(st) {
		return s.insert(ctx, st, insert, parameters) // No row of parameters can depend on another.
	}
	// An attempt fails only if another write succeeded, and starts afresh from that.
	const attempts = 5
	for range attempts {
		if result, err = s.writeEach(ctx, st, parameters); !errors.Is(err, engine.ErrConflict) || s.transaction != nil {
			return result, err
		}
	}
	return result, errs.Conflict("others changed the same cells during each of %d attempts, and nothing was written: run the statement again", attempts)
}

// readsTables reports whether an INSERT might.
func readsTables(st *statement.Statement) bool {
	return slices.ContainsFunc(st.Tokens, func(t statement.Token) bool { return t.Key == "from" || t.Key == "table" })
}

func (s *Session) writeEach(ctx context.Context, st *statement.Statement, parameters arrow.RecordBatch) (total engine.Result, err error) {
	joined := parameters != nil && parameters.NumRows() > 1 && s.transaction == nil
	if joined {
		if s, err = s.Session(ctx, s.caller, View{Transaction: s.db.Begin()}); err != nil {
			return total, err
		}
	}
	err = eachRow(parameters, func(row arrow.RecordBatch) error {
		clear(s.opened)
		result, err := s.write(ctx, st, row)
		total = engine.Result{Version: result.Version, Rows: total.Rows + result.Rows}
		return err
	})
	if err == nil && joined {
		var committed engine.Result
		committed, err = s.End(ctx, true)
		total.Version = committed.Version
	}
	return total, err
}

func (s *Session) write(ctx context.Context, st *statement.Statement, parameters arrow.RecordBatch) (engine.Result, error) {
	switch body := st.Body.(type) {
	case *statement.Insert:
		return s.insert(ctx, st, body, parameters)
	case *statement.Update:
		return s.update(ctx, st, body, parameters)
	case *statement.Delete:
		result, err := s.delete(ctx, st, body, parameters)
		if result.Rows == 0 {
			result.Version = 0 // It made none.
		}
		return result, err
	case *statement.Create:
		return s.create(ctx, st, body, parameters)
	case *statement.Alter:
		return s.alter(ctx, body)
	case *statement.Drop:
		return s.drop(ctx, body)
	}
	return engine.Result{}, errs.Invalid("the statement is a query, but was sent as an update")
}

func eachRow(parameters arrow.RecordBatch, visit func(row arrow.RecordBatch) error) error {
	if parameters == nil {
		return visit(nil)
	}
	for i := range parameters.NumRows() {
		row := parameters.NewSlice(i, i+1)
		err := visit(row)
		if row.Release(); err != nil {
			return err
		}
	}
	return nil
}

// A sink writes the results of queries, as columns with given names.
type sink struct {
	editor  engine.Editor
	options engine.WriteOptions
	names   []string // or nil for the first result's own

	schema *arrow.Schema
	writer *engine.Writer
}

// drain writes a query's result.
func (k *sink) drain(ctx context.Context, read func(context.Context) (array.RecordReader, error)) error {
	batches, err := read(ctx)
	if err != nil {
		return err
	}
	defer batches.Release()
	if k.writer == nil {
		fields := batches.Schema().Fields()
		if k.names != nil && len(fields) != len(k.names) {
			return errs.Invalid("a value expands to several columns, where one is wanted")
		}
		for i := range fields {
			if fields[i].Nullable = true; k.names != nil {
				fields[i].Name = k.names[i]
			}
		}
		k.schema = arrow.NewSchema(fields, nil)
		if k.writer, err = k.editor.NewWriter(ctx, k.schema, k.options); err != nil {
			return err
		}
	}
	for batches.Next() {
		batch, err := convert(batches.RecordBatch(), k.schema, nil)
		if err != nil {
			return err
		}
		err = k.writer.Write(batch)
		if batch.Release(); err != nil {
			return err
		}
	}
	return batches.Err()
}

// commit makes no version of no rows, unless the write changes the schema.
func (k *sink) commit(o engine.CommitOptions, reshapes bool) (engine.Result, error) {
	if k.writer == nil || k.writer.Rows() == 0 && !reshapes {
		return engine.Result{}, nil
	}
	o.Discard = true
	result, err := k.writer.Commit(o)
	result.Rows = k.writer.Rows()
	return result, err
}

func (k *sink) abort() {
	if k.writer != nil {
		k.writer.Abort()
	}
}

// assigned returns a value with the cast that SQL applies on its way into a column.
func assigned(value string, to arrow.Field) string {
	if name := statement.TypeName(to.Type); name != "" {
		return fmt.Sprintf("CAST((%s) AS %s)", value, name)
	}
	return "(" + value + ")"
}

// valueOf returns an expression's text. No column has a default but NULL.
func valueOf(f statement.Fragment, replace func(int, statement.Token) (string, bool)) string {
	if f.Is("default") {
		return "NULL"
	} else if replace == nil {
		return f.String()
	}
	return f.Render(replace)
}
