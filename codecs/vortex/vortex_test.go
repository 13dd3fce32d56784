package vortex_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/codectest"
	"example.com/grebe/codecs/vortex"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
)

var (
	format = vortex.Format{}
	f32    = arrow.PrimitiveTypes.Float32
)

func TestSuite(t *testing.T) { codectest.Run(t, format) }

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// vectors returns fixed-size lists as pyarrow builds them, in which the
// elements of a null row are null too.
func vectors(rng *rand.Rand, element arrow.DataType, rows, dimension int, nullFraction float64) arrow.Array {
	elements := arraytest.Random(rng, element, rows*dimension, 0)
	dt := arrow.FixedSizeListOf(int32(dimension), element)
	if nullFraction == 0 {
		return arrays.Make(dt, rows, 0, []*memory.Buffer{nil}, elements)
	}
	runs, flags := make([]arrays.Run, rows), arraytest.Random(rng, arrow.FixedWidthTypes.Boolean, rows, nullFraction)
	flags = codectest.Select(flags, codecs.Rows{End: rows})
	for i := range runs {
		if runs[i] = (arrays.Run{Start: int32(i * dimension), Len: int32(dimension)}); flags.IsNull(i) {
			runs[i].Source = arrays.Null
		}
	}
	elements = arrays.Gather(element, []arrow.ArrayData{elements.Data()}, runs)
	return arrays.Make(dt, rows, flags.NullN(), flags.Data().Buffers()[:1], elements)
}

// watch opens file and returns the list that its later reads are added to.
func watch(t *testing.T, file codecs.File) (codecs.Reader, *[]faulty.Call) {
	var calls []faulty.Call
	file.Store = &faulty.Store{Inner: file.Store, Decide: func(c faulty.Call) faulty.Fault {
		calls = append(calls, c)
		return faulty.None
	}}
	r := codectest.Open(t, format, file)
	calls = nil
	return r, &calls
}

func TestDenseRowIsOneExactRange(t *testing.T) {
	const rows, dimension = 3000, 259
	rng := newRand()
	for _, element := range []arrow.DataType{arrow.PrimitiveTypes.Int8, arrow.FixedWidthTypes.Float16, f32} {
		for _, nullFraction := range []float64{0, 0.2} {
			for _, column := range []arrow.Array{
				vectors(rng, element, rows, dimension, nullFraction),
				arraytest.EvenLists(rng, arrow.ListOf(element), rows, dimension, nullFraction),
				arraytest.EvenLists(rng, arrow.LargeListOf(element), rows, dimension, nullFraction),
			} {
				r, calls := watch(t, codectest.Write(t, format, 700, column))
				want := faulty.Call{Op: faulty.Read, Name: "file", Ranges: 1, Bytes: dimension * arrays.Width(element)}
				for row := 0; row < rows; row += 97 {
					*calls = nil
					codectest.RequireRead(t, r, 0, column, codecs.Rows{Picks: []int{row}})
					if column.IsValid(row) {
						require.Equal(t, []faulty.Call{want}, *calls, "row %d of %s", row, column.DataType())
					}
				}
				codectest.RequireRead(t, r, 0, column, codecs.Rows{Start: 5, End: rows})
			}
		}
	}
}

func TestVectorFilesAddUnderTwoPercent(t *testing.T) {
	rng := newRand()
	for _, dimension := range []int{1, 7, 8, 63, 64, 65, 768} {
		rows := 600_000 / dimension
		for _, nullFraction := range []float64{0, 0.1} {
			for _, column := range []arrow.Array{
				vectors(rng, f32, rows, dimension, nullFraction),
				arraytest.EvenLists(rng, arrow.ListOf(f32), rows, dimension, nullFraction),
			} {
				size := rows * dimension * 4
				if nullFraction > 0 {
					size = arrays.Size(column.Data(), 0, rows) + rows/8
				}
				file := codectest.Write(t, format, rows/50, column)
				require.Less(t, float64(file.Seal.Size)/float64(size), 1.02, "%d floats in %s", dimension, column.DataType())
			}
		}
	}
}

