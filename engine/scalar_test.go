package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

func (s *server) explained(q engine.Query) *engine.Explanation {
	s.t.Helper()
	e, err := s.at(0).Explain(s.t.Context(), q)
	require.NoError(s.t, err)
	return e
}

// A scalar is a column of the property test: its values, and constants to compare them with.
type scalar struct {
	field     string
	value     func() any
	constants []string
}

func scalars(rng *rand.Rand) []scalar {
	// rarely is mostly one value, so that the others are worth looking up.
	rarely := func(usual any, others ...any) func() any {
		return func() any {
			if rng.IntN(100) < 2+len(others)/2 {
				return append(others, nil)[rng.IntN(len(others)+1)]
			}
			return usual
		}
	}
	listOf := func(element func() any) func() any {
		return func() any {
			return rarely([]any{element(), element(), element()}[:rng.IntN(4)])()
		}
	}
	long, split := strings.Repeat("x", 255), strings.Fields
	texts := []string{"''", "'a'", "'ab'", "'b'", "'é'", "'" + long[1:] + "'", "'" + long + "'", "'" + long + "a'", "'" + long + "b'"}
	text := rarely("m", "", "a", "ab", "abc", "é", long[1:], long, long+"a", long+"b")
	return []scalar{
		{"n int32", rarely(5, -70000, -257, -256, -1, 0, 255, 256, 1<<24+1), split("-257 -256 -1 0 0.5 255 256 255.0 1e0 16777216::FLOAT 99999999999 NULL")},
		{"u uint64", rarely(9, 0, 1, 1<<53), split("-1 0 1 1.5 9007199254740992 18446744073709551615 9e15")},
		{"f float32", rarely(1, "NaN", "Inf", "-Inf", 0, "-0", 0.1, -2.5), split("0 -0.0 0.1 1e-1 -2.5 'nan'::FLOAT 'inf'::DOUBLE '-inf'::FLOAT 1e300")},
		{"d decimal(30, 2)", rarely("1.00", "-0.01", "0.00", "2.50", "1234567890123456789012345.67"), split("0 -0.01 2.5 2.501 1234567890123456789012345.67 25e-1")},
		{"b bool", rarely(false, true), split("true false")},
		{"ts timestamp[ms]", rarely(0, -1, 1, 86_400_000, 86_400_001), []string{"DATE '1970-01-02'", "'1970-01-01 00:00:00.001'", "TIMESTAMP '1970-01-01 00:00:00.0005'"}},
		{"day date32", rarely(0, -1, 1, 2), []string{"DATE '1970-01-02'", "TIMESTAMP '1970-01-02 10:00:00'", "'1969-12-31'"}},
		{"s string", text, texts},
		{"tags list<string>", listOf(text), texts},
		{"ns list<int16>", listOf(rarely(5, -1, 0, 300)), split("-1 0 0.5 300 3e2 NULL")},
	}
}

func randomFilter(rng *rand.Rand, columns []scalar, depth int) string {
	pick := func(of ...string) string { return of[rng.IntN(len(of))] }
	if depth > 0 {
		form := pick("(A AND B)", "(A OR B)", "(A OR B)", "(NOT A)", "(A IS NOT TRUE)", "(A IS FALSE)", "(A IS NULL)", "(A AND id % 3 > 0)", "(A OR id = 7)")
		return strings.NewReplacer("(A", "("+randomFilter(rng, columns, rng.IntN(depth)), " A)", " "+randomFilter(rng, columns, depth-1)+")", "B)", randomFilter(rng, columns, depth-1)+")").Replace(form)
	}
	c := columns[rng.IntN(len(columns))]
	name, dt, _ := strings.Cut(c.field, " ")
	forms := []string{"$ ? #", "$ ? #", "# ? $", "$ = #", "$ IN (#, ~)", "$ NOT IN (#, ~)", "$ BETWEEN # AND ~", "$ IS NULL", "$ IS DISTINCT FROM #"}
	switch {
	case strings.HasPrefix(dt, "list"):
		forms = []string{"# IN $", "list_contains($, #)", "# ? ANY($)", "# ? ALL($)", "$ && [#, ~]", "$ @> [#, ~]", "$ <@ [#, ~]", "$ IS NULL", "len($) = 0"}
	case dt == "string":
		forms = append(forms, "starts_with($, #)", "$ LIKE # || '%'", "$ LIKE # || '%c'")
	case dt == "bool":
		forms = append(forms, "$")
	case name == "n":
		forms = append(forms, "$::SMALLINT ? #", "$::DOUBLE ? #")
	}
	return "(" + strings.NewReplacer("$", name, "?", pick("=", "<>", "<", "<=", ">", ">="), "#", pick(c.constants...), "~", pick(c.constants...)).Replace(pick(forms...)) + ")"
}

