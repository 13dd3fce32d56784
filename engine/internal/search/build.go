package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// reservation is how long background work leaves an index alone after a split, or one of its tasks.
const reservation = time.Hour

// Options name an index, and say what to do about it. With only a Column, they create
// the index that suits it, or bring the one that it has up to date.
type Options struct {
	Column string
	// Type is "ivf" or "hnsw" for dense vectors, "sparse", "text", "bitmap" or "sorted".
	Type string
	// Metric is for dense vectors: that of the column's first index, or else "l2".
	Metric string
	// Params is a JSON object of the type's own settings.
	Params string
	// Replace rebuilds an index that exists, with another Metric or Params if given.
	// Without Split, the old one serves until the new one is complete.
	Replace bool
	// Full rebuilds all rows, in as few segments as can hold them.
	Full bool
	// Split, if positive, only defines the index and plans the work, as at most so many
	// tasks. Do each with the same Full, anywhere and in any order, and then update the index.
	Split int
	Task  *Task
	// ID, if set, makes repeats have one effect.
	ID string
	// Progress, if set, hears what share is done.
	Progress func(done float64)
}

// A Task is a share of a build: the row IDs [Start, End). Any process can do and commit it.
type Task struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// A Report says what a build did.
type Report struct {
	Version manifest.Version `json:"version"`
	Type    string           `json:"type"`
	Rows    int64            `json:"rows"`
	Bytes   int64            `json:"bytes_written"`
	Tasks   []Task           `json:"tasks"`
}

func (o Options) check() error {
	switch {
	case o.Column == "":
		return errs.Invalid("an index needs a column")
	case o.Split < 0 || o.Task != nil && (o.Split > 0 || o.Replace):
		return errs.Invalid("split must be positive, and a task takes no split or replace")
	case o.Task != nil && (o.Task.Start < 0 || o.Task.End < o.Task.Start):
		return errs.Invalid("a task's range [%d, %d] must have 0 <= start <= end", o.Task.Start, o.Task.End)
	}
	return nil
}

// TypeOf returns the type of a column's only index, or of the one that would suit it.
func TypeOf(v packed.View, at int) (string, error) {
	column := v.Column(at)
	have := slices.DeleteFunc(slices.Clone(v.State.Indexes), func(x manifest.Index) bool { return x.Field != column.ID })
	if len(have) > 1 {
		return "", errs.Invalid("column %q has %d indexes: name the type", column.Field.Name, len(have))
	} else if len(have) == 1 {
		return have[0].Type, nil
	}
	if types := RankingTypes(column.Plain); len(types) > 0 {
		return types[0], nil // If it cannot take the column, it says why.
	} else if kinds["sorted"].configure(column.Plain, new(manifest.IndexSpec)) == nil {
		return "sorted", nil
	}
	return "", errs.Invalid("no type of index suits column %q, which is %s", column.Field.Name, column.Field.Type)
}

// column returns what the options mean: under an index that exists, or a new one with no ID.
func (o Options) column(ctx context.Context, v packed.View) (*Column, error) {
	at, err := v.State.Lookup(o.Column)
	if err == nil && o.Type == "" {
		o.Type, err = TypeOf(v, at)
	}
	if err != nil {
		return nil, err
	}
	kind, err := kindNamed(o.Type)
	if err != nil {
		return nil, err
	}
	spec := manifest.IndexSpec{Field: v.State.Columns[at].ID, Type: o.Type, Metric: o.Metric, Params: o.Params}
	have := v.State.FindIndex(spec.Field, spec.Type)
	if have != nil {
		spec.Metric, spec.Params = cmp.Or(spec.Metric, have.Metric), cmp.Or(spec.Params, have.Params)
	}
	if _, dense := kind.(vectorKind); dense {
		spec.Metric = cmp.Or(spec.Metric, defaultMetric(v.State, spec.Field))
	}
	switch err := kind.configure(v.Column(at).Plain, &spec); {
	case err != nil:
		return nil, fmt.Errorf("column %q: %w", o.Column, err)
	case have != nil && have.IndexSpec == spec:
		return Cover(ctx, v, at, have)
	case have == nil && o.Task != nil:
		return nil, errs.NotFound("column %q has no %s index for the task to add to", o.Column, o.Type)
	case have != nil && !o.Replace:
		return nil, errs.Conflict("column %q already has a %s index, with metric %q and params %s: set replace to rebuild it",
			o.Column, o.Type, have.Metric, have.Params)
	}
	bare, err := Cover(ctx, v, at, nil)
	if err != nil {
		return nil, err
	}
	c := *bare
	c.Index = &manifest.Index{IndexSpec: spec}
	return &c, nil
}

