package manifest

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/pandas"
)

// Alter changes columns without touching data. Its parts apply in the order of
// its fields, and Widen and Move go by the new names.
type Alter struct {
	Drop   []string
	Rename map[string]string
	Add    []NewColumn
	Widen  map[string]arrow.DataType
	// Move sends future writes of columns to a group; compaction moves the rest.
	// If the group exists, it takes the format given here.
	Move map[string]Group
}

func (a Alter) apply(s *State, src Source, e *Entry) error {
	if err := s.checkExists(); err != nil {
		return err
	}
	before := s.Contents
	for _, step := range []func(*State, *[]string) error{a.drop, a.rename, a.add, a.widen, a.move} {
		if err := step(s, &e.Columns); err != nil {
			return err
		}
	}
	if len(s.Columns) == 0 {
		return errs.Invalid("a table needs at least one column: drop the table instead")
	}
	s.dropEmptyGroups()
	s.Schema = NewSchema(s.fields(), pandas.Edit(before.Schema.Metadata(), func(name string) string {
		if was := before.Find(name); was >= 0 {
			if at := s.Index(before.Columns[was].ID); at >= 0 && arrow.TypeEqual(s.Schema.Field(at).Type, before.Schema.Field(was).Type) {
				return s.Schema.Field(at).Name
			}
		}
		return ""
	}))
	sameGroup := func(a, b Column) bool { return a.ID == b.ID && a.Group == b.Group }
	if s.Schema.Equal(before.Schema.Schema) && slices.Equal(s.Groups, before.Groups) &&
		slices.EqualFunc(s.Columns, before.Columns, sameGroup) {
		return ErrNoChange
	}
	e.Operation, e.Detail, e.Columns = "alter", strings.Join(e.Columns, ", "), nil
	return s.fitIndexes(src, &before)
}

func (a Alter) drop(s *State, done *[]string) error {
	for _, name := range a.Drop {
		at, err := s.Lookup(name)
		if err != nil {
			return err
		}
		if slices.Contains(s.Key, s.Columns[at].ID) {
			return errs.Invalid("column %q is part of the primary key, and cannot be dropped", name)
		}
		s.Columns = slices.Delete(slices.Clone(s.Columns), at, at+1)
		if err := s.setFields(slices.Delete(s.fields(), at, at+1)); err != nil {
			return err
		}
		*done = append(*done, "drop "+name)
	}
	return nil
}

// eachColumn visits the columns that a map names, in the table's order.
func eachColumn[V any](s *State, byName map[string]V, visit func(at int, name string, v V) error) error {
	var found []int
	for name := range byName {
		at, err := s.Lookup(name)
		if err != nil {
			return err
		}
		found = append(found, at)
	}
	slices.Sort(found)
	for _, at := range found {
		name := s.Schema.Field(at).Name
		if err := visit(at, name, byName[name]); err != nil {
			return err
		}
	}
	return nil
}

func (a Alter) rename(s *State, done *[]string) error {
	fields := s.fields()
	err := eachColumn(s, a.Rename, func(at int, name, to string) error {
		fields[at].Name = to
		*done = append(*done, fmt.Sprintf("rename %s to %s", name, to))
		return nil
	})
	if err != nil {
		return err
	}
	return s.setFields(fields)
}

func (a Alter) add(s *State, done *[]string) error {
	for _, c := range a.Add {
		if s.Find(c.Field.Name) >= 0 {
			return errs.Invalid("column %q already exists", c.Field.Name)
		}
		*done = append(*done, "add "+c.Field.Name)
	}
	return s.addColumns(a.Add)
}

func (a Alter) widen(s *State, done *[]string) error {
	fields := s.fields()
	err := eachColumn(s, a.Widen, func(at int, name string, to arrow.DataType) error {
		if !Widens(fields[at].Type, to) {
			return errs.Invalid("column %q cannot go from %s to %s without loss or a rewrite: backfill a new column instead",
				name, fields[at].Type, to)
		}
		fields[at].Type = to
		*done = append(*done, fmt.Sprintf("widen %s to %s", name, to))
		return nil
	})
	if err != nil {
		return err
	}
	return s.setFields(fields)
}

