package stage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/pandas"
	"example.com/grebe/manifest"
)

// A mapping says what becomes of each column that a writer is sent.
type mapping struct {
	Options
	// table is the latest contents that the write adds to, and read those at its
	// read version, where the sender found its names. Both may be empty.
	table, read *manifest.Contents
	sent        *arrow.Schema

	columns []*column // those that are stored
	key     []*column // the primary key's, which a backfill only looks up
	rowID   int       // index of the row ID column among those sent, or -1
}

// A column is one that was sent, and where it is going.
type column struct {
	manifest.UploadColumn
	index int         // among those sent
	field arrow.Field // as the table has it, or will
	plain arrow.DataType
	nulls manifest.Bitmap // positions; kept only for new rows
	// categories are the values that an ordered dictionary allows, once known.
	categories arrow.Array
}

func (m *mapping) build() error {
	if err := pandas.Check(m.sent); err != nil {
		return err
	}
	m.rowID = -1
	var named []arrow.Field
	for i, field := range m.sent.Fields() {
		switch {
		case pandas.IsUnnamedIndex(field.Name):
		case field.Name != manifest.RowIDColumn:
			named = append(named, field)
			c, err := m.match(i, field)
			if err != nil {
				return err
			}
			m.columns = append(m.columns, c)
		case m.Mode != manifest.Backfill:
			return errs.Invalid("mode %q does not take %s, which the table assigns: leave it out, or use mode \"backfill\"", m.Mode, field.Name)
		case cast.Check(field.Type, arrow.PrimitiveTypes.Int64) != nil || m.rowID >= 0:
			return errs.Invalid("%s must be sent once, as integers, not as %s", field.Name, field.Type)
		default:
			m.rowID = i
		}
	}
	if err := manifest.CheckNames(named); err != nil {
		return err
	}
	for _, step := range []func() error{m.findKey, m.dropUnwritten, m.checkCoverage, m.place, m.trace} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// ref identifies a column by what its name meant to the sender.
func (m *mapping) ref(name string) manifest.ColumnRef {
	for _, contents := range []*manifest.Contents{m.read, m.table} {
		if at := contents.Find(name); at >= 0 {
			return manifest.ColumnRef{ID: contents.Columns[at].ID, Name: name}
		}
	}
	return manifest.ColumnRef{Name: name}
}

func (m *mapping) isInput(name string) bool {
	return m.Mode == manifest.Backfill && slices.Contains(m.Inputs, name)
}

func (m *mapping) match(index int, sent arrow.Field) (_ *column, err error) {
	c := &column{index: index, field: sent}
	c.ColumnRef, c.field.Type = m.ref(sent.Name), pandas.Decoded(sent)
	dimension, declared := m.Dimensions[sent.Name]
	switch at := m.table.Index(c.ID); {
	case at >= 0 && manifest.Settles(m.table.Schema.Field(at).Type, c.field.Type) && !declared && !m.isInput(sent.Name):
		c.field.Nullable = true
		if !manifest.IsVector(c.field.Type) { // A vector gets a group of its own.
			c.Group, _ = m.table.Group(m.table.Columns[at].Group)
		}
	case at >= 0:
		c.field, c.Categories = m.table.Schema.Field(at), m.table.Columns[at].Categories
		c.Group, _ = m.table.Group(m.table.Columns[at].Group)
		if list, ok := c.field.Type.(*arrow.FixedSizeListType); declared && (!ok || int(list.Len()) != dimension) {
			return nil, errs.Invalid("column %q is declared with dimension %d, but exists as %s", sent.Name, dimension, c.field.Type)
		}
	case m.isInput(sent.Name):
		return c, nil
	case c.ID != 0:
		return nil, errs.Conflict("column %q was dropped after version %d", sent.Name, m.ReadVersion)
	case m.Mode == manifest.Append && m.table.Exists():
		_, err := m.table.Lookup(sent.Name)
		return nil, fmt.Errorf("%w (a backfill or alter adds columns)", err)
	case declared:
		list, ok := sent.Type.(arrow.ListLikeType)
		if !ok || sent.Type.ID() == arrow.MAP {
			return nil, errs.Invalid("column %q is declared with a dimension, but is %s, not a list", sent.Name, sent.Type)
		}
		c.field.Type = arrow.FixedSizeListOfField(int32(dimension), list.ElemField())
	}
	if c.plain, err = cast.Plain(c.field.Type); err == nil && !m.isInput(sent.Name) && !typeless(sent.Type) {
		err = cast.Check(sent.Type, c.field.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", sent.Name, err)
	}
	return c, nil
}

// typeless reports whether a column may have dt only for want of values: pandas
// takes one that is empty or all NaN for float64. Its values then decide.
func typeless(dt arrow.DataType) bool { return dt.ID() == arrow.FLOAT64 }

func (m *mapping) find(name string) *column {
	if i := slices.IndexFunc(m.columns, func(c *column) bool { return c.Name == name }); i >= 0 {
		return m.columns[i]
	}
	return nil
}

func (m *mapping) findKey() error {
	names := m.PrimaryKey
	if m.table.Exists() {
		names = m.read.Names(m.table.Key)
		if m.PrimaryKey != nil && !slices.Equal(m.PrimaryKey, names) {
			return errs.Invalid("primary_key is %q, but the table's is %q: it is fixed when a table is created", m.PrimaryKey, names)
		}
	}
	for i, name := range names {
		c := m.find(name)
		switch {
		case slices.Contains(names[:i], name):
			return errs.Invalid("primary_key names column %q twice", name)
		case c == nil && m.rowID < 0:
			return errs.Invalid("primary key column %q was not sent", name)
		case c != nil:
			if err := keys.Check(name, c.plain); err != nil {
				return err
			}
			m.key = append(m.key, c)
		}
	}
	switch {
	case len(names) > 0:
	case m.Mode == manifest.Upsert:
		return errs.Invalid("an upsert needs a primary key: declare primary_key when creating the table")
	case m.Mode == manifest.Backfill && m.rowID < 0:
		return errs.Invalid("a backfill needs a %s column, since the table has no primary key: read it with the inputs", manifest.RowIDColumn)
	}
	return nil
}

// dropUnwritten lets a backfill send back all that it read.
func (m *mapping) dropUnwritten() error {
	if m.Mode == manifest.Backfill {
		m.columns = slices.DeleteFunc(m.columns, func(c *column) bool { return m.isInput(c.Name) || slices.Contains(m.key, c) })
	}
	if len(m.columns) == 0 {
		return errs.Invalid("there is no column to write: %s, key columns and inputs only say which rows and why", manifest.RowIDColumn)
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(m.Dimensions)), maps.Keys(m.ColumnLineage)) {
		if m.find(name) == nil {
			return errs.Invalid("dimensions or lineage name column %q, which this write does not write", name)
		}
	}
	return nil
}

// checkCoverage refuses early what the commit would refuse, or should.
func (m *mapping) checkCoverage() error {
	var all []arrow.Field
	for i := range m.table.Columns {
		field := m.table.Schema.Field(i)
		switch all = append(all, field); {
		case m.find(field.Name) != nil:
		case m.Mode == manifest.Overwrite:
			return errs.Invalid("the overwrite would drop column %q: send it, or set replace_schema", field.Name)
		case m.Mode == manifest.Append && !field.Nullable:
			return errs.Invalid("new rows need column %q, which is not nullable", field.Name)
		}
	}
	for _, c := range m.columns {
		if c.ID == 0 {
			all = append(all, c.field)
		}
	}
	return manifest.CheckNames(all)
}

func (m *mapping) place() (err error) {
	layout := Layout{Table: m.table, Group: m.Group, Format: m.Format}
	placed := false
	for _, c := range m.columns {
		if c.Group.Name == "" {
			if c.Group, err = layout.Place(c.field); err != nil {
				return err
			}
		}
		placed = placed || c.Group.Name == m.Group
	}
	if m.Group != "" && !placed {
		c := m.columns[0]
		return errs.Invalid("column %q is in group %q, not %q: compact moves columns between groups", c.Name, c.Group.Name, m.Group)
	}
	return nil
}

// trace gives each column its lineage.
func (m *mapping) trace() error {
	for _, c := range m.columns {
		lineage := m.lineage(c.Name)
		if _, own := m.ColumnLineage[c.Name]; !own && (slices.Contains(lineage.Inputs, c.Name) || slices.Contains(m.key, c)) {
			continue // What was read did not come from the producer that read it.
		}
		c.Producer = lineage.Producer
		if len(c.Producer) > maxIDBytes {
			return errs.Invalid("a producer's name has at most %d bytes", maxIDBytes)
		}
		for _, name := range lineage.Inputs {
			ref := m.ref(name)
			if ref.ID == 0 && m.find(name) == nil && name != manifest.RowIDColumn {
				_, err := m.table.Lookup(name)
				return fmt.Errorf("inputs: %w", err)
			}
			c.Inputs = append(c.Inputs, ref)
		}
	}
	return nil
}

// shapes returns the shape of each group's files.
func (m *mapping) shapes() []manifest.Shape {
	var shapes []manifest.Shape
	var fields [][]arrow.Field
	for number, c := range m.columns {
		i := slices.IndexFunc(shapes, func(s manifest.Shape) bool { return s.Group == c.Group.Name })
		if i < 0 {
			i, fields = len(shapes), append(fields, nil)
			shapes = append(shapes, manifest.Shape{Group: c.Group.Name, Format: cmp.Or(m.Format, c.Group.Format)})
		}
		shapes[i].Fields = append(shapes[i].Fields, manifest.FieldID(number+1))
		fields[i] = append(fields[i], arrow.Field{Name: c.Name, Type: c.plain})
	}
	for i := range shapes {
		shapes[i].Schema = manifest.FileSchema(fields[i])
	}
	return shapes
}
