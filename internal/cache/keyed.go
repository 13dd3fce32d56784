package cache

import (
	"context"
	"math"

	"github.com/maypok86/otter/v2"
)

// A Keyed cache finds values by any comparable key. It holds metadata, which has
// no owner that could embed a Slot.
type Keyed struct{ entries *otter.Cache[any, sized] }

type sized struct {
	value any
	size  int
}

// NewKeyed returns a cache of the given size.
func NewKeyed(bytes int64) *Keyed {
	const overhead = 256
	return &Keyed{otter.Must(&otter.Options[any, sized]{
		MaximumWeight: uint64(bytes),
		Weigher:       func(_ any, s sized) uint32 { return uint32(min(s.size+overhead, math.MaxUint32)) },
	})}
}

// Load returns the value for a key, calling load for it and its size if need be.
// Concurrent callers share one call, so one's cancellation does not reach it.
func Load[T any](ctx context.Context, c *Keyed, key any, load func(context.Context) (T, int, error)) (T, error) {
	s, ok := c.entries.GetIfPresent(key)
	var err error
	if !ok {
		s, err = c.entries.Get(context.WithoutCancel(ctx), key, otter.LoaderFunc[any, sized](
			func(ctx context.Context, _ any) (sized, error) {
				value, size, err := load(ctx)
				return sized{value, size}, err
			}))
	}
	value, _ := s.value.(T)
	return value, err
}

// LoadAlone is Load for long work, which must end with its caller and so is not shared.
func LoadAlone[T any](ctx context.Context, c *Keyed, key any, load func(context.Context) (T, int, error)) (T, error) {
	if value, ok := Get[T](c, key); ok {
		return value, nil
	}
	value, size, err := load(ctx)
	if err == nil {
		c.Put(key, value, size)
	}
	return value, err
}

// Get returns the value for a key, if the cache has one.
func Get[T any](c *Keyed, key any) (T, bool) {
	s, _ := c.entries.GetIfPresent(key)
	value, ok := s.value.(T)
	return value, ok
}

// Put offers a value that takes size bytes.
func (c *Keyed) Put(key, value any, size int) { c.entries.Set(key, sized{value, size}) }
