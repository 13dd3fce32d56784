package cast

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/errs"
)

var (
	i8, i16, i32, i64 = arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64
	u8, u64           = arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Uint64
	f16, f32, f64     = arrow.FixedWidthTypes.Float16, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64
	str, bin          = arrow.BinaryTypes.String, arrow.BinaryTypes.Binary
	fixed             = arrow.FixedWidthTypes
	vector            = arrow.FixedSizeListOf(2, f32)
)

func parse(t testing.TB, dt arrow.DataType, text string) arrow.Array {
	arr, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(text))
	require.NoError(t, err)
	return arr
}

func field(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

func decimal(precision, scale int32) arrow.DataType {
	return &arrow.Decimal128Type{Precision: precision, Scale: scale}
}

func TestValuesThatFit(t *testing.T) {
	for _, c := range []struct {
		from     arrow.DataType
		in       string
		to       arrow.DataType
		expected string
	}{
		{arrow.Null, `[null, null]`, vector, ""},
		{i64, `[-128, null, 127]`, i8, ""},
		{i64, `[16777216, -3]`, f32, ""},
		{i64, `[2048, -3]`, f16, ""},
		{f64, `[255, null, 0]`, u8, ""},
		{f16, `[1.5, -2]`, f64, ""},
		{f64, `[0.1, 1e-60]`, f32, `[0.1, 0]`},
		{str, `["", null, "héllo"]`, arrow.BinaryTypes.LargeString, ""},
		{bin, `["YWI=", null, "Y2Q="]`, &arrow.FixedSizeBinaryType{ByteWidth: 2}, ""},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `["YWI=", null, "Y2Q="]`, bin, ""},
		{decimal(5, 3), `["-1.25", null, "10"]`, &arrow.Decimal32Type{Precision: 4, Scale: 2}, ""},
		{decimal(5, 3), `["-1.25", "0"]`, &arrow.Decimal256Type{Precision: 70, Scale: 30}, ""},
		{u8, `[200, 0]`, decimal(5, 2), `["200", "0"]`},
		{fixed.Timestamp_ns, `[-3000000000]`, &arrow.TimestampType{TimeZone: "Asia/Tokyo"}, `[-3]`},
		{fixed.Date32, `[-1, 2]`, fixed.Date64, `[-86400000, 172800000]`},
		{fixed.Time64us, `[5000000]`, fixed.Time32s, `[5]`},
		{arrow.ListOf(f64), `[[1, 2], null, [3, null], null]`, vector, ""},
		{vector, `[[1, 2], null, [3, 4]]`, arrow.LargeListOf(i8), ""},
		{arrow.ListOf(arrow.Null), `[[], [null]]`, arrow.ListOf(str), ""},
		{arrow.ListOf(arrow.ListOf(i64)), `[[[1, 2], null], [], null]`, arrow.ListOf(vector), ""},
		{vector, `[[1, 2], null]`, arrow.FixedSizeListOfNonNullable(2, f32), ""},
		{arrow.MapOf(str, i64), `[[{"key": "a", "value": 1}], null, []]`, arrow.MapOf(arrow.BinaryTypes.LargeString, f32), ""},
		{
			arrow.StructOf(field("b", i64), field("a", str)), `[{"a": "x", "b": 1}, null]`,
			arrow.StructOf(field("a", str), field("c", vector), field("b", i8)), "",
		},
	} {
		t.Run(c.from.String()+" to "+c.to.String(), func(t *testing.T) {
			if c.expected == "" {
				c.expected = c.in
			}
			in, want := parse(t, c.from, c.in), parse(t, c.to, c.expected)
			for start := range int64(in.Len() + 1) {
				got, err := To(array.NewSlice(in, start, int64(in.Len())), c.to)
				require.NoError(t, err)
				arraytest.RequireEqual(t, array.NewSlice(want, start, int64(in.Len())), got)
				arraytest.RequireWritten(t, got)
			}
		})
	}
}

