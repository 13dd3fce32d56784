package sql

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine"
	"example.com/grebe/internal/expr/like"
	"example.com/grebe/internal/sql/statement"
)

// The kinds of [Listing]. A tagged version is a view, since it cannot be written.
const (
	TableKind = "TABLE"
	ViewKind  = "VIEW"
)

// A Listing is a name that a query can read.
type Listing struct{ Schema, Name, Kind string }

// Matcher returns a test for a LIKE pattern. Nil matches all.
func Matcher(pattern *string) func(string) bool {
	if pattern == nil {
		return func(string) bool { return true }
	}
	compiled, err := like.Compile(*pattern, '\\', false)
	if err != nil { // Clients pass names as they are, whatever is in them.
		return func(name string) bool { return name == *pattern }
	}
	return compiled.Match
}

// List returns the tables that the caller may read, and their tags, where they match
// LIKE patterns. A pattern that spells out any other version gets that too.
func (s *Session) List(ctx context.Context, schemaPattern, namePattern *string) ([]Listing, error) {
	matches := Matcher(namePattern)
	spelled := "%"
	if namePattern != nil {
		spelled = *namePattern
	}
	stem, _, _ := strings.Cut(spelled, "@")
	stemMatches := Matcher(&stem)
	names, err := s.names(ctx, func(name string) bool { return strings.Contains(stem, "%") || stemMatches(name) })
	if err != nil {
		return nil, err
	}
	var found []Listing
	for _, name := range names {
		t, err := s.open(ctx, statement.Name{name})
		if missing(err) || errors.Is(err, engine.ErrCorrupt) || errors.Is(err, engine.ErrUnsupported) {
			continue // One damaged table must not hide the others.
		} else if err != nil {
			return nil, err
		}
		found = append(found, Listing{Name: name, Kind: TableKind})
		for _, tag := range t.Tags() {
			found = append(found, Listing{Name: name + "@" + tag, Kind: ViewKind})
		}
	}
	if exact := (Listing{Name: strings.ReplaceAll(spelled, `\`, ""), Kind: ViewKind}); stem != spelled && !slices.Contains(found, exact) {
		if _, err := s.open(ctx, statement.Name{exact.Name}); err == nil {
			found = append(found, exact)
		}
	}
	slices.SortFunc(found, func(a, b Listing) int { return cmp.Compare(a.Name, b.Name) })
	var listings []Listing
	for _, schema := range Schemas(schemaPattern) {
		for _, l := range found {
			if l.Schema = schema; matches(l.Name) {
				listings = append(listings, l)
			}
		}
	}
	return listings, nil
}

// Schemas returns the schemas that match a LIKE pattern.
func Schemas(pattern *string) []string {
	matches := Matcher(pattern)
	return slices.DeleteFunc([]string{MainSchema, RowIDSchema}, func(name string) bool { return !matches(name) })
}

// Columns returns what "SELECT *" gives of a table, and its primary key.
func (s *Session) Columns(ctx context.Context, name statement.Name) (columns, key []arrow.Field, _ error) {
	t, err := s.open(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	return t.columns(), t.Key(), nil
}

func (s *Session) showTables(ctx context.Context) (*Plan, error) {
	listings, err := s.List(ctx, new(MainSchema), nil)
	var names []string
	for _, l := range listings {
		if l.Kind == TableKind {
			names = append(names, l.Name)
		}
	}
	clear(s.opened) // A listing is of no one version.
	return texts([]string{"name"}, names), err
}