func TestTakesNeedFewWavesOfSmallBlocks(t *testing.T) {
	const rows = 20_000
	u32 := arrow.PrimitiveTypes.Uint32
	sparse := arrow.StructOf(arrow.Field{Name: "i", Type: arrow.ListOf(u32)}, arrow.Field{Name: "v", Type: arrow.ListOf(f32)})
	for dt, coldWaves := range map[arrow.DataType]int{
		arrow.PrimitiveTypes.Int64: 1,
		arrow.BinaryTypes.String:   2,
		sparse:                     2,
		arrow.MapOf(u32, f32):      2,
		arrow.ListOf(arrow.FixedSizeListOf(8, f32)): 2,
		arrow.ListOf(arrow.ListOf(f32)):             3,
	} {
		rng := newRand()
		column := arraytest.Random(rng, dt, rows, 0.1)
		file, picks := codectest.Write(t, format, 5000, column), codectest.Picks(rng, rows, 0.001)
		r, calls := watch(t, file)
		codectest.RequireRead(t, r, 0, column, picks)
		require.LessOrEqual(t, len(*calls), coldWaves, dt)
		for _, c := range *calls {
			require.Less(t, c.Bytes, picks.Len()*5000, dt)
		}

		file.Cache = cache.New(1 << 30)
		r, calls = watch(t, file)
		codectest.RequireRead(t, r, 0, column, picks)
		*calls = nil
		codectest.RequireRead(t, r, 0, column, picks)
		require.Len(t, *calls, 1, "%s with its offsets cached", dt)
	}
}

func TestDimension(t *testing.T) {
	rng := newRand()
	lists := func(length int, nullFraction float64) arrow.Array {
		return arraytest.EvenLists(rng, arrow.ListOf(f32), 1000, length, nullFraction)
	}
	nullElement := arrays.Make(arrow.FixedSizeListOf(2, f32), 1, 0, []*memory.Buffer{nil}, arrays.Nulls(f32, 2))
	for column, want := range map[arrow.Array]int{
		vectors(rng, f32, 100, 5, 0):                      5,
		vectors(rng, f32, 100, 80, 0.1):                   0,
		vectors(rng, arrow.BinaryTypes.String, 100, 5, 0): 0,
		nullElement:    0,
		lists(80, 0):   80,
		lists(80, 0.1): 0,
		lists(0, 0):    0,
		arrays.Concat(arrow.ListOf(f32), []arrow.Array{lists(80, 0), lists(81, 0)}): 0,
		arrays.Concat(arrow.ListOf(f32), []arrow.Array{lists(2, 0), lists(4, 0)}):   0,
		arraytest.Random(rng, f32, 100, 0):                                          0,
	} {
		r := codectest.Open(t, format, codectest.Write(t, format, 1000, column))
		require.Equal(t, want, r.(codecs.DenseReader).Dimension(0), column.DataType())
		codectest.RequireReads(t, rng, r, column)
	}
}

func TestScatter(t *testing.T) {
	rng := newRand()
	for _, dimension := range []int{3, 100} {
		rows, width := 500_000/dimension, 4*dimension
		column := arraytest.EvenLists(rng, arrow.ListOf(f32), rows, dimension, 0)
		values := arrow.GetBytes(column.(*array.List).ListValues().(*array.Float32).Float32Values())

		// A run through every chunk, then strays in any order, some repeated.
		var positions []int
		var slots []int32
		for i := 1; i < rows; i++ {
			positions, slots = append(positions, i), append(slots, int32(i))
		}
		for _, slot := range rng.Perm(500) {
			positions, slots = append(positions, rng.IntN(300)*(rows/300)), append(slots, int32(rows+2*slot))
		}
		want, got := make([]byte, (rows+1000)*width), make([]byte, (rows+1000)*width)
		for i, row := range positions {
			copy(want[int(slots[i])*width:], values[row*width:][:width])
		}

		file := codectest.Write(t, format, rows, column)
		r := codectest.Open(t, format, file).(codecs.DenseReader)
		require.NoError(t, r.Scatter(t.Context(), 0, positions, got, slots))
		require.True(t, bytes.Equal(want, got))
		require.ErrorIs(t, r.Scatter(t.Context(), 0, []int{rows}, got, slots), errs.ErrCorrupt)

		rewrite(t, file, func(data []byte) { data[bytes.Index(data, values[7*width:8*width])]++ })
		require.ErrorIs(t, r.Scatter(t.Context(), 0, []int{900, 7, 20}, got, slots), errs.ErrCorrupt)
	}
}

