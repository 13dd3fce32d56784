package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/pandas"
	"example.com/grebe/manifest"
)

// sliceBytes bounds how much of a batch is converted at once.
const sliceBytes = 4 << 20

// A Writer turns Arrow batches into an upload. The caller must end it with
// Finish or Abort.
type Writer struct {
	mapping
	ctx     context.Context
	view    packed.View // of the read version
	upload  *manifest.Upload
	sidecar *chain.Sidecar
	groups  []*Files
	adopted *adoption
	keys    keys.Builder
	written manifest.Bitmap // a backfill's rows

	kind      Kind
	held      [][]arrow.Array
	heldBytes int
}

// NewWriter checks the schema against the table's latest state, before any data.
// The options must have passed their Check.
func NewWriter(ctx context.Context, t *chain.Table, head *manifest.State, schema *arrow.Schema, o Options) (_ *Writer, err error) {
	if !head.Exists() && (o.Mode == manifest.Backfill || o.ReadVersion != 0) {
		return nil, errs.NotFound("table %q does not exist", t.Name)
	}
	read := head
	if o.ReadVersion != 0 {
		if read, err = t.At(ctx, head, o.ReadVersion); err != nil {
			return nil, fmt.Errorf("read_version: %w", err)
		}
	}
	id, started := t.NewID()
	w := &Writer{ctx: ctx, view: packed.View{Table: t, State: read}, upload: manifest.NewUpload(id, o.Mode, started)}
	u := w.upload
	u.ClientID, u.ReplaceSchema = o.ID, o.ReplaceSchema
	u.Base, u.NextRow, u.Blind = read.Version, read.NextRow, o.ReadVersion == 0
	if err := head.CheckUpload(u); err != nil {
		return nil, err
	}
	w.mapping = mapping{Options: o, table: &head.Contents, read: &read.Contents, sent: schema}
	if o.ReplaceSchema {
		w.table, w.read = new(manifest.Contents), new(manifest.Contents)
	}
	if err := w.build(); err != nil {
		return nil, err
	}
	w.sidecar = t.NewSidecar(ctx, chain.StatsDir, id)
	w.keys.Sink = w.sidecar
	if w.classify(head); w.kind == (Kind{}) || o.Format != "" {
		if err := w.startGroups(); err != nil {
			w.Abort()
			return nil, err
		}
	}
	return w, nil
}

// startGroups refuses a format that cannot hold a column. An append that is held,
// in the formats that the table has, starts its groups only if it comes to that.
func (w *Writer) startGroups() error {
	if w.groups != nil {
		return nil
	}
	for _, shape := range w.shapes() {
		files, err := NewFiles(w.ctx, w.view.Table, w.upload.ID, w.sidecar, shape)
		if err != nil {
			return err
		}
		w.groups = append(w.groups, files)
	}
	return nil
}

// Rows returns the number of rows written so far.
func (w *Writer) Rows() int64 { return w.upload.Count }

// Write adds a batch of any size, which it may retain.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	sameType := func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }
	if batch.Schema() != w.sent && !slices.EqualFunc(batch.Schema().Fields(), w.sent.Fields(), sameType) {
		return errs.Invalid("a batch's columns differ from those that the write began with")
	}
	return w.explain(w.writeRange(batch.Columns(), 0, int(batch.NumRows())))
}

func (w *Writer) explain(err error) error {
	return w.view.Table.ExplainWrite(w.ctx, w.upload.Base, w.upload.Started, err)
}

func (w *Writer) writeRange(sent []arrow.Array, start, end int) error {
	size := 8 * (end - start) // for row IDs and keys
	for _, c := range w.columns {
		size += max(cast.Size(sent[c.index], start, end), (end-start)*arrays.Width(c.plain))
	}
	if n := end - start; size > sliceBytes && n > 1 {
		parts := min(size/sliceBytes+1, n)
		for i := range parts {
			if err := w.writeRange(sent, start+i*n/parts, start+(i+1)*n/parts); err != nil {
				return err
			}
		}
		return nil
	} else if n == 0 {
		return nil
	}
	slice := make([]arrow.Array, len(sent))
	defer arrays.Release(slice)
	for i, values := range sent {
		slice[i] = array.NewSlice(values, int64(start), int64(end))
	}
	return w.writeSlice(slice)
}

func (w *Writer) writeSlice(sent []arrow.Array) (err error) {
	plain := make([]arrow.Array, len(sent))
	defer arrays.Release(plain)
	for _, c := range w.columns {
		if plain[c.index], err = w.convert(c, sent[c.index], w.upload.Count); err != nil {
			return err
		}
	}
	rows := plain[w.columns[0].index].Len()
	defer func() { w.upload.Count += int64(rows) }()
	if w.Mode == manifest.Backfill {
		return w.storeAt(plain, sync.OnceValues(func() ([]int64, error) { return w.targets(sent) }))
	}
	if len(w.key) > 0 {
		if err := w.addKeys(plain); err != nil {
			return err
		}
	}
	if w.kind != (Kind{}) {
		return w.hold(slices.Clone(plain))
	}
	return w.store(plain, nil)
}

