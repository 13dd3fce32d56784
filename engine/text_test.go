package engine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

func matching(k int, by engine.Ranking) engine.Query {
	return engine.Query{Columns: []string{"id"}, Search: &engine.Search{K: k, By: []engine.Ranking{by}}}
}

func words(queries ...string) engine.Query {
	return matching(10, engine.Text{Column: "caption", Queries: queries})
}

func (s *server) addIndex(column, kind, params string) engine.IndexReport {
	s.t.Helper()
	report, err := s.Index(s.t.Context(), engine.IndexOptions{Column: column, Type: kind, Params: params})
	require.NoError(s.t, err)
	return report
}

func withCaptions(t *testing.T, captions ...any) *server {
	s, rows := newServer(t), []row(nil)
	for i, caption := range captions {
		rows = append(rows, row{i, caption})
	}
	s.write(appending, batchOf(clipFields, rows...))
	return s
}

func TestACorrectedCaptionMatchesOnlyItsNewWords(t *testing.T) {
	s := withCaptions(t, "a red car", "a blue boat", "a red boat", nil)
	indexed := s.addIndex("caption", "", "")
	require.Equal(t, "text", indexed.Type)
	s.correct(0, "a green car")
	for range 2 {
		require.Equal(t, []int{2}, s.ids(words("red")))
		require.Equal(t, []int{0}, s.ids(words("green car")))
		require.Len(t, s.readAt(indexed.Version, words("red")), 2)
		s.addIndex("caption", "", "")
	}
}

func TestEqualCaptionsScoreEquallyIndexedOrNot(t *testing.T) {
	s := withCaptions(t, "a red car", "a blue boat", "", nil)
	s.addIndex("caption", "text", "")
	s.write(appending, batchOf(clipFields, row{4, "a red car"}, row{5, "red"}))
	s.delete(5)
	// Four documents have nine words, and two have "red".
	score := float64(float32(math.Log(2) / (1 + 1.2*(0.25+0.75*3/2.25))))
	filtered := words("red")
	filtered.Filter = "id > 1"
	for range 2 {
		require.Equal(t, []row{{0, score}, {4, score}}, s.read(words("red")))
		require.Equal(t, []row{{4, score}}, s.read(filtered))
		s.addIndex("caption", "text", "")
	}
}

func TestTextOptions(t *testing.T) {
	s := withCaptions(t, "the car is red", "red cars racing", "a red car", "東京都の車", "京都と東の車")
	find := func(by engine.Text, query string) []int {
		by.Column, by.Queries = "caption", []string{query}
		return s.ids(matching(10, by))
	}
	require.Equal(t, []int{2, 0, 1}, find(engine.Text{}, "red car"))
	require.Equal(t, []int{0, 2, 1}, find(engine.Text{B: new(0.0)}, "red car"))
	require.Equal(t, []int{2, 0}, find(engine.Text{All: true}, "red car"))
	require.Equal(t, []int{2}, find(engine.Text{}, `"red car"`))
	require.Equal(t, []int{1, 2}, find(engine.Text{Language: "english"}, `"red car"`))
	require.Equal(t, []int{3, 4}, find(engine.Text{}, "東京"))
	require.Equal(t, []int{3}, find(engine.Text{}, `"東京"`))
	require.Empty(t, find(engine.Text{}, "?!"))
	s.addIndex("caption", "text", `{"language": "english"}`)
	require.Equal(t, []int{1}, find(engine.Text{}, "races"))
	require.Empty(t, find(engine.Text{Language: "none"}, "races"))

	for text, by := range map[string]engine.Ranking{
		`language is "elvish"`:     engine.Text{Column: "caption", Queries: []string{"a"}, Language: "elvish"},
		"b is NaN":                 engine.Text{Column: "caption", Queries: []string{"a"}, B: new(math.NaN())},
		"query 1: the query has":   engine.Text{Column: "caption", Queries: []string{"a", strings.Repeat("a ", 2000)}},
		"text search needs":        engine.Text{Column: "id", Queries: []string{"a"}},
		"but a sparse vector is a": engine.Sparse{Column: "id", Queries: []engine.SparseVector{{}}},
	} {
		requireError(t, errOf(s.at(0).Hits(t.Context(), matching(1, by))), engine.ErrInvalid, text)
	}
	requireError(t, errOf(s.Index(t.Context(), engine.IndexOptions{Column: "caption", Metric: "l2"})), engine.ErrInvalid, "takes no metric")
}

func batchWith(fields []arrow.Field, rows ...row) arrow.RecordBatch {
	return enginetest.Batch(fields, enginetest.Columns(fields, rows...)...)
}

// andSparse returns some fields, and then a struct "v" of some lists.
func andSparse(fields, lists string) []arrow.Field {
	return append(enginetest.Fields(fields), arrow.Field{Name: "v", Type: arrow.StructOf(enginetest.Fields(lists)...), Nullable: true})
}