func TestAnIndexChangesNoFilter(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	columns := scalars(rng)
	w := &twin{indexed: newServer(t), bare: newServer(t), Rand: rng, fields: enginetest.Fields("id int64")}
	for _, c := range columns {
		w.fields = append(w.fields, enginetest.Field(c.field))
	}
	w.row = func(id int) row {
		r := row{id}
		for _, c := range columns {
			r = append(r, c.value())
		}
		return r
	}
	w.grow(3000)
	steps, served, compared := 24, 0, 0
	if testing.Short() {
		steps = 2
	}
	for step := range steps {
		for i, c := range columns {
			if step == 0 || rng.IntN(3) == 0 {
				w.indexed.addIndex(strings.Fields(c.field)[0], []string{"bitmap", "sorted"}[i%2], "")
			}
		}
		if w.change(); step == 12 {
			widen := map[string]string{"n": "int64", "f": "float64", "s": "large_string"}
			w.both(func(s *server) { s.alter(widening(widen)) })
		}
		for range 80 {
			q := engine.Query{Columns: []string{"id"}, Filter: randomFilter(rng, columns, rng.IntN(3))}
			if rng.IntN(8) == 0 {
				q.Limit, q.Ranges = new(int64(rng.IntN(50))), []engine.Range{{Start: rng.Int64N(500), End: 2500}}
			}
			want, err := enginetest.Read(t.Context(), w.bare.at(0), q)
			if err != nil { // An index may skip the row at fault.
				require.ErrorIs(t, err, engine.ErrInvalid)
				continue
			}
			if got := w.indexed.read(q); fmt.Sprint(got) != fmt.Sprint(want) {
				require.Equal(t, want, got, "step %d: %s", step, q.Filter)
			}
			if e := w.indexed.explained(q); e.SkippedByIndex.Rows+e.Matched.Rows > e.Total.Rows/2 {
				served++
			}
			compared++
		}
	}
	require.Greater(t, served, compared/3)
}

func widening(types map[string]string) engine.Alteration {
	a := engine.Alteration{Widen: map[string]arrow.DataType{}}
	for name, dt := range types {
		a.Widen[name] = enginetest.Field(name + " " + dt).Type
	}
	return a
}

