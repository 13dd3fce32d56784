package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
	"example.com/grebe/manifest"
)

// The names that qualify a table's.
const (
	Catalog    = duck.Catalog
	MainSchema = duck.MainSchema
	// RowIDSchema has the same tables, with _row_id as their first column. It is for
	// clients that learn a table's columns from "SELECT *".
	RowIDSchema = duck.RowIDSchema
)

var rowID = arrow.Field{Name: manifest.RowIDColumn, Type: arrow.PrimitiveTypes.Int64}

// A table is a snapshot as SQL sees it. It is a duck.Table.
type table struct {
	*engine.Snapshot
	name     string
	schema   *arrow.Schema // the row ID, and then the columns in SQL's types
	showsIDs bool
}

func newTable(name string, snapshot *engine.Snapshot) *table {
	fields := append([]arrow.Field{rowID}, snapshot.Schema().Fields()...)
	return &table{Snapshot: snapshot, name: name, schema: shownSchema(fields, nil)}
}

func (t *table) Schema() *arrow.Schema { return t.schema }

// columns returns those that "*" means.
func (t *table) columns() []arrow.Field {
	if t.showsIDs {
		return t.schema.Fields()
	}
	return t.schema.Fields()[1:]
}

// column finds a column as SQL does. No two differ only in case.
func (t *table) column(name string) (arrow.Field, bool) {
	if at := t.schema.FieldIndices(name); at != nil {
		return t.schema.Field(at[0]), true
	}
	for i := range t.schema.NumFields() {
		if field := t.schema.Field(i); syntax.Fold(field.Name) == syntax.Fold(name) {
			return field, true
		}
	}
	return arrow.Field{}, false
}

// stored is column for a statement that writes.
func (t *table) stored(name string) (arrow.Field, error) {
	field, ok := t.column(name)
	if !ok {
		return field, errs.Invalid("table %q has no column %.200q", t.name, name)
	} else if field.Name == rowID.Name {
		return field, errs.Invalid("%s is the table's to assign", rowID.Name)
	}
	return field, nil
}

// stamp returns the schema metadata that tells a client which version it read.
func (t *table) stamp() *arrow.Metadata {
	return new(arrow.NewMetadata([]string{engine.VersionKey, engine.UUIDKey}, []string{strconv.FormatInt(int64(t.Version()), 10), t.UUID()}))
}

// Scan implements duck.Table. It drops the filters that the engine would refuse.
func (t *table) Scan(ctx context.Context, columns, filters []string) (array.RecordReader, error) {
	filters = slices.DeleteFunc(slices.Clone(filters), func(filter string) bool { return !t.accepts(ctx, filter) })
	batches, err := t.Read(ctx, engine.Query{Columns: columns, Filter: strings.Join(filters, " AND "), Rough: true})
	if err != nil {
		return nil, err
	}
	return show(batches, shownSchema(batches.Schema().Fields(), nil), nil), nil
}

func (t *table) accepts(ctx context.Context, filter string) bool {
	_, err := t.ResultSchema(ctx, engine.Query{Columns: []string{}, Filter: filter})
	return err == nil
}

// bare returns a table's name without its catalog and schema.
func bare(name statement.Name) (table string, showsIDs bool, _ error) {
	table = name[len(name)-1]
	switch syntax.Fold(strings.Join(name[:len(name)-1], "\x00")) {
	case "", MainSchema, Catalog, Catalog + "\x00" + MainSchema:
		return table, false, nil
	case RowIDSchema, Catalog + "\x00" + RowIDSchema:
		return table, true, nil
	}
	return "", false, errs.NotFound("there is no schema %.200q: tables are in %s.%s, and a name with a dot in it needs double quotes",
		strings.Join(name[:len(name)-1], "."), Catalog, MainSchema)
}

// versionOf splits "clips@7", "clips@train-v1" or "clips@2027-01-31T12:00:00Z".
func versionOf(name string) (table string, at engine.At, _ error) {
	table, version, pinned := strings.Cut(name, "@")
	if !pinned || version == "latest" {
		return table, at, nil
	} else if n, err := strconv.ParseInt(version, 10, 64); err == nil && n > 0 {
		return table, engine.At{Version: engine.Version(n)}, nil
	} else if at.Time, err = time.Parse(time.RFC3339Nano, version); err == nil {
		return table, at, nil
	} else if version != "" && !strings.ContainsAny(version[:1], "-0123456789") {
		return table, engine.At{Tag: version}, nil
	}
	return "", at, errs.Invalid("in %.200q, what follows @ must be a version from 1 up, a tag, or a time like 2027-01-31T12:00:00Z", name)
}

