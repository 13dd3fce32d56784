package modeltest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/store"
	"example.com/grebe/store/location"
)

func TestHistoriesOnRealServers(t *testing.T) {
	testbed.Setenv(t)
	for seed, start := range []func(testing.TB) testbed.Bucket{testbed.S3, testbed.GCS} {
		bucket := start(t)
		t.Run(bucket.Location[:2], func(t *testing.T) {
			h := newHistory(t, uint64(seed), map[string]int{}, func() store.Store {
				s, err := location.Open(t.Context(), bucket.Location, location.Options{CacheBytes: 1 << 20})
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, s.Close()) })
				return s
			})
			if testing.Short() {
				h.rounds = 10
			}
			h.play()
		})
	}
}