// In each case the last row is the one at fault.
func TestValuesThatDoNotFit(t *testing.T) {
	for _, c := range []struct {
		from  arrow.DataType
		in    string
		to    arrow.DataType
		cause string
	}{
		{i64, `[1, 128]`, i8, "int8 cannot hold the value 128"},
		{i8, `[1, -1]`, u64, "-1"},
		{u64, `[1, 9223372036854775808]`, i64, "9223372036854775808"},
		{i64, `[1, 9223372036854775807]`, f64, "9223372036854775807"},
		{i32, `[1, 16777217]`, f32, "16777217"},
		{i32, `[1, 2049]`, f16, "2049"},
		{f64, `[1, 1.5]`, i32, "1.5"},
		{f64, `[1, "NaN"]`, i32, "NaN"},
		{f64, `[1, 9223372036854775808]`, i64, "9.2"},
		{f64, `["+Inf", "NaN", 1e39]`, f32, "1e+39"},
		{f32, `[65519, 65520]`, f16, "65520"},
		{decimal(5, 3), `["1.2", "1.25"]`, decimal(5, 1), "1.25"},
		{decimal(5, 1), `["9.9", "-10"]`, decimal(2, 1), "-10"},
		{fixed.Duration_ms, `[1000, 1001]`, fixed.Duration_s, "1001"},
		{fixed.Duration_s, `[1, 9223372037]`, fixed.Duration_ns, "9223372037"},
		{fixed.Date64, `[0, 185542587187200000]`, fixed.Date32, "date32"},
		{bin, `["YWI=", "YQ=="]`, &arrow.FixedSizeBinaryType{ByteWidth: 2}, "expected 2 bytes, got 1"},
		{arrow.ListOf(f64), `[[1, 2], null, [1, 2, 3]]`, vector, "expected dimension 2, got 3"},
		{arrow.ListOf(arrow.ListOf(i64)), `[[[1]], [], null, [[], [2, 300]]]`, arrow.ListOf(arrow.ListOf(i8)), "300"},
		{arrow.ListOf(i64), `[[1], [2, null]]`, arrow.ListOfNonNullable(i64), "not nullable"},
		{arrow.MapOf(str, i64), `[[], [{"key": "a", "value": 300}]]`, arrow.MapOf(str, i8), "300"},
	} {
		t.Run(c.from.String()+" to "+c.to.String(), func(t *testing.T) {
			in := parse(t, c.from, c.in)
			for start := range in.Len() {
				_, err := To(array.NewSlice(in, int64(start), int64(in.Len())), c.to)
				var refusal *RowError
				require.ErrorAs(t, err, &refusal)
				require.ErrorIs(t, err, errs.ErrInvalid)
				require.Equal(t, in.Len()-1-start, refusal.Row)
				require.Contains(t, refusal.Cause, c.cause)
			}

			// The same value is harmless beneath a null, its own or its parent's.
			mask := func() *memory.Buffer { return memory.NewBufferBytes([]byte{1<<(in.Len()-1) - 1}) }
			from, to := arrow.StructOf(field("x", c.from)), arrow.StructOf(field("x", c.to))
			in.Retain()
			_, err := To(arrays.Make(from, in.Len(), 1, []*memory.Buffer{mask()}, in), to)
			require.NoError(t, err)
			last := array.NewData(c.from, 1, append([]*memory.Buffer{mask()}, in.Data().Buffers()[1:]...),
				in.Data().Children(), 1, in.Len()-1)
			_, err = To(array.MakeFromData(last), c.to)
			require.NoError(t, err)
		})
	}
}