func TestExplainCountsWhatIsSkipped(t *testing.T) {
	s, rows := newServer(t), []row(nil)
	for id := range 20_000 {
		rows = append(rows, row{id, fmt.Sprint("site ", id%1000)})
	}
	s.write(appending, batchOf(clipFields, rows...))
	counts := func(filter string) []int64 {
		e := s.explained(engine.Query{Columns: []string{"id"}, Filter: filter})
		require.Equal(t, s.at(0).Rows(), e.Total.Rows)
		return []int64{int64(len(e.Indexes)), e.SkippedByIndex.Rows, e.SkippedByBounds.Rows, e.Filtered.Rows, e.Matched.Rows}
	}
	require.Equal(t, []int64{0, 0, 0, 0, 20_000}, counts(""))
	require.Equal(t, []int64{0, 0, 0, 20_000, 0}, counts("caption = 'site 7'"))
	require.Equal(t, []int64{0, 0, 16_384, 3616, 0}, counts("id > 19000"))
	require.Equal(t, int64(8*16_384), s.explained(engine.Query{Columns: []string{}, Filter: "id > 19000"}).SkippedByBounds.Bytes)
	s.addIndex("caption", "bitmap", "")
	s.addIndex("id", "", "")
	require.Equal(t, []int64{1, 19_980, 0, 0, 20}, counts("caption = 'site 7'"))
	require.Equal(t, []int64{1, 19_980, 17, 3, 0}, counts("caption = 'site 7' AND _row_id > 17000"))
	require.Equal(t, []int64{2, 19_999, 0, 0, 1}, counts("caption LIKE 'site 99%' AND id BETWEEN 90 AND 110"))
	require.Equal(t, []int64{0, 0, 0, 20_000, 0}, counts("id > 100"), "reading is quicker")
	s.correct(8, "site 7")
	require.Equal(t, []int64{1, 19_979, 0, 1, 20}, counts("caption = 'site 7'"))

	cold := s.another()
	require.Zero(t, cold.count(faulty.Read, "_data/", func() { require.Equal(t, []int{5, 77}, cold.ids(engine.Query{Filter: "id IN (5, 77)"})) }))
	require.Zero(t, cold.count(faulty.Read, "_data/", func() {
		require.EqualValues(t, 2, cold.ok(cold.Delete(t.Context(), engine.Deletion{Filter: "id IN (5, 77)"})).Rows)
	}))

	s.addIndex("caption", "text", "")
	search := words("site")
	search.Filter = "id < 3"
	require.Equal(t, []engine.IndexUse{{Column: "id", Type: "sorted"}, {Column: "caption", Type: "text"}}, s.explained(search).Indexes)
	require.Equal(t, []int{0, 1, 2}, s.ids(search))
}

// BenchmarkScalarIndex compares scans of 2²⁰ shuffled rows with and without indexes.
func BenchmarkScalarIndex(b *testing.B) {
	const n = 1 << 20
	xs, sites, weights := array.NewInt64Builder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator), array.NewFloat32Builder(memory.DefaultAllocator)
	for i, x := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		xs.Append(int64(x))
		sites.Append(fmt.Sprintf("site %03d", x%1000))
		weights.Append(float32(i % 10))
	}
	batch := enginetest.Batch(enginetest.Fields("x int64; site string; w float32"), xs.NewArray(), sites.NewArray(), weights.NewArray())
	table := new(enginetest.World).NewServer(engine.Options{})
	_, err := table.Write(b.Context(), enginetest.Stream(batch), appending)
	require.NoError(b, err)
	for _, column := range []string{"x", "site"} {
		_, err := table.Index(b.Context(), engine.IndexOptions{Column: column, Type: "sorted"})
		require.NoError(b, err)
	}
	for _, filter := range []string{
		"x = 7", "x < 500", "x < 3000", "x < 500000", "x <> 7", "x >= 3000", "x < 3000 AND w > 4", "x < 3000 OR w > 4",
		"site = 'site 007'", "site LIKE 'site 00%'", "site LIKE 'site 1%'", "site < 'site 240'", "site < 'site 240' AND w > 4", "NOT site < 'site 200'",
	} {
		for name, version := range map[string]engine.Version{"bare": 1, "indexed": 3} {
			s, err := table.Snapshot(b.Context(), engine.At{Version: version})
			require.NoError(b, err)
			b.Run(filter+"/"+name, func(b *testing.B) {
				for b.Loop() {
					r, err := s.Read(b.Context(), engine.Query{Filter: filter, Columns: []string{"x", "w"}})
					require.NoError(b, err)
					for r.Next() {
						r.RecordBatch()
					}
					require.NoError(b, r.Err())
					r.Release()
				}
			})
		}
	}
}
