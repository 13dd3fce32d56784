package manifest

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// A File is a ColumnGroupFile: a data file bound to fields and rows. A cell's
// value comes from the highest-ranked File that holds it; with none it is null.
// One data file can be bound more than once, to different cells.
type File struct {
	// Tail is the end of the data file, which holds the checksums of the rest.
	Tail Blob `avro:"tail"`
	// Checksum covers the whole data file, with the bytes that only other readers use.
	Checksum uint32 `avro:"checksum"`
	Shape    int32  `avro:"shape"`
	Rank     Rank   `avro:"rank"`
	// Rows are bound to positions in ascending order, unless Order is present:
	// then it gives the position of each, as a signed varint step from the last.
	Rows  RowSet `avro:"rows"`
	Order Blob   `avro:"order"`
	// Covers, on compaction's output, is a range in which it replaces all
	// lower-ranked files, though it leaves out the deleted rows.
	Covers Range `avro:"covers"`
	// Positions is the number of rows in the data file, bound or not.
	Positions int64 `avro:"positions"`
	// Bytes is the size of its values in memory.
	Bytes int64 `avro:"bytes"`
	// Stats holds the bounds of each column in zones of positions.
	Stats Blob `avro:"stats"`
	// Sums holds the checksums of a file that another program wrote.
	Sums Blob `avro:"sums"`
}

// Path returns the data file's path below the table's directory.
func (f *File) Path() string { return f.Tail.Path }

// Size returns the data file's size.
func (f *File) Size() int64 { return f.Tail.Offset + f.Tail.Length }

// Solid returns the range, perhaps empty, in which no lower-ranked file shows
// through.
func (f *File) Solid() Range {
	if f.Covers.Len() == 0 && f.Rows.Bits.IsZero() {
		return f.Rows.Range
	}
	return f.Covers
}

// Compacted reports whether compaction wrote the file.
func (f *File) Compacted() bool { return f.Rank.Place == lastPlace }

// Newest orders files from the highest rank down. Two compactions of one version
// tie, with equal values; the path settles it the same way on every server.
func Newest(a, b *File) int { return cmp.Or(b.Rank.Compare(a.Rank), cmp.Compare(b.Path(), a.Path())) }

func (f File) extent() Extent { return Extent{f.Rows.Hull(f.Covers), f.Rank.Version} }

func (f File) refs(visit Visitor) {
	for _, b := range []Blob{f.Tail, f.Rows.Bits, f.Order, f.Stats, f.Sums} {
		visit(b)
	}
}

// A Shape is what many Files have in common.
type Shape struct {
	ID     int32  `avro:"id"`
	Group  string `avro:"group"`
	Format string `avro:"format"`
	// Schema has the types in the data file, which widening may have left behind.
	Schema Schema `avro:"schema"`
	// Fields binds each column of the data file to a field, or to none.
	Fields []FieldID `avro:"fields"`
}

// Shape returns a file's shape.
func (c *Contents) Shape(f *File) *Shape {
	i, _ := slices.BinarySearchFunc(c.Shapes, f.Shape, func(s Shape, id int32) int { return int(s.ID - id) })
	return &c.Shapes[i]
}

// intern returns the ID of a shape, which it adds if it is new.
func (c *Contents) intern(shape Shape) int32 {
	shape.ID = 1
	for _, s := range c.Shapes {
		if s.Group == shape.Group && s.Format == shape.Format && slices.Equal(s.Fields, shape.Fields) &&
			bytes.Equal(s.Schema.Bytes(), shape.Schema.Bytes()) {
			return s.ID
		}
		shape.ID = s.ID + 1
	}
	c.Shapes = appended(c.Shapes, shape)
	return shape.ID
}

// A Batch is staged files of one shape. In an upload the shape's Fields count
// the upload's columns from 1, and the commit turns them into field IDs.
type Batch struct {
	Shape Shape  `avro:"shape"`
	Files []File `avro:"files"`
}

func (s *State) addFiles(batches []Batch, fields []FieldID, rank Rank, shift int64) {
	var added []File
	for _, batch := range batches {
		if len(batch.Files) == 0 {
			continue
		}
		shape := batch.Shape
		if fields != nil {
			shape.Fields = bound(shape.Fields, fields)
		}
		id := s.intern(shape)
		for _, f := range batch.Files {
			f.Shape, f.Rank, f.Rows = id, rank, f.Rows.shifted(shift)
			added = append(added, f)
		}
	}
	s.Files.add(added...)
}

// bound turns column numbers into field IDs. Zero stays zero.
func bound(columns, fields []FieldID) []FieldID {
	ids := make([]FieldID, len(columns))
	for i, c := range columns {
		if c != 0 {
			ids[i] = fields[c-1]
		}
	}
	return ids
}

// FileSchema returns the schema of a data file that holds the given fields.
func FileSchema(fields []arrow.Field) Schema {
	bare := make([]arrow.Field, len(fields))
	for i, f := range fields {
		bare[i] = arrow.Field{Name: f.Name, Type: f.Type, Nullable: true}
	}
	return NewSchema(bare, arrow.Metadata{})
}

// A KeyTable finds rows by primary key. A row's key never changes and its ID
// never moves, so compaction leaves key tables valid.
type KeyTable struct {
	Version Version `avro:"version"`
	Rows    Range   `avro:"rows"` // entries hold each ID less Rows.Start
	Count   int64   `avro:"count"`
	// Filter holds the bounds, the Bloom filter and the directory of Entries.
	Filter  Blob `avro:"filter"`
	Entries Blob `avro:"entries"`
}

func (k KeyTable) extent() Extent { return Extent{k.Rows, k.Version} }

func (k KeyTable) refs(visit Visitor) {
	visit(k.Filter)
	visit(k.Entries)
}