// Build does what the options say, in one commit, as a change with their ID and a digest of them.
func Build(ctx context.Context, t *chain.Table, o Options, digest uint32) (Report, error) {
	if err := o.check(); err != nil {
		return Report{}, err
	}
	if o.Split == 0 {
		// The plan is made after the wait, since the build before may have done the work.
		end, err := t.Builds.Begin(ctx)
		if err != nil {
			return Report{}, err
		}
		defer end()
	}
	head, err := t.Head(ctx)
	if err != nil {
		return Report{}, err
	}
	change := chain.Change{ID: o.ID, Digest: digest}
	if entry, err := change.Done(t.Source(ctx), head); err != nil {
		return Report{}, err
	} else if entry != nil && o.Split == 0 {
		return Report{Version: entry.Rank.Version, Type: o.Type, Rows: entry.Rows, Bytes: entry.Bytes}, nil
	} else if !head.Exists() {
		return Report{}, errs.NotFound("table %q does not exist", t.Name)
	}
	var id string
	id, change.Staged = t.NewID()
	report, err := o.build(ctx, packed.View{Table: t, State: head}, id, change)
	return report, t.ExplainWrite(ctx, head.Version, change.Staged, err)
}

func (o Options) build(ctx context.Context, v packed.View, id string, change chain.Change) (Report, error) {
	c, err := o.column(ctx, v)
	if err != nil {
		return Report{}, err
	}
	j, err := newJob(ctx, c, o.Full || o.Replace && o.Split == 0)
	if err != nil {
		return Report{}, err
	}
	report := Report{Type: c.Index.Type}
	if (o.Split > 0 || o.Task != nil) && !o.Full {
		j.rows = c.Unindexed // A task that merged would undo the others.
	}
	if o.Task != nil {
		j.rows = roaring64.And(j.rows, manifest.Range{Start: o.Task.Start, End: min(o.Task.End, v.State.NextRow)}.Bitmap())
	} else if o.Split > 0 {
		for _, r := range j.cut(int64(o.Split)) {
			report.Tasks = append(report.Tasks, Task(r))
		}
		j.rows = new(manifest.Bitmap)
	}
	edit, err := j.run(ctx, id, o.Progress)
	if err != nil {
		return Report{}, err
	}
	// A task that added nothing leaves the reservation as it is, and a plain build ends it.
	edit.Reserve, edit.Index.Reserved = o.Task == nil || len(edit.Add) > 0, time.Time{}
	if o.Task != nil || len(report.Tasks) > 0 {
		edit.Index.Reserved = v.Table.Now().Add(reservation).UTC().Truncate(time.Second)
	}
	change.Edit = chain.Fixed(edit)
	entry, err := v.Table.Commit(ctx, change)
	report.Version, report.Rows, report.Bytes = entry.Rank.Version, entry.Rows, entry.Bytes
	return report, err
}

// CatchUp adds one segment to an index that has use for one, and retires those that
// serve nothing. It calls hold before and during the work, and stops if that fails.
// The report has no version if there was nothing to do.
func CatchUp(ctx context.Context, t *chain.Table, id manifest.Rank, hold func(context.Context) error) (Report, error) {
	end, err := t.Builds.Begin(ctx)
	if err != nil {
		return Report{}, err
	}
	defer end()
	head, err := t.Head(ctx)
	if err != nil {
		return Report{}, err
	}
	i := slices.IndexFunc(head.Indexes, func(x manifest.Index) bool { return x.ID == id })
	if i < 0 {
		return Report{}, nil
	}
	work, started := t.NewID()
	edit, err := catchUp(ctx, packed.View{Table: t, State: head}, &head.Indexes[i], work, hold)
	if err != nil || len(edit.Add)+len(edit.Retire) == 0 {
		return Report{}, t.ExplainWrite(ctx, head.Version, started, err)
	}
	entry, err := t.Commit(ctx, chain.Change{Staged: started, Edit: chain.Fixed(edit)})
	return Report{Version: entry.Rank.Version, Type: edit.Index.Type, Rows: entry.Rows, Bytes: entry.Bytes}, err
}

func catchUp(ctx context.Context, v packed.View, x *manifest.Index, work string, hold func(context.Context) error) (none manifest.Indexing, _ error) {
	c, err := Cover(ctx, v, v.State.Index(x.Field), x)
	if err != nil {
		return none, err
	}
	j, err := newJob(ctx, c, false)
	if err != nil {
		return none, err
	}
	if pieces := j.pieces(); len(pieces) > 0 {
		if j.rows, err = pieces[0], hold(ctx); err != nil {
			return none, err
		}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	edit, err := j.run(ctx, work, index.Progress(func(float64) {
		if err := hold(ctx); err != nil {
			stop(err)
		}
	}))
	return edit, cmp.Or(context.Cause(ctx), err)
}
