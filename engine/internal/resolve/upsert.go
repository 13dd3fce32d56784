package resolve

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// An upsert is staged like an append. Resolving it binds its files twice: to the
// rows whose keys exist, and to new rows for the rest.
type upsert struct {
	view   packed.View
	staged *manifest.Upload
	put    *Put
	// ids has, for each staged row, the row that has its key, if one does.
	ids     []int64
	matched *manifest.Bitmap
	// changes has, for each staged column but the key's, the rows whose values differ.
	changes []*manifest.Bitmap
	upload  *manifest.Upload
}

func newUpsert(ctx context.Context, v packed.View, staged *manifest.Upload, put *Put) (*upsert, error) {
	u := &upsert{view: v, staged: staged, upload: staged, put: put}
	err := eachMatch(ctx, v, manifest.AllRows, staged, func(ids []int64, _ []arrow.Array) error {
		u.ids = append(u.ids, ids...)
		return nil
	})
	if err == nil && !staged.Blind && !put.Force {
		err = u.matchDeleted(ctx)
	}
	if u.matched = packed.BitmapOf(slices.DeleteFunc(slices.Clone(u.ids), func(id int64) bool { return !found(id) })); err != nil || u.matched.IsEmpty() {
		return u, err
	}
	resolved := *staged
	u.upload, resolved.Added, resolved.Keys = &resolved, manifest.Cells{}, nil
	resolved.NewRows -= int64(u.matched.GetCardinality())
	return u, v.Table.WithSidecar(ctx, chain.StatsDir, staged.ID, func(sink manifest.Sink) error {
		if err := u.markUpdated(ctx, sink); err != nil {
			return err
		}
		return u.bind(ctx, sink)
	})
}

// matchDeleted keeps an upsert from bringing back rows that were deleted after it
// read them. It refuses, or to keep what is newer, sends their values to the
// deleted rows.
func (u *upsert) matchDeleted(ctx context.Context) error {
	t, base := u.view.Table, u.staged.Base
	deleted, err := u.view.State.Deleted(t.Source(ctx), manifest.Extent{Range: manifest.AllRows, Version: base})
	if err != nil || deleted.IsEmpty() {
		return err
	}
	read, err := t.At(ctx, u.view.State, base)
	if err != nil {
		return err
	}
	if u.ids == nil { // No key table is left to look in.
		u.ids = slices.Repeat([]int64{keys.Missing}, int(u.staged.NewRows))
	}
	now := u.ids
	return eachMatch(ctx, packed.View{Table: t, State: read}, manifest.AllRows, u.staged, func(then []int64, key []arrow.Array) error {
		for i, id := range then {
			if !found(id) || found(now[i]) {
				continue
			}
			if now[i] = id; !u.put.KeepNewer {
				return errs.Conflict("someone else deleted the row with %s after version %d was read: commit again with on_conflict \"keep_newer\" or \"overwrite\"",
					keys.Describe(key, read.Names(read.Key), i), base)
			}
		}
		now = now[len(then):]
		return nil
	})
}

// at returns the upload for a later state.
func (u *upsert) at(ctx context.Context, v packed.View) (*manifest.Upload, error) {
	src, since := v.Table.Source(ctx), manifest.Extent{Range: manifest.HullOf(u.matched), Version: u.view.State.Version}
	fields := v.State.FieldsOf(u.staged)
	written, err := v.State.WrittenSince(src, since, fields...)
	if err != nil {
		return nil, err
	}
	deleted, err := v.State.Deleted(src, since)
	if err != nil {
		return nil, err
	}
	outdated := written.Intersects(u.matched) || deleted.Intersects(u.matched) || !slices.Equal(fields, u.view.State.FieldsOf(u.staged))
	err = eachMatch(ctx, v, rowsSince(u.view.State, v.State), u.staged, func(ids []int64, _ []arrow.Array) error {
		outdated = outdated || slices.ContainsFunc(ids, found)
		return nil
	})
	if err == nil && outdated {
		u, err = newUpsert(ctx, v, u.staged, u.put)
	}
	if err != nil {
		return nil, err
	}
	return u.upload, nil
}

