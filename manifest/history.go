package manifest

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// A Write records who set some cells, apart from the files that hold them. The
// highest-ranked Write of a cell is the one that last set it. Provenance,
// staleness, collisions, out-of-date index entries and differences between versions
// all follow from these.
type Write struct {
	Fields []FieldID `avro:"fields"`
	Rows   RowSet    `avro:"rows"`
	Rank   Rank      `avro:"rank"`
	// Read is the version whose Inputs the values were computed from.
	Read     Version   `avro:"read_version"`
	Producer string    `avro:"producer"`
	Inputs   []FieldID `avro:"inputs"`
	// Appended values came with their rows. Nobody can have read those rows
	// earlier, so such a write stales nothing and no backfill collides with it.
	Appended bool `avro:"appended"`
	// Same values equal the ones that they replaced, so they stale nothing.
	Same bool `avro:"same"`
	// Stale values were found to be so when older writes were folded.
	Stale bool `avro:"stale"`
}

func (w Write) extent() Extent     { return Extent{w.Rows.Range, w.Rank.Version} }
func (w Write) refs(visit Visitor) { visit(w.Rows.Bits) }

func (w Write) sameLineage(o Write) bool {
	return w.Producer == o.Producer && slices.Equal(w.Inputs, o.Inputs)
}

func (w *Write) sets(fields []FieldID) bool {
	return slices.ContainsFunc(w.Fields, func(id FieldID) bool { return slices.Contains(fields, id) })
}

// addAppended extends the write of the rows just before, if it is alike, so a
// million appends leave one write. Keeping the older rank changes no answer:
// every other write of these rows is still to come.
func (s *State) addAppended(w Write) {
	for i, last := range s.Writes.Tail {
		if last.Appended && last.Rows.End == w.Rows.Start && last.Rows.Bits.IsZero() && w.Rows.Bits.IsZero() &&
			!last.Stale && last.sameLineage(w) && slices.Equal(last.Fields, w.Fields) {
			s.Writes.Tail = slices.Clone(s.Writes.Tail)
			s.Writes.Tail[i].Rows = Span(last.Rows.Start, w.Rows.End)
			return
		}
	}
	s.Writes.add(w)
}

// WrittenSince returns rows in which one of the fields was written after the
// extent's version, other than by the row's append. It has all such rows within
// the extent, and may have some beyond it.
func (s *State) WrittenSince(src Source, in Extent, fields ...FieldID) (*Bitmap, error) {
	return s.writtenSince(src, in, func(w *Write) bool { return w.sets(fields) })
}

// TouchedSince is WrittenSince for all rows and any field, dropped ones too.
func (s *State) TouchedSince(src Source, v Version) (*Bitmap, error) {
	return s.writtenSince(src, Extent{AllRows, v}, func(*Write) bool { return true })
}

