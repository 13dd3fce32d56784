package stage

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Layout chooses the ColumnGroups of new columns. Scalars and text that arrive
// together share a Parquet group, and each vector column gets a Vortex group, so
// that changing one never rewrites the other.
type Layout struct {
	// Table has the groups that exist.
	Table *manifest.Contents
	// Group and Format, if set, override the choice.
	Group, Format string

	scalars string
	chosen  map[string]bool
}

// Place returns the group for a new column.
func (l *Layout) Place(field arrow.Field) (manifest.Group, error) {
	plain, err := cast.Plain(field.Type)
	if err != nil {
		return manifest.Group{}, fmt.Errorf("column %q: %w", field.Name, err)
	}
	if existing, ok := l.Table.Group(l.Group); ok {
		return existing, nil
	}
	switch {
	case l.Group != "":
		if len(l.Group) > 128 {
			return manifest.Group{}, errs.Invalid("a group's name has at most 128 bytes")
		}
		l.Format = cmp.Or(l.Format, defaultFormat(plain))
		return manifest.Group{Name: l.Group, Format: l.Format}, nil
	case manifest.IsVector(plain):
		return manifest.Group{Name: l.unused(field.Name), Format: cmp.Or(l.Format, defaultFormat(plain))}, nil
	case l.scalars == "" && !l.Table.Exists():
		l.scalars = l.unused("default")
	case l.scalars == "":
		l.scalars = l.unused(field.Name)
	}
	return manifest.Group{Name: l.scalars, Format: cmp.Or(l.Format, defaultFormat(plain))}, nil
}

func defaultFormat(plain arrow.DataType) string {
	if manifest.IsVector(plain) {
		return "vortex"
	}
	return "parquet"
}

// unused returns a group name like the one given. A renamed column keeps its
// group's name, so a later column of that name needs another.
func (l *Layout) unused(like string) string {
	if l.chosen == nil {
		l.chosen = map[string]bool{}
	}
	name := like
	for n := 2; ; n++ {
		if _, exists := l.Table.Group(name); !exists && !l.chosen[name] {
			l.chosen[name] = true
			return name
		}
		name = fmt.Sprintf("%s_%d", like, n)
	}
}