// storeAt stores a backfill's columns, which are encoded while their rows are found.
func (w *Writer) storeAt(plain []arrow.Array, targets IDs) error {
	stored := w.store(plain, targets)
	_, err := targets() // Whoever asks first does the work, and it must be over before the next slice.
	return cmp.Or(err, stored)
}

// store passes plain columns, indexed as they were sent, to their groups' files.
func (w *Writer) store(plain []arrow.Array, ids IDs) error {
	if w.adopted != nil {
		return w.adopted.add(w.columns, plain, ids)
	}
	for _, files := range w.groups {
		var columns []arrow.Array
		for _, number := range files.batch.Shape.Fields {
			columns = append(columns, plain[w.columns[number-1].index])
		}
		if err := files.Write(columns, ids); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) addKeys(plain []arrow.Array) error {
	columns := make([]arrow.Array, len(w.key))
	for i, c := range w.key {
		columns[i] = plain[c.index]
	}
	encoded, err := keys.Encode(columns, w.keyNames(), w.upload.Count)
	if err != nil {
		return err
	}
	return w.keys.Add(encoded...)
}

// Finish makes the files durable and returns their description. After an error
// the caller must Abort.
func (w *Writer) Finish() (*manifest.Upload, error) {
	u := w.upload
	if err := w.storeHeld(); err != nil {
		return nil, err
	}
	cells := manifest.Cells{Batches: make([]manifest.Batch, len(w.groups))}
	var work errgroup.Group
	for i, files := range w.groups {
		work.Go(func() (err error) {
			cells.Batches[i], err = files.Close()
			return err
		})
	}
	marks, err := w.marks()
	if w.adopted != nil && err == nil {
		cells.Batches = make([]manifest.Batch, 1)
		cells.Batches[0], err = w.adopted.finish(w.columns, w.sidecar)
	}
	err = errors.Join(err, w.keys.Flush())
	for _, files := range w.groups {
		<-files.encoded
	}
	// The sidecar is complete, and syncs alongside the data files.
	if err == nil {
		work.Go(w.sidecar.Commit)
	}
	if err = errors.Join(err, work.Wait()); err != nil {
		return nil, err
	}
	if cells.Marks = marks; w.Mode == manifest.Backfill {
		u.Updated = cells
	} else {
		u.Added, u.NewRows, u.Keys = cells, u.Count, w.keys.Tables
	}
	w.describe()
	if !w.keys.Distinct() {
		return u, w.explain(keys.CheckDistinct(w.ctx, packed.View{Table: w.view.Table, State: u.Preview()}))
	}
	return u, nil
}

// marks says which cells count as written. A null that came with its row does not.
func (w *Writer) marks() ([]manifest.Mark, error) {
	var marks Marks
	all := &w.written
	if w.Mode != manifest.Backfill {
		all = manifest.Range{End: w.upload.Count}.Bitmap()
	}
	for i, c := range w.columns {
		rows := all
		if !c.nulls.IsEmpty() {
			rows = all.Clone()
			rows.AndNot(&c.nulls)
		}
		marks.Add(manifest.FieldID(i+1), rows, false)
	}
	return marks.Store(w.sidecar)
}

func (w *Writer) describe() {
	u := w.upload
	fields := make([]arrow.Field, len(w.columns))
	for i, c := range w.columns {
		fields[i], u.Columns = c.field, append(u.Columns, c.UploadColumn)
	}
	for _, c := range w.key {
		if w.Mode != manifest.Backfill {
			u.Key = append(u.Key, manifest.FieldID(slices.Index(w.columns, c)+1))
		}
	}
	u.Schema, u.Finished = manifest.NewSchema(fields, w.metadata()), w.view.Table.Now()
}

// The schema metadata under which a read gives its version, and its table's UUID.
const (
	VersionKey = "grebe.version"
	UUIDKey    = "grebe.uuid"
)

// The schema metadata under which a search counts unwritten, stale and unindexed rows,
// and names its metrics and languages.
const (
	UnwrittenKey = "grebe.unwritten"
	StaleKey     = "grebe.stale"
	UnindexedKey = "grebe.unindexed"
	MetricKey    = "grebe.metric"
	LanguageKey  = "grebe.language"
)

// metadata returns what was sent, less what describes columns that are not
// stored or the read that the rows came from.
func (w *Writer) metadata() arrow.Metadata {
	sent := pandas.Edit(w.sent.Metadata(), func(name string) string {
		if w.find(name) == nil {
			return ""
		}
		return name
	})
	var keys, values []string
	for i, key := range sent.Keys() {
		if !slices.Contains([]string{VersionKey, UUIDKey, UnwrittenKey, StaleKey, UnindexedKey, MetricKey, LanguageKey}, key) {
			keys, values = append(keys, key), append(values, sent.Values()[i])
		}
	}
	return arrow.NewMetadata(keys, values)
}

// Abort deletes all that was written. No commit may have named it.
func (w *Writer) Abort() {
	w.dropHeld()
	for _, files := range w.groups {
		files.Abort()
	}
	w.sidecar.Abort()
	if path := w.sidecar.Path(); path != "" {
		Discard(w.ctx, w.view.Table, path)
	}
}
