package tickets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/typename"
)

// An Action is the body of a DoAction call, with a result of type R.
type Action[R any] interface {
	Request
	// Name is the action's type on the wire.
	Name() string
	Run(ctx context.Context, t *engine.Table) (R, error)
}

// Delete removes rows.
type Delete struct {
	Target
	Once
	Filter string `json:"filter,omitzero"`
	Rows   RowIDs `json:"rows,omitzero"`
	Keys   Keys   `json:"keys,omitzero"`
}

// Name implements [Action].
func (Delete) Name() string { return "delete" }

// Run implements [Action].
func (d Delete) Run(ctx context.Context, t *engine.Table) (engine.Result, error) {
	deletion := engine.Deletion{Filter: d.Filter, Rows: d.Rows, ID: d.ID}
	if d.Keys != nil {
		s, err := t.Latest(ctx)
		if d.ID != "" && errors.Is(err, engine.ErrNotFound) {
			s, err = beforeDrop(ctx, t, err) // A repeat is recognised by its decoded keys.
		}
		if err != nil {
			return engine.Result{}, err
		}
		if deletion.Keys, err = d.Keys.decode(s); err != nil {
			return engine.Result{}, err
		}
	}
	return t.Delete(ctx, deletion)
}

// Alter changes columns.
type Alter struct {
	Target
	Once
	Drop   []string          `json:"drop,omitzero"`
	Rename map[string]string `json:"rename,omitzero"`
	Add    []NewColumn       `json:"add,omitzero"`
	Widen  map[string]string `json:"widen,omitzero"`
}

// A NewColumn is a column to add.
type NewColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Name implements [Action].
func (Alter) Name() string { return "alter" }

// Run implements [Action].
func (a Alter) Run(ctx context.Context, t *engine.Table) (_ engine.Result, err error) {
	if len(a.Drop)+len(a.Rename)+len(a.Add)+len(a.Widen) == 0 {
		return engine.Result{}, errs.Invalid("alter needs at least one of add, drop, rename and widen")
	}
	change := engine.Alteration{Drop: a.Drop, Rename: a.Rename, Widen: map[string]arrow.DataType{}, ID: a.ID}
	for _, c := range a.Add {
		dt, err := typename.Parse(c.Type)
		if err != nil {
			return engine.Result{}, fmt.Errorf("column %q: %w", c.Name, err)
		}
		change.Add = append(change.Add, arrow.Field{Name: c.Name, Type: dt})
	}
	if err := CheckWidth(change.Add); err != nil {
		return engine.Result{}, err
	}
	for name, to := range a.Widen {
		if change.Widen[name], err = typename.Parse(to); err != nil {
			return engine.Result{}, fmt.Errorf("column %q: %w", name, err)
		}
	}
	return t.Alter(ctx, change)
}

// Tag names a version, or removes the name.
type Tag struct {
	Target
	Once
	Tag string `json:"name"`
	When
	Replace bool `json:"replace,omitzero"`
	Delete  bool `json:"delete,omitzero"`

	// These are an [engine.Readiness].
	Complete    []string `json:"complete,omitzero"`
	Indexed     []string `json:"indexed,omitzero"`
	Tolerance   int64    `json:"tolerance,omitzero"`
	WaitSeconds float64  `json:"wait_seconds,omitzero"`
}

// Name implements [Action].
func (Tag) Name() string { return "tag" }

// Destructive implements [Request].
func (g Tag) Destructive() bool { return g.Replace || g.Delete }

// Run implements [Action].
func (g Tag) Run(ctx context.Context, t *engine.Table) (engine.Result, error) {
	o := engine.TagOptions{Replace: g.Replace, ID: g.ID}
	switch conditional := g.Complete != nil || g.Indexed != nil || g.Tolerance != 0 || g.WaitSeconds != 0; {
	case g.Delete && (g.When != When{} || g.Replace || conditional):
		return engine.Result{}, errs.Invalid("deleting a tag takes only its name")
	case g.Delete:
		return t.Untag(ctx, g.Tag, g.ID)
	case conditional:
		ready := engine.Readiness{Complete: g.Complete, Indexed: g.Indexed, Tolerance: g.Tolerance, Wait: *duration(&g.WaitSeconds)}
		return t.TagWhenReady(ctx, g.Tag, g.At(), ready, o)
	}
	return t.Tag(ctx, g.Tag, g.At(), o)
}

// Restore makes an earlier version the latest.
type Restore struct {
	Target
	Once
	When
}

