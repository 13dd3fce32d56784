package cli

import (
	"bufio"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func printJSON(c call, batches array.RecordReader) error {
	out := bufio.NewWriter(c.out)
	for batches.Next() {
		batch := batches.RecordBatch()
		fields, columns := batch.Schema().Fields(), make([]arrow.Array, batch.NumCols())
		for i, column := range batch.Columns() {
			columns[i] = array.MakeFromData(withoutFloat16(column.Data()))
			fields[i].Type = columns[i].DataType()
		}
		if err := array.RecordToJSON(array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, batch.NumRows()), out); err != nil {
			return err
		}
	}
	return errors.Join(out.Flush(), batches.Err())
}

// withoutFloat16 widens them to float32, whose NaN and infinities arrow-go prints as
// strings where it would fail on a float16's. The result is good only for printing:
// lists and structs keep their declared types.
func withoutFloat16(d arrow.ArrayData) arrow.ArrayData {
	switch dt := d.DataType().(type) {
	case *arrow.Float16Type:
		wide := make([]float32, d.Offset()+d.Len())
		for i, v := range array.NewFloat16Data(d).Values() {
			wide[d.Offset()+i] = v.Float32()
		}
		buffers := []*memory.Buffer{d.Buffers()[0], memory.NewBufferBytes(arrow.Float32Traits.CastToBytes(wide))}
		return array.NewData(arrow.PrimitiveTypes.Float32, d.Len(), buffers, nil, d.NullN(), d.Offset())
	case *arrow.DictionaryType:
		values := withoutFloat16(d.Dictionary())
		return array.NewDataWithDictionary(&arrow.DictionaryType{IndexType: dt.IndexType, ValueType: values.DataType()},
			d.Len(), d.Buffers(), d.NullN(), d.Offset(), values.(*array.Data))
	}
	if len(d.Children()) == 0 {
		return d
	}
	children := slices.Clone(d.Children())
	for i, child := range children {
		children[i] = withoutFloat16(child)
	}
	return array.NewData(d.DataType(), d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}
