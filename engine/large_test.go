package engine_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
	"example.com/grebe/store/local"
)

func TestBoundsNeverHideANaN(t *testing.T) {
	s := newServer(t)
	s.write(appending, batchOf("x float64", row{1}, row{"NaN"}, row{1}))
	for filter, want := range map[string][]int{"x != 1": {1}, "x > 1e300": {1}, "NOT x <= 1": {1}, "x = 1": {0, 2}, "x < 1": {}} {
		require.Equal(t, want, s.ids(engine.Query{Filter: filter}), filter)
	}
}

// The model test's tables fit in one zone of bounds and one window of a scan.
func TestFiltersAreRightAcrossZonesAndLayers(t *testing.T) {
	const n, null = 150_000, math.MinInt64
	s, rng := newServerWith(t, engine.Options{FileRows: 50_000}), rand.New(rand.NewPCG(3, 4))
	model := make([]int64, n)
	for id := range model {
		model[id] = int64(id)
	}
	s.write(appending, enginetest.Batch(enginetest.Fields("a int64"), rowIDs(model)))
	a, b := model, slices.Repeat([]int64{null}, n)
	backfill := func(name string, column []int64, start, end, step int, shuffle bool) {
		var ids, values []int64
		for id := start; id < end; id += 1 + rng.IntN(step) {
			ids = append(ids, int64(id))
		}
		if shuffle {
			rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		}
		for _, id := range ids {
			column[id], values = n-id, append(values, n-id)
		}
		s.write(blindly, enginetest.Batch(enginetest.Fields("_row_id int64; "+name+" int64"), rowIDs(ids), rowIDs(values)))
	}
	backfill("a", a, 20_000, 90_000, 3, false)
	backfill("a", a, 130_000, 140_000, 500, true)
	backfill("b", b, 8_000, 70_000, 1, false)
	backfill("b", b, 100_000, n, 2, true)
	s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "_row_id % 97 = 0 OR _row_id BETWEEN 60000 AND 69000"}))
	for range 2 {
		for filter, passes := range map[string]func(id int) bool{
			"a BETWEEN 70000 AND 75000":      func(id int) bool { return a[id] >= 70_000 && a[id] <= 75_000 },
			"a < 15000":                      func(id int) bool { return a[id] < 15_000 },
			"b > 141000 OR b < 100":          func(id int) bool { return b[id] != null && (b[id] > 141_000 || b[id] < 100) },
			"b IS NULL AND _row_id % 50 = 1": func(id int) bool { return b[id] == null && id%50 == 1 },
		} {
			want := slices.DeleteFunc(span(0, n), func(id int) bool { return id%97 == 0 || id >= 60_000 && id <= 69_000 || !passes(id) })
			require.Equal(t, want, s.ids(engine.Query{Filter: filter}), filter)
		}
		s.compact(fully)
	}
}

const megabyte = 1 << 20

// repeated returns n megabytes of one letter, which take one megabyte as sent.
func repeated(letter string, n int) arrow.Array {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int64, ValueType: arrow.BinaryTypes.String}
	return array.NewDictionaryArray(dt, rowIDs(make([]int64, n)), enginetest.Array(dt.ValueType, strings.Repeat(letter, megabyte)))
}

func TestOverTwoGibibytesOfTextComeInSmallBatches(t *testing.T) {
	const n = 2100
	s := newServer(t)
	s.write(appending, batchOf("text string", row{strings.Repeat("a", megabyte)}, row{"b"}))
	r, err := s.at(0).Read(t.Context(), engine.Query{Rows: append(make([]int64, n), 1)})
	require.NoError(t, err)
	defer r.Release()
	total := 0
	for r.Next() {
		size := len(r.RecordBatch().Column(0).(*array.String).ValueBytes())
		require.LessOrEqual(t, size, 64*megabyte)
		total += size
	}
	require.NoError(t, r.Err())
	require.Equal(t, n*megabyte+1, total)
}

// watchHeap wraps a store, and notes the most memory that is in use at its writes.
func watchHeap(s store.Store, most *atomic.Uint64) store.Store {
	var written atomic.Int64
	return &faulty.Store{Inner: s, Decide: func(c faulty.Call) faulty.Fault {
		if after := written.Add(int64(c.Bytes)); after>>25 != (after-int64(c.Bytes))>>25 {
			most.Store(max(most.Load(), liveHeap()))
		}
		return faulty.None
	}}
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools of buffers.
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestWideRowsAreUpsertedAndCompactedInBoundedMemory(t *testing.T) {
	const n = 160
	disk, err := local.Open(t.TempDir())
	require.NoError(t, err)
	defer disk.Close()
	var most atomic.Uint64
	s, before := newServerWith(t, engine.Options{CacheBytes: -1, FileBytes: 128 * megabyte}), liveHeap()
	s.Store.Inner = watchHeap(disk, &most)

	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}, Format: "vortex"}, batchOf(clipFields))
	for _, letter := range []string{"a", "b"} {
		var ids []int64
		for id := int64(0); id < n; id += int64(letter[0]-'a') + 1 {
			ids = append(ids, id)
		}
		captions := repeated(letter, len(ids))
		s.write(upserting, enginetest.Batch([]arrow.Field{enginetest.Field("id int64"), {Name: "caption", Type: captions.DataType()}}, rowIDs(ids), captions))
	}
	report := s.compact(fully)
	require.Greater(t, report.BytesWritten, int64(n*megabyte))
	require.Equal(t, engine.CompactReport{Version: report.Version}, s.compact(fully))
	require.Positive(t, most.Load())
	require.Less(t, most.Load(), before+64*megabyte)
	require.Equal(t, []int{n - 4, n - 2}, s.ids(engine.Query{Filter: "id > 155 AND caption LIKE 'b%'"}))
}

func TestAClientThatVanishesLeavesNothingBehind(t *testing.T) {
	s := withEmbeddings(t, 20_000, engine.Options{FileRows: 1000})
	files, others := s.files(), goleak.IgnoreCurrent()
	for _, cancels := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		r, err := s.at(0).Read(ctx, engine.Query{})
		require.NoError(t, err)
		require.True(t, r.Next())
		w, err := enginetest.Begin(ctx, s.Table, from(2), embeddings(10_000))
		require.NoError(t, err)
		if cancels {
			cancel()
			for r.Next() {
				require.Positive(t, r.RecordBatch().NumRows())
			}
			require.ErrorIs(t, r.Err(), context.Canceled)
			require.ErrorIs(t, errOf(w.Commit(engine.CommitOptions{})), context.Canceled)
		}
		r.Release()
		w.Abort()
		goleak.VerifyNone(t, others)
		require.Equal(t, files, s.files())
		cancel()
	}
}

func TestAWriterReleasesWhatItWasSent(t *testing.T) {
	allocator := memory.NewCheckedAllocator(memory.DefaultAllocator)
	for _, format := range formats {
		s := newServer(t)
		batch, _, err := array.RecordFromJSON(allocator, batchOf(clipFields).Schema(), strings.NewReader(`[{"id": 1, "caption": "a"}]`))
		require.NoError(t, err)
		w, err := enginetest.Begin(t.Context(), s.Table, engine.WriteOptions{Mode: engine.Append, Format: format}, batch)
		require.NoError(t, err)
		batch.Release()
		s.ok(w.Commit(engine.CommitOptions{}))
		require.Equal(t, []row{{1, "a"}}, s.scan())
		allocator.AssertSize(t, 0)
	}
}
