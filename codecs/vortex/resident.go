package vortex

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
)

// A resident is a whole column of a small table's file, verified and in the
// cache, so that a scan of it copies nothing. Large tables' columns are never
// kept: they would only push each other out.
type resident struct {
	values cache.Slot[arrow.ArrayData]
	spent  atomic.Int64 // rows read from the store since the column was last loaded
}

// A scattered row costs about as much as this many in a span.
const pickCost = 8

// whole returns the resident column, or nil. It loads it once reads have cost
// more than that would, so a single scan or take loads nothing.
func (r *reader) whole(ctx context.Context, c *column, cost int) (arrow.ArrayData, error) {
	if !r.file.Small || r.file.Cache == nil {
		return nil, nil
	}
	if values := c.resident.values.Get(r.file.Cache); values != nil {
		return *values, nil
	}
	// Of concurrent readers, only the one that crosses the line loads.
	if spent := int(c.resident.spent.Add(int64(cost))); spent <= c.rows() || spent-cost > c.rows() {
		return nil, nil
	}
	defer c.resident.spent.Store(0)
	loaded, err := r.fetch(ctx, c, codecs.Rows{End: c.rows()})
	if err != nil {
		return nil, err
	}
	// The cache's reference is never released, so this memory is never recycled.
	values := loaded.Data()
	c.resident.values.Put(r.file.Cache, &values, arrays.Memory(values))
	return values, nil
}
