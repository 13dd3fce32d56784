package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

const cloudFields = "id int64; v fixed_size_list<float32>[8]"

// point returns the vector that a number stands for.
func point(n int) []float64 {
	random, v := rand.New(rand.NewPCG(uint64(n), 0)), make([]float64, 8)
	for i := range v {
		v[i] = float64(float32(random.NormFloat64()))
	}
	return v
}

func cloud(start, end int) arrow.RecordBatch {
	var rows []row
	for id := start; id < end; id++ {
		rows = append(rows, row{id, point(id)})
	}
	return batchOf(cloudFields, rows...)
}

// withCloud has n rows, of which the ith has the key i and the vector point(i).
func withCloud(t *testing.T, n int) *server {
	s := newServer(t)
	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}}, cloud(0, n))
	return s
}

func (s *server) index(o engine.IndexOptions) engine.IndexReport {
	s.t.Helper()
	report, err := s.Index(s.t.Context(), o)
	require.NoError(s.t, err)
	return report
}

var onV = engine.IndexOptions{Column: "v"}

// coverage returns the segments, indexed rows and unindexed rows of the only index.
func (s *server) coverage() []int {
	s.t.Helper()
	indexes := s.describe().Indexes
	require.Len(s.t, indexes, 1)
	return []int{indexes[0].Segments, int(indexes[0].Indexed), int(indexes[0].Unindexed)}
}

func (s *server) nearest(k int, v []float64) []int {
	s.t.Helper()
	return s.ids(engine.Query{Search: near(k, "v", v)})
}

func exactly(s *engine.Search) *engine.Search {
	return tuned(s, func(v *engine.Vector) { v.Exact = true })
}

func eachVectorIndex(t *testing.T, test func(*testing.T, engine.IndexOptions)) {
	for _, kind := range []string{"ivf", "hnsw"} {
		if kind == "hnsw" && testing.Short() {
			continue // Under the race detector, each graph takes seconds to build.
		}
		t.Run(kind, func(t *testing.T) { test(t, engine.IndexOptions{Column: "v", Type: kind}) })
	}
}

func TestAnIndexFindsMostOfTheNearestAtTheirTrueDistances(t *testing.T) {
	eachVectorIndex(t, func(t *testing.T, o engine.IndexOptions) {
		s := withCloud(t, 5000)
		require.EqualValues(t, 5000, s.index(o).Rows)
		found := 0
		for n := range 50 {
			exact := map[any]any{}
			for _, r := range s.read(engine.Query{Columns: []string{"id"}, Search: exactly(near(10, "v", point(-1-n)))}) {
				exact[r[0]] = r[1]
			}
			for _, r := range s.read(engine.Query{Columns: []string{"id"}, Search: near(10, "v", point(-1-n))}) {
				if distance, ok := exact[r[0]]; ok {
					require.Equal(t, distance, r[1])
					found++
				}
			}
		}
		require.Greater(t, found, 460)
		require.Equal(t, []string{"0", "0", "0"}, s.gaps(near(10, "v", point(0))))
		require.Equal(t, []string{"0", "0", "5000"}, s.gaps(under("dot", near(10, "v", point(0)))))
	})
}

func TestOutOfDateEntriesAreMasked(t *testing.T) {
	eachVectorIndex(t, func(t *testing.T, o engine.IndexOptions) {
		s := withCloud(t, 1000)
		built := s.index(o).Version
		s.write(blindly, batchOf(cloudFields, row{7, point(-7)}, row{8, nil}))
		s.delete(9)
		s.write(appending, cloud(1000, 1010))
		s.write(upserting, cloud(20, 30)) // These are as they were.
		require.Equal(t, []int{1, 997, 12}, s.coverage())
		check := func() {
			for _, old := range []int{7, 8, 9} {
				require.NotContains(t, s.nearest(5, point(old)), old)
				require.Equal(t, []row{{old, 0.0}}, s.readAt(built, engine.Query{Columns: []string{"id"}, Search: near(1, "v", point(old))}))
			}
			best := s.nearest(5, point(-7))
			require.Equal(t, 7, best[0])
			require.NotContains(t, best[1:], 7)
			require.Equal(t, []int{1005}, s.nearest(1, point(1005)))
		}
		check()
		require.EqualValues(t, 12, s.index(o).Rows)
		require.Equal(t, []int{2, 1009, 0}, s.coverage())
		check()
	})
}