func TestTypesThatNeverFit(t *testing.T) {
	required := arrow.Field{Name: "b", Type: i8}
	for _, pair := range [][2]arrow.DataType{
		{str, i64}, {i64, str}, {fixed.Boolean, i8}, {i8, fixed.Boolean}, {str, bin}, {i64, arrow.Null},
		{f64, decimal(5, 2)}, {i64, fixed.Duration_s}, {fixed.Date32, fixed.Timestamp_s},
		{fixed.Timestamp_s, &arrow.TimestampType{}}, {fixed.MonthInterval, fixed.DayTimeInterval},
		{vector, arrow.FixedSizeListOf(3, f32)}, {arrow.ListOf(str), vector},
		{arrow.MapOf(str, i8), arrow.MapOf(i8, i8)},
		{arrow.StructOf(field("a", i8), field("z", i8)), arrow.StructOf(field("a", i8))},
		{arrow.StructOf(field("a", i8)), arrow.StructOf(field("a", i8), required)},
	} {
		err := Check(pair[0], pair[1])
		require.ErrorIs(t, err, errs.ErrInvalid, pair)
		require.ErrorContains(t, err, pair[0].String()+" to "+pair[1].String())
	}
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	require.EqualValues(t, 0x1p-24, fromHalf(1))
	require.EqualValues(t, -65504, fromHalf(0xFBFF))
	require.True(t, math.IsNaN(float64(fromHalf(toHalf(math.NaN())))))
	require.True(t, math.IsInf(float64(fromHalf(toHalf(math.Inf(-1)))), -1))
	for h := range uint16(halfInfinity - 1) {
		low, high := float64(fromHalf(h)), float64(fromHalf(h+1))
		tie := (low + high) / 2
		got := []uint16{toHalf(-low), toHalf(math.Nextafter(tie, 0)), toHalf(tie), toHalf(math.Nextafter(tie, high))}
		require.Equal(t, []uint16{h | halfSign, h, h + h&1, h + 1}, got)
	}
}

// Between any two number types, a value arrives unchanged or is refused.
func TestIntegersAreExact(t *testing.T) {
	types := []arrow.DataType{i8, i16, i32, i64, u8, arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Uint32, u64, f32, f64}
	exact := func(arr arrow.Array) string {
		switch a := arr.(type) {
		case *array.Float32:
			return big.NewFloat(float64(a.Value(0))).Text('f', 0)
		case *array.Float64:
			return big.NewFloat(a.Value(0)).Text('f', 0)
		}
		return arr.ValueStr(0)
	}
	for shift := range 64 {
		for _, in := range []arrow.Array{
			parse(t, u64, "["+strconv.FormatUint(1<<shift, 10)+"]"),
			parse(t, u64, "["+strconv.FormatUint(2<<shift-1, 10)+"]"),
			parse(t, i64, "["+strconv.FormatInt(-1<<shift, 10)+"]"),
		} {
			for _, via := range types {
				for _, to := range types[:8] {
					direct, directErr := To(in, to)
					middle, err := To(in, via)
					if err != nil {
						continue
					}
					require.Equal(t, exact(in), exact(middle))
					got, err := To(middle, to)
					if via.ID() == arrow.FLOAT64 && shift >= 53 {
						require.Error(t, err, "%s might have been rounded", middle)
					} else if require.Equal(t, directErr == nil, err == nil, "%s via %s to %s", in, via, to); err == nil {
						arraytest.RequireEqual(t, direct, got)
					}
				}
			}
		}
	}
}

func TestRenamingCopiesNothing(t *testing.T) {
	in := parse(t, arrow.ListOf(f32), `[[1, 2], [3, 4]]`)
	for _, to := range []arrow.DataType{arrow.ListOfField(field("element", f32)), vector} {
		got, err := To(in, to)
		require.NoError(t, err)
		require.Same(t, to, got.DataType())
		require.Same(t, in.Data().Children()[0].Buffers()[1], got.Data().Children()[0].Buffers()[1])
	}
}

func BenchmarkDoublesToVectors(b *testing.B) {
	const rows, dimension = 1000, 768
	builder := array.NewListBuilder(memory.DefaultAllocator, f64)
	for i := range rows * dimension {
		if i%dimension == 0 {
			builder.Append(true)
		}
		builder.ValueBuilder().(*array.Float64Builder).Append(rand.NormFloat64())
	}
	in := builder.NewArray()
	b.SetBytes(rows * dimension * 8)
	for b.Loop() {
		out, err := To(in, arrow.FixedSizeListOf(dimension, f32))
		require.NoError(b, err)
		out.Release()
	}
}
