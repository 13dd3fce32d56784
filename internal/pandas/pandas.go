// Package pandas keeps true the schema metadata from which pyarrow's to_pandas
// restores dtypes and indexes. It describes one frame, while a table outlives
// many, and an entry that has gone stale would convert a column wrongly.
package pandas

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

const key = "pandas"

var unnamedIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// IsUnnamedIndex reports whether a column is what pyarrow makes of an index with
// no name. That only says where rows were in the sender's frame, and is not stored.
func IsUnnamedIndex(column string) bool { return unnamedIndex.MatchString(column) }

// A frame is the part of the metadata that concerns a table.
type frame struct {
	// An index is a column's name, or an object that describes a range.
	Indexes []any            `json:"index_columns"`
	Columns []map[string]any `json:"columns"`
	// Labels has the type of a frame's column labels. A table's are all strings.
	Labels     []any  `json:"column_indexes"`
	Version    string `json:"pandas_version"`
	Attributes any    `json:"attributes,omitempty"`
}

// parse returns an empty frame if there is none that it understands.
func parse(metadata arrow.Metadata) (f frame) {
	if text, _ := metadata.GetValue(key); json.Unmarshal([]byte(text), &f) != nil {
		return frame{}
	}
	return f
}

// into returns metadata with f in place of what it had, or with none if f is empty.
func (f frame) into(metadata arrow.Metadata) arrow.Metadata {
	keys, values := slices.Clone(metadata.Keys()), slices.Clone(metadata.Values())
	if i := metadata.FindKey(key); i >= 0 {
		keys, values = slices.Delete(keys, i, i+1), slices.Delete(values, i, i+1)
	}
	f.Indexes, f.Labels = append([]any{}, f.Indexes...), []any{}
	if text, err := json.Marshal(f); err == nil && len(f.Columns) > 0 {
		keys, values = append(keys, key), append(values, string(text))
	}
	return arrow.NewMetadata(keys, values)
}

// Check refuses a schema whose frame had a named index that was not sent. pyarrow
// sends evenly spaced integers only as a description, which fits no other rows.
func Check(schema *arrow.Schema) error {
	for _, index := range parse(schema.Metadata()).Indexes {
		described, _ := index.(map[string]any)
		if name, ok := described["name"].(string); ok && !schema.HasField(name) {
			return errs.Invalid("the pandas index %q was not sent as a column: use Table.from_pandas(frame, preserve_index=True), or False to leave it out", name)
		}
	}
	return nil
}

// Edit keeps the entries of the columns to which rename gives a name.
func Edit(metadata arrow.Metadata, rename func(column string) string) arrow.Metadata {
	old := parse(metadata)
	f := frame{Version: old.Version, Attributes: old.Attributes}
	for _, index := range old.Indexes {
		if name, isColumn := index.(string); isColumn && rename(name) != "" {
			f.Indexes = append(f.Indexes, rename(name))
		}
	}
	for _, column := range old.Columns {
		if name, _ := column["field_name"].(string); name != "" && rename(name) != "" {
			column["field_name"], column["name"] = rename(name), rename(name)
			f.Columns = append(f.Columns, column)
		}
	}
	return f.into(metadata)
}

// Adopt gives a table's metadata a later frame's entries for some columns.
func Adopt(table, later arrow.Metadata, columns []string) arrow.Metadata {
	adopted := func(column map[string]any) bool {
		name, _ := column["field_name"].(string)
		return slices.Contains(columns, name)
	}
	f, from := parse(table), parse(later)
	f.Columns = slices.DeleteFunc(f.Columns, adopted)
	for _, column := range from.Columns {
		if adopted(column) {
			f.Columns, f.Version = append(f.Columns, column), from.Version
		}
	}
	return f.into(table)
}

// Decoded returns a field's type, but for categories of intervals or periods, as
// pandas.cut makes, their values' type. pyarrow can send those but not receive them.
func Decoded(field arrow.Field) arrow.DataType {
	extension, _ := field.Metadata.GetValue("ARROW:extension:name")
	if dt, ok := field.Type.(*arrow.DictionaryType); ok && (extension == "pandas.interval" || extension == "pandas.period") {
		return dt.ValueType
	}
	return field.Type
}
