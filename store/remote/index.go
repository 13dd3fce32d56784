package remote

import (
	"maps"
	"slices"
	"sync"

	"github.com/maypok86/otter/v2"
)

// maxExtent bounds what is cached, whatever the budget.
const maxExtent = 64 << 20

// An index holds a value for each of some extents, within a budget. Its policy
// favours what is read often, so a scan does not flush it.
type index[V any] struct {
	values  *otter.Cache[extent, V]
	largest int64

	// Taken inside the locks of values, never around them.
	mu       sync.Mutex
	byObject map[objectID]map[extent]struct{}
}

// newIndex returns an index that charges an extent the cost of its size, and calls
// dropped for each that leaves it.
func newIndex[V any](budget int64, cost func(size int64) int64, dropped func(extent)) *index[V] {
	x := &index[V]{largest: min(budget/maxShare, maxExtent), byObject: map[objectID]map[extent]struct{}{}}
	x.values = otter.Must(&otter.Options[extent, V]{
		MaximumWeight: uint64(budget),
		Weigher:       func(e extent, _ V) uint32 { return uint32(cost(e.size)) },
		// Evicting on the caller's goroutine keeps the budget when the cores are busy.
		Executor: func(work func()) { work() },
		OnAtomicDeletion: func(event otter.DeletionEvent[extent, V]) {
			x.unlink(event.Key)
			dropped(event.Key)
		},
	})
	return x
}

func (x *index[V]) admits(e extent) bool   { return e.size <= x.largest }
func (x *index[V]) get(e extent) (V, bool) { return x.values.GetIfPresent(e) }
func (x *index[V]) remove(e extent)        { x.values.Invalidate(e) }

func (x *index[V]) add(e extent, value V) {
	x.values.ComputeIfAbsent(e, func() (V, bool) {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.byObject[e.object] == nil {
			x.byObject[e.object] = map[extent]struct{}{}
		}
		x.byObject[e.object][e] = struct{}{}
		return value, false
	})
}

func (x *index[V]) unlink(e extent) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.byObject[e.object], e)
	if len(x.byObject[e.object]) == 0 {
		delete(x.byObject, e.object)
	}
}

func (x *index[V]) removeObject(id objectID) {
	x.mu.Lock()
	extents := slices.Collect(maps.Keys(x.byObject[id]))
	x.mu.Unlock()
	for _, e := range extents {
		x.remove(e)
	}
}
