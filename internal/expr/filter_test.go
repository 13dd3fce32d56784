package expr_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr"
	"example.com/grebe/internal/expr/syntax"
)

type table struct {
	fields  []arrow.Field
	columns []arrow.Array
}

func (tb *table) add(name string, column arrow.Array) *table {
	tb.fields = append(tb.fields, arrow.Field{Name: name, Type: column.DataType(), Nullable: true})
	tb.columns = append(tb.columns, column)
	return tb
}

func (tb *table) compile(text string) (*expr.Filter, []arrow.Array, error) {
	f, err := expr.Compile(text, arrow.NewSchema(tb.fields, nil))
	if err != nil {
		return nil, nil, err
	}
	var columns []arrow.Array
	for _, i := range f.Columns() {
		columns = append(columns, tb.columns[i])
	}
	return f, columns, nil
}

func (tb *table) where(text string) ([]int32, error) {
	f, columns, err := tb.compile(text)
	if err != nil {
		return nil, err
	}
	return f.Select(columns, tb.columns[0].Len(), nil)
}

func fromJSON(t testing.TB, dt arrow.DataType, values string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(values))
	require.NoError(t, err)
	return a
}

var (
	i8   = arrow.PrimitiveTypes.Int8
	i64  = arrow.PrimitiveTypes.Int64
	u64  = arrow.PrimitiveTypes.Uint64
	f32  = arrow.PrimitiveTypes.Float32
	f64  = arrow.PrimitiveTypes.Float64
	text = arrow.BinaryTypes.String
	pair = arrow.StructOf(arrow.Field{Name: "b", Type: i64, Nullable: true}, arrow.Field{Name: "c", Type: text, Nullable: true})
)

func sample(t testing.TB) *table {
	var tb table
	for _, c := range []struct {
		name   string
		dt     arrow.DataType
		values string
	}{
		{"i", i8, `[0, 1, 127, -128, null]`},
		{"big", i64, `[-1, 9007199254740993, 9223372036854775807, 0, null]`},
		{"u", u64, `[18446744073709551615, 1, 9223372036854775807, 0, null]`},
		{"f", f32, `[0.1, "NaN", -0.0, "-Inf", null]`},
		{"price", &arrow.Decimal128Type{Precision: 9, Scale: 2}, `["1.25", "0.10", "-3", "0", null]`},
		{"flag", arrow.FixedWidthTypes.Boolean, `[true, false, true, null, null]`},
		{"s", text, `["red car", "École", "", "50%", null]`},
		{"key", &arrow.FixedSizeBinaryType{ByteWidth: 2}, `["YWI=", "AP8=", "AAA=", null, null]`},
		{"day", arrow.FixedWidthTypes.Date32, `["2024-01-31", "2024-02-29", "1969-12-31", "1970-01-01", null]`},
		{"at", arrow.FixedWidthTypes.Timestamp_ms, `[1706702400000, 1709164800000, -1, 0, null]`},
		{"tags", arrow.ListOf(text), `[["a", "b"], ["b", null], [], null, ["c"]]`},
		{"vec", arrow.FixedSizeListOf(2, f32), `[[1, 2], null, [0, 0], [3, 4], null]`},
		{"a", pair, `[{"b": 1, "c": "x"}, {"b": 2}, null, {"c": "y"}, null]`},
		{"a.b", i64, `[5, 5, 1, 1, 1]`},
		{"Größe", i64, `[1, 2, 3, 4, 5]`},
		{"twin", i64, `[1, 0, 0, 0, 0]`},
		{"TWIN", i64, `[0, 1, 0, 0, 0]`},
		{"attrs", arrow.MapOf(text, i64), `[[], null, [], [], []]`},
		{"nothing", arrow.Null, `[null, null, null, null, null]`},
	} {
		tb.add(c.name, fromJSON(t, c.dt, c.values))
	}
	return &tb
}

