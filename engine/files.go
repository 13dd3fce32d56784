package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/grebe/codecs/foreign"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// FilesDir is where, below a table's directory, other programs put the Parquet
// files that it is to adopt. Grebe never writes or deletes anything there.
const FilesDir = "_files"

// A File is a Parquet file that another program has written.
type File struct {
	// Path is relative to the table's directory, and below FilesDir.
	Path string
	// Rows, if not nil, is how many rows its writer says that it has.
	Rows *int64
	// IDs, if not nil, are the rows of a backfill's file, in order. The file then
	// needs no "_row_id" or key.
	IDs *Range
}

// FilesOptions say how to commit files.
type FilesOptions struct {
	// Write has the mode, the read version, the lineage and so on. Its ID is not used.
	Write WriteOptions
	CommitOptions
	// Partial lets a backfill leave out rows of its read version.
	Partial bool
}

// CommitFiles publishes Parquet files as one version, without rewriting them. It
// reads them twice: for checksums, then to check them as it would a write. From then
// on they must not change.
func (t *Table) CommitFiles(ctx context.Context, files []File, o FilesOptions) (Result, error) {
	o.Write.ID = ""
	if err := o.check(files); err != nil {
		return Result{}, err
	}
	head, err := t.chain.Head(ctx)
	if err != nil {
		return Result{}, err
	}
	var listed []string
	for _, f := range files {
		listed = append(listed, fmt.Sprintf("%q %v", f.Path, f.IDs))
	}
	slices.Sort(listed)
	change := chain.Change{ID: o.ID, Digest: digest("files", o.Write.Mode, listed)}
	if entry, err := change.Done(t.chain.Source(ctx), head); err != nil {
		return Result{}, err
	} else if entry != nil {
		return resultOf(*entry, nil)
	}
	change.Uploads = make([]*manifest.Upload, len(files))
	work, reading := errgroup.WithContext(ctx)
	work.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, f := range files {
		work.Go(func() (err error) {
			if change.Uploads[i], err = t.adopt(reading, head, f, o.Write); err != nil {
				return fmt.Errorf("file %q: %w", f.Path, err)
			}
			return nil
		})
	}
	if err := work.Wait(); err != nil {
		return Result{}, err
	}
	if err := t.checkFiles(ctx, head, files, change.Uploads, o); err != nil {
		return Result{}, err
	}
	return resultOf(t.commitUploads(ctx, change, o.CommitOptions))
}

func (o FilesOptions) check(files []File) error {
	if len(files) == 0 {
		return errs.Invalid("there are no files to commit")
	}
	seen := map[string]bool{}
	for _, f := range files {
		switch {
		case !fs.ValidPath(f.Path) || !strings.HasPrefix(f.Path, FilesDir+"/"):
			return errs.Invalid("path %.200q must be relative to the table's directory, and below %s/", f.Path, FilesDir)
		case seen[f.Path]:
			return errs.Invalid("file %q is listed twice", f.Path)
		case f.IDs != nil && o.Write.Mode != Backfill:
			return errs.Invalid("start_index and end_index are for backfills: the table numbers new rows")
		}
		seen[f.Path] = true
	}
	if err := o.Write.Check(); err != nil {
		return err
	}
	return o.Check()
}

func (t *Table) adopt(ctx context.Context, head *manifest.State, f File, o WriteOptions) (_ *manifest.Upload, err error) {
	defer errs.Recover(&err, errs.Invalid, "reading it")
	size, err := t.chain.Store.Adopt(ctx, t.chain.Object(f.Path))
	if errors.Is(err, store.ErrNotExist) {
		return nil, errs.NotFound("it does not exist in the directory of table %q", t.Name())
	} else if err != nil {
		return nil, err
	}
	src, err := foreign.Survey(ctx, t.chain.Store, t.chain.Object(f.Path), size)
	switch {
	case err != nil:
		return nil, err
	case f.Rows != nil && *f.Rows != src.Rows():
		return nil, errs.Invalid("it has %d rows, not %d", src.Rows(), *f.Rows)
	case f.IDs != nil && f.IDs.Len() != src.Rows():
		return nil, errs.Invalid("it has %d rows, but start_index and end_index span %d", src.Rows(), f.IDs.Len())
	}
	return stage.Adopt(ctx, t.chain, head, f.Path, src, f.IDs, o)
}

// checkFiles catches a worker whose output differs from the others', or is missing.
func (t *Table) checkFiles(ctx context.Context, head *manifest.State, files []File, uploads []*manifest.Upload, o FilesOptions) error {
	names := func(u *manifest.Upload) (names []string) {
		for _, c := range u.Columns {
			names = append(names, c.Name)
		}
		return slices.Sorted(slices.Values(names))
	}
	for i, u := range uploads {
		if !slices.Equal(names(u), names(uploads[0])) {
			return errs.Invalid("file %q has columns %q, but %q has %q", files[i].Path, names(u), files[0].Path, names(uploads[0]))
		}
	}
	if o.Write.Mode != Backfill || o.Partial {
		return nil
	}
	read, err := t.chain.At(ctx, head, uploads[0].Base)
	if err != nil {
		return err
	}
	return read.CheckCovered(t.chain.Source(ctx), uploads)
}
