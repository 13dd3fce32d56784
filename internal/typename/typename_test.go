package typename

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/errs"
)

func TestANameThatParsesMeansTheTypeItWasMadeFrom(t *testing.T) {
	parsed := 0
	for _, dt := range arraytest.Types() {
		if got, err := Parse(Format(dt)); err == nil {
			require.Equal(t, dt.ID(), got.ID(), Format(dt))
			require.Equal(t, Format(dt), Format(got))
			parsed++
		}
	}
	require.Greater(t, parsed, 50)
}

func TestPyarrowsNamesParse(t *testing.T) {
	for name, want := range map[string]arrow.DataType{
		"double":                               arrow.PrimitiveTypes.Float64,
		"date32[day]":                          arrow.FixedWidthTypes.Date32,
		"date64[ms]":                           arrow.FixedWidthTypes.Date64,
		"time64[us]":                           arrow.FixedWidthTypes.Time64us,
		"decimal128(18, 2)":                    &arrow.Decimal128Type{Precision: 18, Scale: 2},
		"timestamp[us, tz=UTC]":                &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
		"timestamp[s, tz=+05:30]":              &arrow.TimestampType{Unit: arrow.Second, TimeZone: "+05:30"},
		"large_list<element: large_string>":    arrow.LargeListOf(arrow.BinaryTypes.LargeString),
		"fixed_size_list<item: float>[768]":    arrow.FixedSizeListOf(768, arrow.PrimitiveTypes.Float32),
		"list<item: fixed_size_list<int8>[4]>": arrow.ListOf(arrow.FixedSizeListOf(4, arrow.PrimitiveTypes.Int8)),
	} {
		got, err := Parse(name)
		require.NoError(t, err)
		require.True(t, arrow.TypeEqual(want, got), "%s gave %s", name, got)
	}
}

func TestOtherNamesAreRefused(t *testing.T) {
	for _, name := range []string{
		"", "int", "int64[day]", "list<>", "list<int8>[3]", "list<int8>[0]", "fixed_size_list<int8>", "fixed_size_list<int8>[0]",
		"fixed_size_binary[0]", "decimal(39, 0)", "decimal32(4, 5)", "timestamp[us, tz=Mars/Olympus]",
		strings.Repeat("list<", 100) + "int8" + strings.Repeat(">", 100),
	} {
		_, err := Parse(name)
		require.ErrorIs(t, err, errs.ErrInvalid, name)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"int64", "fixed_size_list<float32>[768]", "list<string>", "timestamp[us, UTC]", "decimal128(10, 2)"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if dt, err := Parse(name); err == nil {
			again, err := Parse(Format(dt))
			require.NoError(t, err)
			require.Equal(t, Format(dt), Format(again))
		}
	})
}
