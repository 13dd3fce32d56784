package location_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/internal/testbed/proxy"
	"example.com/grebe/store"
	"example.com/grebe/store/gcs"
	"example.com/grebe/store/location"
	"example.com/grebe/store/remote"
	"example.com/grebe/store/s3"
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

// Tests of many servers on one bucket mean nothing unless the bucket is atomic.
func TestEveryRaceHasOneWinner(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		s := open(t, b.Location, location.Options{})
		race := func(name string, racers int, data []byte) {
			var winners atomic.Int64
			var group sync.WaitGroup
			for range racers {
				group.Go(func() {
					if err := store.Put(t.Context(), s, name, data); err == nil {
						winners.Add(1)
					} else {
						assert.ErrorIs(t, err, store.ErrExist)
					}
				})
			}
			group.Wait()
			require.EqualValues(t, 1, winners.Load(), name)
		}
		for round := range 100 {
			race(fmt.Sprintf("dir%d/slot%d", round/2, round), 16, []byte("small"))
		}
		race("large", 4, make([]byte, remote.PartSize+1))
	})
}

func TestAWriteSucceedsThoughItsReplyIsLost(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		b, p := b.Proxied(t, proxy.Config{})
		s := open(t, b.Location, location.Options{})
		require.NoError(t, store.Put(t.Context(), s, "probes", make([]byte, remote.PartSize+1)))
		// The request that publishes a large object follows its start and its parts.
		for size, nth := range map[int]int{9: 1, remote.PartSize + 9: map[string]int{"s3": 4, "gs": 3}[b.Location[:2]]} {
			p.Configure(proxy.Config{Decide: func(proxy.Request) proxy.Fault {
				if nth--; nth == 0 {
					return proxy.LoseReply
				}
				return proxy.None
			}})
			require.NoError(t, store.Put(t.Context(), s, fmt.Sprint(size), make([]byte, size)))
			data, err := s.Get(t.Context(), fmt.Sprint(size))
			require.NoError(t, err)
			require.Equal(t, size, len(data))
		}
		require.EqualValues(t, 2, p.Stats().Faults)
	})
}

func TestAnAbortedUploadPublishesNothing(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		s := open(t, b.Location, location.Options{})
		w, err := s.Create(t.Context(), "large")
		require.NoError(t, err)
		_, err = w.Write(make([]byte, 2*remote.PartSize+1))
		require.NoError(t, err)
		w.Abort()
		require.NoError(t, store.Put(t.Context(), s, "large", nil))
	})
}

func TestLongListingsAreWhole(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		s := open(t, b.Location, location.Options{})
		var want, got []string
		for i := range 1010 {
			want = append(want, fmt.Sprint(i))
			require.NoError(t, store.Put(t.Context(), s, "dir/"+want[i], nil))
		}
		entries, err := s.List(t.Context(), "dir")
		require.NoError(t, err)
		for _, e := range entries {
			require.False(t, e.Modified.IsZero())
			got = append(got, e.Name)
		}
		require.ElementsMatch(t, want, got)
	})
}

func TestAMissingBucketIsNotAnEmptyStore(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		for _, err := range readErrors(t, open(t, strings.Replace(b.Location, testbed.Name, "absent", 1), location.Options{})) {
			require.ErrorIs(t, err, remote.ErrNoBucket)
			require.NotErrorIs(t, err, store.ErrNotExist)
		}
	})
}

func readErrors(t *testing.T, s store.Store) []error {
	_, getErr := s.Get(t.Context(), "a")
	_, existsErr := s.Exists(t.Context(), "a")
	_, listErr := s.List(t.Context(), ".")
	return []error{getErr, existsErr, listErr, s.Read(t.Context(), "a", []store.Range{{Buf: make([]byte, 1)}})}
}

func TestBadCredentialsAreDeniedAndNotShown(t *testing.T) {
	testbed.Setenv(t)
	b := testbed.S3(t)
	for _, secret := range []string{"wrong-secret", ""} {
		t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
		s := open(t, b.Location, location.Options{})
		for _, err := range append(readErrors(t, s), store.Put(t.Context(), s, "a", nil)) {
			require.ErrorIs(t, err, store.ErrDenied)
			require.NotRegexp(t, "X-Amz|wrong-secret|"+testbed.AccessKey, err.Error())
		}
	}
}

func TestAnUnreachableStoreIsUnavailableAndShowsNoURL(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		b, _ = b.Proxied(t, proxy.Config{Faults: map[proxy.Fault]float64{proxy.LoseReply: 1}})
		// A location has no way to shorten the backoff.
		var backend remote.Backend
		var err error
		if strings.HasPrefix(b.Location, "s3:") {
			backend, err = s3.New(t.Context(), s3.Config{Bucket: testbed.Name, Endpoint: b.Endpoint})
		} else {
			backend, err = gcs.New(t.Context(), gcs.Config{Bucket: testbed.Name, Endpoint: b.Endpoint, Anonymous: true})
		}
		require.NoError(t, err)
		s, err := remote.New(backend, remote.Options{Backoff: time.Microsecond})
		require.NoError(t, err)
		defer s.Close()
		for _, err := range append(readErrors(t, s), store.Put(t.Context(), s, "a", nil)) {
			require.ErrorIs(t, err, store.ErrUnavailable)
			require.NotContains(t, err.Error(), "http://")
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTheTransportSeesEachRequestAndCachesOutliveAStore(t *testing.T) {
	onServers(t, func(t *testing.T, b testbed.Bucket) {
		require.NoError(t, store.Put(t.Context(), open(t, b.Location, location.Options{}), "a", []byte("text")))
		var requests atomic.Int64
		o := location.Options{DiskCacheDir: t.TempDir(), DiskCacheBytes: 1 << 20, Transport: func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				requests.Add(1)
				return next.RoundTrip(r)
			})
		}}
		for range 2 {
			s, err := location.Open(t.Context(), b.Location, o)
			require.NoError(t, err)
			buf := make([]byte, 2)
			require.NoError(t, s.Read(t.Context(), "a", []store.Range{{Offset: 1, Buf: buf}}))
			require.Equal(t, "ex", string(buf))
			require.NoError(t, s.Close())
			require.EqualValues(t, 1, requests.Load())
		}
	})
}
