package cli

import (
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// printCSV prints a null as nothing and empty text in quotes, which encoding/csv cannot
// tell apart. Lists and structs are JSON. With guard, text stays text in a spreadsheet.
func printCSV(w io.Writer, batches array.RecordReader, guard bool) error {
	var lines []byte
	cell := func(column int, text string, isText bool) {
		if column > 0 {
			lines = append(lines, ',')
		}
		if guard && isText && strings.IndexAny(text, "=+-@\t\r") == 0 {
			text = "'" + text
		}
		if isText && text == "" || strings.ContainsAny(text, ",;\"\r\n\t") {
			text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
		lines = append(lines, text...)
	}
	for i, field := range batches.Schema().Fields() {
		cell(i, field.Name, true)
	}
	for lines = append(lines, '\n'); batches.Next(); lines = lines[:0] {
		batch := batches.RecordBatch()
		for row := range int(batch.NumRows()) {
			for i, values := range batch.Columns() {
				if id := values.DataType().ID(); id == arrow.NULL || values.IsNull(row) {
					cell(i, "", false)
				} else {
					cell(i, valueText(values, row), arrow.IsBaseBinary(id))
				}
			}
			lines = append(lines, '\n')
		}
		if _, err := w.Write(lines); err != nil {
			return err
		}
	}
	if err := batches.Err(); err != nil {
		return err
	}
	_, err := w.Write(lines) // the header, if there were no rows
	return err
}
