package distance

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/distance/isa"
	"example.com/grebe/internal/errs"
)

// draw returns numbers that the element type holds exactly, and their bytes.
func draw(rng *rand.Rand, e Element, n int) (values []float64, data []byte) {
	for range n {
		x := float64(float16.New(float32(rng.NormFloat64() + 0.01)).Float32())
		switch e {
		case Float16:
			data = append(data, float16.New(float32(x)).ToLEBytes()...)
		case Float32:
			data = append(data, arrow.GetBytes([]float32{float32(x)})...)
		case Float64:
			data = append(data, arrow.GetBytes([]float64{x})...)
		case Int8:
			data = append(data, byte(1+rng.IntN(255)))
			x = float64(int8(data[len(data)-1]))
		case Uint8:
			x = float64(1 + rng.IntN(255))
			data = append(data, byte(x))
		}
		values = append(values, x)
	}
	return values, data
}

// define returns a distance by its definition, and the size of the numbers that went into it.
func define(m Metric, a, b []float64) (distance, size float64) {
	var ab, aa, bb, differing float64
	for i := range a {
		ab, aa, bb = ab+a[i]*b[i], aa+a[i]*a[i], bb+b[i]*b[i]
		differing += float64(bits.OnesCount8(byte(a[i]) ^ byte(b[i])))
	}
	switch m {
	case L2:
		return aa + bb - 2*ab, aa + bb
	case Dot:
		return -ab, aa + bb
	case Cosine:
		return 1 - ab/math.Sqrt(aa*bb), 1
	}
	return differing, 0
}

func TestEveryKernelMatchesTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, e := range []Element{Float16, Float32, Float64, Int8, Uint8} {
		for _, m := range []Metric{L2, Cosine, Dot, Hamming} {
			for _, dim := range []int{1, 3, 4, 8, 15, 16, 17, 32, 40, 64, 65, 96, 100, 128, 200, 768} {
				s := Space{Metric: m, Element: e, Dim: dim}
				if s.Check() != nil {
					continue
				}
				const n = 70
				query, _ := draw(rng, e, dim)
				values, rows := draw(rng, e, n*dim)
				q, err := s.Query(query)
				require.NoError(t, err)
				isa.Each(func() {
					got, alone := make([]float32, n), make([]float32, 1)
					q.Rows(got, rows)
					for i := range n {
						want, size := define(m, query, values[i*dim:])
						require.InDelta(t, want, got[i], 1e-5*size, "%v on %s", s, isa.Current)
						q.Rows(alone, rows[i*s.RowSize():])
						require.Equal(t, got[i], alone[0], "a distance depends on the row's place")
					}
				})
			}
		}
	}
}

func TestUndefinedDistancesAreNaN(t *testing.T) {
	const dim = 35
	query, _ := draw(rand.New(rand.NewPCG(1, 2)), Float32, dim)
	isa.Each(func() {
		for _, m := range []Metric{L2, Cosine, Dot} {
			q, err := Space{Metric: m, Element: Float32}.Query(query)
			require.NoError(t, err)
			got := make([]float32, 1)
			for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0} {
				for _, at := range []int{0, dim - 1} {
					row := make([]float32, dim)
					row[at] = float32(bad)
					q.Rows(got, arrow.GetBytes(row))
					require.Equal(t, bad != 0 || m == Cosine, got[0] != got[0], "%s of %v on %s", m, bad, isa.Current)
				}
			}
		}
	})
}

func TestHalvesWidenExactly(t *testing.T) {
	for h, want := range map[uint16]float64{0: 0, 1: 0x1p-24, 0x3c00: 1, 0xc000: -2, 0x7bff: 65504, 0xfc00: math.Inf(-1)} {
		require.Equal(t, float32(want), fromHalf(h))
	}
	require.True(t, math.IsNaN(float64(fromHalf(0x7e00))))
}

// measureJSON returns the distances of a column's rows but the first, so that slices are covered.
func measureJSON(t *testing.T, dt arrow.DataType, m Metric, rows string, query ...[]float64) string {
	column, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(rows))
	require.NoError(t, err)
	column = array.NewSlice(column, 1, int64(column.Len()))
	s, err := SpaceOf(dt, m)
	require.NoError(t, err)
	q, err := s.Query(query...)
	require.NoError(t, err)
	dst := make([]float32, column.Len())
	q.Column(dst, column)
	return fmt.Sprint(dst)
}

