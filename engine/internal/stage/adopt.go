package stage

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/codecs/foreign"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// An adoption stands in for a writer's Files, when the rows are in a file already.
type adoption struct {
	manifest.File
	sums  []byte
	zones packed.Zones
	ids   []int64
}

// Adopt describes a file at a path below the table's directory as an upload. Its
// rows go through all the checks of a write, but nothing of them is written. If
// rows is not nil, it gives the IDs of a backfill's rows, in order.
func Adopt(ctx context.Context, t *chain.Table, head *manifest.State, path string, src *foreign.Source, rows *manifest.Range, o Options) (*manifest.Upload, error) {
	// arrow-go adds these keys itself.
	fields := src.Columns().Fields()
	for i, f := range fields {
		fields[i].Metadata = without(f.Metadata, "PARQUET:field_id")
	}
	if rows != nil {
		fields = append(fields, packed.RowID.Field)
	}
	schema := arrow.NewSchema(fields, new(without(src.Columns().Metadata(), "ARROW:schema")))
	w, err := NewWriter(ctx, t, head, schema, o)
	if err != nil {
		return nil, err
	}
	for _, files := range w.groups {
		files.Abort()
	}
	w.kind, w.groups, w.adopted = Kind{}, []*Files{}, new(adoption)
	w.adopted.Checksum = src.Checksum
	w.adopted.Tail = manifest.Blob{Path: path, Offset: src.Seal.Size - src.Seal.Tail, Length: src.Seal.Tail, Checksum: src.Seal.Checksum}
	err = src.Each(ctx, func(columns []arrow.Array) error {
		n := int64(columns[0].Len())
		if rows != nil {
			first := rows.Start + w.Rows()
			ids, _ := packed.RowID.Compute(ctx, packed.Rows{Range: manifest.Range{Start: first, End: first + n}})
			defer ids.Release()
			columns = append(columns, ids)
		}
		return w.Write(array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, n))
	})
	var u *manifest.Upload
	if w.adopted.sums = src.Sums; err == nil {
		u, err = w.Finish()
	}
	if err != nil {
		w.Abort()
	}
	return u, err
}

func without(m arrow.Metadata, key string) arrow.Metadata {
	i := m.FindKey(key)
	if i < 0 {
		return m
	}
	return arrow.NewMetadata(slices.Delete(slices.Clone(m.Keys()), i, i+1), slices.Delete(slices.Clone(m.Values()), i, i+1))
}

func (a *adoption) add(columns []*column, plain []arrow.Array, targets IDs) (err error) {
	var ids []int64
	if targets != nil {
		if ids, err = targets(); err != nil {
			return err
		}
	}
	stored := make([]arrow.Array, len(columns))
	for i, c := range columns {
		stored[i] = plain[c.index]
		a.Bytes += int64(arrays.Size(stored[i].Data(), 0, stored[i].Len()))
	}
	a.zones.Add(stored)
	const maxRows = 1 << 26 // Their IDs are held until the end.
	if a.Positions, a.ids = a.Positions+int64(stored[0].Len()), append(a.ids, ids...); a.Positions > maxRows {
		return errs.Invalid("it has more than %d rows: write several files", maxRows)
	}
	return nil
}

// finish returns the file as a batch of one shape, whatever its columns' groups.
func (a *adoption) finish(columns []*column, sink manifest.Sink) (b manifest.Batch, err error) {
	b.Shape = manifest.Shape{Group: columns[0].Group.Name, Format: foreign.Format{}.Name()}
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i], b.Shape.Fields = arrow.Field{Name: c.Name, Type: c.plain}, append(b.Shape.Fields, manifest.FieldID(i+1))
	}
	if b.Shape.Schema = manifest.FileSchema(fields); a.Positions == 0 {
		return b, nil
	}
	var failed [3]error
	a.Sums, failed[0] = sink.Add(a.sums)
	a.Stats, failed[1] = a.zones.Store(sink)
	if a.Rows = manifest.Span(0, a.Positions); a.ids != nil {
		failed[2] = packed.Bind(&a.File, sink, a.ids)
	}
	b.Files = []manifest.File{a.File}
	return b, cmp.Or(failed[:]...)
}
