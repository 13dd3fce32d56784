package upkeep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/manifest"
)

// A Compactor rewrites a table's files where that is worth its cost.
type Compactor struct {
	Table *chain.Table
	// Groups, if not nil, limits the work to the groups with these names.
	Groups []string
	// Full rewrites whatever is not already in its best form, whatever the cost.
	Full bool
	// Background waits until there is more to gain.
	Background bool
	// Pace, if set, is told of the bytes written, and may make the work wait.
	Pace func(ctx context.Context, bytes int) error
	// Claim, if set, is taken before any file is rewritten.
	Claim *Claim
}

// A CompactReport says what a compaction did.
type CompactReport struct {
	Version      manifest.Version `json:"version"`
	FilesWritten int              `json:"files_written"`
	FilesRetired int              `json:"files_retired"`
	BytesWritten int64            `json:"bytes_written"`
	// Tasks, after a split, are what is to be done.
	Tasks []Task `json:"tasks,omitzero"`
}

const (
	// A commit comes after about this many full files, so that progress is kept.
	roundCost = 16
	// One rewrite can make another worthwhile.
	maxPasses = 6
)

// Run compacts until nothing more is worth doing.
func (c Compactor) Run(ctx context.Context) (report CompactReport, err error) {
	var began manifest.Version
	for passes := 0; passes < maxPasses; {
		head, err := c.Table.Head(ctx)
		if err != nil {
			return report, err
		}
		report.Version, began = head.Version, cmp.Or(began, head.Version)
		r := round{Compactor: c, view: packed.View{Table: c.Table, State: head}, began: began}
		r.id, r.started = c.Table.NewID()
		entry, err := r.run(ctx)
		if errors.Is(err, errReplan) {
			continue
		}
		if err != nil || entry == nil {
			return report, c.Table.ExplainWrite(ctx, head.Version, r.started, err)
		}
		if report.add(entry, r.edit); !r.unfinished {
			passes++
			// Going on would chase the changes of others, and rewrite the same files.
			if latest, err := c.Table.Head(ctx); err != nil || latest.Version != head.Version+1 {
				return report, err
			}
		}
	}
	return report, nil
}

func (r *CompactReport) add(entry *manifest.Entry, edit manifest.Compaction) {
	r.Version = entry.Rank.Version
	r.BytesWritten += entry.Bytes
	r.FilesRetired += len(edit.Retire)
	for _, batch := range edit.Batches {
		r.FilesWritten += len(batch.Files)
	}
}

// errReplan follows the taking of a claim, whose last holder may have just done the work.
var errReplan = errors.New("the plan may be out of date")

// A round makes one commit, from one version.
type round struct {
	Compactor
	view       packed.View
	began      manifest.Version // the latest when the first round started
	id         string
	started    time.Time
	edit       manifest.Compaction
	unfinished bool
	task       *Task // if set, the round does that share of the plan, however large
	change     chain.Change
}

func (r *round) policy() policy {
	if r.Background {
		return background
	}
	return eager
}

// run returns no entry if there was nothing to do.
func (r *round) run(ctx context.Context) (*manifest.Entry, error) {
	layers, err := survey(ctx, r.view)
	if err != nil {
		return nil, err
	}
	jobs, err := r.plan(ctx, layers)
	if err != nil {
		return nil, err
	}
	if r.task != nil {
		jobs = r.task.share(jobs)
	}
	if len(jobs) > 0 && r.Claim != nil && r.Claim.held == nil {
		return nil, cmp.Or(r.Claim.Hold(ctx), errReplan)
	}
	r.edit.Base = r.view.State.Version
	err = r.Table.WithSidecar(ctx, chain.StatsDir, r.id, func(sink manifest.Sink) error {
		for _, j := range jobs {
			if err := r.rewrite(ctx, sink, j); err != nil {
				return err
			}
		}
		return r.mergeKeys(ctx, sink)
	})
	if err == nil {
		err = r.mergeDeltas(ctx)
	}
	if err == nil {
		err = r.retire(ctx, layers)
	}
	if err != nil {
		r.discard(ctx)
		return nil, err
	}
	if e := r.edit; len(e.Batches)+len(e.Retire)+len(e.Keys.Retire) == 0 && e.Deleted.Count == 0 {
		return nil, nil
	}
	r.change.Staged, r.change.Edit = r.started, chain.Fixed(r.edit)
	entry, err := r.Table.Commit(ctx, r.change)
	return &entry, err
}

