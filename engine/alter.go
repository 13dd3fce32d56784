package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// An Alteration changes columns, in the order of its fields, as one version. It
// touches no data.
type Alteration struct {
	Drop   []string
	Rename map[string]string
	// Add adds columns, which are null in the rows that exist.
	Add []arrow.Field
	// Widen gives columns, by their new names, types that hold all their values.
	Widen map[string]arrow.DataType
	// ID, if set, makes repeats have one effect.
	ID string
}

// edit commits an edit that needs no preparation.
func (t *Table) edit(ctx context.Context, id string, sum uint32, edit func(context.Context, *manifest.State) (manifest.Edit, error)) (Result, error) {
	return resultOf(t.commit(ctx, chain.Change{ID: id, Digest: sum, Edit: edit}, func(head packed.View, _ *chain.Change) error {
		if head.State.Version == 0 {
			return errs.NotFound("table %q does not exist", t.Name())
		}
		return nil
	}))
}

// Alter adds, drops, renames and widens columns.
func (t *Table) Alter(ctx context.Context, a Alteration) (Result, error) {
	if t.transaction != nil {
		return t.transaction.change(ctx, t, a.step)
	}
	return t.edit(ctx, a.ID, digest("alter", a.Drop, a.Rename, a.Add, a.Widen), a.edit)
}

func (a Alteration) edit(_ context.Context, draft *manifest.State) (manifest.Edit, error) {
	edit, layout := manifest.Alter{Drop: a.Drop, Rename: a.Rename, Widen: a.Widen}, stage.Layout{Table: &draft.Contents}
	for _, field := range a.Add {
		group, err := layout.Place(field)
		if err != nil {
			return nil, err
		}
		field.Nullable = true
		edit.Add = append(edit.Add, manifest.NewColumn{Field: field, Group: group})
	}
	for name, to := range a.Widen {
		if _, err := layout.Place(arrow.Field{Name: name, Type: to}); err != nil {
			return nil, err
		}
	}
	return edit, nil
}

// move sends columns to a group, or if none is named gives their groups a format.
func (t *Table) move(ctx context.Context, o CompactOptions) (Result, error) {
	sum := digest("move", o.Columns, o.Group, o.Format)
	return t.edit(ctx, o.ID, sum, func(_ context.Context, draft *manifest.State) (manifest.Edit, error) {
		if !draft.Exists() {
			return nil, errs.NotFound("table %q does not exist", t.Name())
		}
		edit, layout := manifest.Alter{Move: map[string]manifest.Group{}}, stage.Layout{Table: &draft.Contents, Format: o.Format}
		for _, name := range o.Columns {
			at, err := draft.Lookup(name)
			if err != nil {
				return nil, err
			}
			layout.Group = cmp.Or(o.Group, draft.Columns[at].Group)
			group, err := layout.Place(draft.Schema.Field(at))
			if err != nil {
				return nil, err
			}
			group.Format = cmp.Or(o.Format, group.Format)
			edit.Move[name] = group
		}
		return edit, t.checkFormats(draft, edit.Move)
	})
}

// checkFormats refuses a move that would put a column in a format that cannot hold it.
func (t *Table) checkFormats(s *manifest.State, moves map[string]manifest.Group) error {
	formats := map[string]string{}
	for _, group := range moves {
		formats[group.Name] = group.Format
	}
	for at, c := range s.Columns {
		column := packed.View{State: s}.Column(at)
		name, changes := formats[cmp.Or(moves[column.Field.Name].Name, c.Group)]
		if !changes {
			continue
		}
		format, err := t.chain.Format(name)
		if err != nil {
			return err
		}
		if err := format.Check(column.Plain); err != nil {
			return fmt.Errorf("column %q: %w", column.Field.Name, err)
		}
	}
	return nil
}

// TagOptions say how to set a tag.
type TagOptions struct {
	// Replace moves a tag that exists.
	Replace bool
	// ID, if set, makes repeats have one effect.
	ID string
}

// Tag names a version, which cleanup then keeps.
func (t *Table) Tag(ctx context.Context, name string, at At, o TagOptions) (Result, error) {
	return t.editAt(ctx, o.ID, digest("tag", name, at), at, func(s *manifest.State) manifest.Edit {
		return manifest.SetTag{Name: name, Version: s.Version, Replace: o.Replace}
	})
}

// Untag removes a tag. If id is set, repeats have one effect.
func (t *Table) Untag(ctx context.Context, name, id string) (Result, error) {
	return t.edit(ctx, id, digest("untag", name), chain.Fixed(manifest.SetTag{Name: name}))
}

// Restore makes an earlier version's rows, columns and write history the latest,
// also of a dropped table. Work based on any version before that is refused. If id
// is set, repeats have one effect.
func (t *Table) Restore(ctx context.Context, at At, id string) (Result, error) {
	return t.editAt(ctx, id, digest("restore", at), at, func(s *manifest.State) manifest.Edit { return manifest.Restore{From: s} })
}

func (t *Table) editAt(ctx context.Context, id string, sum uint32, at At, edit func(*manifest.State) manifest.Edit) (Result, error) {
	return resultOf(t.commit(ctx, chain.Change{ID: id, Digest: sum}, func(_ packed.View, change *chain.Change) error {
		s, err := t.Snapshot(ctx, at)
		if err == nil {
			change.Edit = chain.Fixed(edit(s.view.State))
		}
		return err
	}))
}

// Drop removes the table. Restore brings it back until cleanup expires its
// versions. If id is set, repeats have one effect.
func (t *Table) Drop(ctx context.Context, id string) (Result, error) {
	if t.transaction != nil {
		return t.transaction.change(ctx, t, func(packed.View) (*manifest.Step, error) { return manifest.NewStep(manifest.DropStep), nil })
	}
	return t.edit(ctx, id, digest("drop"), chain.Fixed(manifest.Drop{}))
}
