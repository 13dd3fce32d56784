package manifest

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"example.com/grebe/internal/errs"
)

// RowIDColumn is the name under which clients see row IDs.
const RowIDColumn = "_row_id"

// MaxColumns is the most columns that a table may have.
const MaxColumns = 10_000

// A FieldID identifies a column through renames, and is never reused. Zero is none.
type FieldID int32

// A Column is what a table knows of a column beyond its Arrow field.
type Column struct {
	ID    FieldID `avro:"id"`
	Group string  `avro:"group"`
	// Categories lists the values of an ordered dictionary, as an Arrow stream.
	Categories Blob `avro:"categories"`
	// Producers is every producer whose values a vector column may still hold.
	// It only spares most commits a look at the write history.
	Producers []string `avro:"producers"`
}

// A Group is a ColumnGroup: the columns that share files and a format.
type Group struct {
	Name   string `avro:"name"`
	Format string `avro:"format"`
}

// A Schema is an Arrow schema, stored as an Arrow stream with no batches.
type Schema struct {
	*arrow.Schema
	encoded []byte
}

// NewSchema returns the schema of fields and metadata.
func NewSchema(fields []arrow.Field, metadata arrow.Metadata) Schema {
	schema := arrow.NewSchema(fields, &metadata)
	var out bytes.Buffer
	if err := ipc.NewWriter(&out, ipc.WithSchema(schema)).Close(); err != nil {
		panic(err) // Every Arrow type has an encoding, and a buffer takes any write.
	}
	return Schema{schema, out.Bytes()}
}

// Bytes encodes the schema.
func (s Schema) Bytes() []byte { return s.encoded }

// UnmarshalBinary reverses Bytes.
func (s *Schema) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	r, err := ipc.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	defer r.Release()
	*s = Schema{r.Schema(), bytes.Clone(data)}
	return nil
}

// Index returns the position of the column with an ID, or -1.
func (c *Contents) Index(id FieldID) int {
	// IDs ascend with position, since columns are only ever added at the end.
	i, found := slices.BinarySearchFunc(c.Columns, id, func(c Column, id FieldID) int { return int(c.ID - id) })
	if !found {
		return -1
	}
	return i
}

// Find returns the position of the column with a name, or -1.
func (c *Contents) Find(name string) int {
	if c.Schema.Schema != nil {
		if found := c.Schema.FieldIndices(name); len(found) > 0 {
			return found[0]
		}
	}
	return -1
}

// Lookup is Find with an error that helps.
func (c *Contents) Lookup(name string) (int, error) {
	if i := c.Find(name); i >= 0 {
		return i, nil
	}
	var names []string
	for i := range c.Columns {
		other := c.Schema.Field(i).Name
		if strings.EqualFold(other, name) {
			return -1, errs.Invalid("unknown column %q: did you mean %q?", name, other)
		}
		names = append(names, other)
	}
	if len(names) > 20 {
		names = append(names[:20], "…")
	}
	return -1, errs.Invalid("unknown column %q: the table has %s", name, strings.Join(names, ", "))
}

// Names returns the names of those of the fields that still exist.
func (c *Contents) Names(fields []FieldID) []string {
	names := []string{}
	for _, id := range fields {
		if i := c.Index(id); i >= 0 {
			names = append(names, c.Schema.Field(i).Name)
		}
	}
	return names
}

// Group returns the group with a name.
func (c *Contents) Group(name string) (Group, bool) {
	if i := slices.IndexFunc(c.Groups, func(g Group) bool { return g.Name == name }); i >= 0 {
		return c.Groups[i], true
	}
	return Group{}, false
}

// CheckNames refuses names that a column cannot have. Names that differ only in
// case are among them, since SQL and Spark cannot tell those apart.
func CheckNames(fields []arrow.Field) error {
	if len(fields) > MaxColumns {
		return errs.Invalid("%d columns are more than the limit of %d", len(fields), MaxColumns)
	}
	seen := make(map[string]string, len(fields))
	for _, f := range fields {
		folded := strings.ToLower(f.Name)
		switch other, taken := seen[folded]; {
		case f.Name == "" || !utf8.ValidString(f.Name):
			return errs.Invalid("column name %q is empty or not UTF-8", f.Name)
		case slices.Contains([]string{RowIDColumn, "_distance", "_score", "_query", "_change", "_columns"}, folded),
			strings.HasPrefix(folded, "_producer."):
			return errs.Invalid("column name %q is reserved", f.Name)
		case taken && other == f.Name:
			return errs.Invalid("column %q appears twice", f.Name)
		case taken:
			return errs.Invalid("columns %q and %q differ only in case", other, f.Name)
		}
		seen[folded] = f.Name
	}
	return nil
}

func (c *Contents) fields() []arrow.Field {
	if c.Schema.Schema == nil {
		return nil
	}
	return c.Schema.Fields()
}

func (c *Contents) setFields(fields []arrow.Field) error {
	if err := CheckNames(fields); err != nil {
		return err
	}
	c.Schema = NewSchema(fields, c.Schema.Metadata())
	return nil
}

// A NewColumn is a column to be added.
type NewColumn struct {
	Field      arrow.Field
	Group      Group // a group that exists keeps its format
	Categories Blob
}

func (s *State) addColumns(columns []NewColumn) error {
	if len(columns) == 0 {
		return nil
	}
	fields := s.fields()
	s.Columns = slices.Clip(s.Columns)
	for _, c := range columns {
		// Rows that exist have no value yet.
		c.Field.Nullable = c.Field.Nullable || s.Rows > 0
		fields = append(fields, c.Field)
		s.LastField++
		s.Columns = append(s.Columns, Column{ID: s.LastField, Group: c.Group.Name, Categories: c.Categories})
		if _, ok := s.Group(c.Group.Name); !ok {
			s.Groups = appended(s.Groups, c.Group)
		}
	}
	return s.setFields(fields)
}

func (c *Contents) dropEmptyGroups() {
	c.Groups = without(c.Groups, func(g Group) bool {
		return !slices.ContainsFunc(c.Columns, func(col Column) bool { return col.Group == g.Name })
	})
}
