package codectest

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/store"
	"example.com/grebe/store/memory"
)

// Schema returns a schema with a nullable field for each column.
func Schema(columns ...arrow.Array) *arrow.Schema {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = arrow.Field{Name: fmt.Sprint("c", i), Type: c.DataType(), Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

// Write stores columns as a file in a store of its own, in calls of batch rows.
func Write(t testing.TB, format codecs.Format, batch int, columns ...arrow.Array) codecs.File {
	t.Helper()
	var out bytes.Buffer
	seal, err := WriteTo(&out, format, batch, columns...)
	require.NoError(t, err)
	require.EqualValues(t, out.Len(), seal.Size)
	return holding(t, codecs.File{Name: "file", Seal: seal, Schema: Schema(columns...)}, out.Bytes())
}

// WriteTo writes columns as a file to out, in calls of batch rows.
func WriteTo(out io.Writer, format codecs.Format, batch int, columns ...arrow.Array) (codecs.Seal, error) {
	w, err := format.NewWriter(out, Schema(columns...))
	if err != nil {
		return codecs.Seal{}, err
	}
	rows := columns[0].Len()
	for start := 0; start < rows; start += batch {
		// Calls alternate between slices and copies. The copies are recycled on
		// release, which catches a writer that keeps them without retaining.
		parts := make([]arrow.Array, len(columns))
		for i, c := range columns {
			if end := min(start+batch, rows); start/batch%2 == 0 {
				parts[i] = array.NewSlice(c, int64(start), int64(end))
			} else {
				parts[i] = Select(c, codecs.Rows{Start: start, End: end})
			}
		}
		err := w.Write(parts)
		arrays.Release(parts)
		if err != nil {
			return codecs.Seal{}, err
		}
	}
	return w.Close()
}

// holding returns file with its bytes replaced.
func holding(t testing.TB, file codecs.File, data []byte) codecs.File {
	file.Store = new(memory.Store)
	require.NoError(t, store.Put(t.Context(), file.Store, file.Name, data))
	return file
}

// Open opens a file that must be sound.
func Open(t testing.TB, format codecs.Format, file codecs.File) codecs.Reader {
	t.Helper()
	r, err := format.Open(t.Context(), file)
	require.NoError(t, err)
	return r
}

// Select returns what reading rows of a column should give.
func Select(column arrow.Array, rows codecs.Rows) arrow.Array {
	var runs []arrays.Run
	if rows.Picks == nil {
		runs = []arrays.Run{{Start: int32(rows.Start), Len: int32(rows.Len())}}
	}
	for _, p := range rows.Picks {
		runs = append(runs, arrays.Run{Start: int32(p), Len: 1})
	}
	return arrays.Gather(column.DataType(), []arrow.ArrayData{column.Data()}, runs)
}

// RequireRead reads rows of a column, whose values are all in want.
func RequireRead(t testing.TB, r codecs.Reader, column int, want arrow.Array, rows codecs.Rows) {
	t.Helper()
	got, err := r.Read(t.Context(), column, rows)
	require.NoError(t, err)
	requireResult(t, want, rows, got)
}

func requireResult(t testing.TB, column arrow.Array, rows codecs.Rows, got arrow.Array) {
	t.Helper()
	want := Select(column, rows)
	defer arrays.Release([]arrow.Array{want, got})
	require.NoError(t, array.ValidateFull(got))
	arraytest.RequireEqual(t, want, got)
	arraytest.RequireWritten(t, got)
}

// Picks selects each of n rows with the given probability.
func Picks(rng *rand.Rand, n int, probability float64) codecs.Rows {
	picks := []int{}
	for i := range n {
		if rng.Float64() < probability {
			picks = append(picks, i)
		}
	}
	return codecs.Rows{Picks: picks}
}

// selections returns the edge cases among selections of n rows, and random ones.
func selections(rng *rand.Rand, n int) []codecs.Rows {
	start := rng.IntN(n)
	return []codecs.Rows{
		{End: n}, {End: 1}, {Start: n - 1, End: n}, {Start: start, End: start + 1 + rng.IntN(n-start)},
		{}, {Start: n, End: n}, {Picks: []int{}},
		{Picks: []int{start}}, {Picks: slices.Compact([]int{0, n - 1})},
		Picks(rng, n, 0.02), Picks(rng, n, 0.7),
	}
}

// RequireReads checks many selections of every column of a file that has rows.
func RequireReads(t testing.TB, rng *rand.Rand, r codecs.Reader, columns ...arrow.Array) {
	t.Helper()
	for i, c := range columns {
		for _, rows := range selections(rng, c.Len()) {
			RequireRead(t, r, i, c, rows)
			require.GreaterOrEqual(t, r.Size(i, rows), 0)
		}
	}
}
