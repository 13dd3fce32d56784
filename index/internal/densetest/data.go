// Package densetest is the suite that every index of dense vectors passes.
package densetest

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/distance"
	"example.com/grebe/store"
	inmemory "example.com/grebe/store/memory"
)

// A Segment is what a kind opens.
type Segment interface {
	index.VectorSegment
	Verify(context.Context) error
}

// A Kind is an index under test.
type Kind struct {
	Build func(context.Context, io.Writer, index.Source, index.VectorOptions) (codecs.Seal, error)
	Open  func(context.Context, codecs.File) (Segment, error)
}

// A Table is a column in memory. It implements [index.Source].
type Table struct {
	Space  distance.Space
	Rows   []int64
	Values arrow.Array
	Scans  int
}

// Len implements [index.Source].
func (t *Table) Len() int64 { return int64(len(t.Rows)) }

func (t *Table) batch(from, to int) index.Batch {
	return index.Batch{Rows: t.Rows[from:to], Values: array.NewSlice(t.Values, int64(from), int64(to))}
}

// Scan implements [index.Source].
func (t *Table) Scan(_ context.Context, yield func(index.Batch) error) (err error) {
	const size = 700
	t.Scans++
	for at := 0; at < len(t.Rows) && err == nil; at += size {
		err = yield(t.batch(at, min(at+size, len(t.Rows))))
	}
	return err
}

// Sample implements [index.Source].
func (t *Table) Sample(_ context.Context, n int, yield func(index.Batch) error) (err error) {
	n = min(n, len(t.Rows))
	for i := 0; i < n && err == nil; i++ {
		at := i * len(t.Rows) / n
		err = yield(t.batch(at, at+1))
	}
	return err
}

// NewTable stores vectors as a space's elements, in rows 1000, 1001 and so on. A nil vector is null.
func NewTable(space distance.Space, vectors [][]float64) *Table {
	element := map[distance.Element]arrow.DataType{
		distance.Float16: arrow.FixedWidthTypes.Float16, distance.Float32: arrow.PrimitiveTypes.Float32,
		distance.Float64: arrow.PrimitiveTypes.Float64, distance.Int8: arrow.PrimitiveTypes.Int8, distance.Uint8: arrow.PrimitiveTypes.Uint8,
	}[space.Element]
	t, lists := &Table{Space: space}, array.NewListBuilder(memory.DefaultAllocator, element)
	for i, v := range vectors {
		t.Rows = append(t.Rows, 1000+int64(i))
		lists.Append(v != nil)
		for _, x := range v {
			switch b := lists.ValueBuilder().(type) {
			case *array.Float16Builder:
				b.Append(float16.New(float32(x)))
			case *array.Float32Builder:
				b.Append(float32(x))
			case *array.Float64Builder:
				b.Append(x)
			case *array.Int8Builder:
				b.Append(int8(x))
			case *array.Uint8Builder:
				b.Append(uint8(x))
			}
		}
	}
	t.Values = lists.NewArray()
	return t
}

// Clusters is the number of clusters in Clustered data. Vector i is in cluster i % Clusters.
const Clusters = 40

// Clustered returns vectors that are like embeddings: overlapping clusters in a
// few dimensions, spread over many, with a little noise. They lie within about ±4.
func Clustered(n, dim int) [][]float64 {
	const latent = 16
	rng := rand.New(rand.NewPCG(uint64(n), uint64(dim)))
	normal := func(n int, scale float64) []float64 {
		v := make([]float64, n)
		for i := range v {
			v[i] = scale * rng.NormFloat64()
		}
		return v
	}
	centres, axes := normal(Clusters*latent, 1), normal(latent*dim, 0.17)
	vectors := make([][]float64, n)
	for i := range vectors {
		vectors[i] = normal(dim, 0.1)
		for j, z := range normal(latent, 0.8) {
			z += centres[i%Clusters*latent+j]
			for d, axis := range axes[j*dim:][:dim] {
				vectors[i][d] += z * axis
			}
		}
	}
	return vectors
}

func around(rng *rand.Rand, centre []float64, spread float64) []float64 {
	v := slices.Clone(centre)
	for i := range v {
		v[i] += spread * rng.NormFloat64()
	}
	return v
}

// Write builds a segment of the table in a new store.
func (k Kind) Write(t testing.TB, table *Table, opts index.VectorOptions) codecs.File {
	var out bytes.Buffer
	opts.Space = table.Space
	seal, err := k.Build(t.Context(), &out, table, opts)
	require.NoError(t, err)
	return Put(t, out.Bytes(), seal)
}

// Put stores a file in a new store.
func Put(t testing.TB, data []byte, seal codecs.Seal) codecs.File {
	file := codecs.File{Store: new(inmemory.Store), Name: "segment", Seal: seal, Cache: cache.New(4 << 30)}
	require.NoError(t, store.Put(t.Context(), file.Store, file.Name, data))
	return file
}

// MustOpen opens a file.
func (k Kind) MustOpen(t testing.TB, file codecs.File) Segment {
	segment, err := k.Open(t.Context(), file)
	require.NoError(t, err)
	return segment
}

// A Score is how a segment did on some queries, on average.
type Score struct{ Recall, Candidates float64 }

// Measure compares a segment's answers with exact ones, counting ties as found. It requires
// that candidates are allowed and different, and that k have a distance if k rows do.
func (t *Table) Measure(tb testing.TB, segment Segment, queries [][]float64, q index.VectorQuery) (score Score) {
	distances := make([]float32, len(t.Rows))
	for _, values := range queries {
		var err error
		q.Vector, err = t.Space.Query(values)
		require.NoError(tb, err)
		q.Vector.Column(distances, t.Values)
		exact, found := index.NewTopK(q.K), index.NewTopK(q.K)
		for i, row := range t.Rows {
			if q.Allowed.Has(row) {
				exact.Add(row, distances[i])
			}
		}
		rows, err := segment.Candidates(tb.Context(), q)
		require.NoError(tb, err)
		slices.Sort(rows)
		for i, row := range rows {
			at, ok := slices.BinarySearch(t.Rows, row)
			if !ok || !q.Allowed.Has(row) || i > 0 && row == rows[i-1] {
				tb.Fatalf("row %d is unknown, not allowed or repeated", row)
			}
			found.Add(row, distances[at])
		}
		require.Equal(tb, exact.Len(), found.Len(), "too few rows came back")
		recall := 1.0
		for _, hit := range found.Hits() {
			if hit.Distance > exact.Bound() {
				recall -= 1 / float64(exact.Len())
			}
		}
		score.Recall += recall / float64(len(queries))
		score.Candidates += float64(len(rows)) / float64(len(queries))
	}
	return score
}
