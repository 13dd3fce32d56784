package expr_test

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr"
)

// boundsOf returns bounds that have been stored and read back.
func boundsOf(t *testing.T, columns []arrow.Array) []*expr.Bounds {
	t.Helper()
	var all []*expr.Bounds
	for _, column := range columns {
		b, rest, err := expr.ReadBounds(append(expr.BoundsOf(column).Append(nil), 7))
		require.NoError(t, err)
		require.Equal(t, []byte{7}, rest)
		all = append(all, b)
	}
	return all
}

func TestMayMatch(t *testing.T) {
	long := strings.Repeat("x", 100)
	for _, c := range []struct {
		dt            arrow.DataType
		values        string
		kept, skipped []string
	}{
		{i64, `[10, 20]`,
			[]string{"x = 15", "x >= 20", "x < 10.5", "x IN (1, 20)", "x + 1 = 0", "x = 1 OR x = 10"},
			[]string{"x = 9", "x > 20", "x > 2e1", "x < 9.5", "x IN (1, 9, 21)", "x IS NULL", "x NOT BETWEEN 10 AND 20",
				"x = 1 OR x = 30", "x > 0 AND x < 5", "x NOT IN (1, NULL)", "x IS NOT DISTINCT FROM 1", "x IN [1, 2]", "FALSE"}},
		{i64, `[1, null]`, []string{"x IS NULL", "x IS DISTINCT FROM 1"}, []string{"x != 1", "x NOT IN (1, 2)"}},
		{i64, `[null]`, []string{"x IS NULL"}, []string{"x IS NOT NULL", "x > 0", "NOT x > 0"}},
		{f32, `[1, "NaN", 1]`, []string{"x != 1", "x > 5", "isnan(x)"}, []string{"x < 1", "x = 2"}},
		{f32, `[-0.0, 0.9]`, []string{"x <= 0", "x = 0.9"}, []string{"x < 0", "x > 0.9", "isnan(x)"}},
		{arrow.FixedWidthTypes.Boolean, `[false]`, []string{"NOT x"}, []string{"x", "x = TRUE", "x IS TRUE"}},
		{text, `["cat", "dog"]`, []string{"x LIKE 'do%'", "x LIKE '%z'"}, []string{"x LIKE 'e%'", "x LIKE 'b_t%s'", "x > 'dog'"}},
		{text, `["` + long + `"]`, []string{"x = '" + long + "'", "x != '" + long[:64] + "'"}, []string{"x > 'y'", "x < 'xx'"}},
		{arrow.FixedWidthTypes.Timestamp_s, `[86400]`,
			[]string{"x = DATE '1970-01-02'"}, []string{"x > '1970-01-02'", "x::DATE = '1970-01-03'"}},
		{pair, `[{"b": 1, "c": "x"}, null]`, []string{"x.b = 1", "x.c IS NULL"}, []string{"x.b = 0", "x.c < 'x'"}},
	} {
		tb := new(table).add("x", fromJSON(t, c.dt, c.values))
		for i, filter := range append(c.kept, c.skipped...) {
			f, columns, err := tb.compile(filter)
			require.NoError(t, err, filter)
			require.Equal(t, i < len(c.kept), f.MayMatch(boundsOf(t, columns)), "%s over %s", filter, c.values)
			require.True(t, i >= len(c.kept) || f.MayMatch(make([]*expr.Bounds, len(columns))), filter)
		}
	}
}

func TestBoundsOutliveWidening(t *testing.T) {
	cents, mills := &arrow.Decimal64Type{Precision: 9, Scale: 2}, &arrow.Decimal64Type{Precision: 12, Scale: 3}
	for _, c := range []struct {
		from, to arrow.DataType
		prunes   bool
	}{{i8, i64, true}, {f32, f64, true}, {i8, f64, false}, {cents, mills, false}} {
		old := boundsOf(t, []arrow.Array{fromJSON(t, c.from, "[5]")})
		tb := new(table).add("x", fromJSON(t, c.to, "[5]"))
		for filter, want := range map[string]bool{"x = 5": true, "x > 5": !c.prunes} {
			f, _, err := tb.compile(filter)
			require.NoError(t, err)
			require.Equal(t, want, f.MayMatch(old), "%s from %s", filter, c.from)
		}
		require.Equal(t, c.prunes, old[0].Union(expr.BoundsOf(tb.columns[0])) != nil)
	}
}

func TestEncodingIsStable(t *testing.T) {
	for want, column := range map[string]arrow.Array{
		"01000b01000400":                         fromJSON(t, i8, `[-1, 2, null]`),
		"01000a00000102":                         fromJSON(t, u64, `[0, 18446744073709551615]`),
		"01030a02000200":                         fromJSON(t, arrow.FixedWidthTypes.Timestamp_ms, `[1]`),
		"02000e000000000000f03f0000000000000040": fromJSON(t, f32, `[1, 2, "NaN"]`),
		"0000020201000a0200020003000a01780178":   fromJSON(t, pair, `[{"b": 1, "c": "x"}]`),
		"03001a40" + strings.Repeat("ff", 64):    fromJSON(t, arrow.BinaryTypes.Binary, `["`+strings.Repeat("/", 88)+`"]`),
	} {
		stored := expr.BoundsOf(column).Append(nil)
		require.Equal(t, want, hex.EncodeToString(stored))
		require.Equal(t, expr.BoundsOf(column), boundsOf(t, []arrow.Array{column})[0])
		for n := range stored {
			_, _, err := expr.ReadBounds(stored[:n])
			require.ErrorIs(t, err, errs.ErrCorrupt)
		}
	}
	unknown, _, err := expr.ReadBounds((*expr.Bounds)(nil).Append(nil))
	require.NoError(t, err)
	require.Nil(t, unknown)
}