func (r *round) discard(ctx context.Context) {
	for _, batch := range r.edit.Batches {
		for _, f := range batch.Files {
			stage.Discard(ctx, r.Table, f.Path())
		}
	}
}

func (r *round) plan(ctx context.Context, layers []layer) (jobs []job, err error) {
	cost := 0.0
	for _, group := range r.view.State.Groups {
		if r.Groups != nil && !slices.Contains(r.Groups, group.Name) {
			continue
		}
		p := planner{policy: r.policy(), view: r.view, group: group, force: r.force}
		for _, c := range r.view.State.Columns {
			if c.Group == group.Name {
				p.fields = append(p.fields, c.ID)
			}
		}
		planned, err := p.plan(ctx, layers)
		if err != nil {
			return nil, err
		}
		for _, j := range planned {
			if r.unfinished = cost >= roundCost && r.task == nil; r.unfinished {
				return jobs, nil
			}
			jobs, cost = append(jobs, j), cost+j.cost
		}
	}
	return jobs, nil
}

func (r *round) force(m *member, group manifest.Group, overlay bool) bool {
	misplaced := m.shape.Group != group.Name || m.shape.Format != group.Format
	untidy := (overlay || m.dead > 0 || !m.Order.IsZero()) && m.Rank.Version <= r.began
	return misplaced && !r.Background || untidy && r.Full
}

// rewrite streams a job's cells from the reader into new files.
func (r *round) rewrite(ctx context.Context, sink manifest.Sink, j job) error {
	columns := r.view.PlainColumns(j.fields)
	schema := manifest.FileSchema(packed.SchemaOf(columns, nil).Fields())
	files, err := stage.NewFiles(ctx, r.Table, r.id, sink, manifest.Shape{Group: j.group.Name, Format: j.group.Format, Schema: schema, Fields: j.fields})
	if err != nil {
		return err
	}
	ids := j.rows.ManyIterator()
	err = r.view.Each(ctx, packed.Scan{Columns: columns, Set: j.rows}, func(batch arrow.RecordBatch) error {
		if err := r.Claim.Hold(ctx); err != nil {
			return err
		}
		if r.Pace != nil {
			bytes := 0
			for _, c := range batch.Columns() {
				bytes += arrays.Size(c.Data(), 0, c.Len())
			}
			if err := r.Pace(ctx, bytes); err != nil {
				return err
			}
		}
		next := packed.NextIDs(ids, int(batch.NumRows()))
		return files.Write(batch.Columns(), func() ([]int64, error) { return next, nil })
	})
	var batch manifest.Batch
	if err == nil {
		batch, err = files.Close()
	}
	if err != nil {
		files.Abort()
		return err
	}
	for i, start := 0, j.covers.Start; i < len(batch.Files) && j.covers.Len() > 0; i++ {
		end := j.covers.End
		if i+1 < len(batch.Files) {
			end = batch.Files[i+1].Rows.Start
		}
		batch.Files[i].Covers, start = manifest.Range{Start: start, End: end}, end
	}
	r.edit.Batches = append(r.edit.Batches, batch)
	return nil
}

// retire lists the files that show no cell once the new ones are in place.
func (r *round) retire(ctx context.Context, layers []layer) error {
	if len(r.edit.Batches) > 0 {
		after, _, err := r.view.State.Next(r.Table.Now()).Apply(r.Table.Source(ctx), manifest.Request{Edit: r.edit})
		if err != nil {
			return err
		}
		if layers, err = survey(ctx, packed.View{Table: r.Table, State: after}); err != nil {
			return err
		}
	}
	for _, l := range layers {
		if l.rows(nil).IsEmpty() {
			r.edit.Retire = append(r.edit.Retire, *l.File)
		}
	}
	return nil
}

func (r *round) mergeDeltas(ctx context.Context) error {
	if r.view.State.Deletes.Len() < r.policy().least || r.task != nil {
		return nil
	}
	deleted, err := r.view.Deleted(ctx)
	if err != nil {
		return err
	}
	return r.Table.WithSidecar(ctx, chain.DeltaDir, r.id, func(sink manifest.Sink) (err error) {
		r.edit.Deleted, err = manifest.NewRowSet(sink, deleted)
		return err
	})
}

func (r *round) mergeKeys(ctx context.Context, sink manifest.Sink) error {
	if r.task != nil {
		return nil
	}
	tables, err := r.view.State.Keys.Select(r.Table.Source(ctx), manifest.Everything)
	if err == nil {
		r.edit.Keys, err = keys.Merge(ctx, r.view, sink, tables, keys.MaxRows/4, r.policy().least)
	}
	return err
}