// Name implements [Action].
func (Restore) Name() string { return "restore" }

// Run implements [Action].
func (r Restore) Run(ctx context.Context, t *engine.Table) (engine.Result, error) {
	if r.At() == (engine.At{}) {
		return engine.Result{}, errs.Invalid("restore needs a version or as_of")
	}
	return t.Restore(ctx, r.At(), r.ID)
}

// Drop removes a table.
type Drop struct {
	Target
	Once
}

// Name implements [Action].
func (Drop) Name() string { return "drop" }

// Run implements [Action].
func (d Drop) Run(ctx context.Context, t *engine.Table) (engine.Result, error) {
	return t.Drop(ctx, d.ID)
}

// Compact is an [engine.CompactOptions].
type Compact struct {
	Target
	Once
	Columns []string            `json:"columns,omitzero"`
	Group   string              `json:"group,omitzero"`
	Format  string              `json:"format,omitzero"`
	Full    bool                `json:"full,omitzero"`
	Split   int                 `json:"split,omitzero"`
	Task    *engine.CompactTask `json:"task,omitzero"`
}

// Name implements [Action].
func (Compact) Name() string { return "compact" }

// Run implements [Action].
func (c Compact) Run(ctx context.Context, t *engine.Table) (engine.CompactReport, error) {
	return t.Compact(ctx, engine.CompactOptions{
		Columns: c.Columns, Group: c.Group, Format: c.Format, Full: c.Full, ID: c.ID, Split: c.Split, Task: c.Task,
	})
}

// GC is an [engine.GCOptions]. It is safe to repeat, with or without an ID.
type GC struct {
	Target
	Once
	RetainSeconds     *float64 `json:"retain_seconds,omitzero"`
	RetainJobsSeconds *float64 `json:"retain_jobs_seconds,omitzero"`
	DryRun            bool     `json:"dry_run,omitzero"`
}

// Name implements [Action].
func (GC) Name() string { return "gc" }

// Run implements [Action].
func (g GC) Run(ctx context.Context, t *engine.Table) (engine.GCReport, error) {
	return t.GC(ctx, engine.GCOptions{Retain: duration(g.RetainSeconds), RetainJobs: duration(g.RetainJobsSeconds), DryRun: g.DryRun})
}

func duration(seconds *float64) *time.Duration {
	if seconds == nil {
		return nil
	}
	const century = 100 * 365 * 86400 // More would overflow, and keep nothing.
	return new(time.Duration(max(min(*seconds, century), -1) * float64(time.Second)))
}

// Verify checks every reference and checksum.
type Verify struct{ Target }

// Name implements [Action].
func (Verify) Name() string { return "verify" }

// Run implements [Action].
func (Verify) Run(ctx context.Context, t *engine.Table) (engine.VerifyReport, error) {
	return t.Verify(ctx)
}

// Describe sums up a version.
type Describe struct {
	Target
	When
}

// Name implements [Action].
func (Describe) Name() string { return "describe" }

// Run implements [Action].
func (d Describe) Run(ctx context.Context, t *engine.Table) (*engine.Description, error) {
	s, err := t.Snapshot(ctx, d.At())
	if err != nil {
		return nil, err
	}
	return s.Describe(ctx)
}

// Versions lists the edits of the newest versions before Before.
type Versions struct {
	Target
	Before engine.Version `json:"before,omitzero"`
	Limit  *int           `json:"limit,omitzero"`
}

// VersionList is the result of [Versions].
type VersionList struct {
	Versions []engine.LogEntry `json:"versions"`
}

// Name implements [Action].
func (Versions) Name() string { return "versions" }

// Run implements [Action].
func (v Versions) Run(ctx context.Context, t *engine.Table) (list VersionList, err error) {
	limit := 0
	if v.Limit != nil {
		if limit = *v.Limit; limit < 1 {
			return list, errs.Invalid("limit is %d, but must be positive", limit)
		}
	}
	list.Versions, err = t.Log(ctx, v.Before, limit)
	return list, err
}

// Uploads lists what is staged and not committed.
type Uploads struct{ Target }

// UploadList is the result of [Uploads].
type UploadList struct {
	Uploads []engine.UploadInfo `json:"uploads"`
}

// Name implements [Action].
func (Uploads) Name() string { return "uploads" }

// Run implements [Action].
func (Uploads) Run(ctx context.Context, t *engine.Table) (list UploadList, err error) {
	list.Uploads, err = t.Uploads(ctx)
	return list, err
}
