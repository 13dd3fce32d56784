package location_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/internal/testbed/proxy"
	"example.com/grebe/store"
	"example.com/grebe/store/location"
	"example.com/grebe/store/storetest"
)

func onServers(t *testing.T, test func(*testing.T, testbed.Bucket)) {
	testbed.Setenv(t)
	t.Run("s3", func(t *testing.T) { test(t, testbed.S3(t)) })
	t.Run("gcs", func(t *testing.T) { test(t, testbed.GCS(t)) })
}

func open(t *testing.T, where string, o location.Options) store.Store {
	s, err := location.Open(t.Context(), where, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// fresh returns a new store in a bucket at each call.
func fresh(b testbed.Bucket, o location.Options) func(*testing.T) store.Store {
	return func(t *testing.T) store.Store {
		return open(t, strings.Replace(b.Location, "?", "/"+rand.Text()+"?", 1), o)
	}
}

func TestSuite(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) { storetest.Run(t, fresh(b, location.Options{})) })
}

func TestSuiteWithFaultsAndCaches(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		b, p := b.Proxied(t, proxy.Config{Seed: 1, Delay: 30 * time.Millisecond, Faults: map[proxy.Fault]float64{
			proxy.FailBefore: 0.02, proxy.FailAfter: 0.02, proxy.LoseReply: 0.02, proxy.CutBody: 0.02, proxy.Delay: 0.02,
		}})
		storetest.Run(t, fresh(b, location.Options{CacheBytes: 4 << 20, DiskCacheDir: t.TempDir(), DiskCacheBytes: 16 << 20}))
		require.Positive(t, p.Stats().Faults)
	})
}
