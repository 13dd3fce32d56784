package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
)

const latency = 20 * time.Millisecond

// remotely runs a test in simulated time, which passes only while all goroutines
// wait. So what it measures is round trips in sequence, on any machine.
func remotely(t *testing.T, test func(s *server)) {
	synctest.Test(t, func(t *testing.T) {
		test((&server{t: t, world: &enginetest.World{Far: true}}).distant())
		time.Sleep(time.Minute) // for the last hint
	})
}

// distant starts a server for which each call to the store takes a round trip.
func (s *server) distant() *server {
	next := &server{s.world.NewServer(engine.Options{Now: time.Now, FileRows: 1000}), s.t, s.world}
	next.Intercept(delay)
	return next
}

func delay(c faulty.Call) faulty.Fault {
	if c.Op != faulty.Create && c.Op != faulty.Write {
		time.Sleep(latency)
	}
	return faulty.None
}

func roundTrips(do func()) int {
	began := time.Now()
	do()
	return int(time.Since(began) / latency)
}

func TestAColdTakeNeedsFewRoundTrips(t *testing.T) {
	remotely(t, func(s *server) {
		const n = 30_000
		s.create(n)
		s.write(from(1, "caption"), embeddings(n))
		take := engine.Query{Rows: []int64{29_999, 1, 15_001, 7001}}
		cold := func() int {
			time.Sleep(time.Minute)
			return roundTrips(func() { require.Len(t, s.distant().read(take), 4) })
		}
		require.Equal(t, 4, cold(), "the hint, the manifest, the footers, the data")

		rng := rand.New(rand.NewPCG(1, 1))
		for range 200 {
			var doomed []int64
			var captions []row
			for _, id := range rng.Perm(n / 2)[:20] {
				doomed, captions = append(doomed, int64(2*id)), append(captions, row{2*id + 1, "corrected"})
			}
			s.delete(doomed...)
			s.write(blindly, batchOf("_row_id int64; caption string", captions...))
		}
		require.LessOrEqual(t, cold(), 6, "and the lists of files and of deletes")
	})
}

func TestWarmCallsNeedFewRoundTrips(t *testing.T) {
	remotely(t, func(s *server) {
		s.create(5000)
		s.write(from(1, "caption"), embeddings(5000))
		reader, take := s.distant(), engine.Query{Rows: []int64{4999, 0, 2500}}
		reader.read(take)
		time.Sleep(time.Hour)
		require.Equal(t, 2, roundTrips(func() { reader.read(take) }), "the head and the data")
		require.Equal(t, 1, roundTrips(func() { reader.readAt(2, take) }))
		require.LessOrEqual(t, roundTrips(func() { reader.scan() }), 3)
		require.Equal(t, 3, roundTrips(func() { s.write(appending, batchOf(clipFields, row{-1, "new"})) }), "the head, the files, the manifest")
	})
}

func TestTheHeadIsFoundWhateverTheHint(t *testing.T) {
	remotely(t, func(s *server) {
		const hint = "clips/_metadata/hint.avro"
		s.create(1)
		s.appendClips(1, 2)
		time.Sleep(time.Minute)
		old := s.bytes(hint)
		for version := engine.Version(3); version < 90; version++ {
			s.correct(0, fmt.Sprint(version))
			if version == 50 {
				version = s.gc(keepNothing).Version
			}
			time.Sleep(time.Minute)
			for _, data := range [][]byte{old, old[:len(old)/2], nil} {
				s.replace(hint, data)
				require.LessOrEqual(t, roundTrips(func() { require.Equal(t, version, s.distant().version()) }), 12)
			}
		}
	})
}

func TestALeaseDoesNotOutlastCleanup(t *testing.T) {
	for _, op := range []faulty.Op{faulty.Get, faulty.Commit} {
		remotely(t, func(s *server) {
			s.create(1)
			slow := s.distant()
			slow.version()
			// Its next call for a manifest arrives after cleanup has freed that name.
			meanwhile := sync.OnceFunc(func() {
				for id := 1; id < 6; id++ {
					s.appendClips(id, id+1)
				}
				s.gc(engine.GCOptions{Retain: new(time.Duration(0)), RetainJobs: new(time.Hour)})
			})
			slow.Intercept(func(c faulty.Call) faulty.Fault {
				if c.Op == op && strings.Contains(c.Name, "/manifest-2.") {
					meanwhile()
					return faulty.None
				}
				return delay(c)
			})
			require.Greater(t, slow.appendClips(6, 7), engine.Version(6))
			require.Equal(t, clips(0, 7), s.scan())
		})
	}
}

func TestNoServerStarvesAnother(t *testing.T) {
	for _, writers := range [][]int{{64}, {22, 21, 21}, {62, 1, 1}, {1, 1, 1, 1, 1, 1}} {
		remotely(t, func(s *server) {
			s.create(1)
			var running sync.WaitGroup
			var keys atomic.Int64
			slowest, end := make([]atomic.Int64, len(writers)), time.Now().Add(300*latency)
			for i, n := range writers {
				server := s.distant()
				for range n {
					running.Go(func() {
						for time.Sleep(time.Duration(i) * 10 * latency); time.Now().Before(end); {
							key := int(keys.Add(1))
							waited := roundTrips(func() { server.appendClips(key, key+1) })
							slowest[i].Store(max(slowest[i].Load(), int64(waited)))
						}
					})
				}
			}
			running.Wait()
			require.EqualValues(t, keys.Load()+1, s.at(0).Rows())
			for i := range slowest {
				t.Log(writers, keys.Load()/6, "a second; slowest", slowest[i].Load())
				require.Less(t, slowest[i].Load(), int64(200), "server %d of %v", i, writers)
			}
		})
	}
}

func TestServersDoNotRepeatACompaction(t *testing.T) {
	remotely(t, func(s *server) {
		s.create(1)
		for id := 1; id < 60; id++ {
			s.appendClips(id, id+1)
		}
		before := s.files()
		ctx, stop := context.WithTimeout(s.t.Context(), time.Minute)
		defer stop()
		var running sync.WaitGroup
		for range 3 {
			running.Go(func() { s.distant().DB.CompactInBackground(ctx, latency, 0, slog.New(slog.DiscardHandler)) })
		}
		running.Wait()
		var added []string
		for name := range s.files() {
			if _, old := before[name]; !old && (strings.Contains(name, "/_data/") || strings.Contains(name, "/claims/")) {
				added = append(added, name)
			}
		}
		require.Len(t, added, 1)
		require.Equal(t, clips(0, 60), s.scan())
	})
}

// garbling is a store whose caches hold a wrong byte in every range.
type garbling struct{ store.Store }

func (g garbling) Read(ctx context.Context, name string, ranges []store.Range) error {
	err := g.Store.Read(ctx, name, ranges)
	for r := range slices.Values(ranges) {
		if !store.IsUncached(ctx) {
			r.Buf[0]++
		}
	}
	return err
}

func TestDamageInACacheIsReadAgain(t *testing.T) {
	remotely(t, func(s *server) {
		s.create(100)
		s.world.Connect = func() store.Store { return garbling{&s.world.Store} }
		require.Equal(t, clips(7, 8), s.distant().read(engine.Query{Keys: keysOf(7)}))
		require.Empty(t, s.distant().verify())
	})
}
