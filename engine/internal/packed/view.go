// Package packed is the Packed Reader: it turns a version's files, across groups
// and formats, into one stream of Arrow batches.
//
// Every read is one routine. For some rows it lists the files that may hold them
// (window), gives each cell to the newest of those (plan), and gathers the values.
package packed

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A View reads one state of a table. It is safe for concurrent use.
type View struct {
	Table *chain.Table
	State *manifest.State
}

// A Column is something to read: a stored field, or values computed from row IDs.
type Column struct {
	// Field describes the column as it is returned.
	Field arrow.Field
	// Plain is the type in which it is read.
	Plain arrow.DataType
	ID    manifest.FieldID
	// Compute, if set, stands in for ID. It returns Plain values.
	Compute func(ctx context.Context, rows Rows) (arrow.Array, error)
	// About is the field whose write history the computed values come from, if any.
	About      manifest.FieldID
	categories manifest.Blob
}

// Column returns the stored column at a position, with the schema's type.
func (v View) Column(at int) Column {
	field, c := v.State.Schema.Field(at), v.State.Columns[at]
	plain, _ := cast.Plain(field.Type) // The schema has only types that passed this.
	return Column{Field: field, Plain: plain, ID: c.ID, categories: c.Categories}
}

// PlainColumns returns stored columns that come back as plain types.
func (v View) PlainColumns(fields []manifest.FieldID) []Column {
	columns := make([]Column, len(fields))
	for i, id := range fields {
		columns[i] = v.Column(v.State.Index(id)).AsPlain()
	}
	return columns
}

// AsPlain returns the column with its plain type, and nullable.
func (c Column) AsPlain() Column {
	c.Field, c.categories = arrow.Field{Name: c.Field.Name, Type: c.Plain, Nullable: true}, manifest.Blob{}
	return c
}

// present turns plain values into the column's own type, and releases them.
func (c Column) present(src manifest.Source, plain arrow.Array) (arrow.Array, error) {
	if c.Field.Type == c.Plain {
		return plain, nil
	}
	defer plain.Release()
	dictionary, ok := c.Field.Type.(*arrow.DictionaryType)
	if !ok || c.categories.IsZero() {
		return cast.To(plain, c.Field.Type)
	}
	categories, err := Categories(src, c.categories)
	if err != nil {
		return nil, err
	}
	return cast.WithCategories(plain, dictionary, categories)
}

// Categories loads the values of an ordered dictionary. They need no Release.
func Categories(src manifest.Source, blob manifest.Blob) (arrow.Array, error) {
	return manifest.Load(src, blob, "categories", func(data []byte) (arrow.Array, int, error) {
		r, err := ipc.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, 0, err
		}
		batch, err := r.Read()
		if err != nil {
			return nil, 0, err
		}
		return batch.Column(0), len(data), nil
	})
}

// Deleted returns every deleted row. The caller must not modify it.
func (v View) Deleted(ctx context.Context) (*manifest.Bitmap, error) {
	deletes := v.State.Deletes
	if deletes.Len() == 0 {
		return new(manifest.Bitmap), nil
	}
	// States share a section's slices until it changes, so their addresses name it.
	type key struct {
		parts  *manifest.Part
		tail   *manifest.Delta
		deltas int
	}
	k := key{unsafe.SliceData(deletes.Parts), unsafe.SliceData(deletes.Tail), deletes.Len()}
	return cache.Load(ctx, v.Table.Metadata, k, func(ctx context.Context) (*manifest.Bitmap, int, error) {
		src := v.Table.Source(ctx)
		if v.Table.Store.Remote() && len(v.State.Files.Parts) <= 16 {
			// The caller goes on to the files, and need not wait again for their list.
			var listing sync.WaitGroup
			defer listing.Wait()
			listing.Go(func() {
				defer errs.Recover(new(error), fmt.Errorf, "listing files") // The caller will meet any failure again.
				_, _ = v.State.Files.Select(src, manifest.Everything)
			})
		}
		rows, err := v.State.Deleted(src, manifest.Everything)
		if err != nil {
			return nil, 0, err
		}
		return rows, int(rows.GetSizeInBytes()), nil
	})
}

// Open returns a reader of a data file.
func (v View) Open(ctx context.Context, f *manifest.File) (codecs.Reader, error) {
	return cache.Load(ctx, v.Table.Metadata, [2]manifest.Blob{f.Tail, f.Sums}, func(ctx context.Context) (codecs.Reader, int, error) {
		shape := v.State.Shape(f)
		format, err := v.Table.Format(shape.Format)
		if err != nil {
			return nil, 0, err
		}
		sums, err := v.Table.ReadBlobs(ctx, f.Sums)
		if err != nil {
			return nil, 0, err
		}
		r, err := format.Open(ctx, codecs.File{
			Store: v.Table.Store, Name: v.Table.Object(f.Path()), Schema: shape.Schema.Schema, Cache: v.Table.Data,
			Small: v.small(f), Sums: sums,
			Seal: codecs.Seal{Size: f.Size(), Tail: f.Tail.Length, Checksum: f.Tail.Checksum},
		})
		if err != nil {
			return nil, 0, err
		}
		return r, r.Footprint(), nil
	})
}

// small reports whether all rows, at the size they have in f, take little of the
// cache. An upload's preview, which has no version, is read too seldom to matter.
func (v View) small(f *manifest.File) bool {
	const most = 1 << 30 // what one Arrow array surely holds
	return v.State.Version > 0 && max(f.Bytes, v.State.Rows*(f.Bytes/f.Positions+1)) <= min(v.Table.Data.Size()/8, most)
}