func TestColumns(t *testing.T) {
	f32 := arrow.PrimitiveTypes.Float32
	const rows = `[[9, 9], [1, 2], null, [1, null], [3, 4], [0, 0]`
	require.Equal(t, "[4 NaN NaN 20 1]", measureJSON(t, arrow.FixedSizeListOf(2, f32), L2, rows+"]", []float64{1, 0}))
	for _, dt := range []arrow.DataType{arrow.ListOf(f32), arrow.LargeListOf(arrow.PrimitiveTypes.Int8)} {
		require.Equal(t, "[-1 NaN NaN -3 0 NaN NaN -5]", measureJSON(t, dt, Dot, rows+", [], [1, 2, 3], [5, 6]]", []float64{1, 0}))
	}
	require.Equal(t, "[NaN]", measureJSON(t, arrow.ListOf(f32), L2, "[[], null]", []float64{1}))
}

func TestMaxSim(t *testing.T) {
	const rows = `[[[9, 9]], [[1, 0], [0, 2]], [[3, 1], null, [2, 5]], null, [], [null]]`
	vector := arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)
	require.Equal(t, "[-3 -8 NaN NaN NaN]", measureJSON(t, arrow.ListOf(vector), Dot, rows, []float64{1, 0}, []float64{0, 1}))
}

func column(s Space, data []byte) arrow.Array {
	n := len(data) / s.RowSize()
	values := array.NewData(arrow.PrimitiveTypes.Float32, n*s.Dim, []*memory.Buffer{nil, memory.NewBufferBytes(data)}, nil, 0, 0)
	return array.MakeFromData(array.NewData(arrow.FixedSizeListOf(int32(s.Dim), values.DataType()), n,
		[]*memory.Buffer{nil}, []arrow.ArrayData{values}, 0, 0))
}

func TestABatchEqualsItsQueries(t *testing.T) {
	const n = 300
	rng, s := rand.New(rand.NewPCG(1, 2)), Space{Metric: Cosine, Element: Float32, Dim: 100}
	_, data := draw(rng, Float32, n*s.Dim)
	var queries []*Query
	var got, want [][]float32
	for i := range 3 {
		values, _ := draw(rng, Float32, s.Dim)
		q, err := s.Query(values)
		require.NoError(t, err)
		queries, got, want = append(queries, q), append(got, make([]float32, n)), append(want, make([]float32, n))
		q.Rows(want[i], data)
	}
	Batch(got, queries, column(s, data))
	require.Equal(t, want, got)
}

func TestBadInputIsRefusedByName(t *testing.T) {
	refuses := func(cause string) func(any, error) {
		return func(_ any, err error) {
			require.ErrorIs(t, err, errs.ErrInvalid)
			require.ErrorContains(t, err, cause)
		}
	}
	s := Space{Metric: Cosine, Element: Float32, Dim: 2}
	refuses("empty")(s.Query())
	refuses("has 3 dimensions, but the column has 2")(s.Query([]float64{1, 2, 3}))
	refuses("NaN at position 1")(s.Query([]float64{1, math.NaN()}))
	refuses("+Inf at position 0")(s.Query([]float64{math.Inf(1), 1}))
	refuses("zero vector")(s.Query([]float64{0, 0}))
	refuses("2 vectors")(s.Query([]float64{1, 2}, []float64{1, 2}))
	refuses("from 0 to 255")(Space{Metric: Hamming, Element: Uint8}.Query([]float64{256}))
	refuses(`"manhattan"`)(ParseMetric("manhattan"))
	refuses("not a vector")(SpaceOf(arrow.ListOf(arrow.BinaryTypes.String), L2))
	refuses("packed in uint8")(SpaceOf(arrow.ListOf(arrow.PrimitiveTypes.Float32), Hamming))
}

func BenchmarkRows(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, s := range []Space{{L2, Float32, 768, false}, {Cosine, Float16, 768, false}, {Dot, Int8, 768, false}, {Hamming, Uint8, 96, false}} {
		query, _ := draw(rng, s.Element, s.Dim)
		_, rows := draw(rng, s.Element, 128*s.Dim)
		q, _ := s.Query(query)
		dst := make([]float32, 128)
		isa.Each(func() {
			b.Run(fmt.Sprint(s.Metric, "/", s.Element, "/", isa.Current), func(b *testing.B) {
				b.SetBytes(int64(len(rows)))
				for b.Loop() {
					q.Rows(dst, rows)
				}
			})
		})
	}
}
