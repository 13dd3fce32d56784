// Package resolve turns what a client asked for into an edit of one state: keys
// and filters become row IDs, and uploads are fitted around newer writes.
//
// Each resolver does its heavy work once, against the latest version, before it
// joins the commit queue. There it looks only at what has happened since.
package resolve

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Put resolves uploads of one mode.
type Put struct {
	manifest.Put
	// KeepNewer leaves out the cells that were written after an upload read them.
	KeepNewer bool
	// Create refuses a table that exists.
	Create bool
	// Unchanged, if set, refuses a table whose rows or columns differ from that state's.
	Unchanged *manifest.State

	base    packed.View
	upserts []*upsert
}

// Prepare does the work that depends on the size of the uploads.
func (p *Put) Prepare(ctx context.Context, head packed.View) error {
	p.base, p.upserts = head, nil
	if err := p.checkAbsent(head.State); err != nil {
		return err
	}
	var previews []packed.View
	for _, u := range p.Uploads {
		if err := head.State.CheckUpload(u); err != nil {
			return err
		}
		if len(u.Key) > 0 {
			previews = append(previews, preview(head.Table, u))
		}
	}
	if len(previews) > 1 { // Each was checked alone when it was staged.
		if err := keys.CheckDistinct(ctx, previews...); err != nil {
			return err
		}
	}
	for _, u := range p.Uploads {
		if u.Mode == manifest.Upsert {
			resolved, err := newUpsert(ctx, head, u, p)
			if err != nil {
				return err
			}
			p.upserts = append(p.upserts, resolved)
		} else if err := checkKeysFree(ctx, head, manifest.AllRows, u); err != nil {
			return err
		}
	}
	return nil
}

// Edit returns the edit for a draft that follows the state it was prepared for.
func (p *Put) Edit(ctx context.Context, draft *manifest.State) (manifest.Edit, error) {
	if err := p.checkAbsent(draft); err != nil {
		return nil, err
	}
	v, edit := packed.View{Table: p.base.Table, State: draft}, p.Put
	if p.Unchanged != nil {
		if err := draft.CheckUnchanged(v.Table.Source(ctx), p.Unchanged); err != nil {
			return nil, err
		}
	}
	edit.Uploads = slices.Clone(p.Uploads)
	for i, u := range edit.Uploads {
		err := draft.CheckUpload(u)
		if err != nil {
			return nil, err
		}
		if u.Mode == manifest.Upsert {
			u, err = p.upserts[i].at(ctx, v)
		} else {
			err = checkKeysFree(ctx, v, rowsSince(p.base.State, draft), u)
		}
		if err == nil && p.KeepNewer {
			u, err = withoutCollisions(ctx, v, u)
		}
		if err != nil {
			return nil, err
		}
		edit.Uploads[i] = u
	}
	var err error
	if first := p.Uploads[0]; len(first.Keys) > 0 && first.Mode != manifest.Overwrite {
		edit.Keys, err = keys.Tidy(ctx, v, first.ID)
	}
	return edit, err
}

func (p *Put) checkAbsent(s *manifest.State) error {
	if p.Create && s.Exists() {
		return errs.Exists("table %q already exists", p.base.Table.Name)
	}
	return nil
}

func rowsSince(before, after *manifest.State) manifest.Range {
	return manifest.Range{Start: before.NextRow, End: after.NextRow}
}

func preview(t *chain.Table, u *manifest.Upload) packed.View {
	return packed.View{Table: t, State: u.Preview()}
}

var wholeTable = []manifest.Range{manifest.AllRows}

// eachMatch looks up an upload's keys among a range of the table's rows.
func eachMatch(ctx context.Context, v packed.View, in manifest.Range, u *manifest.Upload, visit func(ids []int64, key []arrow.Array) error) error {
	if len(u.Key) == 0 || in.Len() == 0 || v.State.Keys.Len() == 0 {
		return nil
	}
	return keys.Each(ctx, preview(v.Table, u), packed.Scan{Ranges: wholeTable}, func(sent []keys.Key, columns []arrow.Array) error {
		ids, err := keys.Find(ctx, v, in, sent)
		if err != nil {
			return err
		}
		return visit(ids, columns)
	})
}

func checkKeysFree(ctx context.Context, v packed.View, in manifest.Range, u *manifest.Upload) error {
	if u.Mode != manifest.Append {
		return nil
	}
	return eachMatch(ctx, v, in, u, func(ids []int64, key []arrow.Array) error {
		if i := slices.IndexFunc(ids, found); i >= 0 {
			return errs.Exists("primary key %s is already in the table, as row %d: mode \"upsert\" updates rows",
				keys.Describe(key, u.Preview().Names(u.Key), i), ids[i])
		}
		return nil
	})
}

func found(id int64) bool { return id != keys.Missing }
