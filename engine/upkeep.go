package engine

import (
	"context"
	"errors"
	"time"

	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/engine/internal/upkeep"
	"example.com/grebe/internal/errs"
)

type (
	// A CompactReport says what a compaction did.
	CompactReport = upkeep.CompactReport
	// A CompactTask is a share of a compaction, which any process can do.
	CompactTask = upkeep.Task
	// A GCReport says what cleanup deleted, or would have.
	GCReport = upkeep.GCReport
	// A VerifyReport says what was checked, and lists the damage found.
	VerifyReport = upkeep.VerifyReport
)

// CompactOptions say what to compact. The zero value does what is worth its cost.
type CompactOptions struct {
	// Columns, if not nil, limits the work to these columns' groups.
	Columns []string
	// Group moves the Columns to a group, new or not. Format changes the format of
	// that group, or if none is named, of the groups they are in.
	Group, Format string
	// Full folds in every correction and drops every deleted row, whatever the cost.
	Full bool
	// ID, if set, makes repeats of a move or a task have one effect. The rest needs none.
	ID string
	// Split, if positive, only plans the work, as at most so many tasks. Do each with
	// the same Columns and Full, anywhere and in any order, and then compact once more.
	Split int
	Task  *CompactTask
}

// Compact merges small files, folds in corrections and drops deleted rows, one
// ColumnGroup at a time. It changes no answer, and makes no writer fail.
func (t *Table) Compact(ctx context.Context, o CompactOptions) (CompactReport, error) {
	before, err := t.Latest(ctx)
	if err != nil {
		return CompactReport{}, err
	}
	if o.Split < 0 || o.Task != nil && (o.Split > 0 || o.Group != "" || o.Format != "") {
		return CompactReport{}, errs.Invalid("split must be positive, and a task takes no split, group or format")
	}
	compactor := upkeep.Compactor{Table: t.chain, Full: o.Full}
	if o.Columns != nil {
		compactor.Groups = []string{o.Group}
	}
	for _, name := range o.Columns {
		at, err := before.view.State.Lookup(name)
		if err != nil {
			return CompactReport{}, err
		}
		compactor.Groups = append(compactor.Groups, before.view.State.Columns[at].Group)
	}
	if o.Group != "" || o.Format != "" {
		if len(o.Columns) == 0 {
			return CompactReport{}, errs.Invalid("group and format need the columns to move")
		}
		if _, err := t.move(ctx, o); err != nil {
			return CompactReport{}, err
		}
	}
	switch {
	case o.Split > 0:
		return compactor.Split(ctx, o.Split)
	case o.Task != nil:
		if err := stage.CheckID(o.ID); err != nil {
			return CompactReport{}, err
		}
		return compactor.Do(ctx, *o.Task, o.ID)
	}
	return compactor.Run(ctx)
}

// DefaultRetention is how long cleanup keeps a version after it is superseded.
const DefaultRetention = 7 * 24 * time.Hour

// GCOptions say what cleanup keeps, besides the latest version and tagged ones.
type GCOptions struct {
	// Retain is how long to keep a version after it is superseded: DefaultRetention.
	Retain *time.Duration
	// RetainJobs is how long to keep a job's uploads and read version after its
	// last upload: twice Retain.
	RetainJobs *time.Duration
	// DryRun only reports.
	DryRun bool
}

// GC deletes expired versions, unreferenced files and abandoned uploads. At any
// setting, readers and writers that are running finish correctly or fail clearly.
func (t *Table) GC(ctx context.Context, o GCOptions) (GCReport, error) {
	c := upkeep.Collector{Table: t.chain, Retain: DefaultRetention, DryRun: o.DryRun}
	if o.Retain != nil {
		c.Retain = *o.Retain
	}
	if c.RetainJobs = max(2*c.Retain, c.Retain); o.RetainJobs != nil {
		c.RetainJobs = *o.RetainJobs
	}
	if c.Retain < 0 || c.RetainJobs < 0 {
		return GCReport{}, errs.Invalid("a retention cannot be negative")
	}
	if _, err := t.head(ctx); err != nil {
		return GCReport{}, err
	}
	return c.Run(ctx)
}

// Verify reads everything that any retained version or staged upload refers to,
// and checks it against its checksums. Damage is in the report, not the error.
func (t *Table) Verify(ctx context.Context) (VerifyReport, error) {
	if _, err := t.head(ctx); err != nil && !errors.Is(err, ErrCorrupt) {
		return VerifyReport{}, err
	}
	return upkeep.Verify(ctx, t.chain)
}
