package engine

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/resolve"
	"example.com/grebe/engine/internal/search"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Deletion chooses rows by exactly one of Filter, Rows, Set and Keys.
type Deletion struct {
	Filter string
	Rows   []int64
	// Set is Rows in less memory.
	Set *manifest.Bitmap
	// Read and Tested, if set, are the snapshot and the columns by which Set was
	// chosen. The delete is refused if one of those cells has been written since.
	Read   *Snapshot
	Tested []string
	// Keys has one array for each column of the primary key.
	Keys []arrow.Array
	// ID, if set, makes repeats of the delete have one effect.
	ID string
}

// Delete removes rows, by writing a delta log, and returns how many there were.
// A key that no row has, or a row that is already gone, is not an error.
func (t *Table) Delete(ctx context.Context, d Deletion) (Result, error) {
	if given := []bool{d.Filter != "", d.Rows != nil, d.Set != nil, d.Keys != nil}; len(slices.DeleteFunc(given, func(b bool) bool { return !b })) != 1 {
		return Result{}, errs.Invalid("a delete needs exactly one of filter, rows and keys (the filter \"true\" deletes every row)")
	}
	edit := new(resolve.Delete)
	change := chain.Change{ID: d.ID, Edit: edit.Edit}
	if d.ID != "" {
		change.Digest = digest("delete", d.Filter, d.Rows, d.Keys)
		if d.Set != nil {
			change.Digest = digest("delete", d.Set.GetCardinality(), manifest.HullOf(d.Set))
		}
	}
	prepare := func(head packed.View, change *chain.Change) (err error) {
		if !head.State.Exists() {
			return errs.NotFound("table %q does not exist", t.Name())
		}
		if edit.Find, edit.Fields, err = d.finder(ctx, head); err != nil {
			return err
		}
		edit.ID, change.Staged = t.chain.NewID()
		return edit.Prepare(ctx, head)
	}
	if t.transaction == nil {
		return resultOf(t.commit(ctx, change, prepare))
	}
	return t.transaction.change(ctx, t, func(head packed.View) (*manifest.Step, error) {
		step, err := manifest.NewStep(manifest.DeleteStep), prepare(head, &change)
		step.Deleted, step.Tested, step.Begun = edit.Found(), edit.Fields, change.Staged
		return step, err
	})
}

func (d Deletion) finder(ctx context.Context, head packed.View) (resolve.Finder, []manifest.FieldID, error) {
	if d.Filter != "" {
		return filterFinder(ctx, head, d.Filter)
	}
	if d.Keys != nil {
		return func(ctx context.Context, v packed.View, among *manifest.Bitmap) (*manifest.Bitmap, error) {
			in := manifest.AllRows
			if among != nil {
				in = manifest.HullOf(among)
			}
			ids, err := findKeys(ctx, v, in, d.Keys, true)
			return packed.BitmapOf(ids), err
		}, nil, nil
	}
	ids, set := d.Rows, d.Set
	if set != nil && !set.IsEmpty() {
		ids = []int64{int64(set.Maximum())}
	}
	for _, id := range ids {
		if id < 0 || id >= head.State.NextRow {
			return nil, nil, errs.Invalid("row %d was never issued: the table's IDs are below %d", id, head.State.NextRow)
		}
	}
	if set == nil {
		set = packed.BitmapOf(ids)
	}
	var fields []manifest.FieldID
	for i := 0; d.Read != nil && i < len(d.Tested); i++ {
		at, err := d.Read.view.State.Lookup(d.Tested[i])
		if err != nil {
			return nil, nil, err
		}
		fields = append(fields, d.Read.view.State.Columns[at].ID)
	}
	return func(ctx context.Context, v packed.View, _ *manifest.Bitmap) (_ *manifest.Bitmap, err error) {
		if fields != nil {
			err = v.State.CheckChoice(v.Table.Source(ctx), d.Read.Version(), set, fields)
		}
		return set.Clone(), err
	}, fields, nil
}

func filterFinder(ctx context.Context, head packed.View, text string) (resolve.Finder, []manifest.FieldID, error) {
	_, columns, err := catalog{view: head}.filter(ctx, text)
	var fields []manifest.FieldID
	for _, c := range columns {
		fields = append(fields, c.ID, c.About)
	}
	return func(ctx context.Context, v packed.View, among *manifest.Bitmap) (*manifest.Bitmap, error) {
		scan, err := packed.Scan{Columns: []packed.Column{packed.RowID}, Set: among, Ranges: []Range{manifest.AllRows}}, error(nil)
		if scan.Filter, scan.FilterColumns, err = (catalog{view: v}).filter(ctx, text); err != nil {
			return nil, err
		}
		same := func(a, b packed.Column) bool { return a.ID == b.ID && a.About == b.About }
		if !slices.EqualFunc(scan.FilterColumns, columns, same) {
			return nil, errs.Conflict("the filter's columns were renamed or replaced during the delete")
		}
		if among == nil { // Otherwise the rows were written just now, and v is a draft.
			scan.Sieve = search.NewSieve(v, scan)
		}
		rows := new(manifest.Bitmap)
		return rows, v.Each(ctx, scan, func(batch arrow.RecordBatch) error {
			rows.Or(packed.BitmapOf(batch.Column(0).(*array.Int64).Int64Values()))
			return nil
		})
	}, fields, err
}
