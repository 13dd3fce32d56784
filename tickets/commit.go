package tickets

import (
	"context"
	"reflect"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// Commit publishes staged uploads, or Parquet files in the store, as one version.
type Commit struct {
	Target
	Once
	Uploads []string `json:"uploads,omitzero"`
	Files   []File   `json:"files,omitzero"`
	// These are for files: an upload has its own.
	Write
	Partial bool `json:"partial,omitzero"`
	Resolution
}

// A File is an [engine.File].
type File struct {
	Path  string `json:"path"`
	Rows  *int64 `json:"rows,omitzero"`
	Start *int64 `json:"start_index,omitzero"`
	End   *int64 `json:"end_index,omitzero"`
}

// Name implements [Action].
func (Commit) Name() string { return "commit" }

// Destructive implements [Request].
func (c Commit) Destructive() bool { return c.ReplaceSchema }

// ReadsFiles reports whether the request goes through data, as a scan does.
func (c Commit) ReadsFiles() bool { return c.Files != nil }

// Run implements [Action].
func (c Commit) Run(ctx context.Context, t *engine.Table) (engine.Result, error) {
	switch {
	case c.Files == nil && (c.Partial || !reflect.ValueOf(c.Write).IsZero()):
		return engine.Result{}, errs.Invalid("mode, read_version and the like are for a commit of files: uploads have their own")
	case c.Files == nil:
		return t.Commit(ctx, c.Uploads, c.options(c.Once))
	case c.Uploads != nil:
		return engine.Result{}, errs.Invalid("give uploads or files, not both")
	}
	files := make([]engine.File, len(c.Files))
	for i, f := range c.Files {
		if files[i] = (engine.File{Path: f.Path, Rows: f.Rows}); f.Start == nil && f.End == nil {
			continue
		} else if f.Start == nil || f.End == nil || *f.Start < 0 || *f.End < *f.Start {
			return engine.Result{}, errs.Invalid("file %.200q needs both start_index and end_index, with 0 <= start <= end, or neither", f.Path)
		}
		files[i].IDs = &engine.Range{Start: *f.Start, End: *f.End}
	}
	write, err := c.writeOptions("")
	if err != nil {
		return engine.Result{}, err
	}
	return t.CommitFiles(ctx, files, engine.FilesOptions{Write: write, CommitOptions: c.options(c.Once), Partial: c.Partial})
}
