package sql

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cast"
)

// shownType returns the type that SQL gives a column: one that every driver reads.
// It has no dictionaries, views or extensions, and no float16, which DuckDB refuses.
func shownType(dt arrow.DataType) arrow.DataType {
	if plain, err := cast.Plain(dt); err == nil {
		dt = plain
	}
	switch t := dt.(type) {
	case *arrow.Float16Type:
		return arrow.PrimitiveTypes.Float32
	case *arrow.Decimal256Type:
		if t.Precision <= 38 {
			return &arrow.Decimal128Type{Precision: t.Precision, Scale: t.Scale}
		}
	case *arrow.ListType:
		return arrow.ListOfField(shownField(t.ElemField()))
	case *arrow.LargeListType:
		return arrow.LargeListOfField(shownField(t.ElemField()))
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), shownField(t.ElemField()))
	case *arrow.MapType:
		return arrow.MapOfFields(shownField(t.KeyField()), shownField(t.ItemField()))
	case *arrow.StructType:
		return arrow.StructOf(shownSchema(t.Fields(), nil).Fields()...)
	}
	return dt
}

func shownField(f arrow.Field) arrow.Field {
	return arrow.Field{Name: f.Name, Type: shownType(f.Type), Nullable: f.Nullable}
}

func shownSchema(fields []arrow.Field, metadata *arrow.Metadata) *arrow.Schema {
	fields = slices.Clone(fields)
	for i, f := range fields {
		fields[i] = shownField(f)
	}
	return arrow.NewSchema(fields, metadata)
}

// convert returns a batch under another schema. Column i comes from sources[i], or
// without them from i.
func convert(batch arrow.RecordBatch, schema *arrow.Schema, sources []int) (_ arrow.RecordBatch, err error) {
	columns := make([]arrow.Array, schema.NumFields())
	defer arrays.Release(columns)
	for i := range columns {
		from := i
		if sources != nil {
			from = sources[i]
		}
		if columns[i], err = cast.To(batch.Column(from), schema.Field(i).Type); err != nil {
			return nil, fmt.Errorf("column %q: %w", schema.Field(i).Name, err)
		}
	}
	return array.NewRecordBatch(schema, columns, batch.NumRows()), nil
}

// show converts a reader's batches, and takes the reader over.
func show(batches array.RecordReader, schema *arrow.Schema, sources []int) array.RecordReader {
	return arrays.NewReader(schema, func() (arrow.RecordBatch, error) {
		if !batches.Next() {
			return nil, batches.Err()
		}
		return convert(batches.RecordBatch(), schema, sources)
	}, batches.Release)
}

// cut takes over a reader of plain batches, and hands out pieces of them that have
// at most some bytes, or one row.
func cut(batches array.RecordReader, bytes int, piece func(values arrow.Array, start, end int) arrow.Array) array.RecordReader {
	var batch arrow.RecordBatch
	start := 0
	return arrays.NewReader(batches.Schema(), func() (arrow.RecordBatch, error) {
		for batch == nil || start == int(batch.NumRows()) {
			if !batches.Next() {
				return nil, batches.Err()
			}
			batch, start = batches.RecordBatch(), 0
		}
		n, columns := arrays.Fit(batch.Columns(), start, bytes), make([]arrow.Array, batch.NumCols())
		defer arrays.Release(columns)
		for i, values := range batch.Columns() {
			columns[i] = piece(values, start, start+n)
		}
		start += n
		return array.NewRecordBatch(batches.Schema(), columns, int64(n)), nil
	}, batches.Release)
}

// Build returns a reader of the one batch that fill builds.
func Build(schema *arrow.Schema, fill func(*array.RecordBuilder) error) (array.RecordReader, error) {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer b.Release()
	if err := fill(b); err != nil {
		return nil, err
	}
	batch := b.NewRecordBatch()
	defer batch.Release()
	return array.NewRecordReader(schema, []arrow.RecordBatch{batch})
}