func TestAWriteDuringABuildIsNotLost(t *testing.T) {
	s := withCloud(t, 1000)
	s.beforePublishing(func() { s.another().write(blindly, batchOf(cloudFields, row{7, point(-7)})) })
	s.index(onV)
	require.Equal(t, []int{1, 999, 1}, s.coverage())
	require.Equal(t, []int{7}, s.nearest(1, point(-7)))
}

func TestTheTopKIsNeverStarved(t *testing.T) {
	eachVectorIndex(t, func(t *testing.T, o engine.IndexOptions) {
		s, undefined := withCloud(t, 10_000), []row(nil)
		for id := 0; id < 4000; id += 100 {
			undefined = append(undefined, row{id, [][]any{{0, 0, 0, 0, 0, 0, 0, 0}, {"NaN", 1, 1, 1, 1, 1, 1, 1}}[id/100%2]})
		}
		s.write(blindly, batchOf(cloudFields, undefined...))
		o.Metric = "cosine"
		s.index(o)
		for k, want := range map[int]int{1: 1, 10: 10, 24: 24, 60: 60, 200: 60} {
			rows := s.read(engine.Query{Columns: []string{"id"}, Filter: "id % 100 = 0", Search: near(k, "v", point(-1))})
			require.Len(t, rows, want)
			for _, r := range rows {
				require.True(t, r[0].(int) >= 4000 && r[0].(int)%100 == 0 && !math.IsNaN(r[1].(float64)), r)
			}
		}
	})
}

func TestUpkeepLeavesAnIndexAsItIs(t *testing.T) {
	s := withCloud(t, 1000)
	s.write(blindly, cloud(0, 600))
	s.index(onV)
	s.write(blindly, batchOf(cloudFields, row{7, point(-7)}))
	s.delete(9)
	bytes := s.describe().Indexes[0].Bytes
	s.compact(fully)
	s.gc(keepNothing)
	require.Positive(t, s.world.Head(t.Context()).Folded)
	require.Equal(t, []int{1, 998, 1}, s.coverage())
	require.Equal(t, bytes, s.describe().Indexes[0].Bytes)
	require.Equal(t, []int{500}, s.another().nearest(1, point(500)))

	s.ok(s.DropIndex(t.Context(), "v", "", ""))
	s.gc(keepNothing)
	for name := range s.files() {
		require.NotContains(t, name, "_index/")
	}
}

func TestVerifyReadsIndexes(t *testing.T) {
	s := withCloud(t, 1000)
	s.index(onV)
	require.Empty(t, s.verify())
	for name := range s.files() {
		if strings.Contains(name, "_index/") {
			data := s.bytes(name)
			data[0] ^= 1
			s.replace(name, data)
			require.Equal(t, []string{"file " + name + " is damaged: it fails its checksum"}, s.verify())
		}
	}
	require.NotEmpty(t, s.verify())
}

func TestAnIndexFollowsItsColumn(t *testing.T) {
	eachVectorIndex(t, func(t *testing.T, o engine.IndexOptions) {
		s := withCloud(t, 1000)
		built := s.index(o).Version
		s.alter(engine.Alteration{Rename: map[string]string{"v": "w"}, Widen: map[string]arrow.DataType{"w": enginetest.Field("w fixed_size_list<float64>[8]").Type}})
		require.Equal(t, "w", s.describe().Indexes[0].Column)
		require.Equal(t, []int{1, 1000, 0}, s.coverage())
		require.Equal(t, []int{5}, s.ids(engine.Query{Search: near(1, "w", point(5))}))
		s.alter(engine.Alteration{Drop: []string{"w"}})
		require.Zero(t, s.world.Head(t.Context()).Segments.Len()+len(s.describe().Indexes))
		s.restore(built)
		require.Equal(t, []int{1, 1000, 0}, s.coverage())
		s.write(engine.WriteOptions{Mode: engine.Overwrite}, cloud(0, 10))
		require.Equal(t, []int{0, 0, 10}, s.coverage())
	})
}

