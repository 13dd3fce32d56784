package arrays_test

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
)

// forEachType calls check with many random arrays of each plain type.
func forEachType(t *testing.T, check func(t *testing.T, rng *rand.Rand, random func() arrow.Array)) {
	for i, dt := range arraytest.Types() {
		t.Run(dt.String(), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, uint64(i)))
			for range 20 {
				check(t, rng, func() arrow.Array {
					a := arraytest.Random(rng, dt, rng.IntN(3)*rng.IntN(50), []float64{0, 0.3, 1}[rng.IntN(3)])
					require.NoError(t, array.ValidateFull(a))
					return a
				})
			}
		})
	}
}

func slice(a arrow.Array, start, n int) arrow.Array {
	return array.NewSlice(a, int64(start), int64(start+n))
}

func randomSpan(rng *rand.Rand, length int) (start, n int) {
	start = rng.IntN(length + 1)
	return start, rng.IntN(length - start + 1)
}

func TestGatherCopiesEachRun(t *testing.T) {
	forEachType(t, func(t *testing.T, rng *rand.Rand, random func() arrow.Array) {
		sources := []arrow.Array{random(), random()}
		var runs, merged []arrays.Run
		for range rng.IntN(8) {
			r := arrays.Run{Source: int32(rng.IntN(3) - 1), Len: int32(rng.IntN(40))}
			if r.Source != arrays.Null {
				start, n := randomSpan(rng, sources[r.Source].Len())
				r.Start, r.Len = int32(start), int32(n)
			}
			runs, merged = append(runs, r), arrays.AppendRun(merged, r)
		}
		got := arrays.Gather(sources[0].DataType(), []arrow.ArrayData{sources[0].Data(), sources[1].Data()}, merged)
		defer got.Release()
		require.NoError(t, array.ValidateFull(got))
		arraytest.RequireWritten(t, got)

		at := 0
		for _, r := range runs {
			part := slice(got, at, int(r.Len))
			if r.Source == arrays.Null {
				require.Equal(t, part.Len(), part.NullN())
			} else {
				arraytest.RequireEqual(t, slice(sources[r.Source], int(r.Start), int(r.Len)), part)
			}
			at += int(r.Len)
		}
		require.Equal(t, at, got.Len())
	})
}

func TestTakeCopiesEachIndex(t *testing.T) {
	forEachType(t, func(t *testing.T, rng *rand.Rand, random func() arrow.Array) {
		values := random()
		indexes := make([]int, min(values.Len(), 1)*rng.IntN(20))
		for i := range indexes {
			indexes[i] = rng.IntN(values.Len())
		}
		got := arrays.Take(values.Data(), indexes)
		require.Equal(t, len(indexes), got.Len())
		for i, index := range indexes {
			arraytest.RequireEqual(t, slice(values, index, 1), slice(got, i, 1))
		}
	})
}

// naiveBits counts the bits of one value through Arrow's accessors.
func naiveBits(a arrow.Array, i int) int {
	total := 0
	if t, ok := a.DataType().(arrow.OffsetsDataType); ok {
		total = 8 * t.OffsetTypeTraits().BytesRequired(1)
	}
	switch a := a.(type) {
	case *array.Null:
	case interface{ ValueLen(int) int }:
		total += 8 * a.ValueLen(i)
	case array.ListLike:
		for at, end := a.ValueOffsets(i); at < end; at++ {
			total += naiveBits(a.ListValues(), int(at))
		}
	case *array.Struct:
		for f := range a.NumField() {
			total += naiveBits(a.Field(f), i)
		}
	default:
		total = a.DataType().(arrow.FixedWidthDataType).BitWidth()
	}
	return total
}

func TestSizeSumsTheValues(t *testing.T) {
	forEachType(t, func(t *testing.T, rng *rand.Rand, random func() arrow.Array) {
		a := random()
		start, n := randomSpan(rng, a.Len())
		bits := 0
		for i := range n {
			bits += naiveBits(a, start+i)
		}
		require.Equal(t, (bits+7)/8, arrays.Size(a.Data(), start, start+n))
	})
}

func TestFitTakesAllThatFits(t *testing.T) {
	forEachType(t, func(t *testing.T, rng *rand.Rand, random func() arrow.Array) {
		a := random()
		b := arraytest.Random(rng, arrow.BinaryTypes.String, a.Len(), 0)
		start, limit := rng.IntN(a.Len()+1), rng.IntN(2000)
		end := min(start+1, a.Len())
		for end < a.Len() && arrays.Size(a.Data(), start, end+1)+arrays.Size(b.Data(), start, end+1) <= limit {
			end++
		}
		require.Equal(t, end-start, arrays.Fit([]arrow.Array{a, b}, start, limit))
	})
}
