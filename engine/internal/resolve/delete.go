package resolve

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/manifest"
)

// A Finder returns the chosen rows of a view. If among is not nil it need only
// look at those, which are live.
type Finder func(ctx context.Context, v packed.View, among *manifest.Bitmap) (*manifest.Bitmap, error)

// A Delete resolves a choice of rows, by key or filter, to row IDs.
type Delete struct {
	Find Finder
	// Fields are those that the choice depends on, and that can change.
	Fields []manifest.FieldID
	// ID dates the files that the delete writes.
	ID string

	base packed.View
	rows *manifest.Bitmap
	edit manifest.Delete
}

// Prepare finds the rows in the latest version.
func (d *Delete) Prepare(ctx context.Context, head packed.View) (err error) {
	d.base = head
	if d.rows, err = d.Find(ctx, head, nil); err != nil {
		return err
	}
	d.edit, err = d.store(ctx, d.rows)
	return err
}

// Found returns the rows that Prepare found.
func (d *Delete) Found() manifest.RowSet { return d.edit.Rows }

func (d *Delete) store(ctx context.Context, rows *manifest.Bitmap) (manifest.Delete, error) {
	edit := manifest.Delete{Base: d.base.State.Version}
	err := d.base.Table.WithSidecar(ctx, chain.DeltaDir, d.ID, func(sink manifest.Sink) (err error) {
		edit.Rows, err = manifest.NewDeletion(sink, rows)
		return err
	})
	return edit, err
}

// Edit looks again at the rows that were added or changed since, so the delete
// acts on the very state that it is applied to.
func (d *Delete) Edit(ctx context.Context, draft *manifest.State) (manifest.Edit, error) {
	if draft.Epoch > d.base.State.Version {
		return d.edit, nil // It will be refused.
	}
	v, since := packed.View{Table: d.base.Table, State: draft}, manifest.Extent{Range: manifest.AllRows, Version: d.base.State.Version}
	news, err := draft.WrittenSince(v.Table.Source(ctx), since, d.Fields...)
	if err != nil {
		return nil, err
	}
	// Even with no rows to look at, Find must see that its columns are still there.
	if news.Or(rowsSince(d.base.State, draft).Bitmap()); news.IsEmpty() && len(d.Fields) == 0 {
		return d.edit, nil
	}
	deleted, err := v.Deleted(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := d.Find(ctx, v, roaring64.AndNot(news, deleted))
	if err != nil {
		return nil, err
	}
	if rows.Or(roaring64.AndNot(d.rows, news)); rows.Equals(d.rows) {
		return d.edit, nil
	}
	return d.store(ctx, rows)
}