func TestABuildLosesToWhatTakesAwayItsGround(t *testing.T) {
	for text, meanwhile := range map[string]func(*server){
		"restored, overwritten or dropped": func(s *server) { s.restore(1) },
		"column to index was dropped":      func(s *server) { s.alter(engine.Alteration{Drop: []string{"v"}}) },
		"was dropped or replaced":          func(s *server) { s.index(engine.IndexOptions{Column: "v", Metric: "dot", Replace: true}) },
	} {
		s := withCloud(t, 100)
		s.index(onV)
		s.write(appending, cloud(100, 110))
		s.beforePublishing(func() { meanwhile(s.another()) })
		requireError(t, errOf(s.Index(t.Context(), onV)), engine.ErrConflict, text)
	}
}

func TestIndexingAgainChangesNothing(t *testing.T) {
	s, once := withCloud(t, 100), engine.IndexOptions{Column: "v", Metric: "COSINE", ID: "build"}
	first := s.index(once)
	require.Equal(t, engine.IndexReport{Version: first.Version, Type: "ivf"}, s.index(onV))
	s.write(appending, cloud(100, 110))
	again := s.another().index(once)
	require.Equal(t, []any{first.Version, first.Rows, first.Bytes}, []any{again.Version, again.Rows, again.Bytes})
	require.Equal(t, []int{1, 100, 10}, s.coverage())
	requireError(t, errOf(s.Index(t.Context(), engine.IndexOptions{Column: "v", Metric: "l2"})), engine.ErrConflict, `metric "cosine"`, "replace")
}

func TestBadIndexesAreRefusedByName(t *testing.T) {
	s := withCloud(t, 1000)
	for text, o := range map[string]engine.IndexOptions{
		"needs a column":          {},
		"int64 is not a vector":   {Column: "id", Type: "ivf"},
		"bits packed in uint8":    {Column: "v", Metric: "hamming"},
		`takes {"recall":0.95}`:   {Column: "v", Params: `{"lists": 3}`},
		"recall is 1":             {Column: "v", Params: `{"recall": 1}`},
		"a task takes no split":   {Column: "v", Split: 2, Task: &engine.IndexTask{}},
		"the cache has room for ": {Column: "v", Type: "hnsw"},
	} {
		small := s.world.NewServer(engine.Options{CacheBytes: 16 << 10})
		requireError(t, errOf(small.Index(t.Context(), o)), engine.ErrInvalid, text)
	}
	requireError(t, errOf(s.Index(t.Context(), engine.IndexOptions{Column: "v", Type: "lsh"})), engine.ErrUnsupported, "hnsw, ivf")
	requireError(t, errOf(s.DropIndex(t.Context(), "v", "hnsw", "")), engine.ErrNotFound, "no hnsw index")
	require.EqualValues(t, 1, s.version())
}

func TestAGraphThatDoesNotFitIsPassedOver(t *testing.T) {
	s := withCloud(t, 1000)
	s.index(engine.IndexOptions{Column: "v", Type: "hnsw"})
	small := &server{s.world.NewServer(engine.Options{CacheBytes: 16 << 10}), t, s.world}
	require.Equal(t, []int{5}, small.nearest(1, point(5)))
	require.Equal(t, []string{"0", "0", "1000"}, small.gaps(near(1, "v", point(5))))
}

func TestABuildSplitsIntoTasks(t *testing.T) {
	s := withCloud(t, 900)
	s.delete(0, 450)
	tasks := s.index(engine.IndexOptions{Column: "v", Split: 3}).Tasks
	require.Equal(t, []engine.IndexTask{{Start: 1, End: 300}, {Start: 300, End: 600}, {Start: 600, End: 900}}, tasks)
	for _, i := range []int{2, 0, 2, 1} {
		s.another().index(engine.IndexOptions{Column: "v", Task: &tasks[i]})
	}
	require.Zero(t, s.index(onV).Rows)
	require.Equal(t, []int{3, 898, 0}, s.coverage())
	var heard []float64
	s.index(engine.IndexOptions{Column: "v", Full: true, Progress: func(done float64) { heard = append(heard, done) }})
	require.Equal(t, []int{1, 898, 0}, s.coverage())
	require.IsNonDecreasing(t, heard)
	require.InDelta(t, 1, heard[len(heard)-1], 1e-9)
}

