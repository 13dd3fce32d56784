package index

import (
	"iter"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Allowed is the rows that a search may return: those that are live, pass the
// filter, and have not been written since the segment was built. A nil Allowed
// allows every row. It is safe for concurrent use, and may serve many segments.
type Allowed struct {
	rows   *roaring64.Bitmap
	words  []uint64 // the same rows as plain bits, where that takes little more room
	except bool
}

// Only allows the given rows, which must not change afterwards.
func Only(rows *roaring64.Bitmap) *Allowed { return &Allowed{rows, flatten(rows), false} }

// Except allows all but the given rows, which must not change afterwards.
func Except(rows *roaring64.Bitmap) *Allowed {
	if rows == nil || rows.IsEmpty() {
		return nil
	}
	return &Allowed{rows, flatten(rows), true}
}

// flatten returns rows as plain bits, which are ten times as fast to look up, or
// nil if they would take much more memory.
func flatten(rows *roaring64.Bitmap) []uint64 {
	if rows.IsEmpty() || rows.Maximum() > min(math.MaxUint32, 8*16*rows.GetSizeInBytes()) {
		return nil
	}
	// Only a 32-bit bitmap copies whole words. In the portable format, the first follows a count and a key.
	var low roaring.Bitmap
	data, err := rows.ToBytes()
	if err == nil {
		_, err = low.FromUnsafeBytes(data[8+4:])
	}
	if err != nil {
		return nil
	}
	return low.ToDense()
}

// Footprint is the memory that a holds, its bitmap included.
func (a *Allowed) Footprint() int {
	if a == nil {
		return 0
	}
	return int(a.rows.GetSizeInBytes()) + 8*len(a.words)
}

// Has reports whether a row is allowed.
func (a *Allowed) Has(row int64) bool { return a == nil || a.lists(uint64(row)) != a.except }

func (a *Allowed) lists(row uint64) bool {
	if row/64 < uint64(len(a.words)) {
		return a.words[row/64]>>(row%64)&1 != 0
	}
	return a.words == nil && a.rows.Contains(row)
}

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
