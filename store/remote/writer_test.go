package remote

import (
	"bytes"
	"context"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/store"
)

// failFirst fails the first request of a kind for the key "b".
func failFirst(op string, err error) func(context.Context, call) error {
	var done atomic.Bool
	return func(_ context.Context, c call) error {
		if c.op == op && c.key == "b" && !done.Swap(true) {
			return err
		}
		return nil
	}
}

func TestAWriteKnowsItsOwnObject(t *testing.T) {
	for op, size := range map[string]int{"put": PartSize, "complete": PartSize + 1} {
		synctest.Test(t, func(t *testing.T) {
			f, data := holding(size)
			s := newStore(t, f, Options{})
			f.after = failFirst(op, store.ErrUnavailable)
			require.NoError(t, store.Put(t.Context(), s, "b", data))
			require.True(t, bytes.Equal(data, f.objects["b"].data))

			// The same bytes from another writer are not its own.
			f.before = failFirst(op, store.ErrUnavailable)
			require.ErrorIs(t, store.Put(t.Context(), s, "b", data), store.ErrExist)
			require.Zero(t, f.uploads)
		})
	}
}

func TestAnOutcomeThatCannotBeLearntIsNotALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{after: failFirst("put", store.ErrUnavailable)}
		f.before = func(_ context.Context, c call) error {
			if c.op == "token" {
				return store.ErrUnavailable
			}
			return nil
		}
		err := store.Put(t.Context(), newStore(t, f, Options{}), "b", nil)
		require.ErrorIs(t, err, store.ErrUnavailable)
		require.NotErrorIs(t, err, store.ErrExist)
	})
}

func TestAnUploadHoldsFewPartsAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{before: func(ctx context.Context, c call) error {
			if c.op == "part" && c.key == "b" {
				return hold(ctx, nil)
			}
			return nil
		}}
		ctx, cancel := context.WithCancel(t.Context())
		w, err := newStore(t, f, Options{}).Create(ctx, "b")
		require.NoError(t, err)
		failed := make(chan error)
		go func() {
			for {
				if _, err := w.Write(backing); err != nil {
					failed <- err
					return
				}
			}
		}()
		synctest.Wait()
		require.Len(t, f.taken("part"), partsPerWriter+1) // One is the probe's.
		cancel()
		require.ErrorIs(t, <-failed, context.Canceled)
		synctest.Wait()
		require.Zero(t, f.uploads)
		require.ErrorIs(t, w.Commit(), context.Canceled)
		require.Empty(t, f.objects)
	})
}

func TestAbortAndAFailedPartLeaveNothing(t *testing.T) {
	f := new(fake)
	s := newStore(t, f, Options{})
	w, err := s.Create(t.Context(), "b")
	require.NoError(t, err)
	_, err = w.Write(backing)
	require.NoError(t, err)
	w.Abort()
	require.ErrorIs(t, w.Commit(), fs.ErrClosed)

	f.before = failFirst("part", store.ErrDenied)
	require.ErrorIs(t, store.Put(t.Context(), s, "b", backing), store.ErrDenied)
	require.Zero(t, f.uploads)
	require.Empty(t, f.objects)
}

func TestAStoreThatIgnoresTheConditionIsOnlyRead(t *testing.T) {
	for name, ignored := range map[string]func(clash int) bool{
		"always":            func(int) bool { return true },
		"in a race":         func(clash int) bool { return clash == 1 },
		"one after another": func(clash int) bool { return clash == probeRacers },
	} {
		t.Run(name, func(t *testing.T) {
			f, data := holding(1000)
			clashes := 0
			f.ignore = func(string) bool {
				clashes++
				return ignored(clashes)
			}
			s := newStore(t, f, Options{})
			for range 2 {
				require.ErrorIs(t, store.Put(t.Context(), s, "a", nil), ErrUnconditional)
			}
			requireRead(t.Context(), t, s, data, scattered(1, 1000))
			require.Len(t, f.objects, 1)
		})
	}
}

func TestAStoreThatIgnoresTheConditionOnUploadsTakesNone(t *testing.T) {
	f := new(fake)
	s := newStore(t, f, Options{})
	require.NoError(t, store.Put(t.Context(), s, "b", nil))
	f.ignore = func(string) bool { return true }
	require.ErrorIs(t, store.Put(t.Context(), s, "b", backing), ErrUnconditional)
	require.Zero(t, f.uploads)
	require.Len(t, f.objects, 1)
	require.Empty(t, f.objects["b"].data)
}

func TestReadersNeedNoRightToWrite(t *testing.T) {
	f, data := holding(1000)
	f.before = func(_ context.Context, c call) error {
		if c.op == "put" {
			return store.ErrDenied
		}
		return nil
	}
	s := newStore(t, f, Options{})
	requireRead(t.Context(), t, s, data, scattered(1, 1000))
	require.Empty(t, f.taken("put"))
	require.ErrorIs(t, store.Put(t.Context(), s, "b", nil), store.ErrDenied)

	// A refusal is no verdict, and a verdict is kept.
	f.before = nil
	require.NoError(t, store.Put(t.Context(), s, "b", nil))
	f.taken("put")
	require.NoError(t, store.Put(t.Context(), s, "c", nil))
	require.Len(t, f.taken("put"), 1)
}

func TestAProbeThatCannotBeDeletedIsNotListed(t *testing.T) {
	f := &fake{before: func(_ context.Context, c call) error {
		if c.op == "delete" && strings.HasPrefix(c.key, probePrefix) {
			return store.ErrDenied
		}
		return nil
	}}
	s := newStore(t, f, Options{})
	require.NoError(t, store.Put(t.Context(), s, "b", nil))
	require.Len(t, f.objects, 2)
	entries, err := s.List(t.Context(), ".")
	require.NoError(t, err)
	require.Equal(t, []store.Entry{{Name: "b"}}, entries)
}

func TestClosingEndsRetries(t *testing.T) {
	f, _ := holding(0)
	s := newStore(t, f, Options{})
	s.backoff = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	attempts := 0
	err := s.request(ctx, 0, func(context.Context) error {
		attempts++
		require.NoError(t, s.Close())
		return store.ErrUnavailable
	})
	require.ErrorIs(t, err, store.ErrUnavailable)
	require.Equal(t, 1, attempts)
}