// editor returns a table by its exact name, if the caller has a right on it. A
// session has no other way to a table.
func (s *Session) editor(right auth.Right, name string) (engine.Editor, error) {
	if err := s.caller.Check(right, name); err != nil {
		return nil, err
	} else if s.transaction != nil {
		return s.transaction.Table(name)
	}
	return s.db.Table(name)
}

// find returns a version of the table that has a name, or else that has it in another case.
func (s *Session) find(ctx context.Context, name string, at engine.At) (*table, error) {
	exactly := func(name string) (*table, error) {
		editor, err := s.editor(auth.Read, name)
		if err != nil {
			return nil, err
		}
		snapshot, err := editor.Snapshot(ctx, at)
		if err != nil {
			return nil, err
		}
		return newTable(name, snapshot), nil
	}
	t, err := exactly(name)
	if !missing(err) && !errors.Is(err, auth.ErrDenied) {
		return t, err
	}
	names, failed := s.names(ctx, func(other string) bool { return syntax.Fold(other) == syntax.Fold(name) })
	switch {
	case failed != nil:
		return nil, failed
	case len(names) == 0 || slices.Contains(names, name):
		return nil, err
	case len(names) > 1:
		return nil, errs.Invalid("%q could be any of the tables %q", name, names)
	}
	return exactly(names[0])
}

// names returns those of the tables that the caller may read which keep accepts.
// One that the transaction has dropped is among them.
func (s *Session) names(ctx context.Context, keep func(string) bool) (names []string, _ error) {
	visible := func(name string) bool { return s.caller.May(auth.Read, name) && keep(name) }
	tables, err := s.db.TablesNamed(ctx, visible)
	for _, t := range tables {
		names = append(names, t.Name())
	}
	if x := s.transaction; x != nil && x.Changes() != "" && visible(x.Changes()) {
		names = append(names, x.Changes())
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// open returns the table that a statement means by a name: one version, however
// often and in whatever case it is named.
func (s *Session) open(ctx context.Context, qualified statement.Name) (*table, error) {
	name, showsIDs, err := bare(qualified)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened[name] == nil {
		t, err := s.load(ctx, name)
		if err != nil {
			return nil, err
		}
		s.opened[name] = t
	}
	shown := *s.opened[name]
	shown.showsIDs = showsIDs
	return &shown, nil
}

func (s *Session) load(ctx context.Context, name string) (*table, error) {
	if pin, ok := s.view.Pins[name]; ok {
		t, err := s.find(ctx, pin.Table, engine.At{Version: pin.Version})
		if err == nil && t.UUID() != pin.UUID {
			return nil, errs.NotFound("table %q is no longer the one that this ticket was made for", pin.Table)
		}
		return t, err
	}
	stem, at, err := versionOf(name)
	if err != nil {
		return nil, err
	}
	t, err := s.find(ctx, stem, at)
	if errors.Is(err, engine.ErrInvalid) && strings.ContainsAny(name, "/*") {
		return nil, fmt.Errorf("SQL reads tables, not files: %w", err)
	} else if err != nil {
		return nil, err
	}
	for other, opened := range s.opened {
		if _, then, _ := versionOf(other); opened.name == t.name && then == at {
			return opened, nil
		}
	}
	return t, nil
}

// target returns the table that a statement writes. If it does not exist, the error
// says so, and the editor is good all the same.
func (s *Session) target(ctx context.Context, right auth.Right, qualified statement.Name) (engine.Editor, *table, error) {
	name, _, err := bare(qualified)
	if err != nil {
		return nil, nil, err
	} else if strings.Contains(name, "@") {
		return nil, nil, errs.Invalid("%.200q is a past version, which cannot be written: leave out the @", name)
	}
	t, absent := s.open(ctx, statement.Name{name})
	if absent == nil {
		name = t.name
	} else if !missing(absent) {
		return nil, nil, absent
	}
	editor, err := s.editor(right, name)
	if err != nil {
		return nil, nil, err
	}
	return editor, t, absent
}
