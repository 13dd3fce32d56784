package search

import (
	"context"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/internal/cache"
	"example.com/grebe/manifest"
)

// A Column is one column of one version, as one of its indexes covers it. Each live
// row is in exactly one of Unwritten, Unindexed and the Served. It is shared, and
// never modified.
type Column struct {
	packed.View
	Values packed.Column
	Index  *manifest.Index // may be nil
	manifest.Coverage
	// Unwritten rows are null. Stale ones are among the others.
	Unwritten, Stale *manifest.Bitmap

	key columnKey
}

// A columnKey names a Column. It goes by the state's address, since drafts share their versions.
type columnKey struct {
	state *manifest.State
	field manifest.FieldID
	index manifest.Rank
}

// A latestOf names the Column that was last made of a table's head.
type latestOf struct {
	table *chain.Table
	field manifest.FieldID
	index manifest.Rank
}

// Cover returns the column at a position, under one of its indexes or none.
func Cover(ctx context.Context, v packed.View, at int, x *manifest.Index) (*Column, error) {
	key := columnKey{state: v.State, field: v.State.Columns[at].ID}
	if x != nil {
		key.index = x.ID
	}
	return cache.Load(ctx, v.Table.Metadata, key, func(ctx context.Context) (*Column, int, error) {
		c := &Column{View: v, Values: v.Column(at).AsPlain(), Index: x, key: key}
		line := latestOf{v.Table, key.field, key.index}
		earlier, _ := cache.Get[*Column](v.Table.Metadata, line)
		if err := c.divide(ctx, earlier); err != nil {
			return nil, 0, err
		}
		// It keeps its state alive, after the table's own cache may have let go.
		bytes := v.State.Footprint() + footprint(c.Unwritten, c.Stale, c.Unindexed)
		for _, s := range c.Served {
			bytes += footprint(s.Rows)
		}
		if v.State == v.Table.Known() { // Later versions follow from it, which they might not from a draft.
			v.Table.Metadata.Put(line, c, bytes)
		}
		return c, bytes, nil
	})
}

func (c *Column) written() *manifest.Bitmap {
	rows := c.Unindexed.Clone()
	for _, s := range c.Served {
		rows.Or(s.Rows)
	}
	return rows
}

func footprint(sets ...*manifest.Bitmap) (bytes int) {
	for _, rows := range sets {
		bytes += 256 + int(rows.GetSizeInBytes())
	}
	return bytes
}

// remember returns what is derived from a column and a comparable key, calling
// derive for it and its size if the cache lacks it.
func remember[T any](ctx context.Context, c *Column, key any, derive func(context.Context) (T, int, error)) (T, error) {
	type derived struct {
		column columnKey
		key    any
	}
	return cache.Load(ctx, c.Table.Metadata, derived{c.key, key}, derive)
}

// openSegment returns what open makes of a segment's file. All versions share it.
func openSegment[T interface{ Footprint() int }](ctx context.Context, v packed.View, g *manifest.Segment,
	open func(context.Context, codecs.File) (T, error),
) (T, error) {
	type segmentAt string
	return cache.Load(ctx, v.Table.Metadata, segmentAt(g.Tail.Path), func(ctx context.Context) (T, int, error) {
		opened, err := open(ctx, codecs.File{
			Store: v.Table.Store, Name: v.Table.Object(g.Tail.Path), Cache: v.Table.Data,
			Seal: codecs.Seal{Size: g.Size(), Tail: g.Tail.Length, Checksum: g.Tail.Checksum},
		})
		if err != nil {
			return opened, 0, err
		}
		return opened, opened.Footprint(), nil
	})
}

// Source returns the column's values in some live rows.
func (c *Column) Source(rows *manifest.Bitmap) index.Source { return source{c, rows} }

type source struct {
	column *Column
	rows   *manifest.Bitmap
}

func (s source) Len() int64 { return size(s.rows) }

func (s source) Scan(ctx context.Context, yield func(index.Batch) error) error {
	scan := packed.Scan{Columns: []packed.Column{packed.RowID, s.column.Values}, Set: s.rows}
	return s.column.Each(ctx, scan, func(batch arrow.RecordBatch) error {
		return yield(index.Batch{Rows: batch.Column(0).(*array.Int64).Int64Values(), Values: batch.Column(1)})
	})
}

// Sample picks one row from each of n equal stretches: at random, so as not to fall
// in step with a period of the data, and the same one each time.
func (s source) Sample(ctx context.Context, n int, yield func(index.Batch) error) error {
	total := s.Len()
	if int64(n) >= total {
		return s.Scan(ctx, yield)
	}
	picked, rows, random := new(manifest.Bitmap), s.rows.ManyIterator(), rand.New(rand.NewPCG(1, 1))
	stretch := make([]uint64, total/int64(max(n, 1))+1)
	for i := range int64(n) {
		length := rows.NextMany(stretch[:(i+1)*total/int64(n)-i*total/int64(n)])
		picked.Add(stretch[random.IntN(length)])
	}
	return source{s.column, picked}.Scan(ctx, yield)
}