func TestSegmentsStayFewAndAreSeldomRebuilt(t *testing.T) {
	s, rebuilt := withCloud(t, 200), int64(0)
	for end := 400; end <= 6000; end += 200 {
		s.write(appending, cloud(end-200, end))
		rebuilt += s.index(onV).Rows
		require.LessOrEqual(t, s.coverage()[0], 4)
	}
	require.Less(t, rebuilt, int64(8*6000))
	s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "id % 2 = 0"}))
	require.EqualValues(t, 3000, s.index(onV).Rows)
}

func TestAWarmSearchAsksTheStoreOnlyForItsCandidates(t *testing.T) {
	s := withCloud(t, 2000)
	s.index(onV)
	s.write(appending, cloud(2000, 2100))
	s.delete(5)
	snapshot, q := s.at(0), engine.Query{Filter: "id % 2 = 0", Search: near(10, "v", point(1))}
	search := func() { require.NoError(t, errOf(snapshot.Hits(t.Context(), q))) }
	search()
	search()
	require.Zero(t, s.count(faulty.Read, "", search))
}

func TestAColdSearchNeedsFewRoundTrips(t *testing.T) {
	remotely(t, func(s *server) {
		s.create(5000)
		s.write(blindly, cloud(0, 5000))
		s.index(onV)
		time.Sleep(time.Minute)
		for _, filter := range []string{"", "id > 7"} {
			reader := s.distant()
			snapshot := reader.at(0)
			trips := roundTrips(func() {
				rows, err := enginetest.Read(s.t.Context(), snapshot, engine.Query{Columns: []string{"caption"}, Filter: filter, Search: near(10, "v", point(9))})
				require.NoError(t, err)
				require.Equal(t, row{"clip 9", 0.0}, rows[0])
			})
			require.Equal(t, 3+min(len(filter), 1), trips, "the footers, any filter, the lists, the values")
		}
	})
}

// indexInBackground runs until the test ends.
func (s *server) indexInBackground() {
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.DB.IndexInBackground(ctx, 2*time.Millisecond, slog.New(slog.DiscardHandler)) })
	s.t.Cleanup(func() { stop(); running.Wait() })
}

func TestNewAndCorrectedRowsAreIndexedInTheBackground(t *testing.T) {
	s := withCloud(t, 1000)
	tasks := s.index(engine.IndexOptions{Column: "v", Split: 1}).Tasks
	s.indexInBackground()
	time.Sleep(30 * time.Millisecond)
	require.EqualValues(t, 1000, s.index(engine.IndexOptions{Column: "v", Task: &tasks[0]}).Rows, "it is reserved for the task")
	s.index(onV)
	s.write(upserting, batchOf(cloudFields, row{7, point(-7)}, row{1000, point(1000)}))
	require.Eventually(t, func() bool { return fmt.Sprint(s.coverage()) == "[2 1001 0]" }, 10*time.Second, time.Millisecond)
}

func TestATagMovesOnlyToAVersionThatIsReady(t *testing.T) {
	s, ready := withClips(t, 100), engine.Readiness{Indexed: []string{"v"}}
	promote := func(r engine.Readiness) (engine.Result, error) {
		return s.TagWhenReady(t.Context(), "serving", engine.At{}, r, engine.TagOptions{Replace: true})
	}
	refused := func(text string) { requireError(t, errOf(promote(ready)), engine.ErrConflict, "not ready", text) }
	refused("does not exist")
	s.write(from(1, "caption"), cloud(0, 98))
	refused("2 unwritten rows")
	s.write(from(1, "caption"), cloud(98, 100))
	s.ok(promote(engine.Readiness{Complete: []string{"v"}}))
	refused("has no index")
	s.index(onV)
	read := s.correct(3, "changed")
	refused("1 stale")
	s.ok(promote(engine.Readiness{Indexed: []string{"v"}, Tolerance: 1}))
	s.write(from(read, "caption"), cloud(3, 4))
	refused("1 rows that its ivf index lacks")
	ready.Wait = time.Minute
	refused("ivf index lacks")

	var built engine.Version
	waiter := s.world.NewServer(engine.Options{Now: s.world.Clock.Now, Sleep: func(context.Context, time.Duration) { built = s.index(onV).Version }})
	s.ok(waiter.TagWhenReady(t.Context(), "serving", engine.At{}, ready, engine.TagOptions{Replace: true}))
	require.Equal(t, built, s.describe().Tags["serving"])
}