func TestSparseVectorsOfEveryShape(t *testing.T) {
	type record = map[string]any
	query := func(indices []int64, values ...float64) engine.Query {
		return matching(10, engine.Sparse{Column: "v", Queries: []engine.SparseVector{{Indices: indices, Values: values}}})
	}
	for _, lists := range []string{"i list<uint32>; x list<float32>", "x large_list<float16>; i list<int8>"} {
		s := newServer(t)
		s.write(appending, batchWith(andSparse("id int64", lists),
			row{0, record{"i": []int{1, 2}, "x": []any{1, 2}}},
			row{1, record{"i": []int{2, 1, 2}, "x": []any{1, -4, 0.5}}},
			row{2, record{"i": []int{7}, "x": []any{1}}},
			row{3, record{"i": []int{1, 2}, "x": []any{1}}},
			row{4, record{"i": []int{1, 2}, "x": []any{1, nil}}},
			row{5, record{"i": []int{1, 9}, "x": []any{1, "NaN"}}},
			row{6, nil}))
		for range 2 {
			require.Equal(t, []row{{0, 4.0}, {1, -6.5}}, s.read(query([]int64{2, 1}, 1, 2)))
			require.Equal(t, "sparse", s.addIndex("v", "", "").Type)
		}
		requireError(t, errOf(s.at(0).Hits(t.Context(), query([]int64{1}, math.NaN()))), engine.ErrInvalid, `column "v"`, "NaN")
		requireError(t, errOf(s.at(0).Hits(t.Context(), query([]int64{1}))), engine.ErrInvalid, "1 indices but 0 values")
	}
}

// A twin is a table with indexes, and one with the same history and none.
type twin struct {
	indexed, bare *server
	*rand.Rand
	fields []arrow.Field
	row    func(id int) row
	next   int
}

func (w *twin) both(do func(*server)) {
	do(w.indexed)
	do(w.bare)
}

// grow appends rows, whose first column is their row ID.
func (w *twin) grow(n int) {
	rows := make([]row, n)
	for i := range rows {
		rows[i], w.next = w.row(w.next), w.next+1
	}
	batch := batchWith(w.fields, rows...)
	w.both(func(s *server) { s.write(appending, batch) })
}

// change appends, corrects, deletes or compacts.
func (w *twin) change() {
	ids, rows := []int64{}, []row(nil)
	for _, id := range w.Perm(w.next)[:1<<w.IntN(8)] {
		ids, rows = append(ids, int64(id)), append(rows, append(w.row(id), id))
	}
	switch w.IntN(7) {
	case 0, 1:
		w.grow(1 << w.IntN(10))
	case 2, 3, 4:
		batch := batchWith(append(slices.Clip(w.fields), enginetest.Field("_row_id int64")), rows...)
		w.both(func(s *server) { s.write(blindly, batch) })
	case 5:
		w.both(func(s *server) { s.delete(ids...) })
	default:
		w.both(func(s *server) { s.compact(fully) })
	}
}

func TestAnIndexChangesNoRanking(t *testing.T) {
	rng := rand.New(rand.NewPCG(19, 20))
	term := rand.NewZipf(rng, 1.2, 1, 300).Uint64
	draw := func(n int) (text string, v engine.SparseVector) {
		v = engine.SparseVector{Indices: []int64{}, Values: []float64{}}
		for range n {
			text += fmt.Sprint(" w", term())
			v.Indices, v.Values = append(v.Indices, int64(term())), append(v.Values, rng.NormFloat64())
		}
		return text, v
	}
	// So little memory makes several segments at once.
	w := &twin{indexed: newServerWith(t, engine.Options{BuildBytes: 200_000}), bare: newServer(t), Rand: rng}
	w.fields, w.row = andSparse(clipFields, "indices list<int32>; values list<float64>"), func(id int) row {
		if text, v := draw(rng.IntN(9)); rng.IntN(20) > 0 {
			return row{id, text, v}
		}
		return row{id, nil, nil}
	}
	w.grow(2000)
	for step := range 30 {
		if step%6 == 0 {
			w.indexed.addIndex("caption", "text", "")
			w.indexed.addIndex("v", "sparse", "")
		}
		w.change()
		for range 4 {
			text, v := draw(1 + rng.IntN(3))
			for _, by := range []engine.Ranking{
				engine.Text{Column: "caption", Queries: []string{text, `"` + text + `"`}, All: rng.IntN(3) == 0},
				engine.Sparse{Column: "v", Queries: []engine.SparseVector{v}},
			} {
				q := matching(1<<rng.IntN(7), by)
				q.Filter = []string{"", "id % 2 = 0", "id % 100 = 7"}[rng.IntN(3)]
				require.Equal(t, w.bare.read(q), w.indexed.read(q), "step %d: %v", step, by)
			}
		}
	}
	require.Empty(t, w.indexed.verify())
}

func TestColdLookupsReadLittleOfTheirIndexes(t *testing.T) {
	world := &enginetest.World{Far: true}
	s := &server{world.NewServer(engine.Options{}), t, world}
	s.create(70_000)
	size := s.addIndex("caption", "text", "").Bytes
	cold := s.another()
	var reads, bytes atomic.Int64
	cold.Intercept(func(c faulty.Call) faulty.Fault {
		if strings.Contains(c.Name, "_index/") {
			reads.Add(1)
			bytes.Add(int64(c.Bytes))
		}
		return faulty.None
	})
	require.Equal(t, []int{31_337}, cold.ids(words(`"clip 31337" 12 45678`)))
	// The footer; the pages; and in one wave the documents, the lists and the positions.
	require.LessOrEqual(t, reads.Load(), int64(5))
	require.Less(t, bytes.Load(), size/5)

	size = s.addIndex("id", "sorted", "").Bytes
	reads.Store(0)
	bytes.Store(0)
	require.Equal(t, []int{9, 40_000}, cold.ids(engine.Query{Filter: "id IN (9, 40000)"}))
	require.EqualValues(t, 2, reads.Load(), "the footer, and the pages")
	require.Less(t, bytes.Load(), size/20)
}
