// Package manifest holds a table's state, the edits that change it and their
// conflict rules, all as pure values, and their Avro encoding.
//
// It does no I/O. What a state keeps in other files is immutable and reached
// through a [Source], so applying an edit to a state always gives one result.
package manifest

import (
	"cmp"
	"math"
	"slices"
	"time"

	"example.com/grebe/internal/errs"
)

// A Version numbers a table's states from 1, and is never reused.
type Version int64

// A Rank orders writes: the higher one wins a cell.
type Rank struct {
	Version Version `avro:"version"`
	Place   int32   `avro:"place"` // within the version, which several edits may share
}

// lastPlace is where compaction's output ranks within the version that it read.
const lastPlace = math.MaxInt32

// Compare orders ranks from low to high.
func (r Rank) Compare(o Rank) int {
	return cmp.Or(cmp.Compare(r.Version, o.Version), cmp.Compare(r.Place, o.Place))
}

// A State is one version of a table. It is never modified once shared, and
// shares its slices with the states before it. The zero State is version 0 of a
// table that does not exist.
type State struct {
	Header   `avro:"header"`
	Version  Version   `avro:"version"`
	Time     time.Time `avro:"time"` // never earlier than the version before
	Contents `avro:"contents"`

	// Nothing below is rewound by a restore.

	// Epoch is the last version that restored, overwrote or dropped the table.
	// Work based on an earlier one is refused.
	Epoch     Version        `avro:"epoch"`
	NextRow   int64          `avro:"next_row"`
	LastField FieldID        `avro:"last_field"`
	Tags      []Tag          `avro:"tags"`
	Forks     []Fork         `avro:"forks"` // oldest first
	Log       Section[Entry] `avro:"log"`
	Retention `avro:"retention"`

	places int32 // ranks handed out while this version is being drafted
}

// Contents is what a reader sees, and what a restore brings back.
type Contents struct {
	// UUID is new with each creation. It is empty while there is no table.
	UUID    string    `avro:"uuid"`
	Rows    int64     `avro:"rows"` // live ones
	Schema  Schema    `avro:"schema"`
	Columns []Column  `avro:"columns"` // parallel to Schema's fields
	Key     []FieldID `avro:"primary_key"`
	Groups  []Group   `avro:"column_groups"`
	Shapes  []Shape   `avro:"shapes"`

	Files   Section[File]     `avro:"files"`
	Writes  Section[Write]    `avro:"writes"`
	Deletes Section[Delta]    `avro:"delta_logs"`
	Keys    Section[KeyTable] `avro:"key_tables"`

	Indexes  []Index          `avro:"indexes"`
	Segments Section[Segment] `avro:"index_segments"`

	// Folded is the floor up to which Writes have been folded.
	Folded Version `avro:"folded"`
}

// A Tag names a version and keeps it from cleanup.
type Tag struct {
	Name    string  `avro:"name"`
	Version Version `avro:"version"`
	// Dropped is the version that dropped the tagged table, if one did. The tag
	// expires with the table's last version.
	Dropped Version `avro:"dropped"`
}

// A Fork is a restore: Version follows on from From, not from the one before it.
type Fork struct {
	Version Version `avro:"version"`
	From    Version `avro:"from"`
}

// ancestor returns the last version that two versions both follow on from.
func (s *State) ancestor(a, b Version) Version {
	a, b = min(a, b), max(a, b)
	for _, fork := range slices.Backward(s.Forks) {
		if a < fork.Version && fork.Version <= b {
			a, b = min(a, fork.From), max(a, fork.From)
		}
	}
	return a
}

// Retention is what cleanup has committed to. It only ever advances.
type Retention struct {
	// Versions below Floor are gone, except those in Kept.
	Floor Version   `avro:"floor"`
	Kept  []Version `avro:"kept"`
	// Files staged before Cutoff may be gone, unless a version refers to them.
	Cutoff time.Time `avro:"cutoff"`
}

// Exists reports whether there is a table at this version.
func (c *Contents) Exists() bool { return c.UUID != "" }

// Retains reports whether cleanup has spared version v.
func (r Retention) Retains(v Version) bool { return v >= r.Floor || slices.Contains(r.Kept, v) }

// CheckStaged refuses files begun at a time, if one is given, that may be gone.
func (r Retention) CheckStaged(began time.Time) error {
	if !began.IsZero() && began.Before(r.Cutoff) {
		return errs.Conflict("cleanup has discarded files staged before %s, and this write began at %s: write it again",
			r.Cutoff.Format(time.RFC3339Nano), began.Format(time.RFC3339Nano))
	}
	return nil
}

// Retained lists the versions that can be read, oldest first.
func (s *State) Retained() []Version {
	versions := slices.Clone(s.Kept)
	for v := max(s.Floor, 1); v <= s.Version; v++ {
		versions = append(versions, v)
	}
	return versions
}

// CheckVersion returns an error naming the cause unless v can be read.
func (s *State) CheckVersion(v Version) error {
	switch {
	case v < 1 || v > s.Version:
		return errs.NotFound("version %d does not exist: the latest is %d", v, s.Version)
	case !s.Retains(v):
		return errs.NotFound("version %d has expired: cleanup keeps versions from %d on, and tagged ones", v, s.Floor)
	}
	return nil
}

// Tagged returns the version that a tag names.
func (s *State) Tagged(name string) (Version, error) {
	for _, t := range s.Tags {
		if t.Name == name {
			return t.Version, nil
		}
	}
	return 0, errs.NotFound("no version is tagged %q", name)
}

// Next returns a draft of the following version, for edits to be applied to.
func (s *State) Next(now time.Time) *State {
	next := *s
	next.Header, next.places = currentHeader, 0
	next.Version++
	if now = now.UTC().Truncate(time.Microsecond); now.After(next.Time) {
		next.Time = now
	}
	return &next
}

func (s *State) nextRank() Rank {
	s.places++
	return Rank{s.Version, s.places}
}

// checkBase refuses work that began at version base if the table it saw is gone.
func (s *State) checkBase(base Version) error {
	if base < s.Epoch {
		return errs.Conflict("the table was restored, overwritten or dropped in version %d, after version %d that this work is based on",
			s.Epoch, base)
	}
	return nil
}

// appended is append that never writes into an array shared with another state.
func appended[T any](list []T, items ...T) []T { return append(slices.Clip(list), items...) }

// without is slices.DeleteFunc that leaves list alone.
func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}
