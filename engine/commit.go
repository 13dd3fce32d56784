package engine

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/resolve"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Result says which version has a change, and how many rows it concerned.
type Result struct {
	Version Version `json:"version"`
	Rows    int64   `json:"rows"`
}

func resultOf(e manifest.Entry, err error) (Result, error) {
	if err != nil {
		return Result{}, err
	}
	return Result{e.Rank.Version, e.Rows}, nil
}

// OnConflict says what to do about cells that were written after an upload read them.
type OnConflict string

// The choices. The zero value is Refuse.
const (
	Refuse         OnConflict = "fail"
	KeepNewer      OnConflict = "keep_newer"
	OverwriteNewer OnConflict = "overwrite"
)

// CommitOptions say how to commit.
type CommitOptions struct {
	// ID, if set, makes repeats of the commit have one effect.
	ID         string
	OnConflict OnConflict
	// MixProducers lets a vector column end up with the values of two producers.
	MixProducers bool
	// Create refuses the commit if the table exists.
	Create bool
	// Unchanged, if set, refuses the commit if the rows or columns have changed since
	// that snapshot, as an overwrite that was computed from them should.
	Unchanged *Snapshot
	// Discard deletes the files of a Writer whose commit is refused, instead of staging them.
	Discard bool
}

// Check refuses options that make no sense.
func (o CommitOptions) Check() error {
	if !slices.Contains([]OnConflict{"", Refuse, KeepNewer, OverwriteNewer}, o.OnConflict) {
		return errs.Invalid("on_conflict is %q, but must be %q, %q or %q", o.OnConflict, Refuse, KeepNewer, OverwriteNewer)
	}
	return stage.CheckID(o.ID)
}

// Commit publishes staged uploads of one mode as one version. An upload is used
// once: committing it again returns the first result. A refused one stays staged.
func (t *Table) Commit(ctx context.Context, ids []string, o CommitOptions) (Result, error) {
	if len(ids) == 0 {
		return Result{}, errs.Invalid("there are no uploads to commit")
	}
	uploads := make([]*manifest.Upload, len(ids))
	var loads errgroup.Group
	loads.SetLimit(64)
	for i, id := range ids {
		loads.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "reading an upload")
			if uploads[i], err = t.chain.Upload(ctx, id); uploads[i] == nil {
				uploads[i] = &manifest.Upload{ID: id} // It may have been committed.
			}
			return err
		})
	}
	if err := loads.Wait(); err != nil {
		return Result{}, err
	}
	// Attempts of one request count once, like an upload that is listed twice.
	seen := map[string]bool{}
	uploads = slices.DeleteFunc(uploads, func(u *manifest.Upload) bool {
		receipts := u.Receipts()
		key := receipts[len(receipts)-1]
		defer func() { seen[key] = true }()
		return seen[key]
	})
	entry, err := t.commitUploads(ctx, chain.Change{Digest: digest("commit"), Uploads: uploads, Repeatable: true}, o)
	_ = t.chain.Wave(len(uploads), func(i int) error {
		if u := uploads[i]; err == nil && u.Mode != "" && slices.Contains(entry.Receipts, u.ID) {
			// The log now answers for it; if this fails, cleanup will do it.
			_ = t.chain.ForgetUpload(ctx, u.ID)
		}
		return nil
	})
	return resultOf(entry, err)
}

// commitUploads completes a change that has its uploads and digest, and commits it.
func (t *Table) commitUploads(ctx context.Context, change chain.Change, o CommitOptions) (manifest.Entry, error) {
	uploads, staged := change.Uploads, change.Repeatable
	if err := o.Check(); err != nil {
		return manifest.Entry{}, err
	}
	put := &resolve.Put{
		Put:       manifest.Put{Uploads: uploads, Force: o.OnConflict == OverwriteNewer, MixProducers: o.MixProducers},
		KeepNewer: o.OnConflict == KeepNewer, Create: o.Create,
	}
	if o.Unchanged != nil {
		put.Unchanged = o.Unchanged.view.State
	}
	first := uploads[0]
	change.ID, change.Staged, change.Edit = o.ID, first.Started, put.Edit
	return t.commit(ctx, change, func(head packed.View, change *chain.Change) error {
		for _, u := range uploads {
			switch born, _ := chain.Born(u.ID); {
			case staged && born.Before(head.State.Cutoff):
				return errs.UnknownOutcome("upload %s has been discarded by cleanup, and the history is too old to tell whether it was committed first", u.ID)
			case u.Mode == "":
				return errs.NotFound("table %q has no upload %s", t.Name(), u.ID)
			case u.Mode != first.Mode || u.ReplaceSchema != first.ReplaceSchema:
				return errs.Invalid("uploads %s and %s differ in mode or replace_schema, and cannot share a commit", first.ID, u.ID)
			case u.Started.Before(change.Staged):
				change.Staged = u.Started
			}
		}
		return put.Prepare(ctx, head)
	})
}

// commit runs prepare on the latest state and then commits, unless the change is
// a repeat, for which prepare might no longer succeed.
func (t *Table) commit(ctx context.Context, change chain.Change, prepare func(packed.View, *chain.Change) error) (manifest.Entry, error) {
	if err := stage.CheckID(change.ID); err != nil {
		return manifest.Entry{}, err
	}
	check := func(head *manifest.State) (*manifest.Entry, error) {
		entry, err := change.Done(t.chain.Source(ctx), head)
		if entry == nil && err == nil {
			err = prepare(packed.View{Table: t.chain, State: head}, &change)
		}
		return entry, err
	}
	// A write has seen the latest state when it began, and its edit is fitted to
	// what came since. Only a refusal needs a second look.
	if recent := t.chain.Recent(); recent != nil && len(change.Uploads) > 0 && !change.Repeatable {
		if entry, err := check(recent); entry == nil && err == nil {
			return t.chain.Commit(ctx, change)
		}
	}
	head, err := t.chain.Head(ctx)
	if err != nil {
		return manifest.Entry{}, err
	}
	if entry, err := check(head); entry != nil {
		return *entry, nil
	} else if err != nil {
		return manifest.Entry{}, t.chain.ExplainWrite(ctx, head.Version, change.Staged, err)
	}
	return t.chain.Commit(ctx, change)
}

// digest sums up a request, well enough to notice an ID that is used twice by mistake.
func digest(parts ...any) uint32 { return checksum.Of(fmt.Appendln(nil, parts...)) }
