package arraytest

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/arrays"
)

// RequireEqual stops the test unless two plain arrays have the same values and
// the same type, down to the names and nullability of children. NaN equals NaN,
// the two zeros differ, and what lies beneath a null is ignored.
func RequireEqual(t testing.TB, want, got arrow.Array) {
	t.Helper()
	if !sameType(want.DataType(), got.DataType()) {
		t.Fatalf("want type %s, got %s", want.DataType(), got.DataType())
	}
	require.Equal(t, want.Len(), got.Len(), "length of %s", want.DataType())
	for i := range want.Len() {
		if !sameValue(want, i, got, i) {
			t.Fatalf("row %d of %s:\nwant %.300s\n got %.300s", i, want.DataType(), show(want, i), show(got, i))
		}
	}
	require.Equal(t, want.NullN(), got.NullN(), "null count of %s", want.DataType())
}

func show(a arrow.Array, i int) string { return array.NewSlice(a, int64(i), int64(i+1)).String() }

func sameType(a, b arrow.DataType) bool {
	if !arrow.TypeEqual(a, b) {
		return false
	}
	nested, ok := a.(arrow.NestedType)
	return !ok || slices.EqualFunc(nested.Fields(), b.(arrow.NestedType).Fields(), func(f, g arrow.Field) bool {
		return f.Name == g.Name && f.Nullable == g.Nullable && sameType(f.Type, g.Type)
	})
}

func sameValue(a arrow.Array, i int, b arrow.Array, j int) bool {
	if a.DataType().ID() == arrow.NULL {
		return true
	}
	if a.IsNull(i) || b.IsNull(j) {
		return a.IsNull(i) == b.IsNull(j)
	}
	switch a := a.(type) {
	case *array.Boolean:
		return a.Value(i) == b.(*array.Boolean).Value(j)
	case interface{ Value(int) string }:
		return a.Value(i) == b.(interface{ Value(int) string }).Value(j)
	case interface{ Value(int) []byte }:
		return bytes.Equal(a.Value(i), b.(interface{ Value(int) []byte }).Value(j))
	case array.ListLike:
		return sameList(a, i, b.(array.ListLike), j)
	case *array.Struct:
		for f := range a.NumField() {
			if !sameValue(a.Field(f), i, b.(*array.Struct).Field(f), j) {
				return false
			}
		}
		return true
	}
	return bytes.Equal(fixedBytes(a, i), fixedBytes(b, j)) || isNaN(a, i) && isNaN(b, j)
}

func sameList(a array.ListLike, i int, b array.ListLike, j int) bool {
	aStart, aEnd := a.ValueOffsets(i)
	bStart, bEnd := b.ValueOffsets(j)
	if aEnd-aStart != bEnd-bStart {
		return false
	}
	aValues, bValues := a.ListValues(), b.ListValues()
	for k := range aEnd - aStart {
		if !sameValue(aValues, int(aStart+k), bValues, int(bStart+k)) {
			return false
		}
	}
	return true
}

func fixedBytes(a arrow.Array, i int) []byte {
	width := arrays.Width(a.DataType())
	return arrays.Bytes(a.Data(), 1)[(a.Data().Offset()+i)*width:][:width]
}

func isNaN(a arrow.Array, i int) bool {
	switch a := a.(type) {
	case *array.Float16:
		return a.Value(i).IsNaN()
	case *array.Float32:
		return math.IsNaN(float64(a.Value(i)))
	case *array.Float64:
		return math.IsNaN(a.Value(i))
	}
	return false
}

// RequireWritten stops the test if a's buffers show memory that package buffers
// handed out and nobody overwrote. It sees that only under -tags invariants.
func RequireWritten(t testing.TB, a arrow.Array) {
	t.Helper()
	requireWritten(t, a.Data())
}

// A run of poison this long is too unlikely to be random data.
var poison = bytes.Repeat([]byte{0xDB}, 5)

func requireWritten(t testing.TB, d arrow.ArrayData) {
	t.Helper()
	for i := range d.Buffers() {
		if at := bytes.Index(arrays.Bytes(d, i), poison); at >= 0 {
			t.Fatalf("byte %d of buffer %d of %s was never written", at, i, d.DataType())
		}
	}
	for _, child := range d.Children() {
		requireWritten(t, child)
	}
}
