package manifest

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Compaction swaps files, delta logs and key tables for fewer that say the
// same of version Base. Its files rank last within that version, so whatever was
// committed since still wins, and it conflicts with no writer.
type Compaction struct {
	Base    Version
	Batches []Batch
	// Retire lists files of which no live cell shows once the batches are added.
	Retire []File
	// Deleted, if not empty, is the union of the delta logs up to Base.
	Deleted RowSet
	Keys    KeyMerge
}

// A KeyMerge replaces key tables with fewer.
type KeyMerge struct{ Add, Retire []KeyTable }

func (m KeyMerge) apply(s *State, src Source) error {
	if len(m.Retire) == 0 {
		return nil
	}
	err := retire(src, &s.Keys, m.Retire)
	s.Keys.add(m.Add...)
	return err
}

func (c Compaction) apply(s *State, src Source, e *Entry) error {
	if err := s.checkBase(c.Base); err != nil {
		return err
	}
	if err := retire(src, &s.Files, c.Retire); err != nil {
		return err
	}
	if err := c.Keys.apply(s, src); err != nil {
		return err
	}
	s.addFiles(c.Batches, nil, Rank{c.Base, lastPlace}, 0)
	if c.Deleted.Count > 0 {
		if err := s.Deletes.remove(src, AllRows, func(d Delta) bool { return d.Version <= c.Base }); err != nil {
			return err
		}
		s.Deletes.add(Delta{c.Base, c.Deleted})
	}
	e.Operation, e.Bytes, e.Detail = "compact", sizeOf(c.Batches), c.summary()
	for _, b := range c.Batches {
		e.addColumns(s.Names(b.Shape.Fields))
	}
	return nil
}

func (c Compaction) summary() string {
	files := 0
	for _, b := range c.Batches {
		files += len(b.Files)
	}
	var parts []string
	if files+len(c.Retire) > 0 {
		parts = append(parts, fmt.Sprintf("wrote %d files, retired %d", files, len(c.Retire)))
	}
	if c.Deleted.Count > 0 {
		parts = append(parts, "merged delta logs")
	}
	if len(c.Keys.Retire) > 0 {
		parts = append(parts, "merged key tables")
	}
	return strings.Join(parts, ", ")
}

// retire removes items from a section. Another compaction may have removed some.
func retire[T interface {
	Item
	comparable
}](src Source, section *Section[T], items []T) error {
	var hull Range
	gone := make(map[T]bool, len(items))
	for _, item := range items {
		gone[item], hull = true, hull.Hull(item.extent().Range)
	}
	if len(gone) == 0 {
		return nil
	}
	return section.remove(src, hull, func(item T) bool { return gone[item] })
}

// Expire is cleanup's promise to delete what it describes. It is committed before
// anything is deleted, so that no later commit can refer to such things.
type Expire struct {
	Floor  Version
	Cutoff time.Time
	// InUse lists the versions that running jobs have read.
	InUse []Version
}

func (x Expire) apply(s *State, src Source, e *Entry) error {
	next := Retention{Floor: max(s.Floor, x.Floor), Cutoff: s.Cutoff}
	if x.Cutoff.After(s.Cutoff) {
		next.Cutoff = x.Cutoff.UTC().Truncate(time.Millisecond)
	}
	s.Tags = without(s.Tags, func(t Tag) bool { return t.Dropped != 0 && t.Dropped <= next.Floor })
	wanted := slices.Clone(x.InUse)
	for _, t := range s.Tags {
		wanted = append(wanted, t.Version)
	}
	slices.Sort(wanted)
	next.Kept = without(slices.Compact(wanted), func(v Version) bool { return v < 1 || v >= next.Floor || !s.Retains(v) })
	s.Retention = next
	e.Operation, e.Detail = "gc", fmt.Sprintf("keeps versions from %d on", next.Floor)

	// Uploads from before the cutoff are refused anyway, so their receipts can go.
	return s.Log.remove(src, AllRows, func(e Entry) bool {
		chosen := slices.ContainsFunc(e.Receipts, func(id string) bool { return strings.HasPrefix(id, ClientPrefix) && !next.forgets(id) })
		return !chosen && !next.Retains(e.Rank.Version) && e.Time.Before(next.Cutoff)
	})
}
