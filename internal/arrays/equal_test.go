package arrays_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
)

func TestIdenticalIgnoresLayout(t *testing.T) {
	const n = 24
	for seed, dt := range arraytest.Types() {
		values := arraytest.Random(rand.New(rand.NewPCG(uint64(seed), 0)), dt, n, 0.2)
		rotated := arrays.Gather(dt, []arrow.ArrayData{values.Data()}, []arrays.Run{{Start: 5, Len: n - 5}, {Len: 5}})
		for i := range n {
			require.True(t, arrays.Identical(values.Data(), (i+5)%n, rotated.Data(), i), "row %d of %s", i, dt)
		}
	}
}

func TestIdenticalTellsAllOtherValuesApart(t *testing.T) {
	f64, text := arrow.PrimitiveTypes.Float64, arrow.BinaryTypes.String
	for dt, distinct := range map[arrow.DataType]string{
		f64:                           `[null, 0, "NaN", 1]`,
		arrow.FixedWidthTypes.Boolean: `[null, false, true]`,
		arrow.BinaryTypes.LargeString: `[null, "", "a", "b", "ab"]`,
		arrow.ListOf(f64):             `[null, [], [null], [0], [0, 0], [0, 1]]`,
		arrow.FixedSizeListOf(2, f64): `[[0, 0], [0, 1], [1, 0]]`,
		arrow.ListOf(text):            `[["ab", ""], ["a", "b"], ["ab", null]]`,
		arrow.MapOf(text, f64):        `[[{"key": "a", "value": 1}], [{"key": "a", "value": 2}], [{"key": "b", "value": 1}]]`,
		arrow.StructOf(arrow.Field{Name: "a", Type: f64}, arrow.Field{Name: "b", Type: text}): `[null, {}, {"a": 0}, {"a": 0, "b": ""}]`,
	} {
		values, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(distinct))
		require.NoError(t, err)
		for i := range values.Len() {
			for j := range values.Len() {
				require.Equal(t, i == j, arrays.Identical(values.Data(), i, values.Data(), j), "%d and %d of %s", i, j, distinct)
			}
		}
	}
	zeros := arrays.Make(f64, 2, 0, []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes([]float64{0, math.Copysign(0, -1)}))})
	require.False(t, arrays.Identical(zeros.Data(), 0, zeros.Data(), 1))
}
