// Package codectest holds the suite that every file format passes, and the
// helpers behind it for a format's own tests.
package codectest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/cache"
)

// Run checks that format keeps the promises of package codecs.
func Run(t *testing.T, format codecs.Format) {
	for name, test := range map[string]func(suite, *testing.T){
		"Types":         suite.types,
		"NoRows":        suite.noRows,
		"ManyChunks":    suite.manyChunks,
		"LateNulls":     suite.lateNulls,
		"HugeValues":    suite.hugeValues,
		"Skew":          suite.skew,
		"Concurrent":    suite.concurrent,
		"Renamed":       suite.renamed,
		"FailingWriter": suite.failingWriter,
		"FailingStore":  suite.failingStore,
		"FlippedByte":   suite.flippedByte,
		"Truncated":     suite.truncated,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(suite{format, rand.New(rand.NewPCG(1, 2))}, t)
		})
	}
}

type suite struct {
	format codecs.Format
	rng    *rand.Rand
}

// mixed returns the kinds of column that a typical table has.
func (s suite) mixed(rows, dimension int, nullFraction float64) []arrow.Array {
	f32 := arrow.PrimitiveTypes.Float32
	var columns []arrow.Array
	for _, dt := range []arrow.DataType{
		arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean,
		arrow.FixedSizeListOf(int32(dimension), f32),
		arrow.MapOf(arrow.PrimitiveTypes.Uint32, f32),
		arrow.ListOf(arrow.FixedSizeListOf(4, f32)),
	} {
		columns = append(columns, arraytest.Random(s.rng, dt, rows, nullFraction))
	}
	return columns
}

func (s suite) types(t *testing.T) {
	const rows = 150
	for i, dt := range arraytest.Types() {
		t.Run(dt.String(), func(t *testing.T) {
			require.NoError(t, s.format.Check(dt))
			rng := rand.New(rand.NewPCG(1, uint64(i))) // so that -run repeats one type's data
			for _, nullFraction := range []float64{0, 0.3, 1} {
				for _, batch := range []int{1, 37, rows} {
					column := arraytest.Random(rng, dt, rows, nullFraction)
					RequireReads(t, rng, Open(t, s.format, Write(t, s.format, batch, column)), column)
				}
			}
		})
	}
}

func (s suite) noRows(t *testing.T) {
	var columns []arrow.Array
	for _, dt := range arraytest.Types() {
		columns = append(columns, arraytest.Random(s.rng, dt, 0, 0))
	}
	for calls := range 2 {
		var out bytes.Buffer
		file := codecs.File{Name: "file", Schema: Schema(columns...)}
		w, err := s.format.NewWriter(&out, file.Schema)
		require.NoError(t, err)
		for range calls {
			require.NoError(t, w.Write(columns))
		}
		file.Seal, err = w.Close()
		require.NoError(t, err)
		r := Open(t, s.format, holding(t, file, out.Bytes()))
		for i, c := range columns {
			RequireRead(t, r, i, c, codecs.Rows{})
			require.Zero(t, r.Size(i, codecs.Rows{}))
		}
	}
}

func (s suite) manyChunks(t *testing.T) {
	columns := s.mixed(30_000, 80, 0.1)
	for batch, cacheBytes := range map[int]int64{301: 0, 7_001: 64 << 10, 30_000: 1 << 30} {
		file := Write(t, s.format, batch, columns...)
		file.Cache = cache.New(cacheBytes)
		r := Open(t, s.format, file)
		RequireReads(t, s.rng, r, columns...)
		require.Positive(t, r.Footprint())
		require.Less(t, r.Footprint(), int(file.Seal.Size/10))
	}
}

// lateNulls changes the data's shape after a writer may have settled on one.
func (s suite) lateNulls(t *testing.T) {
	const rows = 4000
	stages := [][]arrow.Array{s.mixed(rows, 160, 0), s.mixed(rows, 160, 1), s.mixed(rows, 160, 0.5)}
	columns := make([]arrow.Array, len(stages[0]))
	for i, first := range stages[0] {
		columns[i] = arrays.Concat(first.DataType(), []arrow.Array{first, stages[1][i], stages[2][i], first})
	}
	r := Open(t, s.format, Write(t, s.format, rows, columns...))
	for i, c := range columns {
		RequireRead(t, r, i, c, codecs.Rows{Start: rows - 3, End: 3*rows + 3})
		RequireRead(t, r, i, c, Picks(s.rng, c.Len(), 0.05))
	}
}

// blobs returns random binary values of the given sizes.
func (s suite) blobs(sizes []int) arrow.Array {
	b := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	source := rand.NewChaCha8([32]byte{byte(s.rng.Uint32())})
	for _, size := range sizes {
		value := make([]byte, size)
		_, _ = source.Read(value) // It never fails.
		b.Append(value)
	}
	return b.NewArray()
}

func (s suite) hugeValues(t *testing.T) {
	column := s.blobs([]int{3, 1 << 20, 0, 9<<20 + 1, 5, 2 << 20, 70_000})
	for _, batch := range []int{1, column.Len()} {
		RequireReads(t, s.rng, Open(t, s.format, Write(t, s.format, batch, column)), column)
	}
}

func (s suite) skew(t *testing.T) {
	const small, large = 20_000, 100
	sizes := append(slices.Repeat([]int{10}, small), slices.Repeat([]int{100_000}, large)...)
	column := s.blobs(sizes)
	r := Open(t, s.format, Write(t, s.format, column.Len(), column))
	for _, rows := range []codecs.Rows{
		{End: small + large},
		{Start: small + 40, End: small + 60},
		{Picks: []int{small + 50, small + 70, small + 90}},
	} {
		actual := arrays.Size(Select(column, rows).Data(), 0, rows.Len())
		require.InDelta(t, 1.25, float64(r.Size(0, rows))/float64(actual), 0.75, "estimate over actual for %v", rows)
	}
	require.Less(t, r.Size(0, codecs.Rows{End: small / 2}), 1<<20, "small rows are charged for large ones")
}

func (s suite) concurrent(t *testing.T) {
	const readers, reads = 4, 8
	columns := s.mixed(4000, 80, 0.1)
	file := Write(t, s.format, 1000, columns...)
	for i, cacheBytes := range []int64{0, 32 << 10, 1 << 30, 32 << 10, 1 << 30} {
		file.Cache, file.Small = cache.New(cacheBytes), i >= 3
		r := Open(t, s.format, file)
		var group errgroup.Group
		group.SetLimit(readers)
		rows, results := make([]codecs.Rows, len(columns)*reads), make([]arrow.Array, len(columns)*reads)
		for i := range rows {
			rows[i] = Picks(s.rng, columns[0].Len(), 0.05)
		}
		for i := range rows {
			group.Go(func() (err error) {
				results[i], err = r.Read(t.Context(), i/reads, rows[i])
				return err
			})
		}
		require.NoError(t, group.Wait())
		for i, got := range results {
			requireResult(t, columns[i/reads], rows[i], got)
		}
	}
}

func (s suite) renamed(t *testing.T) {
	columns := s.mixed(20, 4, 0.1)
	file := Write(t, s.format, 20, columns...)
	fields := file.Schema.Fields()
	for i := range fields {
		fields[i].Name = fmt.Sprint("c", len(fields)-1-i)
	}
	file.Schema = arrow.NewSchema(fields, nil)
	RequireReads(t, s.rng, Open(t, s.format, file), columns...)
}
