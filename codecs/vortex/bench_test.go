package vortex_test

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/codectest"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
)

// The files lie in a memory store, so these measure the format and one copy.

const (
	embeddingRows  = 20_000
	embeddingWidth = 768 * 4
)

func embeddings() arrow.Array {
	some := vectors(newRand(), f32, 100, embeddingWidth/4, 0)
	return arrays.Concat(some.DataType(), slices.Repeat([]arrow.Array{some}, embeddingRows/100))
}

func BenchmarkWrite(b *testing.B) {
	column := embeddings()
	for _, batch := range []int{10, 1000} {
		b.Run(fmt.Sprint(batch, " rows a call"), func(b *testing.B) {
			b.SetBytes(embeddingRows * embeddingWidth)
			for b.Loop() {
				w, err := format.NewWriter(io.Discard, codectest.Schema(column))
				require.NoError(b, err)
				for start := 0; start < embeddingRows; start += batch {
					require.NoError(b, w.Write([]arrow.Array{array.NewSlice(column, int64(start), int64(start+batch))}))
				}
				_, err = w.Close()
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkEmbeddings(b *testing.B) {
	file := codectest.Write(b, format, 1000, embeddings())
	r, rng := codectest.Open(b, format, file), newRand()
	b.Run("Open", func(b *testing.B) {
		for b.Loop() {
			codectest.Open(b, format, file)
		}
	})
	b.Run("Span", func(b *testing.B) {
		const rows = 500
		b.SetBytes(rows * embeddingWidth)
		for start := 0; b.Loop(); start = (start + rows) % embeddingRows {
			read(b, r, 0, codecs.Rows{Start: start, End: start + rows})
		}
	})
	b.Run("Scatter", func(b *testing.B) {
		const rows = 85
		positions, slots, dst := make([]int, rows), make([]int32, rows), make([]byte, 1000*embeddingWidth)
		b.SetBytes(rows * embeddingWidth)
		for b.Loop() {
			for i := range rows {
				positions[i], slots[i] = rng.IntN(embeddingRows), int32(11*i)
			}
			require.NoError(b, r.(codecs.DenseReader).Scatter(b.Context(), 0, positions, dst, slots))
		}
	})
}

func BenchmarkTake1000(b *testing.B) {
	const rows = 40_000
	rng := newRand()
	columns := []arrow.Array{
		arraytest.Random(rng, arrow.PrimitiveTypes.Int64, rows, 0),
		arraytest.Random(rng, arrow.BinaryTypes.String, rows, 0),
		arraytest.Random(rng, arrow.PrimitiveTypes.Float64, rows, 0),
		vectors(rng, f32, rows, 128, 0),
	}
	r := codectest.Open(b, format, codectest.Write(b, format, rows, columns...))
	takes := make([]codecs.Rows, 200)
	for i := range takes {
		takes[i].Picks = slices.Sorted(slices.Values(rng.Perm(rows)[:1000]))
	}
	for name, wanted := range map[string][]int{"id": {0}, "name": {1}, "vector": {3}, "all": {0, 1, 2, 3}} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				for _, column := range wanted {
					read(b, r, column, takes[i%len(takes)])
				}
			}
		})
	}
}

func read(b *testing.B, r codecs.Reader, column int, rows codecs.Rows) {
	a, err := r.Read(b.Context(), column, rows)
	require.NoError(b, err)
	a.Release()
}
