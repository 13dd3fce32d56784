package manifest

import (
	"slices"
	"time"

	"example.com/grebe/internal/errs"
)

// A Mode is a way of writing rows.
type Mode string

// The modes.
const (
	Append    Mode = "append"    // add rows, creating the table if need be
	Backfill  Mode = "backfill"  // set columns of rows that exist
	Upsert    Mode = "upsert"    // update rows by primary key, and add the others
	Overwrite Mode = "overwrite" // replace all rows
)

// An Upload is staged files and all that a commit needs to know about them. Any
// server can commit it, once.
type Upload struct {
	Header `avro:"header"`
	ID     string `avro:"id"`
	// ClientID, if set, is used up by the commit as well, so that two uploads of
	// one request have one effect.
	ClientID string    `avro:"client_id"`
	Mode     Mode      `avro:"mode"`
	Started  time.Time `avro:"started"`
	Finished time.Time `avro:"finished"`
	// Base is the version that its values were computed from, or for a blind
	// write the latest one when it began.
	Base Version `avro:"read_version"`
	// NextRow is the first row ID that version had not issued.
	NextRow int64 `avro:"next_row"`
	// Blind uploads never collide with other writes.
	Blind         bool `avro:"blind"`
	ReplaceSchema bool `avro:"replace_schema"`

	Schema  Schema         `avro:"schema"`
	Columns []UploadColumn `avro:"columns"` // parallel to Schema's fields
	// Key counts the primary key's columns from 1, if the upload adds rows.
	Key   []FieldID `avro:"primary_key"`
	Count int64     `avro:"count"` // of rows received

	// Added holds NewRows new rows, numbered from zero until the commit gives them IDs.
	NewRows int64      `avro:"new_rows"`
	Added   Cells      `avro:"added"`
	Keys    []KeyTable `avro:"key_tables"`
	// Updated holds values for rows that exist.
	Updated Cells `avro:"updated"`
}

// NewUpload returns an empty upload.
func NewUpload(id string, mode Mode, started time.Time) *Upload {
	return &Upload{Header: currentHeader, ID: id, Mode: mode, Started: started}
}

// A ColumnRef names a column by ID, or by name if it did not exist when staged.
type ColumnRef struct {
	ID   FieldID `avro:"id"`
	Name string  `avro:"name"`
}

// An UploadColumn says where a column of an upload belongs and what made it.
type UploadColumn struct {
	ColumnRef  `avro:"column"`
	Group      Group       `avro:"group"`
	Categories Blob        `avro:"categories"`
	Producer   string      `avro:"producer"`
	Inputs     []ColumnRef `avro:"inputs"`
}

// Cells are staged files, and the cells in them that count as written.
type Cells struct {
	Batches []Batch `avro:"batches"`
	Marks   []Mark  `avro:"marks"`
}

// A Mark becomes part of the write history.
type Mark struct {
	Columns []FieldID `avro:"columns"` // counted from 1
	Rows    RowSet    `avro:"rows"`
	Same    bool      `avro:"same"` // see Write
}

// Receipts returns the IDs that committing the upload uses up.
func (u *Upload) Receipts() []string {
	if u.ClientID != "" {
		return []string{u.ID, ClientID(u.ClientID)}
	}
	return []string{u.ID}
}

// NeedsBase reports whether the commit asks what was written after Base, which
// the write history can answer only while that version is retained.
func (u *Upload) NeedsBase() bool {
	canGoStale := func(c UploadColumn) bool { return len(c.Inputs) > 0 }
	return !u.Blind || (u.Mode == Backfill || u.Mode == Upsert) && slices.ContainsFunc(u.Columns, canGoStale)
}

// Bytes returns the size of the upload's data files.
func (u *Upload) Bytes() int64 { return sizeOf(u.Added.Batches, u.Updated.Batches) }

func sizeOf(lists ...[]Batch) (bytes int64) {
	counted := map[string]bool{}
	for _, batches := range lists {
		for _, batch := range batches {
			for _, f := range batch.Files {
				if !counted[f.Path()] {
					counted[f.Path()] = true
					bytes += f.Size()
				}
			}
		}
	}
	return bytes
}

// Preview returns a table that holds nothing but the upload's new rows, with
// IDs from zero and fields numbered from 1, so that they can be read back. It
// has no version.
func (u *Upload) Preview() *State {
	s := &State{NextRow: u.NewRows}
	s.UUID, s.Rows, s.Key = u.ID, u.NewRows, u.Key
	s.Schema = u.Schema
	fields := make([]FieldID, len(u.Columns))
	for i, c := range u.Columns {
		fields[i] = FieldID(i + 1)
		s.Columns = append(s.Columns, Column{ID: fields[i], Categories: c.Categories})
	}
	s.addRows(u, fields, Rank{Version: 1}, 0)
	return s
}

// Inventory returns a state that refers to all that the upload does. It is for
// walking, not for reading.
func (u *Upload) Inventory() *State {
	s := u.Preview()
	s.addFiles(u.Updated.Batches, nil, Rank{Version: 1}, 0)
	for _, m := range slices.Concat(u.Added.Marks, u.Updated.Marks) {
		s.Writes.add(Write{Rows: m.Rows})
	}
	return s
}

// addRows adds the files and keys of an upload's new rows, from ID first on.
func (s *State) addRows(u *Upload, fields []FieldID, rank Rank, first int64) {
	s.addFiles(u.Added.Batches, fields, rank, first)
	for _, k := range u.Keys {
		k.Version, k.Rows = rank.Version, Range{k.Rows.Start + first, k.Rows.End + first}
		s.Keys.add(k)
	}
}

// CheckCovered refuses backfills that together leave out a live row.
func (s *State) CheckCovered(src Source, uploads []*Upload) error {
	var sets []*RowSet
	for _, u := range uploads {
		for i := range u.Updated.Marks {
			sets = append(sets, &u.Updated.Marks[i].Rows)
		}
	}
	covered, err := unionOf(src, sets)
	if err != nil {
		return err
	}
	left, err := s.Live(src, AllRows)
	if err != nil {
		return err
	}
	if left.AndNot(covered); !left.IsEmpty() {
		return errs.Invalid("no file has %s of version %d: if that is meant, set partial", describeRows(left), s.Version)
	}
	return nil
}