var selections = map[string][]int32{
	"TRUE":                              {0, 1, 2, 3, 4},
	"NULL":                              nil,
	"i > 0 /* a /* nested */ */ -- end": {1, 2},
	"i < 1_000 AND 0.5 < I":             {1, 2},
	"i NOT BETWEEN 0 AND 1":             {2, 3},
	"i NOT IN (1, NULL)":                nil,
	"i IN (1, big, 127)":                {1, 2},
	"i IS DISTINCT FROM 1":              {0, 2, 3, 4},
	"big = 9007199254740992.0":          nil,
	"big = 9007199254740992e0":          {1},
	"big < u":                           {0},
	"f = 0.1":                           {0},
	"f = 0.1::DOUBLE":                   nil,
	"f = 0":                             {2},
	"f > 'inf'":                         {1},
	"f != 0.1":                          {1, 2, 3},
	"isnan(f)":                          {1},
	"1 / f < -1":                        {2},
	"price * 2 = 2.5 OR price % 2 = -1": {0, 2},
	"i / 2 = 0.5":                       {1},
	"i // 2 = 63":                       {2},
	"i + 1000 > 1000":                   {1, 2},
	"i <> 0 AND 127 % i = 0":            {1, 2},
	"i = 0 OR 1 // i = 1":               {0, 1},
	"CAST(price AS INT) = 1":            {0},
	"flag OR i < 0":                     {0, 2, 3},
	"NOT (flag AND i > 0)":              {0, 1, 3},
	"flag IS NOT FALSE":                 {0, 2, 3, 4},
	"coalesce(flag, i < 0, FALSE)":      {0, 2, 3},
	"s LIKE 'r_d%'":                     {0},
	"s ILIKE 'éc%'":                     {1},
	"s LIKE '%!%' ESCAPE '!'":           {3},
	"len(s) = 5 AND upper(s) = 'ÉCOLE'": {1},
	"s || i = '127'":                    {2},
	`key IN ('ab', '\x00\xFF')`:         {0, 1},
	"day > '2024-02-01'":                {1},
	"day + INTERVAL 1 MONTH = DATE '2024-02-29'": {0},
	`"at" = '2024-01-31T21:00:00+09:00'`:         {0},
	`"at"::DATE = day AND "at" - day > '1 hour'`: {0, 2},
	"'b' IN tags":                    {0, 1},
	"NOT list_contains(tags, 'a')":   {1, 2, 4},
	"NOT 'a' = ANY(tags)":            {2, 3, 4},
	"list_has_all(tags, ['a', 'b'])": {0},
	"list_has_any(['a', 'c'], tags)": {0, 4},
	"tags[-1] = 'b' OR vec[1] = 3":   {0, 3},
	"vec IS NULL":                    {1, 4},
	"attrs IS NULL":                  {1},
	"nothing IS NULL AND i = 0":      {0},
	"a.b = 1":                        {0},
	`"a.b" = 1`:                      {2, 3, 4},
	`("a")."c" = 'y' OR a['B'] = 2`:  {1, 3},
	"a.b IS NULL":                    {2, 3, 4},
	"größe = 2":                      {1},
	"TWIN = 1":                       {1},
}

func TestSelect(t *testing.T) {
	tb := sample(t)
	for filter, want := range selections {
		got, err := tb.where(filter)
		require.NoError(t, err, filter)
		require.Equal(t, want, got, filter)
	}
}

var failures = map[string]string{
	"":                      "expected a value, found the end (at position 1)",
	"größe > 1 AND nope":    `unknown column "nope" (at position 15)`,
	"a.z = 1":               `unknown field "z" (at position 3)`,
	"Twin = 1":              "ambiguous",
	"i > 1; DROP TABLE t":   "found ; (at position 6)",
	"s = 'open":             "unterminated ' quote (at position 5)",
	"i /* open":             "unterminated comment",
	"s = '\xff'":            "not valid UTF-8",
	"0 < i < 2":             "cannot be chained",
	"CASE WHEN flag":        "CASE is not supported",
	"i IN (SELECT 1)":       "SELECT is not supported",
	"i << 1 > 0":            "<< is not supported",
	"TRY_CAST(s AS INT)":    "TRY_CAST is not supported",
	"sqrt(f) > 1":           "function sqrt is not supported",
	"lower(s, s) = ''":      "does not take 2 arguments",
	"s::UUID IS NULL":       "type UUID is not supported",
	"i::DECIMAL(99) = 1":    "does not take these parameters",
	"f::VARCHAR = ''":       "a cast from FLOAT to VARCHAR is not supported",
	"s > 1":                 "cannot compare or mix VARCHAR and INTEGER",
	"vec = vec":             "is not supported",
	"i LIKE '1'":            "expected VARCHAR, found TINYINT",
	"day = '2024-02-30'":    `cannot read "2024-02-30" as DATE`,
	"i = '300'":             `cannot read "300" as TINYINT`,
	"s LIKE 'a' ESCAPE 'a'": "must not end with its escape",
	"i + 1 > 0":             "the result of + overflows TINYINT",
	"-i > 0":                "the result of - overflows TINYINT",
	"u - 1 > 0":             "overflows UBIGINT",
	"1 // i > 0":            "division by zero",
	"big::INT > 0":          "out of range for INTEGER",
	"s::INT > 0":            `cannot read "red car" as INTEGER`,
}

func TestFailuresNameTheirCause(t *testing.T) {
	tb := sample(t)
	for filter, want := range failures {
		_, err := tb.where(filter)
		require.ErrorIs(t, err, errs.ErrInvalid, filter)
		require.ErrorContains(t, err, want, filter)
	}
}

func TestColumnsAscend(t *testing.T) {
	f, _, err := sample(t).compile("s = '' AND I > 0 AND u > i")
	require.NoError(t, err)
	require.Equal(t, []int{0, 2, 6}, f.Columns())
	_, err = f.Select(nil, 5, nil)
	require.ErrorIs(t, err, errs.ErrInvalid)
}

