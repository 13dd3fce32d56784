package manifest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/internal/errs"
)

// A Fold replaces the writes at or below the floor with fewer that give the same
// answers, which keeps the write history small for good. It can, because nobody
// can ask about a version down there, save the kept ones.
type Fold struct {
	base    Version
	floor   Version
	nextRow int64
	// Writes merge only within an era, which ends at a version that can still be
	// asked about: the floor, a kept or restored one, or one that a later write or an
	// index segment read.
	eras   []Version
	writes []Write
}

// NewFold plans a fold of the state's history.
func NewFold(s *State, src Source, sink Sink) (*Fold, error) {
	f := &Fold{base: s.Version, floor: s.Floor, nextRow: s.NextRow, eras: appended(s.Kept, s.Floor)}
	for _, fork := range s.Forks {
		f.eras = append(f.eras, fork.From)
	}
	var fields []FieldID
	for _, c := range s.Columns {
		fields = append(fields, c.ID)
	}
	var old []*Write
	err := s.Writes.Each(src, Everything, func(w *Write) error {
		if w.Rank.Version <= f.floor {
			old = append(old, w)
		} else if len(w.Inputs) > 0 && w.Read < f.floor {
			// Its inputs' changes still stale it, even if they have been dropped.
			f.eras, fields = append(f.eras, w.Read), append(fields, w.Inputs...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = s.Segments.Each(src, Everything, func(g *Segment) error {
		f.eras = append(f.eras, g.Read)
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(f.eras)
	slices.Sort(fields)
	h := newHistory(src, old)
	alike := map[string]int{} // columns with one history share its writes
	for _, field := range slices.Compact(fields) {
		classes, rows, err := f.classify(h, field)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(classes)) {
			w := classes[key]
			if w.Rows, err = NewRowSet(sink, rows[key]); err != nil {
				return nil, err
			}
			key += fmt.Sprint(w.Rows)
			if _, ok := alike[key]; !ok {
				alike[key], f.writes = len(f.writes), append(f.writes, w)
			}
			f.writes[alike[key]].Fields = append(f.writes[alike[key]].Fields, field)
		}
	}
	return f, nil
}

// classify sorts a field's written rows into classes that no question tells apart.
func (f *Fold) classify(h *History, field FieldID) (map[string]Write, map[string]*Bitmap, error) {
	classes, rowsOf := map[string]Write{}, map[string]*Bitmap{}
	add := func(w Write, rows *Bitmap) {
		if !rows.IsEmpty() {
			key := fmt.Sprintf("%v %v %q %v", w.Rank, w.Stale, w.Producer, w.Inputs)
			classes[key] = w
			union(rowsOf, key, rows)
		}
	}
	// A Same write hides who made a value, but not when it last changed.
	unattributed, undated := Range{0, f.nextRow}.Bitmap(), Range{0, f.nextRow}.Bitmap()
	for _, w := range h.writes {
		if !slices.Contains(w.Fields, field) {
			continue
		}
		left := undated
		if w.Same {
			left = unattributed
		}
		rows, err := w.Rows.Within(h.src, left)
		if err != nil {
			return nil, nil, err
		}
		left.AndNot(rows)
		unattributed.AndNot(rows)
		stale, err := h.Stale(w, rows)
		if err != nil {
			return nil, nil, err
		}
		class := f.classOf(w)
		add(class, roaring64.AndNot(rows, stale))
		class.Stale = true
		add(class, stale)
	}
	return classes, rowsOf, nil
}

// classOf returns what a write has in common with those it merges with. Stale
// accounts for changes up to the floor, so it counts as having read that.
func (f *Fold) classOf(w *Write) Write {
	era, _ := slices.BinarySearch(f.eras, w.Rank.Version)
	rank := Rank{Version: f.eras[era]}
	switch {
	case w.Appended:
		rank = Rank{Version: 1, Place: -1}
	case w.Same:
		rank.Place = lastPlace
	}
	return Write{Rank: rank, Read: f.floor, Producer: w.Producer, Inputs: w.Inputs, Appended: w.Appended, Same: w.Same}
}

func (f *Fold) apply(s *State, src Source, e *Entry) error {
	if err := s.checkBase(f.base); err != nil {
		return err
	}
	if s.Floor != f.floor {
		return errs.Conflict("another cleanup has moved the floor")
	}
	writes := slices.Clone(f.writes)
	err := s.Writes.remove(src, AllRows, func(w Write) bool {
		folded := w.Rank.Version <= f.floor
		if folded && w.Rows.End > f.nextRow { // Appends have extended it since.
			w.Rows = Span(max(w.Rows.Start, f.nextRow), w.Rows.End)
			writes = append(writes, w)
		}
		return folded
	})
	s.Writes.add(writes...)
	s.Folded, e.Operation = f.floor, "fold"
	return err
}
