package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANilCacheKeepsNothing(t *testing.T) {
	var slot Slot[int]
	slot.Put(New(0), new(1), 8)
	require.Nil(t, slot.Get(nil))
}

func TestSlotsStayWithinTheBudget(t *testing.T) {
	const size, fit = 10_000, 20
	c, slots := New(size*fit), make([]Slot[int], 10*fit)
	var wrong atomic.Int64
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			for n := range 20 * len(slots) {
				i := n % len(slots)
				if v := slots[i].Get(c); v == nil {
					slots[i].Put(c, &i, size)
				} else if *v != i {
					wrong.Add(1)
				}
			}
		})
	}
	users.Wait()
	c.slots.CleanUp()
	kept := 0
	for i := range slots {
		if slots[i].Get(c) != nil {
			kept++
		}
	}
	require.Zero(t, wrong.Load())
	require.Positive(t, kept)
	require.LessOrEqual(t, kept, fit)
}

func TestLoadKeepsValuesButNotErrors(t *testing.T) {
	c, calls, failure := NewKeyed(1<<20), 0, errors.New("failed")
	load := func(context.Context) (int, int, error) {
		if calls++; calls == 1 {
			return 0, 0, failure
		}
		return calls, 8, nil
	}
	_, err := Load(t.Context(), c, "a", load)
	require.ErrorIs(t, err, failure)
	for i, key := range []string{"a", "a", "b"} {
		got, err := Load(t.Context(), c, key, load)
		require.NoError(t, err)
		require.Equal(t, 2+i/2, got)
	}
}

func TestOneCallersCancellationDoesNotReachASharedLoad(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	got, err := Load(ctx, NewKeyed(1<<20), "a", func(ctx context.Context) (string, int, error) {
		cancel()
		return "value", 8, ctx.Err()
	})
	require.NoError(t, err)
	require.Equal(t, "value", got)
}
