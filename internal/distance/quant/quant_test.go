package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/distance/isa"
)

// agree requires that run, given the same random numbers, returns at every level
// what it does in plain Go, within a share of the largest result.
func agree(t *testing.T, tolerance float64, run func(rng *rand.Rand, dim int) []float32) {
	for _, dim := range []int{64, 128, 192, 768, 8192} {
		var want []float32
		isa.Each(func() {
			got := run(rand.New(rand.NewPCG(1, uint64(dim))), dim)
			if want == nil {
				want = got
			}
			largest := float64(max(slices.Max(want), -slices.Min(want)))
			require.InDeltaSlice(t, want, got, tolerance*largest, "%s, %d dimensions", isa.Current, dim)
		})
	}
}

func normal(rng *rand.Rand, n int) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = float32(rng.NormFloat64())
	}
	return v
}

func floats[T int8 | byte | int32](v []T) (out []float32) {
	for _, x := range v {
		out = append(out, float32(x))
	}
	return out
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func TestAddScaled(t *testing.T) {
	agree(t, 1e-5, func(rng *rand.Rand, dim int) []float32 {
		v := normal(rng, dim)
		squares, peak := AddScaled(v, v, -0.3, normal(rng, dim))
		require.InEpsilon(t, dot(v, v), squares, 1e-4)
		require.Equal(t, max(slices.Max(v), -slices.Min(v)), peak)
		return v
	})
}

func TestLeastTakesTheFirstAndPassesOverNaN(t *testing.T) {
	nan := float32(math.NaN())
	isa.Each(func() {
		require.Zero(t, Least(slices.Repeat([]float32{nan}, 64)))
		for at := range 191 {
			v := slices.Repeat([]float32{nan, 2, float32(math.Inf(1))}, 64)
			v[at], v[191] = -1, -1
			require.Equal(t, at, Least(v), isa.Current)
		}
	})
}

func TestRotationKeepsAnglesAndSpreadsASpike(t *testing.T) {
	agree(t, 0, func(rng *rand.Rand, dim int) []float32 {
		r, scratch := NewRotation(dim), make([]float32, dim)
		a, spike := normal(rng, dim), make([]float32, dim)
		at := rng.IntN(dim)
		spike[at] = 1
		before := a[at]
		r.Apply(a, scratch)
		r.Apply(spike, scratch)
		squares, peak := Measure(spike)
		require.InDelta(t, before, dot(a, spike), 1e-4)
		require.InDelta(t, 1, squares, 1e-4)
		require.Less(t, float64(peak), 6/math.Sqrt(float64(dim)))
		return a
	})
}

func TestBytes(t *testing.T) {
	agree(t, 0, func(rng *rand.Rand, dim int) []float32 {
		const n = 7
		stride := dim + 12
		rows, sums := make([]int8, n*stride), make([]int32, n)
		for i := range n {
			v := normal(rng, dim)
			if i < 2 { // the largest products there can be
				v = slices.Repeat([]float32{float32(2*i - 1)}, dim)
			}
			_, peak := Measure(v)
			sums[i] = ToBytes(rows[i*stride:], v, Stretch(127, peak))
		}
		out := floats(sums)
		for _, query := range []int{0, 1, 4} {
			DotBytes(sums, rows[query*stride:][:dim], arrow.GetBytes(rows), stride, []uint32{6, 0, 1, 1, 3})
			require.EqualValues(t, dot(floats(rows[query*stride:][:dim]), floats(rows[3*stride:])), sums[4])
			out = append(out, floats(sums)...)
		}
		require.Panics(t, func() { DotBytes(sums, rows[:dim], arrow.GetBytes(rows), stride, []uint32{n}) })
		return append(out, floats(rows)...)
	})
}

func TestNibbles(t *testing.T) {
	agree(t, 1e-5, func(rng *rand.Rand, dim int) []float32 {
		v, stride := normal(rng, dim), dim/2+12
		rows, dots := make([]byte, 3*stride), make([]float32, 3)
		ToNibbles(rows, normal(rng, dim), 30)
		ToNibbles(rows[2*stride:], v, 3)
		DotNibbles(dots, v, rows, stride, []uint32{2, 0, 1})
		require.InEpsilon(t, 3*dot(v, v), dots[0], 0.1)
		return append(dots, floats(rows)...)
	})
}

func TestPanel(t *testing.T) {
	agree(t, 0, func(rng *rand.Rand, dim int) (out []float32) {
		const rows, columns = 6, 70
		p, vectors := NewPanel(dim, columns), make([][]float32, columns)
		encoded, scores := make([]byte, rows*p.RowSize()), make([]float32, rows*p.Width())
		for c := range vectors {
			if vectors[c] = normal(rng, dim); c == 0 {
				vectors[c] = slices.Repeat([]float32{1}, dim)
			}
			p.Set(c, vectors[c])
			p.SetOffset(c, float32(c))
		}
		for r := range rows {
			_, peak := Measure(vectors[r])
			p.Row(encoded[r*p.RowSize():], vectors[r], peak)
		}
		p.Compare(scores, encoded)
		for r := range rows {
			row := scores[r*p.Width():][:p.Width()]
			for c, v := range vectors {
				require.InDelta(t, float64(c)-2*dot(vectors[r], v), row[c], 0.25*math.Sqrt(float64(dim)))
			}
			require.True(t, math.IsInf(float64(row[columns]), 1))
			out = append(out, row[:columns]...)
		}
		return out
	})
}

func TestSigns(t *testing.T) {
	agree(t, 1e-5, func(rng *rand.Rand, dim int) []float32 {
		const n = 2 * BlockRows
		query, blocks, signs := normal(rng, dim), make([]byte, 2*BlockSize(dim)), make([]byte, dim/8)
		want := make([]float32, n)
		for i := range n {
			v := normal(rng, dim)
			if i == 0 { // the largest sum there can be
				AddScaled(v, query, -1, make([]float32, dim))
			}
			own, cross := ToSigns(signs, v, query)
			magnitudes := 0.0
			for _, x := range v {
				magnitudes += math.Abs(float64(x))
			}
			require.InEpsilon(t, magnitudes, own, 1e-4)
			PutSigns(blocks[i/BlockRows*BlockSize(dim):], i%BlockRows, signs, 2, float32(i))
			want[i] = float32(i) + 2*(5-cross)
		}
		var table Table
		squares, peak := Measure(query)
		table.Set(query, squares, peak)
		got, masks := make([]float32, n), make([]uint32, 2)
		table.Scan(got, masks, blocks, 5, 40)
		require.InDeltaSlice(t, want, got, 3*float64(table.Step)*math.Sqrt(float64(dim)))
		for i, x := range got {
			require.Equal(t, x <= 40, masks[i/BlockRows]>>(i%BlockRows)&1 == 1)
		}
		return got
	})
}
