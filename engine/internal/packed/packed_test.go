package packed

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/grebe/manifest"
)

// inline keeps blobs of any size in themselves.
type inline struct{}

func (inline) Add(data []byte) (manifest.Blob, error) {
	return manifest.Blob{Inline: string(data)}, nil
}

func (inline) Load(b manifest.Blob, _ any, decode func([]byte) (any, int, error)) (any, error) {
	v, _, err := decode([]byte(b.Inline))
	return v, err
}

// drawIDs returns ascending IDs in runs and gaps that straddle words and, from
// the second base, the boundary between a bitmap's 32-bit halves.
func drawIDs(t *rapid.T, base int64) (ids []int64) {
	for range rapid.IntRange(1, 6).Draw(t, "runs") {
		base += rapid.Int64Range(0, 200).Draw(t, "gap")
		for range rapid.IntRange(1, 140).Draw(t, "run") {
			ids, base = append(ids, base), base+1
		}
	}
	return ids
}

func TestABindingFindsEachRowsPosition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]int64{0, 1<<32 - 300}).Draw(t, "base")
		bound := drawIDs(t, base)
		ids := append(slices.Clone(bound), slices.Repeat([]int64{Unbound}, rapid.IntRange(0, 2).Draw(t, "unbound"))...)
		if rapid.Bool().Draw(t, "shuffled") {
			ids = rapid.Permutation(ids).Draw(t, "order")
		}
		f := manifest.File{Positions: int64(len(ids))}
		require.NoError(t, Bind(&f, inline{}, ids))
		back, err := BoundIDs(inline{}, &f)
		require.NoError(t, err)
		require.Equal(t, ids, back)

		b, err := loadBinding(inline{}, &f)
		require.NoError(t, err)
		rows, want, got := listed(drawIDs(t, base)), map[int]int{}, map[int]int{}
		for slot := range rows.Len() {
			if position := slices.Index(ids, rows.At(slot)); position >= 0 {
				want[slot] = position
			}
			rank, _ := slices.BinarySearch(bound, rows.At(slot))
			require.Equal(t, rank, b.rank(rows.At(slot)))
		}
		if rows.IDs != nil {
			require.Equal(t, b.hits(rows, nil, nil), b.hits(rows, newSieve(rows.IDs), nil))
		}
		for _, h := range b.hits(rows, nil, nil) {
			for i := range h.n {
				got[h.slot+i] = h.position + i
			}
		}
		require.Equal(t, want, got)
	})
}

func TestEachSlotGoesToItsFirstClaim(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 300).Draw(t, "slots")
		free, want, got := newSlots(n), map[int]int{}, map[int]int{}
		for claim := range rapid.IntRange(1, 8).Draw(t, "claims") {
			h := hit{slot: rapid.IntRange(0, n-1).Draw(t, "slot"), position: 1000 * claim}
			h.n = rapid.IntRange(1, n-h.slot).Draw(t, "n")
			for i := range h.n {
				if _, taken := want[h.slot+i]; !taken {
					want[h.slot+i] = h.position + i
				}
			}
			for _, won := range free.claim(h, nil) {
				for i := range won.n {
					got[won.slot+i] = won.position + i
				}
			}
			require.True(t, maps.Equal(want, got))
			require.Equal(t, n-len(want), free.left)
		}
	})
}

func TestArgsortIsAStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOf(rapid.Int64Min(0)).Draw(t, "values")
		want := make([]int32, len(values))
		for i := range want {
			want[i] = int32(i)
		}
		slices.SortStableFunc(want, func(a, b int32) int { return cmp.Compare(values[a], values[b]) })
		require.Equal(t, want, argsort(values))
	})
}

func (inline) Prefetch(int, func(int) error) {}
