package manifest

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/pandas"
)

// Put commits uploads of one mode. The caller has checked their keys against
// the state that it is applied to.
type Put struct {
	Uploads []*Upload
	// Force writes cells even if someone else wrote them after they were read.
	Force bool
	// MixProducers lets a vector column end up with values of several producers.
	MixProducers bool
	// Keys is tidying that rides along, and changes no answer.
	Keys KeyMerge
}

func (p Put) apply(s *State, src Source, e *Entry) error {
	for _, u := range p.Uploads {
		if err := s.CheckUpload(u); err != nil {
			return err
		}
	}
	if err := p.Keys.apply(s, src); err != nil {
		return err
	}
	if first := p.Uploads[0]; first.Mode == Overwrite && s.Exists() {
		s.clear(first.ReplaceSchema)
	}
	before := *s
	written := map[FieldID]*Bitmap{}
	anyRows := slices.ContainsFunc(p.Uploads, func(u *Upload) bool { return u.Count > 0 })
	for _, u := range p.Uploads {
		if u.Count == 0 && anyRows {
			continue // A worker that got no rows had only a guess at their types.
		}
		fields, err := s.bind(u)
		if err != nil {
			return err
		}
		if err := claim(s, src, u, fields, written); err != nil {
			return err
		}
		if !p.Force {
			if err := before.checkCollisions(src, u); err != nil {
				return err
			}
		}
		s.addUpload(u, fields)
		e.describe(s, u, fields)
	}
	return s.checkProducers(src, p)
}

// CheckUpload refuses an upload whose table, read version or columns are gone.
func (s *State) CheckUpload(u *Upload) error {
	if err := s.checkBase(u.Base); err != nil {
		return err
	}
	if u.NeedsBase() && !s.Retains(u.Base) {
		return errs.Conflict("version %d, which the upload read, has expired: read the table again", u.Base)
	}
	for _, c := range u.Columns {
		if c.ID != 0 && s.Index(c.ID) < 0 {
			return errs.Conflict("column %q was dropped after version %d", c.Name, u.Base)
		}
	}
	return nil
}

// clear removes all rows, and with them the columns if asked.
func (s *State) clear(columns bool) {
	old := s.Contents
	s.Epoch, s.Contents = s.Version, Contents{}
	if !columns {
		s.UUID, s.Schema, s.Key, s.Groups = old.UUID, old.Schema, old.Key, old.Groups
		s.Indexes = old.Indexes
		for _, c := range old.Columns {
			c.Producers = nil
			s.Columns = append(s.Columns, c)
		}
	}
	s.bury(Range{0, s.NextRow})
}

// bury marks IDs that were issued to rows which the contents do not have.
func (s *State) bury(ids Range) {
	if ids.Len() > 0 {
		s.Deletes.add(Delta{s.Version, Span(ids.Start, ids.End)})
	}
}

// Resolve returns the position of the column that ref means, or -1.
func (c *Contents) Resolve(ref ColumnRef) int {
	if ref.ID != 0 {
		return c.Index(ref.ID)
	}
	return c.Find(ref.Name)
}

// FieldsOf returns the field of each of an upload's columns, or zero for a new one.
func (c *Contents) FieldsOf(u *Upload) []FieldID {
	fields := make([]FieldID, len(u.Columns))
	for i, column := range u.Columns {
		if at := c.Resolve(column.ColumnRef); at >= 0 {
			fields[i] = c.Columns[at].ID
		}
	}
	return fields
}

// bind returns the field of each of the upload's columns. It creates the table
// and the columns that are new.
func (s *State) bind(u *Upload) ([]FieldID, error) {
	creates := !s.Exists()
	if creates {
		s.UUID, s.Schema = u.ID, NewSchema(nil, u.Schema.Metadata())
	}
	var added []NewColumn
	var typed []string // columns that take their type from this upload
	for i, c := range u.Columns {
		field := u.Schema.Field(i)
		switch at := s.Resolve(c.ColumnRef); {
		case at < 0 && !creates && u.Mode == Append:
			return nil, errs.Conflict("the table was created meanwhile, without column %q", c.Name)
		case at < 0:
			field.Nullable = field.Nullable || !creates && u.Mode != Overwrite
			added, typed = append(added, NewColumn{field, c.Group, c.Categories}), append(typed, c.Name)
		case Settles(s.Schema.Field(at).Type, field.Type):
			typed = append(typed, c.Name)
			s.settle(at, field, c.Group)
			fallthrough
		default:
			if err := s.admit(at, field, c); err != nil {
				return nil, err
			}
		}
	}
	if err := s.addColumns(added); err != nil {
		return nil, err
	}
	if !creates && len(typed) > 0 {
		s.Schema = NewSchema(s.fields(), pandas.Adopt(s.Schema.Metadata(), u.Schema.Metadata(), typed))
	}
	fields := s.FieldsOf(u)
	for i, c := range u.Columns {
		if c.ID == 0 && (slices.Contains(fields[:i], fields[i]) || slices.Contains(fields[i+1:], fields[i])) {
			return nil, errs.Conflict("another of the upload's columns was renamed to %q after version %d", c.Name, u.Base)
		}
	}
	if creates {
		s.Key = bound(u.Key, fields)
	}
	return fields, s.checkNewRows(u, fields)
}