// markUpdated marks the cells whose values change, so that the others stale
// nothing. A column with lineage is marked throughout: its producer vouches anew
// even for values that came out the same.
func (u *upsert) markUpdated(ctx context.Context, sink manifest.Sink) (err error) {
	var positions, ids []int64
	for position, id := range u.ids {
		if found(id) {
			positions, ids = append(positions, int64(position)), append(ids, id)
		}
	}
	changes := make([]*manifest.Bitmap, len(u.staged.Columns))
	u.changes = changes
	var work errgroup.Group
	work.SetLimit(max(runtime.GOMAXPROCS(0), 8))
	sent := preview(u.view.Table, u.staged)
	for i, c := range u.staged.Columns {
		switch at := u.view.State.Resolve(c.ColumnRef); {
		case slices.Contains(u.staged.Key, manifest.FieldID(i+1)):
		case at < 0:
			changes[i] = u.matched
		default:
			work.Go(func() (err error) {
				defer errs.Recover(&err, fmt.Errorf, "comparing values")
				changes[i], err = differing(ctx, side{sent, sent.Column(i).AsPlain(), positions}, side{u.view, u.view.Column(at).AsPlain(), ids})
				return err
			})
		}
	}
	if err := work.Wait(); err != nil {
		return err
	}
	var marks stage.Marks
	for i, c := range u.staged.Columns {
		number, changed := manifest.FieldID(i+1), changes[i]
		if changed == nil {
			continue
		}
		marks.Add(number, changed, false)
		if c.Producer != "" || len(c.Inputs) > 0 {
			marks.Add(number, roaring64.AndNot(u.matched, changed), true)
		}
	}
	u.upload.Updated.Marks, err = marks.Store(sink)
	return err
}

// bind binds the staged files to the rows that exist and to the new ones.
func (u *upsert) bind(ctx context.Context, sink manifest.Sink) (err error) {
	// fresh numbers the staged rows that are new.
	fresh, positions := make([]int64, len(u.ids)), []int64{}
	for position, id := range u.ids {
		if fresh[position] = packed.Unbound; !found(id) {
			fresh[position], positions = int64(len(positions)), append(positions, int64(position))
		}
	}
	for _, batch := range u.staged.Added.Batches {
		updated, err := rebind(sink, []manifest.Batch{batch}, u.changedIn(batch.Shape))
		if err != nil {
			return err
		}
		u.upload.Updated.Batches = append(u.upload.Updated.Batches, updated...)
	}
	if u.upload.Added.Batches, err = rebind(sink, u.staged.Added.Batches, fresh); err != nil {
		return err
	}
	var marks stage.Marks
	for _, m := range u.staged.Added.Marks {
		staged, err := m.Rows.Load(u.view.Table.Source(ctx))
		if err != nil {
			return err
		}
		rows := new(manifest.Bitmap)
		for number, position := range positions {
			if staged.Contains(uint64(position)) {
				rows.AddInt(number)
			}
		}
		for _, column := range m.Columns {
			marks.Add(column, rows, false)
		}
	}
	if u.upload.Added.Marks, err = marks.Store(sink); err != nil {
		return err
	}
	builder := keys.Builder{Sink: sink}
	err = keys.Each(ctx, preview(u.view.Table, u.staged), packed.Scan{Take: positions}, func(k []keys.Key, _ []arrow.Array) error {
		return builder.Add(k...)
	})
	if err == nil {
		err = builder.Flush()
	}
	u.upload.Keys = builder.Tables
	return err
}

// changedIn returns ids, less the rows in which a group's values are all as they
// were. Rows are often sent whole, and a new caption should leave the vectors be.
func (u *upsert) changedIn(shape manifest.Shape) []int64 {
	changed, ids := new(manifest.Bitmap), slices.Clone(u.ids)
	for _, number := range shape.Fields {
		if rows := u.changes[number-1]; rows != nil {
			changed.Or(rows)
		}
	}
	for i, id := range ids {
		if found(id) && !changed.Contains(uint64(id)) {
			ids[i] = packed.Unbound
		}
	}
	return ids
}

// rebind binds files that hold consecutive staged rows to those rows' ids.
func rebind(sink manifest.Sink, batches []manifest.Batch, ids []int64) ([]manifest.Batch, error) {
	rebound := make([]manifest.Batch, len(batches))
	for i, batch := range batches {
		rebound[i].Shape = batch.Shape
		for _, f := range batch.Files {
			if own := ids[f.Rows.Start:f.Rows.End]; slices.ContainsFunc(own, found) {
				if err := packed.Bind(&f, sink, own); err != nil {
					return nil, err
				}
				rebound[i].Files = append(rebound[i].Files, f)
			}
		}
	}
	return rebound, nil
}
