package stage

import "example.com/grebe/manifest"

// Marks collects marks, and lets columns with the same rows share one.
type Marks struct {
	marks []manifest.Mark
	rows  []*manifest.Bitmap
}

// Add marks rows of a column, counted from 1, as written.
func (m *Marks) Add(column manifest.FieldID, rows *manifest.Bitmap, same bool) {
	if rows.IsEmpty() {
		return
	}
	for i, other := range m.rows {
		if m.marks[i].Same == same && (other == rows || other.Equals(rows)) {
			m.marks[i].Columns = append(m.marks[i].Columns, column)
			return
		}
	}
	m.marks, m.rows = append(m.marks, manifest.Mark{Columns: []manifest.FieldID{column}, Same: same}), append(m.rows, rows)
}

// Store returns the marks, with their rows stored.
func (m *Marks) Store(sink manifest.Sink) (_ []manifest.Mark, err error) {
	for i, rows := range m.rows {
		if m.marks[i].Rows, err = manifest.NewRowSet(sink, rows); err != nil {
			return nil, err
		}
	}
	return m.marks, nil
}