// settle gives a column that has had no type an uploaded one's, and its group.
func (s *State) settle(at int, field arrow.Field, group Group) {
	fields := s.fields()
	fields[at].Type, fields[at].Metadata = field.Type, field.Metadata
	s.Schema, s.Columns = NewSchema(fields, s.Schema.Metadata()), slices.Clone(s.Columns)
	s.Columns[at].Group = group.Name
	if _, ok := s.Group(group.Name); !ok {
		s.Groups = appended(s.Groups, group)
	}
	s.dropEmptyGroups()
}

// admit checks an uploaded column against the table's. They can disagree only
// if another upload has created the column since this one was staged.
func (s *State) admit(at int, field arrow.Field, c UploadColumn) error {
	switch have, categories := s.Schema.Field(at), s.Columns[at].Categories; {
	case !Widens(field.Type, have.Type):
		return errs.Conflict("column %q was uploaded as %s, but another upload made it %s", c.Name, field.Type, have.Type)
	case field.Nullable && !have.Nullable:
		return errs.Conflict("column %q was uploaded as nullable, but another upload made it not nullable", c.Name)
	case c.Categories.IsZero():
	case categories.IsZero():
		s.Columns = slices.Clone(s.Columns)
		s.Columns[at].Categories = c.Categories
	case categories.Checksum != c.Categories.Checksum:
		return errs.Conflict("column %q was given other categories by another upload", c.Name)
	}
	return nil
}

func (s *State) checkNewRows(u *Upload, fields []FieldID) error {
	if u.Mode != Backfill && !slices.Equal(s.Key, bound(u.Key, fields)) {
		return errs.Conflict("the table was created meanwhile, with another primary key: %q", s.Names(s.Key))
	}
	for i, c := range s.Columns {
		if field := s.Schema.Field(i); u.NewRows > 0 && !field.Nullable && !slices.Contains(fields, c.ID) {
			return errs.Invalid("new rows need column %q, which is not nullable", field.Name)
		}
	}
	return nil
}

func (s *State) addUpload(u *Upload, fields []FieldID) {
	rank := s.nextRank()
	s.addFiles(u.Updated.Batches, fields, rank, 0)
	s.addRows(u, fields, rank, s.NextRow)
	for _, m := range u.Updated.Marks {
		s.Writes.add(s.writesOf(u, m, fields, Write{Rank: rank, Read: u.Base, Rows: m.Rows, Same: m.Same})...)
	}
	for _, m := range u.Added.Marks {
		for _, w := range s.writesOf(u, m, fields, Write{Rank: rank, Rows: m.Rows.shifted(s.NextRow), Appended: true}) {
			s.addAppended(w)
		}
	}
	s.NextRow += u.NewRows
	s.Rows += u.NewRows
}

// writesOf returns one write for each lineage among a mark's columns.
func (s *State) writesOf(u *Upload, m Mark, fields []FieldID, template Write) []Write {
	if m.Rows.Count == 0 {
		return nil
	}
	var writes []Write
	for _, number := range m.Columns {
		c, w := u.Columns[number-1], template
		w.Producer = c.Producer
		for _, input := range c.Inputs {
			if at := s.Resolve(input); at >= 0 {
				w.Inputs = append(w.Inputs, s.Columns[at].ID)
			}
		}
		i := slices.IndexFunc(writes, w.sameLineage)
		if i < 0 {
			i, writes = len(writes), append(writes, w)
		}
		writes[i].Fields = append(writes[i].Fields, fields[number-1])
	}
	return writes
}

func (e *Entry) describe(s *State, u *Upload, fields []FieldID) {
	e.Operation = string(u.Mode)
	if u.Started.After(e.Time) {
		// Whatever the clocks say, cleanup must not forget a receipt while it
		// would still accept the upload.
		e.Time = u.Started
	}
	e.Rows += u.Count
	e.Bytes += u.Bytes()
	for _, c := range u.Columns {
		if c.Producer != "" && !slices.Contains(e.Producers, c.Producer) {
			e.Producers = append(e.Producers, c.Producer)
		}
	}
	// Listing every column of every append would fill the log of a wide table.
	if u.Mode == Backfill || u.Mode == Upsert {
		e.addColumns(s.Names(fields))
	}
}

func (e *Entry) addColumns(names []string) {
	for _, name := range names {
		if !slices.Contains(e.Columns, name) {
			e.Columns = append(e.Columns, name)
		}
	}
}
