package index

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Allowed is the rows that a search may return: those that are live, pass the
// filter, and have not been written since the segment was built. A nil Allowed
// allows every row. It is safe for concurrent use, and may serve many segments.
type Allowed struct {
	rows   *roaring64.Bitmap
	except bool
}

// Only allows the given rows, which must not change afterwards.
func Only(rows *roaring64.Bitmap) *Allowed { return &Allowed{rows: rows} }

// Except allows all but the given rows, which must not change afterwards.
func Except(rows *roaring64.Bitmap) *Allowed {
	if rows == nil || rows.IsEmpty() {
		return nil
	}
	return &Allowed{rows: rows, except: true}
}

// Has reports whether a row is allowed.
func (a *Allowed) Has(row int64) bool { return a == nil || a.rows.Contains(uint64(row)) != a.except }

// Count returns how many of the IDs in [start, end) are allowed.
func (a *Allowed) Count(start, end int64) int64 {
	if a == nil || end <= start {
		return max(end-start, 0)
	}
	listed := int64(a.rows.Rank(uint64(end - 1)))
	if start > 0 {
		listed -= int64(a.rows.Rank(uint64(start - 1)))
	}
	if a.except {
		return end - start - listed
	}
	return listed
}

// Within yields the allowed IDs in [start, end), in ascending order.
func (a *Allowed) Within(start, end int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if a == nil || a.except {
			for row := start; row < end; row++ {
				if a.Has(row) && !yield(row) {
					return
				}
			}
			return
		}
		rows := a.rows.Iterator()
		rows.AdvanceIfNeeded(uint64(start))
		for rows.HasNext() {
			if row := int64(rows.Next()); row >= end || !yield(row) {
				return
			}
		}
	}
}
