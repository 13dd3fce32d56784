package stage

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// targets returns the row that each of a backfill's rows is for. They are found
// at the read version, so a key that was since deleted and added again does not
// get a value computed for the row before.
func (w *Writer) targets(sent []arrow.Array) (ids []int64, err error) {
	key, names := make([]arrow.Array, len(w.key)), w.keyNames()
	defer arrays.Release(key)
	for i, c := range w.key {
		if key[i], err = Convert(sent[c.index], c.plain, c.Name, w.upload.Count); err != nil {
			return nil, err
		}
	}
	if w.rowID >= 0 {
		if ids, err = w.sentIDs(sent[w.rowID]); err == nil && len(key) > 0 {
			err = w.checkKeysKept(key, ids)
		}
	} else {
		ids, err = w.lookUp(key)
	}
	if err != nil {
		return nil, err
	}
	switch again := w.claim(ids); {
	case again < 0:
		return ids, nil
	case w.rowID < 0:
		return nil, errs.Invalid("primary key %s appears twice in this write", keys.Describe(key, names, again))
	default:
		return nil, errs.Invalid("%s %d appears twice in this write", manifest.RowIDColumn, ids[again])
	}
}

// claim adds IDs to those written, and returns the index of a repeat, or -1.
func (w *Writer) claim(ids []int64) int {
	fresh := packed.BitmapOf(ids)
	if fresh.GetCardinality() == uint64(len(ids)) && !fresh.Intersects(&w.written) {
		w.written.Or(fresh)
		return -1
	}
	return slices.IndexFunc(ids, func(id int64) bool { return !w.written.CheckedAdd(uint64(id)) })
}

func (w *Writer) sentIDs(sent arrow.Array) ([]int64, error) {
	values, err := Convert(sent, arrow.PrimitiveTypes.Int64, manifest.RowIDColumn, w.upload.Count)
	if err != nil {
		return nil, err
	}
	defer values.Release()
	ids := slices.Clone(values.(*array.Int64).Int64Values())
	for i, id := range ids {
		if values.IsNull(i) {
			return nil, errs.Invalid("%s is null in row %d", manifest.RowIDColumn, w.upload.Count+int64(i))
		}
		if read := w.view.State; id < 0 || id >= read.NextRow {
			return nil, errs.Invalid("%s %d was never issued as of version %d, whose IDs are below %d",
				manifest.RowIDColumn, id, read.Version, read.NextRow)
		}
	}
	return ids, nil
}

func (w *Writer) lookUp(key []arrow.Array) ([]int64, error) {
	encoded, err := keys.Encode(key, w.keyNames(), w.upload.Count)
	if err != nil {
		return nil, err
	}
	ids, err := keys.Find(w.ctx, w.view, manifest.AllRows, encoded)
	if i := slices.Index(ids, keys.Missing); i >= 0 && err == nil {
		err = errs.NotFound("no row has primary key %s in version %d: an upsert adds rows", keys.Describe(key, w.keyNames(), i), w.view.State.Version)
	}
	return ids, err
}

// checkKeysKept refuses to ignore a key that was sent back changed.
func (w *Writer) checkKeysKept(key []arrow.Array, ids []int64) error {
	deleted, err := w.view.Deleted(w.ctx)
	if err != nil {
		return err
	}
	for k, c := range w.key {
		stored, row := w.view.PlainColumns([]manifest.FieldID{c.ID}), 0
		stored[0].Plain, stored[0].Field.Type = c.plain, c.plain // It may have been widened since.
		err := w.view.Each(w.ctx, packed.Scan{Columns: stored, Take: ids}, func(batch arrow.RecordBatch) error {
			for i := range int(batch.NumRows()) {
				if !arrays.Identical(batch.Column(0).Data(), i, key[k].Data(), row) && !deleted.Contains(uint64(ids[row])) {
					return errs.Invalid("row %d was sent with %s, which is not its key: a key cannot change, so delete the row and append it",
						ids[row], keys.Describe(key, w.keyNames(), row))
				}
				row++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *mapping) keyNames() []string {
	names := make([]string, len(m.key))
	for i, c := range m.key {
		names[i] = c.Name
	}
	return names
}