func TestATagWaitsForAnIndexThatSearchCanUse(t *testing.T) {
	s := withCaptions(t, "a red car")
	promote := func(column string) (engine.Result, error) {
		return s.TagWhenReady(t.Context(), column, engine.At{}, engine.Readiness{Indexed: []string{column}}, engine.TagOptions{})
	}
	s.addIndex("caption", "bitmap", "")
	requireError(t, errOf(promote("caption")), engine.ErrConflict, "no index of type text")
	s.addIndex("caption", "text", "")
	s.ok(promote("caption"))
	s.addIndex("id", "", "")
	s.ok(promote("id"))
}

func TestATagWaitsForTheVectorsOfOneProducer(t *testing.T) {
	s := withClips(t, 100)
	embed := func(producer string, start, end int) (engine.Result, error) {
		upload := s.stage(by(producer, from(s.version(), "caption")), cloud(start, end))
		s.ok(s.Commit(t.Context(), []string{upload}, engine.CommitOptions{MixProducers: true}))
		s.index(onV)
		return s.TagWhenReady(t.Context(), "serving", engine.At{}, engine.Readiness{Indexed: []string{"v"}}, engine.TagOptions{Replace: true})
	}
	s.ok(embed("old", 0, 100))
	requireError(t, errOf(embed("new", 0, 50)), engine.ErrConflict, `producers ["new" "old"]`)
	s.ok(embed("new", 50, 100))
}

func TestAColumnKeepsItsMetric(t *testing.T) {
	s := withCloud(t, 50)
	metric := func() string {
		schema, err := s.at(0).ResultSchema(t.Context(), engine.Query{Search: near(1, "v", point(0))})
		require.NoError(t, err)
		name, _ := schema.Metadata().GetValue(engine.MetricKey)
		return name
	}
	require.Equal(t, "l2", metric())
	s.index(engine.IndexOptions{Column: "v", Metric: "cosine"})
	s.addIndex("v", "hnsw", "")
	require.Equal(t, "cosine", s.describe().Indexes[1].Metric)
	s.index(engine.IndexOptions{Column: "v", Type: "hnsw", Metric: "dot", Replace: true})
	s.index(engine.IndexOptions{Column: "v", Type: "ivf", Params: `{"recall": 0.99}`, Replace: true})
	require.Equal(t, "cosine", metric())
	s.ok(s.DropIndex(t.Context(), "v", "ivf", ""))
	require.Equal(t, "dot", metric())
}

func TestVectorsThatNoIndexTakesAreRefusedWithTheCause(t *testing.T) {
	s := newServer(t)
	s.write(appending, batchOf("long fixed_size_list<float32>[9000]; multi list<fixed_size_list<float32>[2]>", row{nil, nil}))
	for column, cause := range map[string]string{"long": "the most is 8192", "multi": "multi-vectors cannot be indexed"} {
		requireError(t, errOf(s.Index(t.Context(), engine.IndexOptions{Column: column})), engine.ErrInvalid, cause)
	}
}

func TestTheCommonestLengthNeedNotComeFirst(t *testing.T) {
	s, rows := newServer(t), []row(nil)
	for id := range 1000 {
		rows = append(rows, row{id, point(id)[:2+min(id/100, 1)]})
	}
	s.write(appending, batchOf("id int64; v list<float32>", rows...))
	for range 2 {
		require.Equal(t, []int{7}, s.nearest(1, point(7)[:2]))
		require.Equal(t, []int{700}, s.nearest(1, point(700)[:3]))
		s.index(onV)
	}
}
