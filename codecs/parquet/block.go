package parquet

import (
	"iter"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/cache"
)

const (
	// No block crosses a multiple of blockRows, so narrow columns' blocks line up.
	blockRows  = 64 << 10
	blockBytes = 1 << 20

	// Rows wider than these, on average, are documents or vectors. They decode
	// about as fast as they copy, and would crowd out values that do not.
	maxCachedText    = 4 << 10
	maxCachedNumbers = 128
)

// A block is the run of slabs that the cache keeps as one Arrow array.
//
// Caching single slabs would cost a take several more cache misses a row, and
// would give a scan nothing to slice.
type block struct {
	first, end       int // slabs
	firstRow, endRow int
	cacheable        bool
	even             bool // no slab's rows are much larger than the block's average

	decoded cache.Slot[arrow.ArrayData]
	spent   atomic.Int32 // slabs decoded for single reads since the block was last loaded
}

// worthLoading notes that a read needs some slabs of a block that is not cached,
// and says whether to load all of it. That waits until half its cost has been
// spent piecemeal, so a cold take reads only its own pages, and a cache too small
// to help at most triples the work.
func (b *block) worthLoading(slabs int) bool {
	if !b.cacheable || 2*int(b.spent.Add(int32(slabs))) < b.end-b.first {
		return false
	}
	b.spent.Store(0)
	return true
}

func (c *column) cutBlocks() {
	widest := maxCachedNumbers
	if slices.ContainsFunc(c.leaves, func(n *node) bool { return n.storage.physical == parquet.Types.ByteArray }) {
		widest = maxCachedText
	}
	for first := 0; first < c.slabs(); {
		end := first + 1
		for end < c.slabs() && c.rows[end]%blockRows != 0 && c.sizes[end+1]-c.sizes[first] <= blockBytes {
			end++
		}
		average, even := c.rowSize(first, end), true
		for slab := first; slab < end && even; slab++ {
			even = c.rowSize(slab, slab+1) <= 2*average
		}
		c.blocks = append(c.blocks, block{
			first: first, end: end, firstRow: c.rows[first], endRow: c.rows[end],
			cacheable: average <= float64(widest), even: even,
		})
		first = end
	}
}

// rowSize returns the average bytes in a row of slabs [first, end).
func (c *column) rowSize(first, end int) float64 {
	return float64(c.sizes[end]-c.sizes[first]) / float64(c.rows[end]-c.rows[first])
}

func (c *column) blockAt(row int) *block {
	return &c.blocks[sort.Search(len(c.blocks), func(i int) bool { return c.blocks[i].endRow > row })]
}

// split yields the blocks that rows touch, each with its share of them.
func (c *column) split(rows codecs.Rows) iter.Seq2[*block, codecs.Rows] {
	return func(yield func(*block, codecs.Rows) bool) {
		for rows.Len() > 0 {
			var share codecs.Rows
			b := c.blockAt(rows.First())
			if share, rows = rows.Cut(b.endRow); !yield(b, share) {
				return
			}
		}
	}
}

// slabsOf yields the slabs that a block's share of rows touch, each with its share.
func (c *column) slabsOf(b *block, rows codecs.Rows) iter.Seq2[int, codecs.Rows] {
	return func(yield func(int, codecs.Rows) bool) {
		for slab := b.first; rows.Len() > 0; slab++ {
			if row := rows.First(); row >= c.rows[slab+1] {
				slab = c.slabAt(row, slab, b.end)
			}
			var share codecs.Rows
			if share, rows = rows.Cut(c.rows[slab+1]); !yield(slab, share) {
				return
			}
		}
	}
}
