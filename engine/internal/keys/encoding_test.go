package keys

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/grebe/internal/typename"
)

// Stored key tables hold these bytes and their hashes. Neither may ever change.
func TestTheEncodingIsFrozen(t *testing.T) {
	for _, c := range []struct{ types, value, want string }{
		{"int8 int16 int32 int64 uint8 uint64 duration[s]", "5", "010000000000000005"},
		{"int8 int32 int64", "-2", "00fffffffffffffffe"},
		{"uint8 int16 uint32", "200", "0100000000000000c8"},
		{"uint64", "18446744073709551615", "01ffffffffffffffff"},
		{"date32", `"1970-01-03"`, "010000000000000002"},
		{"timestamp[ms]", `"1970-01-01 00:00:01"`, "0100000000000003e8"},
		{"decimal32(5,2) decimal128(20,2) decimal256(50,2)", `"-0.02"`, "00" + strings.Repeat("ff", 31) + "fe"},
		{"bool", "true", "01"},
		{"string large_string", `"a\u0000b"`, "610001620000"},
		{"binary large_binary", `"YQBi"`, "610001620000"},
		{"string", `""`, "0000"},
		{"fixed_size_binary[3]", `"YQBi"`, "610062"},
	} {
		for name := range strings.FieldsSeq(c.types) {
			dt, err := typename.Parse(name)
			require.NoError(t, err)
			values, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader("[null, "+c.value+"]"))
			require.NoError(t, err)
			keys, err := Encode([]arrow.Array{array.NewSlice(values, 1, 2)}, []string{"key"}, 0)
			require.NoError(t, err)
			require.Equal(t, c.want, fmt.Sprintf("%x", keys[0]), name)
		}
	}
	// The published XXH3-64 of no bytes, less the bits that hold a row's offset.
	require.Equal(t, uint64(0x2d06800538d394c2)>>20, Key("").hash())
}

func TestCompositeKeysSortAsTheirValuesDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("\x00\x01a")), 0, 3, -1), 2, 2).Draw(t, "text")
		numbers := rapid.SliceOfN(rapid.Int64(), 2, 2).Draw(t, "numbers")
		first, second := array.NewStringBuilder(memory.DefaultAllocator), array.NewInt64Builder(memory.DefaultAllocator)
		first.AppendValues(text, nil)
		second.AppendValues(numbers, nil)
		keys, err := Encode([]arrow.Array{first.NewArray(), second.NewArray()}, []string{"text", "number"}, 0)
		require.NoError(t, err)
		require.Equal(t, cmp.Or(cmp.Compare(text[0], text[1]), cmp.Compare(numbers[0], numbers[1])), cmp.Compare(keys[0], keys[1]))
	})
}
