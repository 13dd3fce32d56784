package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

const vectorBytes = 1024

// embeddings returns a backfill of n rows' vectors, each of which starts with its row's ID.
func embeddings(n int) arrow.RecordBatch {
	const dimension = vectorBytes / 4
	rng, ids, elements := rand.New(rand.NewPCG(1, 1)), make([]int64, n), make([]float32, n*dimension)
	for i := range elements {
		elements[i] = rng.Float32()
	}
	for id := range ids {
		ids[id], elements[id*dimension] = int64(id), float32(id)
	}
	fields := enginetest.Fields(fmt.Sprintf("_row_id int64; embedding fixed_size_list<float32>[%d]", dimension))
	values := array.NewData(arrow.PrimitiveTypes.Float32, len(elements), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(elements))}, nil, 0, 0)
	vectors := array.NewData(fields[1].Type, n, []*memory.Buffer{nil}, []arrow.ArrayData{values}, 0, 0)
	return enginetest.Batch(fields, rowIDs(ids), array.MakeFromData(vectors))
}

func withEmbeddings(t *testing.T, n int, o engine.Options) *server {
	s := newServerWith(t, o)
	s.create(n)
	s.write(from(1, "caption"), embeddings(n))
	return s
}

func TestABackfillWritesItsColumnAndTouchesNothingElse(t *testing.T) {
	const n = 4000
	s := withClips(t, n)
	before := s.files()
	written := s.count(faulty.Write, "", func() { s.write(from(1, "caption"), embeddings(n)) })
	require.InDelta(t, 1.01, float64(written)/(n*vectorBytes), 0.01)
	after := s.files()
	maps.DeleteFunc(after, func(name string, _ int64) bool { return before[name] == 0 })
	require.Equal(t, before, after)
	require.Zero(t, s.count(faulty.Read, "/_data/", func() { s.write(from(2), embeddings(10)) }))
}

func TestTidyingCaptionsTouchesNoVector(t *testing.T) {
	s := withEmbeddings(t, 2000, engine.Options{})
	for id := range 10 {
		require.Less(t, s.count(faulty.Write, "", func() { s.correct(id*100, "corrected") }), 64<<10)
	}
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if strings.HasSuffix(c.Name, ".vortex") {
			return faulty.Before
		}
		return faulty.None
	})
	report := s.compact(fully)
	require.Equal(t, []int{1, 11}, []int{report.FilesWritten, report.FilesRetired})
	require.Equal(t, engine.CompactReport{Version: report.Version}, s.compact(fully))
}

func TestCompactionMovesColumnsToAnotherGroupAndFormat(t *testing.T) {
	s := withClips(t, 3)
	s.compact(engine.CompactOptions{Columns: []string{"caption"}, Group: "text", Format: "vortex"})
	s.correct(0, "clip 0")
	s.compact(fully)
	s.gc(keepNothing)
	var groups []string
	for _, g := range s.describe().Groups {
		groups = append(groups, fmt.Sprintf("%s %s %s %d", g.Name, g.Format, g.Columns, g.Files))
	}
	require.Equal(t, []string{"default parquet [id] 1", "text vortex [caption] 1"}, groups)
	require.Equal(t, clips(0, 3), s.another().scan())
}

func TestBackgroundCompactionTidiesByItself(t *testing.T) {
	for _, bytesPerSecond := range []int{0, 1 << 20} {
		s := withClips(t, 1)
		for id := 1; id < 20; id++ {
			s.appendClips(id, id+1)
		}
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { s.DB.CompactInBackground(ctx, time.Millisecond, bytesPerSecond, slog.New(slog.DiscardHandler)) })
		for deadline := time.Now().Add(10 * time.Second); s.describe().Groups[0].Files > 1; time.Sleep(time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "nothing was compacted")
		}
		cancel()
		running.Wait()
		require.Equal(t, clips(0, 20), s.scan())
	}
}

func TestAFilterSkipsByBoundsAndFetchesWideColumnsOnlyForItsRows(t *testing.T) {
	const n = 40_000
	s := withEmbeddings(t, n, engine.Options{CacheBytes: -1, FileRows: 20_000})
	var found []row
	read := func(kind, filter string) int {
		return s.count(faulty.Read, kind, func() { found = s.read(engine.Query{Filter: filter, Columns: []string{"embedding"}}) })
	}
	require.Zero(t, read("/_data/", "id > 50000 OR caption < 'a'"))

	read("", "id % 1000 = 7") // opens the files
	require.LessOrEqual(t, read(".vortex", "id % 1000 = 7"), 4*40*vectorBytes)
	require.Len(t, found, 40)
	require.Equal(t, 39_007.0, found[39][0].([]any)[0])

	// Of the five zones of rows, two overlap the file's zone that has this key.
	whole := read(".parquet", "caption LIKE '%7' AND id % 1000 = 7")
	require.Less(t, read(".parquet", "caption LIKE '%7' AND id = 30007"), whole*2/5)
	require.Len(t, found, 1)
}

func TestAnOutlineReadsNoData(t *testing.T) {
	s := withEmbeddings(t, 1000, engine.Options{})
	s.correct(5, "corrected")
	s.delete(6)
	cold := s.another()
	require.Zero(t, cold.count(faulty.Read, "/_data/", func() {
		for want, q := range map[int64]engine.Query{
			999: {Filter: "id > 5"}, 1: {Pending: &engine.Pending{Column: "embedding"}}, 2: {Keys: keysOf(1, 2)},
			3: {Rows: []int64{1, 1, 6, 2}, SkipMissing: true}, 7: {Limit: new(int64(7))},
		} {
			outline, err := cold.at(0).Outline(t.Context(), q)
			require.NoError(t, err)
			require.Equal(t, want, outline.Rows)
			require.InEpsilon(t, want*(vectorBytes+20), outline.Bytes, 0.02)
		}
		cold.describe()
	}))
}

func TestReadAheadStaysWithinItsBudget(t *testing.T) {
	const n, budget, batch = 40_000, 4 << 20, 2 << 20
	s := withEmbeddings(t, n, engine.Options{CacheBytes: -1, ReadAheadBytes: budget})
	var fetched atomic.Int64
	s.Intercept(func(c faulty.Call) faulty.Fault {
		fetched.Add(int64(c.Bytes))
		return faulty.None
	})
	r, err := s.at(0).Read(t.Context(), engine.Query{Columns: []string{"embedding"}})
	require.NoError(t, err)
	defer r.Release()
	var consumed, most int64
	for r.Next() {
		require.LessOrEqual(t, r.RecordBatch().NumRows()*vectorBytes, int64(batch))
		consumed += r.RecordBatch().NumRows() * vectorBytes
		if most == 0 {
			require.Eventually(t, func() bool { return fetched.Load()-consumed > batch/4 }, 10*time.Second, time.Millisecond, "it does not read ahead")
		}
		time.Sleep(2 * time.Millisecond) // A slow client lets the reader get as far ahead as it will.
		most = max(most, fetched.Load()-consumed)
	}
	require.NoError(t, r.Err())
	require.EqualValues(t, n*vectorBytes, consumed)
	require.LessOrEqual(t, most, int64(budget))
}