func (a Alter) move(s *State, done *[]string) error {
	s.Columns, s.Groups = slices.Clone(s.Columns), slices.Clone(s.Groups)
	return eachColumn(s, a.Move, func(at int, name string, to Group) error {
		if i := slices.IndexFunc(s.Groups, func(g Group) bool { return g.Name == to.Name }); i >= 0 {
			s.Groups[i] = to
		} else {
			s.Groups = append(s.Groups, to)
		}
		s.Columns[at].Group = to.Name
		*done = append(*done, fmt.Sprintf("move %s to %s (%s)", name, to.Name, to.Format))
		return nil
	})
}

// SetTag names a version, or with version zero removes the name.
type SetTag struct {
	Name    string
	Version Version
	// Replace lets a tag that exists move.
	Replace bool
}

func (t SetTag) apply(s *State, _ Source, e *Entry) error {
	first, _ := utf8.DecodeRuneInString(t.Name)
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	if !unicode.IsLetter(first) || strings.ContainsFunc(t.Name, odd) || len(t.Name) > 128 || t.Name == "latest" {
		return errs.Invalid("tag %q must start with a letter, have at most 128 letters, digits, '.', '_' and '-', and not be \"latest\"", t.Name)
	}
	current, missing := s.Tagged(t.Name)
	s.Tags = without(s.Tags, func(tag Tag) bool { return tag.Name == t.Name })
	switch {
	case t.Version == 0:
		e.Operation, e.Detail = "untag", t.Name
		return missing
	case current == t.Version:
		return ErrNoChange
	case missing == nil && !t.Replace:
		return errs.Conflict("tag %q already names version %d: set replace to move it", t.Name, current)
	}
	s.Tags = append(s.Tags, Tag{Name: t.Name, Version: t.Version})
	e.Operation, e.Detail = "tag", fmt.Sprintf("%s is version %d", t.Name, t.Version)
	return s.CheckVersion(t.Version)
}

// Restore brings back an earlier version's contents.
type Restore struct{ From *State }

func (r Restore) apply(s *State, _ Source, e *Entry) error {
	if err := s.CheckVersion(r.From.Version); err != nil {
		return err
	}
	s.Epoch, s.Contents = s.Version, r.From.Contents
	s.Forks = appended(s.Forks, Fork{s.Version, r.From.Version})
	s.bury(Range{r.From.NextRow, s.NextRow})
	s.Tags = slices.Clone(s.Tags)
	for i, t := range s.Tags {
		if t.Dropped > r.From.Version {
			s.Tags[i].Dropped = 0
		}
	}
	e.Operation, e.Rows, e.Detail = "restore", s.Rows, fmt.Sprintf("back to version %d", r.From.Version)
	return nil
}

// Drop removes the table. A restore brings it back until cleanup expires it.
type Drop struct{}

func (Drop) apply(s *State, _ Source, e *Entry) error {
	if err := s.checkExists(); err != nil {
		return err
	}
	e.Operation, e.Rows = "drop", s.Rows
	s.clear(true)
	s.Tags = slices.Clone(s.Tags)
	for i, t := range s.Tags {
		if t.Dropped == 0 {
			s.Tags[i].Dropped = s.Version
		}
	}
	return nil
}

// Delete removes rows. Those that are already gone do not count.
type Delete struct {
	Base Version // where the rows were found
	Rows RowSet
}

func (d Delete) apply(s *State, src Source, e *Entry) error {
	if err := s.checkBase(d.Base); err != nil {
		return err
	}
	live, err := s.Live(src, d.Rows.Range)
	if err != nil {
		return err
	}
	if live, err = d.Rows.Within(src, live); err != nil {
		return err
	}
	e.Operation, e.Rows = "delete", int64(live.GetCardinality())
	if e.Rows == 0 {
		return ErrNoChange
	}
	s.Rows -= e.Rows
	s.Deletes.add(Delta{s.Version, d.Rows})
	return nil
}
