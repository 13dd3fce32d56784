package search

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
	"example.com/grebe/manifest"
)

// A Selection is the rows that a search ranks. The zero Selection is all of them.
type Selection struct {
	// Key is the same for scans that select the same rows of a version.
	Key  string
	Scan packed.Scan
}

// rows runs the scan, unless the cache has its rows.
func (s Selection) rows(ctx context.Context, v packed.View) (*manifest.Bitmap, error) {
	type selected struct {
		state *manifest.State
		key   string
	}
	return cache.LoadAlone(ctx, v.Table.Metadata, selected{v.State, s.Key}, func(ctx context.Context) (*manifest.Bitmap, int, error) {
		end, err := v.Table.Filters.Begin(ctx)
		if err != nil {
			return nil, 0, err
		}
		defer end()
		rows, scan := new(manifest.Bitmap), s.Scan
		scan.Schema, scan.Columns, scan.Take, scan.Limit = nil, []packed.Column{packed.RowID}, nil, 0
		err = v.Each(ctx, scan, func(batch arrow.RecordBatch) error {
			rows.AddMany(arrow.GetData[uint64](arrow.GetBytes(batch.Column(0).(*array.Int64).Int64Values())))
			return nil
		})
		return rows, len(s.Key) + v.State.Footprint() + footprint(rows), err
	})
}

// A Scope is the selected rows of a Column, by where their values are to be found.
// It is shared by every search of that version and selection.
type Scope struct {
	// Shares has one for each segment that serves some of the rows.
	Shares []Share
	// Unindexed has the rest, but for those that are unwritten.
	Unindexed *manifest.Bitmap

	column *Column
	reads  atomic.Int64
	values cache.Slot[[]index.Batch] // of Unindexed
}

// A Share is a segment's part in a Scope.
type Share struct {
	manifest.Served
	// Len is the number of Rows, and Allowed tells them from the segment's other entries.
	Len     int64
	Allowed *index.Allowed
}

func (c *Column) scope(ctx context.Context, among Selection) (*Scope, error) {
	type scoped struct {
		column columnKey
		key    string
	}
	return cache.LoadAlone(ctx, c.Table.Metadata, scoped{c.key, among.Key}, func(ctx context.Context) (*Scope, int, error) {
		narrow := func(rows *manifest.Bitmap) *manifest.Bitmap { return rows }
		if among.Key != "" {
			selected, err := among.rows(ctx, c.View)
			if err != nil {
				return nil, 0, err
			}
			narrow = func(rows *manifest.Bitmap) *manifest.Bitmap { return roaring64.And(rows, selected) }
		}
		s := &Scope{Unindexed: narrow(c.Unindexed), column: c}
		bytes := len(among.Key) + c.State.Footprint() + footprint(s.Unindexed)
		for _, served := range c.Served {
			served.Rows = narrow(served.Rows)
			share := Share{Served: served, Len: size(served.Rows)}
			if share.Len < served.Count {
				share.Allowed = index.Only(served.Rows)
			}
			if share.Len > 0 {
				s.Shares, bytes = append(s.Shares, share), bytes+max(footprint(served.Rows), share.Allowed.Footprint())
			}
		}
		return s, bytes, nil
	})
}

// EachUnindexed yields the values of the unindexed rows. From the second call on it
// keeps them, if they take little of the cache.
func (s *Scope) EachUnindexed(ctx context.Context, yield func(index.Batch) error) error {
	if s.Unindexed.IsEmpty() {
		return nil
	}
	data := s.column.Table.Data
	if batches := s.values.Get(data); batches != nil {
		for _, b := range *batches {
			if err := yield(b); err != nil {
				return err
			}
		}
		return nil
	}
	end, err := s.column.beginSweep(ctx, s.Unindexed)
	if err != nil {
		return err
	}
	defer end()
	var kept []index.Batch
	bytes, room := 0, int(data.Size()/8)
	keeping := s.reads.Add(1) > 1
	err = s.column.Source(s.Unindexed).Scan(ctx, func(b index.Batch) error {
		if bytes += 8*len(b.Rows) + arrays.Size(b.Values.Data(), 0, len(b.Rows)); bytes > room {
			kept, keeping = nil, false
		} else if keeping {
			b.Values.Retain() // for good, so that its memory is never recycled
			kept = append(kept, index.Batch{Rows: slices.Clone(b.Rows), Values: b.Values})
		}
		return yield(b)
	})
	if err == nil && keeping {
		s.values.Put(data, &kept, bytes+bytes/4)
	}
	return err
}

// beginSweep waits for a turn to read unindexed rows, if they are many.
func (c *Column) beginSweep(ctx context.Context, rows *manifest.Bitmap) (end func(), _ error) {
	const many = 4096
	if size(rows) <= many {
		return func() {}, nil
	}
	return c.Table.Sweeps.Begin(ctx)
}
