package cast

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/errs"
)

func dictionaryOf(index, value arrow.DataType) *arrow.DictionaryType {
	return &arrow.DictionaryType{IndexType: index, ValueType: value}
}

// encodedTypes returns every encoding of every plain type, and some nestings.
func encodedTypes() []arrow.DataType {
	view := arrow.BinaryTypes.StringView
	types := []arrow.DataType{
		view, arrow.BinaryTypes.BinaryView, extensions.NewUUIDType(),
		dictionaryOf(u8, view), dictionaryOf(u64, arrow.ListViewOf(view)),
		arrow.RunEndEncodedOf(i64, dictionaryOf(i32, str)),
		arrow.ListViewOf(dictionaryOf(i16, str)), arrow.FixedSizeListOf(2, view),
		arrow.MapOf(view, arrow.LargeListOf(dictionaryOf(i32, f64))),
		arrow.StructOf(field("a", extensions.NewOpaqueType(arrow.ListOf(view), "t", "v")), field("b", i8)),
	}
	for _, dt := range arraytest.Types() {
		types = append(types, dictionaryOf(i16, dt), arrow.RunEndEncodedOf(i16, dt),
			arrow.LargeListViewOf(dt), extensions.NewOpaqueType(dt, "t", "v"))
	}
	return types
}

func TestEncodingsRoundTrip(t *testing.T) {
	const rows = 60
	for i, dt := range encodedTypes() {
		t.Run(dt.String(), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, uint64(i)))
			plain, err := Plain(dt)
			require.NoError(t, err)
			require.True(t, isPlain(plain))
			for _, nullFraction := range []float64{0, 0.3, 1} {
				want := arraytest.Random(rng, plain, rows, nullFraction)
				encoded, err := To(want, dt)
				require.NoError(t, err)
				require.Same(t, dt, encoded.DataType())
				for _, cut := range [][2]int{{0, rows}, {rows, rows}, {rng.IntN(20), 20 + rng.IntN(40)}} {
					got, err := To(array.NewSlice(encoded, int64(cut[0]), int64(cut[1])), plain)
					require.NoError(t, err)
					arraytest.RequireEqual(t, array.NewSlice(want, int64(cut[0]), int64(cut[1])), got)
					arraytest.RequireWritten(t, got)
					// Booleans are rounded up to bytes in different places.
					size := arrays.Size(got.Data(), 0, got.Len())
					slack := 0.0
					if find(dt, func(t arrow.DataType) bool { return t.ID() == arrow.BOOL }) != nil {
						slack = 4 * rows
					}
					require.InDelta(t, size, Size(encoded, cut[0], cut[1]), slack)
				}
			}
		})
	}
}

func TestPlainRefusals(t *testing.T) {
	ordered := &arrow.DictionaryType{IndexType: i8, ValueType: str, Ordered: true}
	plain, err := Plain(ordered)
	require.NoError(t, err)
	require.Equal(t, str, plain)

	union := arrow.SparseUnionOf([]arrow.Field{field("a", i8)}, []arrow.UnionTypeCode{0})
	for _, culprit := range []arrow.DataType{ordered, union} {
		_, err := Plain(arrow.ListOf(culprit))
		require.ErrorIs(t, err, errs.ErrUnsupported)
		require.ErrorContains(t, err, culprit.String())
	}
}

func TestDictionariesHoldUsedValuesSorted(t *testing.T) {
	for _, c := range []struct {
		dt             arrow.DataType
		in, dictionary string
	}{
		{str, `["unused", "b", null, "ab", "b", ""]`, `["", "ab", "b"]`},
		{i32, `[7, 256, -1, 1, 256]`, `[-1, 1, 256]`},
		{f64, `[7, 0.5, -1, -2.5]`, `[-2.5, -1, 0.5]`},
	} {
		in := parse(t, c.dt, c.in)
		got, err := To(array.NewSlice(in, 1, int64(in.Len())), dictionaryOf(i8, c.dt))
		require.NoError(t, err)
		arraytest.RequireEqual(t, parse(t, c.dt, c.dictionary), got.(*array.Dictionary).Dictionary())
	}
}

func TestOverflow(t *testing.T) {
	const n = 1 << 15
	b := array.NewInt32Builder(memory.DefaultAllocator)
	for i := range int32(n) {
		b.Append(i)
	}
	distinct := b.NewArray()
	for dt, most := range map[arrow.DataType]int64{dictionaryOf(i8, i32): 128, arrow.RunEndEncodedOf(i16, i32): n - 1} {
		_, err := To(array.NewSlice(distinct, 0, most), dt)
		require.NoError(t, err)
		_, err = To(array.NewSlice(distinct, 0, most+1), dt)
		require.ErrorIs(t, err, ErrOverflow)
	}
}

func TestWithCategories(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: i8, ValueType: str, Ordered: true}
	categories := parse(t, str, `["low", "mid", "high"]`)
	got, err := WithCategories(parse(t, str, `["high", null, "low"]`), dt, categories)
	require.NoError(t, err)
	arraytest.RequireEqual(t, categories, got.(*array.Dictionary).Dictionary())
	arraytest.RequireEqual(t, parse(t, i8, `[2, null, 0]`), got.(*array.Dictionary).Indices())

	_, err = WithCategories(parse(t, str, `["low", "top", "side"]`), dt, categories)
	require.Equal(t, &RowError{Row: 1, Cause: `"top" is not one of the column's categories`}, err)
}

func TestIndexOutsideDictionary(t *testing.T) {
	in := array.NewDictionaryArray(dictionaryOf(i8, i32), parse(t, i8, `[0, 1]`), parse(t, i32, `[5]`))
	_, err := To(in, i32)
	require.ErrorIs(t, err, errs.ErrInvalid)
}
