package engine

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

var (
	// changeField is "insert", "update" or "delete".
	changeField = arrow.Field{Name: "_change", Type: arrow.BinaryTypes.String}
	// columnsField lists the columns that an update wrote, and is otherwise null.
	columnsField = arrow.Field{Name: "_columns", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true}
)

// changes is the difference between two versions, worked out from metadata alone.
type changes struct {
	state                      *manifest.State // the later one
	inserted, updated, deleted *manifest.Bitmap
	written                    map[manifest.FieldID]*manifest.Bitmap
}

func (s *Snapshot) changesSince(ctx context.Context, at At) (*changes, error) {
	head, err := s.freshHead(ctx)
	if err != nil {
		return nil, err
	}
	version, err := s.table.find(ctx, head, at)
	if err != nil {
		return nil, err
	} else if version > s.Version() {
		return nil, errs.Invalid("since is version %d, which is after version %d that is being read", version, s.Version())
	}
	from, err := s.table.chain.At(ctx, head, version)
	if err != nil {
		return nil, err
	}
	c, err := newChanges(s.view.Table.Source(ctx), from, s.view.State)
	return c, s.view.Table.Explain(ctx, version, err)
}

func newChanges(src manifest.Source, from, to *manifest.State) (*changes, error) {
	c := &changes{state: to, updated: new(manifest.Bitmap)}
	before, err := from.Live(src, manifest.AllRows)
	if err != nil {
		return nil, err
	}
	after, err := c.state.Live(src, manifest.AllRows)
	if err != nil {
		return nil, err
	}
	if c.written, err = manifest.Changed(src, from, c.state); err != nil {
		return nil, err
	}
	for _, rows := range c.written {
		c.updated.Or(rows)
	}
	c.updated.And(roaring64.And(before, after))
	c.inserted, c.deleted = roaring64.AndNot(after, before), roaring64.AndNot(before, after)
	return c, nil
}

func (c *changes) within(ranges []Range) *manifest.Bitmap {
	rows := packed.BitmapOfRanges(ranges, c.state.NextRow)
	rows.And(roaring64.FastOr(c.inserted, c.updated, c.deleted))
	return rows
}

func (c *changes) kinds(_ context.Context, rows packed.Rows) (arrow.Array, error) {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	defer b.Release()
	for slot := range rows.Len() {
		switch id := uint64(rows.At(slot)); {
		case c.inserted.Contains(id):
			b.Append("insert")
		case c.deleted.Contains(id):
			b.Append("delete")
		default:
			b.Append("update")
		}
	}
	return b.NewArray(), nil
}

func (c *changes) columns(_ context.Context, rows packed.Rows) (arrow.Array, error) {
	var written []int
	for at, column := range c.state.Columns {
		if c.written[column.ID] != nil {
			written = append(written, at)
		}
	}
	b := array.NewListBuilder(memory.DefaultAllocator, arrow.BinaryTypes.String)
	defer b.Release()
	for slot := range rows.Len() {
		id := uint64(rows.At(slot))
		updated := c.updated.Contains(id)
		b.Append(updated)
		for _, at := range written {
			if updated && c.written[c.state.Columns[at].ID].Contains(id) {
				b.ValueBuilder().(*array.StringBuilder).Append(c.state.Schema.Field(at).Name)
			}
		}
	}
	return b.NewArray(), nil
}