func TestValuesBeneathNullsCannotFail(t *testing.T) {
	b := array.NewInt8Builder(memory.DefaultAllocator)
	b.AppendValues([]int8{127, 0, 1}, []bool{false, false, true})
	got, err := new(table).add("i", b.NewArray()).where("i + 1 = 2 // i")
	require.NoError(t, err)
	require.Equal(t, []int32{2}, got)
}

func joined(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(parts, separator)
}

func nested(depth int, before, core, after string) string {
	return strings.Repeat(before, depth) + core + strings.Repeat(after, depth)
}

// These would not finish if any step took quadratic or exponential time.
func TestLargeFiltersWork(t *testing.T) {
	tb := sample(t)
	for _, filter := range []string{
		"i IN (" + joined(100_000, "%d", ",") + ")",
		"i::VARCHAR IN (" + joined(100_000, "'%d'", ",") + ")",
		joined(50_000, "i = %d", " OR "),
		"i > 0 AND " + joined(50_000, "i > -%d", " AND "),
		nested(900, "(", "i > 0", " OR i > 5)"),
		nested(400, "(", "i > 0", ") IN (i > -200, TRUE)"),
		nested(300, "list_contains([TRUE, i > -200], ", "i > 0", ")"),
	} {
		got, err := tb.where(filter)
		require.NoError(t, err, "%.60s", filter)
		require.Equal(t, []int32{1, 2}, got, "%.60s", filter)
	}
}

func TestLimits(t *testing.T) {
	tb := sample(t)
	for filter, want := range map[string]string{
		nested(1_000_000, "(", "i", ")"):                                            "nested more than",
		nested(100_000, "NOT ", "flag", ""):                                         "nested more than",
		nested(100_000, "INTERVAL (", "1", ")"):                                     "nested more than",
		nested(100_000, "", "i", "+1"):                                              "nested more than",
		"i IN (" + strings.Repeat("1,", syntax.MaxNodes) + "1)":                     "values and operators",
		strings.Repeat(" ", syntax.MaxBytes) + "flag":                               "longer than",
		"i > " + strings.Repeat("9", 4<<20):                                         "too large",
		nested(100, "", "s || '"+strings.Repeat("a", 1<<20)+"'", " || s") + " = ''": "builds over 256 MiB",
	} {
		_, err := tb.where(filter)
		require.ErrorContains(t, err, want, "%.60s", filter)
	}
}

func clips(n int) *table {
	rng, mem := rand.New(rand.NewPCG(1, 1)), memory.DefaultAllocator
	id, score := array.NewInt64Builder(mem), array.NewFloat32Builder(mem)
	duration, caption := array.NewFloat64Builder(mem), array.NewStringBuilder(mem)
	for i := range n {
		id.Append(int64(i))
		score.Append(rng.Float32())
		duration.Append(60 * rng.Float64())
		caption.Append(fmt.Sprint(rng.IntN(1000), " frames of a red car on a road"))
	}
	return new(table).add("id", id.NewArray()).add("score", score.NewArray()).
		add("duration", duration.NewArray()).add("caption", caption.NewArray())
}

func TestSelectAppendsAcrossChunksConcurrently(t *testing.T) {
	const n = 20_011
	f, columns, err := clips(n).compile("id >= 100 AND id % 7 = 0")
	require.NoError(t, err)
	want := []int32{-1}
	for i := int32(105); i < n; i += 7 {
		want = append(want, i)
	}
	var group sync.WaitGroup
	got, failed := make([][]int32, 4), make([]error, 4)
	for i := range got {
		group.Go(func() { got[i], failed[i] = f.Select(columns, n, []int32{-1}) })
	}
	group.Wait()
	for i := range got {
		require.NoError(t, failed[i])
		require.Equal(t, want, got[i])
	}
}

func FuzzCompile(f *testing.F) {
	for filter := range selections {
		f.Add(filter)
	}
	for filter := range failures {
		f.Add(filter)
	}
	tb := sample(f)
	f.Fuzz(func(t *testing.T, text string) {
		filter, columns, err := tb.compile(text)
		var rows []int32
		if err == nil {
			rows, err = filter.Select(columns, 5, nil)
		}
		if err != nil {
			require.ErrorIs(t, err, errs.ErrInvalid)
		} else if len(rows) > 0 {
			require.True(t, filter.MayMatch(boundsOf(t, columns)))
		}
	})
}

func BenchmarkSelect(b *testing.B) {
	const rows, batch = 1 << 20, 1 << 15
	tb := clips(batch)
	for _, c := range []struct{ name, filter string }{
		{"two ranges", "score > 0.9 AND duration > 30"},
		{"arithmetic", "score * duration > 30"},
		{"long IN", "id IN (" + joined(100_000, "%d0", ",") + ")"},
		{"LIKE", "caption LIKE '%blue%'"},
	} {
		b.Run(c.name, func(b *testing.B) {
			f, columns, err := tb.compile(c.filter)
			require.NoError(b, err)
			dst := make([]int32, batch)
			b.ReportAllocs()
			for b.Loop() {
				for range rows / batch {
					dst, err = f.Select(columns, batch, dst[:0])
				}
			}
			require.NoError(b, err)
		})
	}
}
