package engine_test

import (
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

func near(k int, column string, vectors ...[]float64) *engine.Search {
	by := engine.Vector{Column: column}
	for _, v := range vectors {
		by.Queries = append(by.Queries, engine.Point{v})
	}
	return &engine.Search{K: k, By: []engine.Ranking{by}}
}

func tuned(s *engine.Search, tune func(*engine.Vector)) *engine.Search {
	by := s.By[0].(engine.Vector)
	tune(&by)
	s.By[0] = by
	return s
}

func under(metric string, s *engine.Search) *engine.Search {
	return tuned(s, func(v *engine.Vector) { v.Metric = metric })
}

// withLine has n rows, of which the ith has the key i and the vector (i, 0).
func withLine(t *testing.T, n int) *server {
	s, rows := newServer(t), []row(nil)
	for i := range n {
		rows = append(rows, row{i, "clip", []int{i, 0}})
	}
	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}}, batchOf(lineFields, rows...))
	return s
}

const lineFields = clipFields + "; v fixed_size_list<float32>[2]"

// gaps returns a search's unwritten, stale and unindexed rows.
func (s *server) gaps(search *engine.Search) (counts []string) {
	s.t.Helper()
	schema, err := s.at(0).ResultSchema(s.t.Context(), engine.Query{Search: search})
	require.NoError(s.t, err)
	for _, key := range []string{engine.UnwrittenKey, engine.StaleKey, engine.UnindexedKey} {
		count, _ := schema.Metadata().GetValue(key)
		counts = append(counts, count)
	}
	return counts
}

func TestSearchRanksWhatTheRestOfTheQuerySelects(t *testing.T) {
	s := withLine(t, 100)
	before := s.version()
	s.delete(41)
	s.write(blindly, batchOf("id int64; v fixed_size_list<float32>[2]", row{7, []float64{40, 0.5}}, row{39, nil}))
	q := engine.Query{Columns: []string{"id"}, Search: near(4, "v", []float64{40, 0})}
	for range 3 { // The third finds the vectors kept.
		require.Equal(t, []row{{40, 0.0}, {7, 0.25}, {38, 4.0}, {42, 4.0}}, s.read(q))
		require.Equal(t, []row{{40, 0.0}, {39, 1.0}, {41, 1.0}, {38, 4.0}}, s.readAt(before, q))
	}
	q.Filter = "id % 25 = 0"
	require.Equal(t, []int{50, 25, 75, 0}, s.ids(q))
	q.Ranges = []engine.Range{{Start: 0, End: 30}}
	require.Equal(t, []int{25, 0}, s.ids(q))
	q.Limit = new(int64(1))
	require.Equal(t, []int{25}, s.ids(q))
	q.Filter = "id < 0"
	require.Empty(t, s.ids(q))
}

func TestABatchNumbersItsRows(t *testing.T) {
	s := withLine(t, 10)
	q := engine.Query{Columns: []string{"_query", "id"}, Search: near(2, "v", []float64{3, 0}, []float64{2.75, 0})}
	require.Equal(t, []row{{0, 3, 0.0}, {0, 2, 1.0}, {1, 3, 0.0625}, {1, 2, 0.5625}}, s.read(q))
	hits, err := s.at(0).Hits(t.Context(), q)
	require.NoError(t, err)
	require.Equal(t, [][]engine.Hit{{{Row: 3}, {Row: 2, Distance: 1}}, {{Row: 3, Distance: 0.0625}, {Row: 2, Distance: 0.5625}}}, hits)
	require.Empty(t, s.read(engine.Query{Search: near(2, "v")}))
}

func TestSearchCountsWhatItCouldNotRankWell(t *testing.T) {
	s := withClips(t, 10)
	s.write(from(1, "caption"), batchOf("id int64; v list<float32>", row{0, []int{1}}, row{1, []int{2}}, row{2, []int{3}}))
	s.correct(1, "changed")
	require.Equal(t, []string{"7", "1", "3"}, s.gaps(near(5, "v", []float64{0})))
}

func TestUndefinedDistancesNeverRank(t *testing.T) {
	s := newServer(t)
	s.write(appending, batchOf("v list<float32>",
		row{[]int{0, 0}}, row{[]any{"NaN", 1}}, row{nil}, row{[]int{}}, row{[]any{nil, 1}}, row{[]int{1, 1, 1}}, row{[]int{0, 2}}, row{[]any{"+Inf", 0}}))
	require.Equal(t, []int{6}, s.ids(engine.Query{Search: under("cosine", near(9, "v", []float64{1, 0}))}))
	require.Equal(t, []int{0, 6}, s.ids(engine.Query{Search: near(9, "v", []float64{1, 0})}))
}

func TestFusion(t *testing.T) {
	s := withLine(t, 10)
	by := []engine.Ranking{near(0, "v", []float64{0, 0}).By[0], engine.Vector{Column: "v", Queries: []engine.Point{{{3, 0}}}, Weight: 2}}
	score := func(x float64) float64 { return float64(float32(x)) }
	q := engine.Query{Columns: []string{"id"}, Search: &engine.Search{K: 3, Depth: 3, By: by}}
	require.Equal(t, []row{{2, score(1.0/63 + 2.0/62)}, {3, score(2.0 / 61)}, {4, score(2.0 / 63)}}, s.read(q))
	q.Search.Fusion = engine.ByWeights
	require.Equal(t, []row{{3, 2.0}, {0, 1.0}, {1, 0.75}}, s.read(q))
}

func TestBadSearchesAreRefusedByName(t *testing.T) {
	s, good := withLine(t, 3), []float64{1, 2}
	s.write(blindly, batchOf("id int64; plain list<float32>", row{1, good}))
	many := make([][]float64, 101)
	for text, q := range map[string]engine.Query{
		`"v": the query has 3 dimensions, but the column has 2`:     {Search: near(1, "v", []float64{1, 2, 3})},
		`"plain": the query has 1 dimensions, but the column has 2`: {Search: near(1, "plain", []float64{1})},
		"query 1: the query holds NaN":                              {Search: near(1, "v", good, []float64{math.NaN(), 0})},
		"zero vector":                                               {Search: under("cosine", near(1, "v", []float64{0, 0}))},
		`unknown metric "manhattan"`:                                {Search: under("manhattan", near(1, "v", good))},
		`"caption": utf8 is not a vector`:                           {Search: near(1, "caption", good)},
		`unknown column "w"`:                                        {Search: near(1, "w", good)},
		`unknown column "_score"`:                                   {Search: near(1, "v", good), Columns: []string{"_score"}},
		"k is 10001":                                                {Search: near(10_001, "v", good)},
		"send fewer at once":                                        {Search: near(10_000, "v", many...)},
		"effort is -1":                                              {Search: tuned(near(1, "v", good), func(v *engine.Vector) { v.Effort = -1 })},
		"weight is -1":                                              {Search: tuned(near(1, "v", good), func(v *engine.Vector) { v.Weight = -1 })},
		"same number of queries":                                    {Search: &engine.Search{By: append(near(1, "v", good).By, near(1, "v").By...)}},
		"and has 0":                                                 {Search: &engine.Search{}},
		"cannot also have rows":                                     {Search: near(1, "v", good), Keys: []arrow.Array{}},
	} {
		requireError(t, errOf(enginetest.Read(t.Context(), s.at(0), q)), engine.ErrInvalid, text)
	}
}