func TestASmallTableIsKeptOnceItIsReadAgain(t *testing.T) {
	const rows, width = 500, 64 * 4
	column := vectors(newRand(), arrow.PrimitiveTypes.Float32, rows, 64, 0)
	for small, wantCalls := range map[bool]int{true: 2, false: 5} {
		file := codectest.Write(t, format, 100, column)
		file.Cache, file.Small = cache.New(1<<20), small
		r, calls := watch(t, file)
		*calls = nil
		for _, read := range []codecs.Rows{{End: rows}, {End: rows}, {Start: 7, End: 90}, {Picks: []int{3, 400}}} {
			codectest.RequireRead(t, r, 0, column, read)
		}
		got := make([]byte, 2*width)
		require.NoError(t, r.(codecs.DenseReader).Scatter(t.Context(), 0, []int{9, 8}, got, []int32{1, 0}))
		want := codectest.Select(column, codecs.Rows{Start: 8, End: 10})
		require.Equal(t, arrays.Bytes(want.Data().Children()[0], 1), got)
		require.Len(t, *calls, wantCalls)
	}
}

func rewrite(t *testing.T, file codecs.File, change func(data []byte)) {
	data, err := file.Store.Get(t.Context(), file.Name)
	require.NoError(t, err)
	change(data)
	require.NoError(t, file.Store.Delete(t.Context(), file.Name))
	require.NoError(t, store.Put(t.Context(), file.Store, file.Name, data))
}

// A spy counts the bytes that reach it from within source.
type spy struct {
	source []byte
	direct int
}

func (s *spy) Write(b []byte) (int, error) {
	if at := cap(s.source) - cap(b); at >= 0 && at < len(s.source) && &s.source[at] == &b[0] {
		s.direct += len(b)
	}
	return len(b), nil
}

func TestLargeBatchesAreNotCopied(t *testing.T) {
	const rows, dimension = 1500, 768
	for _, nullFraction := range []float64{0, 0.2} {
		column := vectors(newRand(), f32, rows, dimension, nullFraction)
		out := &spy{source: arrays.Bytes(column.Data().Children()[0], 1)}
		_, err := codectest.WriteTo(out, format, rows, column)
		require.NoError(t, err)
		require.Equal(t, rows*dimension*4, out.direct)
	}
}

func TestOddTypes(t *testing.T) {
	for _, dt := range []arrow.DataType{
		arrow.StructOf(), arrow.FixedSizeListOf(2, arrow.Null), &arrow.Decimal128Type{Precision: 3, Scale: 7},
	} {
		column := arraytest.Random(newRand(), dt, 50, 0.3)
		codectest.RequireReads(t, newRand(), codectest.Open(t, format, codectest.Write(t, format, 7, column)), column)
	}
}

func TestCheckNamesWhatIsNotPlain(t *testing.T) {
	err := format.Check(arrow.ListOf(arrow.BinaryTypes.StringView))
	require.ErrorIs(t, err, errs.ErrUnsupported)
	require.ErrorContains(t, err, "string_view")
}

func TestOpenRefusesWhatItWouldMisread(t *testing.T) {
	column := arraytest.Random(newRand(), f32, 10, 0)
	file := codectest.Write(t, format, 10, column)
	for _, columns := range [][]arrow.Array{{column, column}, {arrays.Nulls(arrow.PrimitiveTypes.Float64, 1)}} {
		other := file
		other.Schema = codectest.Schema(columns...)
		_, err := format.Open(t.Context(), other)
		require.ErrorIs(t, err, errs.ErrCorrupt)
	}

	rewrite(t, file, func(data []byte) {
		tail := data[file.Seal.Size-file.Seal.Tail:]
		tail[0] = 2
		file.Seal.Checksum = checksum.Of(tail)
	})
	_, err := format.Open(t.Context(), file)
	require.ErrorIs(t, err, errs.ErrUnsupported)
	require.ErrorContains(t, err, "version 2")
}
