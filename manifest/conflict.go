package manifest

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/internal/errs"
)

// Collisions returns, by the number of the upload's column, the live rows in
// which it sets a cell that was written after the version that it read.
func (s *State) Collisions(src Source, u *Upload) (map[FieldID]*Bitmap, error) {
	if u.Blind {
		return nil, nil
	}
	collisions, fields := map[FieldID]*Bitmap{}, s.FieldsOf(u)
	for _, m := range u.Updated.Marks {
		for _, number := range m.Columns {
			rows, err := s.WrittenSince(src, Extent{m.Rows.Range, u.Base}, fields[number-1])
			if err != nil {
				return nil, err
			}
			// An upsert can also meet rows that were added since.
			rows.Or(Range{u.NextRow, s.NextRow}.Bitmap())
			if rows, err = m.Rows.Within(src, rows); err != nil {
				return nil, err
			}
			deleted, err := s.Deleted(src, Extent{Range: HullOf(rows)})
			if err != nil {
				return nil, err
			}
			if rows.AndNot(deleted); !rows.IsEmpty() {
				union(collisions, number, rows)
			}
		}
	}
	return collisions, nil
}

func union[K comparable](sets map[K]*Bitmap, key K, rows *Bitmap) {
	if sets[key] == nil {
		sets[key] = new(Bitmap)
	}
	sets[key].Or(rows)
}

// collided returns the columns and rows of an upload's collisions, if it has any.
func (s *State) collided(src Source, u *Upload) (names []string, rows *Bitmap, _ error) {
	collisions, err := s.Collisions(src, u)
	rows = new(Bitmap)
	for _, number := range slices.Sorted(maps.Keys(collisions)) {
		names = append(names, u.Columns[number-1].Name)
		rows.Or(collisions[number])
	}
	return names, rows, err
}

func (s *State) checkCollisions(src Source, u *Upload) error {
	names, rows, err := s.collided(src, u)
	if err != nil || names == nil {
		return err
	}
	return errs.Conflict("someone else wrote %q in %s after version %d was read: commit again with on_conflict \"keep_newer\" or \"overwrite\"",
		names, describeRows(rows), u.Base)
}

// CheckChoice refuses rows that were chosen at a version by fields that have since been written in them.
func (s *State) CheckChoice(src Source, read Version, rows *Bitmap, fields []FieldID) error {
	written, err := s.WrittenSince(src, Extent{HullOf(rows), read}, fields...)
	if err != nil {
		return err
	} else if written.And(rows); !written.IsEmpty() {
		return errs.Conflict("someone else changed %s after version %d, in which it was chosen for deletion: run it again", describeRows(written), read)
	}
	return nil
}

// CheckUnchanged refuses to replace rows or columns that differ from those of base.
func (s *State) CheckUnchanged(src Source, base *State) error {
	var fields []FieldID
	for _, c := range s.Columns {
		fields = append(fields, c.ID)
	}
	written, err := s.WrittenSince(src, Extent{AllRows, base.Version}, fields...)
	if err == nil && (!written.IsEmpty() || s.NextRow != base.NextRow || s.Rows != base.Rows || s.LastField != base.LastField || s.Epoch != base.Epoch) {
		err = errs.Conflict("the table has changes that were not seen, made after version %d, and so is not dropped or replaced: run it again", base.Version)
	}
	return err
}

// claim adds an upload's cells to those that its commit writes, and refuses it
// if another upload of the commit has one of them.
func claim(s *State, src Source, u *Upload, fields []FieldID, written map[FieldID]*Bitmap) error {
	for _, m := range u.Updated.Marks {
		rows, err := m.Rows.Load(src)
		if err != nil {
			return err
		}
		for _, id := range bound(m.Columns, fields) {
			if taken := written[id]; taken != nil && taken.Intersects(rows) {
				return errs.Invalid("upload %s and another of the same commit both write %q in %s: commit one attempt of each task",
					u.ID, s.Names([]FieldID{id})[0], describeRows(roaring64.And(taken, rows)))
			}
			union(written, id, rows)
		}
	}
	return nil
}

// checkProducers refuses a put that leaves a vector column with the values of
// two producers, between which distances mean nothing.
func (s *State) checkProducers(src Source, p Put) error {
	touched := map[int]bool{}
	for _, u := range p.Uploads {
		for _, c := range u.Columns {
			at := s.Resolve(c.ColumnRef)
			if at < 0 || c.Producer == "" || !IsVector(s.Schema.Field(at).Type) {
				continue
			}
			if touched[at] = true; !slices.Contains(s.Columns[at].Producers, c.Producer) {
				s.setProducers(at, appended(s.Columns[at].Producers, c.Producer))
			}
		}
	}
	for _, at := range slices.Sorted(maps.Keys(touched)) {
		if p.MixProducers || len(s.Columns[at].Producers) < 2 {
			continue
		}
		live, err := s.Live(src, AllRows)
		if err != nil {
			return err
		}
		byProducer, err := s.Producers(src, s.Columns[at].ID, live)
		if err != nil {
			return err
		}
		delete(byProducer, "")
		names := slices.Sorted(maps.Keys(byProducer))
		if len(names) > 1 {
			return errs.Conflict("vector column %q would mix values from %q (%d rows) and %q (%d rows): write every row in one commit, use a new column, or commit with mix_producers",
				s.Schema.Field(at).Name, names[0], byProducer[names[0]].GetCardinality(), names[1], byProducer[names[1]].GetCardinality())
		}
		s.setProducers(at, names)
	}
	return nil
}

func (s *State) setProducers(at int, names []string) {
	s.Columns = slices.Clone(s.Columns)
	s.Columns[at].Producers = names
}