// randomFilter compares x, or a part of it, with values that it holds.
func randomFilter(rng *rand.Rand, x arrow.Array, depth int) string {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	if depth > 0 {
		return fmt.Sprintf("%s (%s %s %s) %s", pick("", "NOT"), randomFilter(rng, x, depth-1), pick("AND", "OR"),
			randomFilter(rng, x, depth-1), pick("", "", "IS TRUE", "IS NULL"))
	}
	path := "x"
	for {
		if s, ok := x.(*array.Struct); ok {
			i := rng.IntN(s.NumField())
			path, x = path+"['"+s.DataType().(*arrow.StructType).Field(i).Name+"']", s.Field(i)
		} else if l, ok := x.(array.ListLike); ok && l.ListValues().Len() > 0 {
			path, x = path+pick("[1]", "[-1]"), l.ListValues()
		} else {
			break
		}
	}
	value := func() string {
		held := "'" + strings.ReplaceAll(x.ValueStr(rng.IntN(x.Len())), "'", "''") + "'"
		return pick(held, held, held, "0.5", "1e3", "''", "DATE '1970-01-01'", "INTERVAL 1 DAY")
	}
	return path + pick(" IS NULL", pick(" = ", " != ", " < ", " <= ", " > ", " >= ")+value(),
		" IS DISTINCT FROM "+value(), " IN ("+value()+", "+value()+")", " LIKE "+value()+" || '%'")
}

// Slices also check that a row's answer does not depend on its neighbours.
func TestPruningNeverLosesARow(t *testing.T) {
	const rows = 80
	rng := rand.New(rand.NewPCG(3, 3))
	matched, pruned := 0, 0
	for _, dt := range arraytest.Types() {
		for range 100 {
			x := arraytest.Random(rng, dt, rows, rng.Float64()/2)
			filter := randomFilter(rng, x, rng.IntN(2))
			f, columns, err := new(table).add("x", x).compile(filter)
			if err != nil {
				require.ErrorIs(t, err, errs.ErrInvalid)
				continue
			}
			want, err := f.Select(columns, rows, nil)
			require.NoError(t, err, filter)
			var got []int32
			for start := 0; start < rows; start += 4 {
				slice := []arrow.Array{array.NewSlice(x, int64(start), int64(start+4))}
				found, err := f.Select(slice, 4, nil)
				require.NoError(t, err)
				for _, row := range found {
					got = append(got, row+int32(start))
				}
				if !f.MayMatch(boundsOf(t, slice)) {
					require.Empty(t, found, "%s over %s", filter, slice[0])
					pruned++
				}
			}
			require.Equal(t, want, got, "%s over %s", filter, x)
			matched += len(got)
		}
	}
	require.Greater(t, matched, 5000)
	require.Greater(t, pruned, 5000)
}

func TestUnionEqualsBoundsOfBoth(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for _, dt := range arraytest.Types() {
		for _, n := range []int{0, 3, 4500} {
			parts := []arrow.Array{arraytest.Random(rng, dt, n, 0), arraytest.Random(rng, dt, 2, 0.5)}
			left, right := expr.BoundsOf(parts[0]), expr.BoundsOf(parts[1])
			require.Equal(t, expr.BoundsOf(arrays.Concat(dt, parts)), left.Union(right), dt)
			require.Equal(t, expr.BoundsOf(parts[0]), left, "Union changed its receiver")
			require.Nil(t, left.Union(nil))
		}
	}
}

func TestHasBounds(t *testing.T) {
	for dt, want := range map[arrow.DataType]bool{i8: true, text: true, pair: true, arrow.Null: false, arrow.ListOf(i8): false} {
		require.Equal(t, want, expr.HasBounds(dt), dt)
	}
}

func BenchmarkBoundsOf(b *testing.B) {
	tb := clips(1 << 20)
	for i, column := range tb.columns {
		b.Run(tb.fields[i].Name, func(b *testing.B) {
			for b.Loop() {
				expr.BoundsOf(column)
			}
		})
	}
}

func FuzzReadBounds(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, dt := range arraytest.Types() {
		if expr.HasBounds(dt) {
			f.Add(expr.BoundsOf(arraytest.Random(rng, dt, 5, 0.2)).Append(nil))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, _, err := expr.ReadBounds(data); err == nil {
			again, rest, err := expr.ReadBounds(b.Append(nil))
			require.NoError(t, err)
			require.Empty(t, rest)
			require.Equal(t, b.Append(nil), again.Append(nil))
		}
	})
}
