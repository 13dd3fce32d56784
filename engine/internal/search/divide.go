package search

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/manifest"
)

// divide sorts the live rows. That means going through their write history, so where
// an earlier version's Column is at hand, it sorts only the rows that may have moved.
func (c *Column) divide(ctx context.Context, earlier *Column) error {
	live, err := c.RowsOf(ctx, packed.Scan{Ranges: []manifest.Range{manifest.AllRows}})
	if err != nil {
		return err
	}
	src := c.Table.Source(ctx)
	if !c.follows(earlier) {
		return c.sort(src, live)
	}
	moved, err := c.movedSince(src, earlier)
	if err != nil {
		return err
	}
	if err := c.sort(src, roaring64.And(live, moved)); err != nil {
		return err
	}
	settled := roaring64.AndNot(live, moved)
	c.Unwritten.Or(roaring64.And(earlier.Unwritten, settled))
	c.Stale.Or(roaring64.And(earlier.Stale, settled))
	c.Unindexed.Or(roaring64.And(earlier.Unindexed, settled))
	served := earlier.servedByPath()
	for _, s := range c.Served {
		if rows := served[s.Tail.Path]; rows != nil {
			s.Rows.Or(roaring64.And(rows, settled))
		}
	}
	return nil
}

func (c *Column) sort(src manifest.Source, rows *manifest.Bitmap) error {
	history, err := c.State.History(src, manifest.HullOf(rows))
	if err != nil {
		return err
	}
	if c.Unwritten, c.Stale, err = history.Progress(c.Values.ID, rows, func(*manifest.Write, *manifest.Bitmap) {}); err != nil {
		return err
	}
	c.Coverage, err = c.State.Coverage(src, c.Index, roaring64.AndNot(rows, c.Unwritten))
	return err
}

// follows reports whether the history still shows all that has happened since a Column's version.
func (c *Column) follows(earlier *Column) bool {
	return earlier != nil && earlier.State.Version < c.State.Version && earlier.State.Epoch == c.State.Epoch && earlier.State.Folded == c.State.Folded
}

// movedSince returns the rows that are new, that have had any cell written, or that a segment has taken up or left.
func (c *Column) movedSince(src manifest.Source, earlier *Column) (*manifest.Bitmap, error) {
	moved, err := c.State.TouchedSince(src, earlier.State.Version)
	if err != nil {
		return nil, err
	}
	moved.AddRange(uint64(earlier.State.NextRow), uint64(c.State.NextRow))
	segments, err := c.State.SegmentsOf(src, c.Index)
	if err != nil {
		return nil, err
	}
	retired := earlier.servedByPath()
	added := slices.DeleteFunc(segments, func(g *manifest.Segment) bool {
		defer delete(retired, g.Tail.Path)
		return retired[g.Tail.Path] != nil
	})
	for _, rows := range retired {
		moved.Or(rows)
	}
	for _, g := range added {
		rows, err := g.Rows.Load(src)
		if err != nil {
			return nil, err
		}
		moved.Or(rows)
	}
	return moved, nil
}

func (c *Column) servedByPath() map[string]*manifest.Bitmap {
	served := make(map[string]*manifest.Bitmap, len(c.Served))
	for _, s := range c.Served {
		served[s.Tail.Path] = s.Rows
	}
	return served
}
