package cli

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// printJSON prints an object for each row, with the columns in order. A name that is taken gets a number.
func printJSON(c call, batches array.RecordReader) error {
	var keys [][]byte
	taken := map[string]bool{}
	for _, field := range batches.Schema().Fields() {
		name := field.Name
		for n := 1; taken[name] || name != field.Name && batches.Schema().HasField(name); n++ {
			name = fmt.Sprintf("%s_%d", field.Name, n)
		}
		key, _ := json.Marshal(name)
		keys, taken[name] = append(keys, append(key, ':')), true
	}
	for batches.Next() {
		batch, lines := batches.RecordBatch(), []byte(nil)
		columns := make([]arrow.Array, batch.NumCols())
		for i, column := range batch.Columns() {
			columns[i] = array.MakeFromData(withoutFloat16(column.Data()))
		}
		for row := range int(batch.NumRows()) {
			lines = append(lines, '{')
			for i, values := range columns {
				value := values.GetOneForMarshal(row)
				if value != nil && values.DataType().ID() == arrow.DECIMAL128 {
					value = valueText(values, row)
				}
				text, err := json.Marshal(value)
				if err != nil {
					return err
				} else if i > 0 {
					lines = append(lines, ',')
				}
				lines = append(append(lines, keys[i]...), text...)
			}
			lines = append(lines, "}\n"...)
		}
		if _, err := c.out.Write(lines); err != nil {
			return err
		}
	}
	return batches.Err()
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
