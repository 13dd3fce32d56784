package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Mode is a way of writing rows.
type Mode = manifest.Mode

// The modes.
const (
	// Append adds rows, and creates the table if need be.
	Append = manifest.Append
	// Backfill sets columns, new or not, of any rows in any order. It finds them
	// by a "_row_id" column or by primary key.
	Backfill = manifest.Backfill
	// Upsert updates the rows whose primary keys exist, and adds the others.
	Upsert = manifest.Upsert
	// Overwrite replaces all rows.
	Overwrite = manifest.Overwrite
)

type (
	// WriteOptions say how to write. Only Mode is always needed.
	WriteOptions = stage.Options
	// Lineage is what made a column's values: a Producer, from some Inputs.
	Lineage = stage.Lineage
)

// A Writer writes batches to new files, which no reader sees until they are
// committed. It is not safe for concurrent use. End it with Commit, Stage or Abort.
type Writer struct {
	table *Table
	ctx   context.Context
	files *stage.Writer
	err   error // why it can no longer be used
	// staged is called once the files are durable, or have failed.
	staged func()
}

// NewWriter starts a write of batches with the given schema. Their columns are
// matched to the table's by name, and cast where no value is lost but a float's
// last digits. The context governs the whole write.
func (t *Table) NewWriter(ctx context.Context, schema *arrow.Schema, o WriteOptions) (*Writer, error) {
	if err := o.Check(); err != nil {
		return nil, err
	} else if x := t.transaction; x != nil && x.checkWrite(t.Name()) != nil {
		return nil, x.checkWrite(t.Name())
	}
	head, err := t.latest(ctx)
	if err != nil {
		return nil, err
	}
	files, err := stage.NewWriter(ctx, t.chain, head, schema, o)
	if err != nil {
		return nil, cmp.Or(t.checkUnused(ctx, o.ID), err)
	}
	return &Writer{table: t, ctx: ctx, files: files, staged: func() {}}, nil
}

// checkUnused keeps a repeat that the table has outgrown from passing for a write
// that never happened.
func (t *Table) checkUnused(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	head, err := t.chain.Head(ctx)
	if err != nil {
		return err
	}
	entry, err := head.Receipt(t.chain.Source(ctx), manifest.ClientID(id), 0)
	if entry != nil {
		return errs.Exists("id %q was already committed, in version %d, and this write does not fit the table as it is now", id, entry.Rank.Version)
	}
	return err
}

// Write writes a whole stream and commits it.
func (t *Table) Write(ctx context.Context, batches array.RecordReader, o WriteOptions) (Result, error) {
	w, err := t.NewWriter(ctx, batches.Schema(), o)
	if err != nil {
		return Result{}, err
	}
	defer w.Abort()
	for batches.Next() {
		if err := w.Write(batches.RecordBatch()); err != nil {
			return Result{}, err
		}
	}
	if err := batches.Err(); err != nil {
		return Result{}, err
	}
	return w.Commit(CommitOptions{})
}

// Write adds a batch of any size. The writer may retain it for a while. After an
// error the write is aborted.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	if w.err != nil {
		return w.err
	}
	return w.failOn(w.files.Write(batch))
}

// Rows returns the number of rows written so far.
func (w *Writer) Rows() int64 { return w.files.Rows() }

var errEnded = errs.Invalid("the write has already ended")

func (w *Writer) failOn(err error) error {
	if err != nil {
		w.files.Abort()
		w.err = err
	}
	return err
}

func (w *Writer) finish() (*manifest.Upload, error) {
	if w.err != nil {
		return nil, w.err
	}
	w.err = errEnded
	u, err := w.files.Finish()
	w.staged()
	return u, w.failOn(err)
}

// Abort deletes what was written. After Commit or Stage it does nothing.
func (w *Writer) Abort() {
	if w.err == nil {
		_ = w.failOn(errEnded)
	}
}

// Stage makes the files durable and returns an upload ID, which [Table.Commit]
// takes in any process.
func (w *Writer) Stage() (upload string, err error) {
	if w.table.transaction != nil {
		return "", w.failOn(errs.Invalid("a write in a transaction is committed to it, not staged"))
	}
	u, err := w.finish()
	if err != nil {
		return "", err
	}
	// If this fails the description may be there all the same, so the files stay.
	if err := w.table.chain.SaveUpload(w.ctx, u); err != nil {
		return "", err
	}
	return u.ID, nil
}

// A StagedError is a refused commit whose files were kept as an upload, so that
// it can be committed with other options.
type StagedError struct {
	Upload string
	Err    error
}

func (e *StagedError) Error() string {
	return fmt.Sprintf("%v (the rows are staged as upload %s)", e.Err, e.Upload)
}

func (e *StagedError) Unwrap() error { return e.Err }

// Commit publishes the write as a new version. After a conflict the error is a
// [*StagedError].
func (w *Writer) Commit(o CommitOptions) (Result, error) {
	o.ID = cmp.Or(o.ID, w.files.ID)
	if x := w.table.transaction; x != nil {
		return x.put(w, o)
	} else if w.err == nil && o.Check() == nil && w.files.Kind() != (stage.Kind{}) {
		return w.table.carpool.commit(w, o)
	}
	return w.commitAlone(o)
}

func (w *Writer) commitAlone(o CommitOptions) (Result, error) {
	u, err := w.finish()
	if err != nil {
		return Result{}, err
	}
	u.ClientID = ""
	entry, err := w.table.commitUploads(w.ctx, chain.Change{Digest: writeDigest(u, u.Count), Uploads: []*manifest.Upload{u}}, o)
	switch {
	case errors.Is(err, ErrConflict) && !o.Discard && w.table.canCommit(w.ctx, u):
		if u.ClientID = o.ID; w.table.chain.SaveUpload(w.ctx, u) == nil {
			err = &StagedError{u.ID, err}
		}
	case !errors.Is(err, ErrUnknownOutcome) && (err != nil || !slices.Contains(entry.Receipts, u.ID)):
		w.files.Abort() // Refused, or a repeat: no version will name these files.
	}
	return resultOf(entry, err)
}

func writeDigest(u *manifest.Upload, rows int64) uint32 { return digest(u.Mode, rows, len(u.Columns)) }

// canCommit reports whether other options could still get an upload committed.
func (t *Table) canCommit(ctx context.Context, u *manifest.Upload) bool {
	head, err := t.chain.Head(ctx)
	return err != nil || head.CheckStaged(u.Started) == nil
}
