package remote

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/store"
)

func onCaches(t *testing.T, test func(*testing.T, Options)) {
	t.Run("memory", func(t *testing.T) { test(t, Options{CacheBytes: 1 << 20}) })
	t.Run("disk", func(t *testing.T) { test(t, Options{DiskCacheDir: t.TempDir(), DiskCacheBytes: 1 << 20}) })
}

// fetches reads n ranges, lets the caches settle, and returns how many requests that took.
func fetches(ctx context.Context, t *testing.T, s *Store, n int) int {
	t.Helper()
	f := s.backend.(*fake)
	requireRead(ctx, t, s, f.objects["a"].data, scattered(n, 500))
	s.cache.close()
	return len(f.taken("fetch"))
}

func TestCachesKeepExactExtentsUntilToldOtherwise(t *testing.T) {
	onCaches(t, func(t *testing.T, o Options) {
		f, data := holding(1 << 20)
		s := newStore(t, f, o)
		requireRead(t.Context(), t, s, data, scattered(1, 500))
		require.Equal(t, []call{{"fetch", "a", 0, 500}}, f.taken("fetch"))
		s.cache.close()
		require.Equal(t, 9, fetches(t.Context(), t, s, 10))
		require.Equal(t, 0, fetches(t.Context(), t, s, 10))

		data[0]++ // As if the first read had been damaged on its way.
		require.Equal(t, 1, fetches(store.Uncached(t.Context()), t, s, 1))
		require.Equal(t, 1, fetches(t.Context(), t, s, 1))

		require.NoError(t, s.Delete(t.Context(), "a"))
		require.ErrorIs(t, s.Read(t.Context(), "a", scattered(1, 500)), store.ErrNotExist)
	})
}

func TestBytesReadBeforeForgettingAreNotKeptAfter(t *testing.T) {
	onCaches(t, func(t *testing.T, o Options) {
		f, _ := holding(1000)
		s := newStore(t, f, o)
		f.after = func(context.Context, call) error {
			s.cache.forget("a")
			return nil
		}
		require.Equal(t, 1, fetches(t.Context(), t, s, 1))
		require.Equal(t, 1, fetches(t.Context(), t, s, 1))
	})
}

func extentFiles(t *testing.T, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "*.extent"))
	require.NoError(t, err)
	return files
}

func TestCachesKeepTheirBudgets(t *testing.T) {
	const budget = 16 * diskBlock
	f, _ := holding(20 << 20)
	o := Options{CacheBytes: budget, DiskCacheDir: t.TempDir(), DiskCacheBytes: budget}
	s := newStore(t, f, o)
	fetches(t.Context(), t, s, 400)
	s.cache.memory.values.CleanUp()
	held := 0
	for _, data := range s.cache.memory.values.All() {
		held += len(data) + memoryOverhead
	}
	require.InDelta(t, budget*3/4, held, budget/4)
	require.InDelta(t, 12, len(extentFiles(t, o.DiskCacheDir)), 4)

	o.DiskCacheBytes /= 2
	newStore(t, f, o)
	require.InDelta(t, 6, len(extentFiles(t, o.DiskCacheDir)), 2)
}

func TestTheDiskCacheSurvivesRestartsAndDamage(t *testing.T) {
	f, _ := holding(1 << 20)
	o := Options{Bucket: "one", DiskCacheDir: t.TempDir(), DiskCacheBytes: 1 << 20}
	stranger := filepath.Join(o.DiskCacheDir, "notes.txt")
	require.NoError(t, os.WriteFile(stranger, nil, 0o600))
	require.Equal(t, 10, fetches(t.Context(), t, newStore(t, f, o), 10))
	s := newStore(t, f, o)
	require.Equal(t, 0, fetches(t.Context(), t, s, 10))
	require.FileExists(t, stranger)

	files := extentFiles(t, o.DiskCacheDir)
	content, err := os.ReadFile(files[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(files[1], content, 0o600)) // Whole, but another's.
	content[7]++
	require.NoError(t, os.WriteFile(files[0], content, 0o600))
	require.NoError(t, os.Truncate(files[2], 502))
	require.NoError(t, os.Remove(files[3]))
	require.Equal(t, 4, fetches(t.Context(), t, s, 10))
	require.Equal(t, 0, fetches(t.Context(), t, s, 10))

	other, _ := holding(1<<20 + 1)
	o.Bucket = "two"
	require.Equal(t, 10, fetches(t.Context(), t, newStore(t, other, o), 10))

	require.NoError(t, os.RemoveAll(o.DiskCacheDir))
	require.Equal(t, 10, fetches(t.Context(), t, s, 10))
	require.Equal(t, 0, fetches(t.Context(), t, s, 10))
}
