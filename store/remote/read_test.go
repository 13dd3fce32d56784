package remote

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/grebe/store"
	"example.com/grebe/store/storetest"
)

// Tests that mention time run under synctest, on a clock that only sleeping moves.

func TestSuite(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		return newStore(t, new(fake), Options{Prefix: "some/where", CacheBytes: 1 << 20})
	})
}

func TestAnyRangesReadTheirBytes(t *testing.T) {
	f, data := holding(1 << 17)
	s := newStore(t, f, Options{CacheBytes: 1 << 16, DiskCacheDir: t.TempDir(), DiskCacheBytes: 1 << 18})
	rapid.Check(t, func(rt *rapid.T) {
		ranges := rapid.SliceOf(rapid.Custom(func(rt *rapid.T) store.Range {
			offset := rapid.IntRange(0, len(data)).Draw(rt, "offset")
			return store.Range{Offset: int64(offset), Buf: make([]byte, rapid.IntRange(0, len(data)-offset).Draw(rt, "size"))}
		})).Draw(rt, "ranges")
		require.NoError(rt, s.Read(t.Context(), "a", ranges))
		for _, r := range ranges {
			require.True(rt, bytes.Equal(data[r.Offset:endOf(r)], r.Buf))
		}
	})
}

func TestABrokenBodyIsResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, data := holding(1000)
		f.mangle = func(b Body) Body { return cutAfter(b, 400) }
		s := newStore(t, f, Options{})
		requireRead(t.Context(), t, s, data, []store.Range{{Offset: 100, Buf: make([]byte, 900)}})
		require.Equal(t, []call{{"fetch", "a", 100, 900}, {"fetch", "a", 500, 500}, {"fetch", "a", 900, 100}}, f.taken("fetch"))
		_, err := s.Get(t.Context(), "a")
		require.ErrorIs(t, err, store.ErrUnavailable)
	})
}

func TestAnotherRangeThanAskedForIsRefused(t *testing.T) {
	f, _ := holding(1000)
	f.mangle = func(b Body) Body { return Body{b.ReadCloser, 0, b.Size} }
	err := newStore(t, f, Options{}).Read(t.Context(), "a", []store.Range{{Offset: 5, Buf: make([]byte, 9)}})
	require.ErrorContains(t, err, "from offset 0")
}

func TestASilentStoreIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{before: func(ctx context.Context, _ call) error { return hold(ctx, nil) }}
		s := newStore(t, f, Options{})
		_, getErr := s.Get(t.Context(), "a")
		_, existsErr := s.Exists(t.Context(), "a")
		_, listErr := s.List(t.Context(), ".")
		for _, err := range []error{
			getErr, existsErr, listErr, s.Read(t.Context(), "a", scattered(3, 999)),
			s.Delete(t.Context(), "a"), s.Replace(t.Context(), "a", nil), store.Put(t.Context(), s, "a", nil),
		} {
			require.ErrorIs(t, err, store.ErrUnavailable)
			require.NotErrorIs(t, err, context.Canceled)
		}
	})
}

func TestBigReadsLeaveSlotsForSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, data := holding(1000)
		f.objects["big"] = object{data: make([]byte, 64<<20)}
		release := make(chan struct{})
		f.before = func(ctx context.Context, c call) error {
			if c.key == "big" {
				return hold(ctx, release)
			}
			return nil
		}
		s := newStore(t, f, Options{})
		var readers sync.WaitGroup
		for i := range int64(maxLong + 10) {
			long := []store.Range{{Offset: i, Buf: make([]byte, longRequest+1)}}
			readers.Go(func() { assert.NoError(t, s.Read(t.Context(), "big", long)) })
		}
		synctest.Wait()
		require.Len(t, f.taken("fetch"), maxLong)
		readers.Go(func() { assert.NoError(t, s.Read(t.Context(), "big", scattered(1000, 500))) })
		synctest.Wait()
		require.Len(t, f.taken("fetch"), maxWide-maxLong)

		start := time.Now()
		requireRead(t.Context(), t, s, data, scattered(1, 500))
		require.Zero(t, time.Since(start))
		close(release)
		readers.Wait()
	})
}

func TestIdenticalReadsShareAFetchThatOutlivesItsLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, data := holding(1000)
		release := make(chan struct{})
		f.before = func(ctx context.Context, _ call) error { return hold(ctx, release) }
		s := newStore(t, f, Options{})
		var readers sync.WaitGroup
		leader, cancel := context.WithCancel(t.Context())
		readers.Go(func() { assert.ErrorIs(t, s.Read(leader, "a", scattered(1, 500)), context.Canceled) })
		synctest.Wait()
		for range 10 {
			readers.Go(func() {
				ranges := scattered(1, 500)
				assert.NoError(t, s.Read(t.Context(), "a", ranges))
				assert.Equal(t, data[:500], ranges[0].Buf)
				clear(ranges[0].Buf) // The others must not be reading from it.
			})
		}
		synctest.Wait()
		require.Len(t, f.taken("fetch"), 1)
		cancel()
		synctest.Wait()
		require.Len(t, f.taken("fetch"), 1)

		// What must be fresh joins nothing.
		readers.Go(func() { assert.NoError(t, s.Read(store.Uncached(t.Context()), "a", scattered(1, 500))) })
		for range 2 {
			readers.Go(func() {
				_, err := s.Get(t.Context(), "a")
				assert.NoError(t, err)
			})
		}
		synctest.Wait()
		close(release)
		readers.Wait()
		require.Len(t, f.taken("fetch"), 3)
	})
}

func TestSlowRequestsAreHedgedWithinABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const usual, slow = 20 * time.Millisecond, 5 * time.Second
		f, data := holding(200 * 100 * 500)
		var slowOnes atomic.Int64
		f.before = func(ctx context.Context, _ call) error {
			latency := usual
			if slowOnes.Add(-1) >= 0 {
				latency = slow
			}
			select {
			case <-time.After(latency):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		s := newStore(t, f, Options{})
		requireRead(t.Context(), t, s, data, scattered(200, 500))
		require.Len(t, f.taken("fetch"), 200)

		slowOnes.Store(1)
		start := time.Now()
		requireRead(t.Context(), t, s, data, scattered(1, 500))
		require.Equal(t, 2*usual+usual, time.Since(start))
		require.Len(t, f.taken("fetch"), 2)

		slowOnes.Store(1000)
		requireRead(t.Context(), t, s, data, scattered(200, 500))
		require.Len(t, f.taken("fetch"), 200+200/hedgeCost-1)
	})
}
