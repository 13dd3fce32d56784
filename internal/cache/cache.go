// Package cache keeps values decoded from immutable files, within a byte budget.
//
// Since files never change, nothing is ever invalidated. An evicted value may
// still be in use, so values must live in garbage-collected memory, not in
// recycled buffers.
package cache

import (
	"math"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

// A Cache is safe for concurrent use. A nil Cache keeps nothing.
type Cache struct {
	slots *otter.Cache[evictable, struct{}]
}

type evictable interface {
	weight() uint32
	evict()
}

// New returns a cache of the given size, or nil if that is not positive.
func New(bytes int64) *Cache {
	if bytes <= 0 {
		return nil
	}
	return &Cache{otter.Must(&otter.Options[evictable, struct{}]{
		MaximumWeight:    uint64(bytes),
		Weigher:          func(s evictable, _ struct{}) uint32 { return s.weight() },
		OnAtomicDeletion: func(e otter.DeletionEvent[evictable, struct{}]) { e.Key.evict() },
	})}
}

// Size returns the cache's budget in bytes.
func (c *Cache) Size() int64 {
	if c == nil {
		return 0
	}
	return int64(c.slots.GetMaximum())
}

// A Slot is the place of one cacheable value. Its owner embeds it beside the
// value's address in the file, so a hit is a pointer load rather than a hash
// lookup: a take visits a thousand slots and can afford no more.
type Slot[T any] struct {
	value atomic.Pointer[T]
	size  atomic.Uint32
	hits  atomic.Uint32
}

// The eviction policy hears of one hit in this many.
const hitSampling = 16

// Get returns the slot's value, or nil.
func (s *Slot[T]) Get(c *Cache) *T {
	v := s.value.Load()
	if v != nil && s.hits.Add(1)%hitSampling == 0 {
		c.slots.GetIfPresent(s)
	}
	return v
}

// Put offers a value that takes size bytes. The cache may drop it at any time.
func (s *Slot[T]) Put(c *Cache, v *T, size int) {
	const overhead = 128
	if c != nil && size < math.MaxUint32-overhead && s.value.CompareAndSwap(nil, v) {
		s.size.Store(uint32(size + overhead))
		c.slots.Compute(s, func(_ struct{}, found bool) (struct{}, otter.ComputeOp) {
			if found {
				return struct{}{}, otter.CancelOp
			}
			return struct{}{}, otter.WriteOp
		})
	}
}

func (s *Slot[T]) weight() uint32 { return s.size.Load() }
func (s *Slot[T]) evict()         { s.value.Store(nil) }
