package duck

import (
	"context"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
)

type rows struct{ arrow.RecordBatch }

// NewRows returns a batch as a table whose columns are named "1", "2" and so on.
// The batch must outlive it.
func NewRows(batch arrow.RecordBatch) Table { return rows{batch} }

func (r rows) Rows() int64 { return r.NumRows() }

func (r rows) Schema() *arrow.Schema {
	fields := []arrow.Field{{Name: rowID, Type: arrow.PrimitiveTypes.Int64, Nullable: true}}
	for i, column := range r.Columns() {
		fields = append(fields, arrow.Field{Name: strconv.Itoa(i + 1), Type: column.DataType(), Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

func (r rows) Scan(_ context.Context, names, _ []string) (array.RecordReader, error) {
	ids := arrays.Nulls(arrow.PrimitiveTypes.Int64, int(r.NumRows()))
	defer ids.Release()
	schema, all := r.Schema(), append([]arrow.Array{ids}, r.Columns()...)
	fields, columns := make([]arrow.Field, len(names)), make([]arrow.Array, len(names))
	for i, name := range names {
		at := schema.FieldIndices(name)[0]
		fields[i], columns[i] = schema.Field(at), all[at]
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, r.NumRows())
	defer batch.Release()
	return array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
}