func (s *State) writtenSince(src Source, in Extent, counts func(*Write) bool) (*Bitmap, error) {
	var sets []*RowSet
	err := s.Writes.Each(src, in, func(w *Write) error {
		if !w.Appended && counts(w) {
			sets = append(sets, &w.Rows)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return unionOf(src, sets)
}

// A History is the writes that concern some rows, newest first.
type History struct {
	src    Source
	writes []*Write
	// changes lists, by field, the writes that can make another column stale.
	changes map[FieldID][]*Write
}

// History returns the writes that concern a range of rows.
func (s *State) History(src Source, in Range) (*History, error) {
	writes, err := s.Writes.Select(src, Extent{Range: in})
	return newHistory(src, writes), err
}

func newHistory(src Source, writes []*Write) *History {
	slices.SortFunc(writes, func(a, b *Write) int { return b.Rank.Compare(a.Rank) })
	Prefetch(src, len(writes), func(i int) *RowSet { return &writes[i].Rows })
	h := &History{src: src, writes: writes, changes: map[FieldID][]*Write{}}
	for _, w := range writes {
		if !w.Appended && !w.Same {
			for _, id := range w.Fields {
				h.changes[id] = append(h.changes[id], w)
			}
		}
	}
	return h
}

// Last calls visit with each write that last set a field in some of the rows,
// and those rows, which visit may keep. It returns the rows with no write.
func (h *History) Last(field FieldID, rows *Bitmap, visit func(*Write, *Bitmap) error) (*Bitmap, error) {
	// Taking each write's rows out of a long run would cost far more than gathering them.
	taken, left := new(Bitmap), rows.GetCardinality()
	for _, w := range h.writes {
		if left == 0 {
			break
		}
		if !slices.Contains(w.Fields, field) {
			continue
		}
		won, err := w.Rows.Within(h.src, rows)
		if err != nil {
			return nil, err
		}
		if won.AndNot(taken); !won.IsEmpty() {
			taken.Or(won)
			left -= won.GetCardinality()
			if err := visit(w, won); err != nil {
				return nil, err
			}
		}
	}
	return roaring64.AndNot(rows, taken), nil
}

// Stale returns those of a write's rows in which one of its inputs changed after
// it was read. A write never stales itself.
func (h *History) Stale(w *Write, rows *Bitmap) (*Bitmap, error) {
	if w.Stale {
		return rows.Clone(), nil
	}
	stale := new(Bitmap)
	for _, input := range w.Inputs {
		for _, change := range h.changes[input] {
			if change.Rank.Version <= w.Read {
				break
			}
			if change.Rank == w.Rank {
				continue
			}
			changed, err := change.Rows.Within(h.src, rows)
			if err != nil {
				return nil, err
			}
			stale.Or(changed)
		}
	}
	return stale, nil
}

// Pending returns those of the rows in which a field is unwritten or stale or,
// if producer is not empty, was made by another. A correction, which is a later
// write with no producer, counts as another's unless it is to be kept.
func (s *State) Pending(src Source, field FieldID, producer string, keepCorrections bool, rows *Bitmap) (*Bitmap, error) {
	h, err := s.History(src, HullOf(rows))
	if err != nil {
		return nil, err
	}
	pending := new(Bitmap)
	unwritten, err := h.Last(field, rows, func(w *Write, rows *Bitmap) (err error) {
		if producer == "" || producer == w.Producer || keepCorrections && w.Producer == "" && !w.Appended {
			if rows, err = h.Stale(w, rows); err != nil {
				return err
			}
		}
		pending.Or(rows)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return roaring64.Or(pending, unwritten), nil
}

// Progress returns those of the rows in which a field is unwritten, and those in which it is stale.
// It shows visit each write, as Last does.
func (h *History) Progress(field FieldID, rows *Bitmap, visit func(*Write, *Bitmap)) (unwritten, stale *Bitmap, err error) {
	stale = new(Bitmap)
	unwritten, err = h.Last(field, rows, func(w *Write, rows *Bitmap) error {
		outdated, err := h.Stale(w, rows)
		if err == nil {
			stale.Or(outdated)
			visit(w, rows)
		}
		return err
	})
	return unwritten, stale, err
}

// Producers sorts the rows in which a field is written by their producer.
func (s *State) Producers(src Source, field FieldID, rows *Bitmap) (map[string]*Bitmap, error) {
	h, err := s.History(src, HullOf(rows))
	if err != nil {
		return nil, err
	}
	byProducer := map[string]*Bitmap{}
	_, err = h.Last(field, rows, func(w *Write, rows *Bitmap) error {
		union(byProducer, w.Producer, rows)
		return nil
	})
	return byProducer, err
}

// Changed returns, by field, the rows whose values were set differently in two
// versions, appends aside. The second version must be the later one.
func Changed(src Source, from, to *State) (map[FieldID]*Bitmap, error) {
	// After a restore the histories have forked, and each has writes that the other lacks.
	changed, since := map[FieldID]*Bitmap{}, Extent{AllRows, to.ancestor(from.Version, to.Version)}
	for _, s := range []*State{from, to} {
		err := s.Writes.Each(src, since, func(w *Write) error {
			if w.Appended || w.Same {
				return nil
			}
			rows, err := w.Rows.Load(src)
			for _, id := range w.Fields {
				if err == nil && s.Index(id) >= 0 && to.Index(id) >= 0 {
					union(changed, id, rows)
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return changed, nil
}
