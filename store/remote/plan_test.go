package remote

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/grebe/store"
)

// Plans never touch a buffer, so all can share one.
var backing = make([]byte, 3*maxSpan)

func TestPlans(t *testing.T) {
	type pairs = [][2]int64 // of an offset and a size
	for name, c := range map[string]struct{ asked, want pairs }{
		"nothing":          {pairs{{7, 0}}, nil},
		"touching":         {pairs{{3000, 3000}, {0, 3000}}, pairs{{0, 6000}}},
		"nested":           {pairs{{0, 9000}, {10, 10}, {8000, 2000}}, pairs{{0, 10000}}},
		"a vector apart":   {pairs{{0, 3000}, {6000, 3000}}, pairs{{0, 3000}, {6000, 3000}}},
		"the smaller gap":  {pairs{{0, 3000}, {4000, 3000}, {7900, 3000}}, pairs{{0, 3000}, {4000, 6900}}},
		"tiny and near":    {pairs{{0, 8}, {9000, 8}}, pairs{{0, 9008}}},
		"tiny and far":     {pairs{{0, 8}, {90000, 8}}, pairs{{0, 8}, {90000, 8}}},
		"too long for one": {pairs{{1, maxSpan + 2}}, pairs{{1, maxSpan/2 + 1}, {maxSpan/2 + 2, maxSpan/2 + 1}}},
	} {
		var ranges []store.Range
		for _, r := range c.asked {
			ranges = append(ranges, store.Range{Offset: r[0], Buf: backing[:r[1]]})
		}
		var got pairs
		for _, s := range plan(ranges) {
			got = append(got, [2]int64{s.offset, int64(s.size())})
		}
		require.Equal(t, c.want, got, name)
	}
}

// union returns how many bytes some ranges cover.
func union(ranges []store.Range) (size int64) {
	var end int64
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b store.Range) int { return cmp.Compare(a.Offset, b.Offset) }) {
		size += max(0, endOf(r)-max(end, r.Offset))
		end = max(end, endOf(r))
	}
	return size
}

func TestPlansCoverTheRangesWithBoundedWaste(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranges := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) store.Range {
			size := rapid.IntRange(tinyRange+1, len(backing)).Draw(t, "size")
			return store.Range{Offset: rapid.Int64Range(0, 1<<26).Draw(t, "offset"), Buf: backing[:size]}
		}), 0, 50).Draw(t, "ranges")
		var asked, served, waste int64
		for _, r := range ranges {
			asked += int64(len(r.Buf))
		}
		for _, s := range plan(ranges) {
			require.LessOrEqual(t, s.size(), maxSpan)
			for _, r := range s.ranges {
				require.True(t, s.offset <= r.Offset && endOf(r) <= s.end)
				served += int64(len(r.Buf))
			}
			waste += int64(s.size()) - union(s.ranges)
		}
		require.Equal(t, asked, served)
		require.LessOrEqual(t, waste, union(ranges)*wastePercent/100)
	})
}
