// Package enginetest lets tests of the engine speak in rows of plain Go values,
// and gives them a store and a clock that they control.
package enginetest

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine"
	"example.com/grebe/internal/typename"
)

// A Row has one value for each column: nil, a bool, an int, a float64, a string,
// a []any for a list or a map[string]any for a struct.
type Row = []any

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Field parses a name and a type, as in "id int64". A final "!" forbids nulls.
func Field(text string) arrow.Field {
	text, required := strings.CutSuffix(text, "!")
	name, dt, _ := strings.Cut(text, " ")
	return arrow.Field{Name: name, Type: must(typename.Parse(dt)), Nullable: !required}
}

// Fields parses fields that are separated by "; ".
func Fields(text string) []arrow.Field {
	var fields []arrow.Field
	for field := range strings.SplitSeq(text, "; ") {
		fields = append(fields, Field(field))
	}
	return fields
}

// Array returns the values as an array.
func Array(dt arrow.DataType, values ...any) arrow.Array {
	text := must(json.Marshal(append([]any{}, values...)))
	arr, _, err := array.FromJSON(memory.DefaultAllocator, dt, bytes.NewReader(text))
	return must(arr, err)
}

// Columns returns the rows as one array for each field.
func Columns(fields []arrow.Field, rows ...Row) []arrow.Array {
	columns := make([]arrow.Array, len(fields))
	for c, field := range fields {
		values := make([]any, len(rows))
		for i, row := range rows {
			values[i] = row[c]
		}
		columns[c] = Array(field.Type, values...)
	}
	return columns
}

// Batch returns the columns as a batch.
func Batch(fields []arrow.Field, columns ...arrow.Array) arrow.RecordBatch {
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, -1)
}

// BatchOf returns rows as a batch of the fields that [Fields] parses.
func BatchOf(fields string, rows ...Row) arrow.RecordBatch {
	parsed := Fields(fields)
	return Batch(parsed, Columns(parsed, rows...)...)
}

// Stream returns a reader of batches that share a schema.
func Stream(batches ...arrow.RecordBatch) array.RecordReader {
	return must(array.NewRecordReader(batches[0].Schema(), batches))
}

// Value returns a value as a [Row] has it, in memory of its own.
func Value(values arrow.Array, i int) any {
	if values.IsNull(i) {
		return nil
	}
	switch a := values.(type) {
	case *array.Boolean:
		return a.Value(i)
	case *array.Int16:
		return int(a.Value(i))
	case *array.Int32:
		return int(a.Value(i))
	case *array.Uint32:
		return int(a.Value(i))
	case *array.Int64:
		return int(a.Value(i))
	case *array.Float32:
		return float64(a.Value(i))
	case *array.Float64:
		return a.Value(i)
	case *array.Dictionary:
		return Value(a.Dictionary(), a.GetValueIndex(i))
	case array.ListLike:
		list := []any{}
		for k, end := a.ValueOffsets(i); k < end; k++ {
			list = append(list, Value(a.ListValues(), int(k)))
		}
		return list
	case *array.Struct:
		record := map[string]any{}
		for f, field := range a.DataType().(*arrow.StructType).Fields() {
			record[field.Name] = Value(a.Field(f), i)
		}
		return record
	}
	return strings.Clone(values.ValueStr(i))
}

// Read returns all of a query's result.
func Read(ctx context.Context, s *engine.Snapshot, q engine.Query) ([]Row, error) {
	r, err := s.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	var rows []Row
	for r.Next() {
		for i := range int(r.RecordBatch().NumRows()) {
			row := make(Row, r.Schema().NumFields())
			for c, values := range r.RecordBatch().Columns() {
				row[c] = Value(values, i)
			}
			rows = append(rows, row)
		}
	}
	return rows, r.Err()
}

// Stage writes batches and stages them.
func Stage(ctx context.Context, t *engine.Table, o engine.WriteOptions, batches ...arrow.RecordBatch) (string, error) {
	w, err := Begin(ctx, t, o, batches...)
	if err != nil {
		return "", err
	}
	return w.Stage()
}

// Begin writes batches, and leaves it to the caller to end the write.
func Begin(ctx context.Context, t *engine.Table, o engine.WriteOptions, batches ...arrow.RecordBatch) (*engine.Writer, error) {
	w, err := t.NewWriter(ctx, batches[0].Schema(), o)
	for _, batch := range batches {
		if err == nil {
			err = w.Write(batch)
		}
	}
	return w, err
}
