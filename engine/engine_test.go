package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
)

func TestATableGrowsAndIsTidied(t *testing.T) {
	s := withClips(t, 3)
	s.appendClips(3, 5)
	require.Equal(t, clips(0, 5), s.scan())

	s.write(by("model", from(2, "caption")), batchOf("_row_id int64; embedding fixed_size_list<float32>[2]",
		row{3, []any{3, 3}}, row{0, []any{0, 0.5}}, row{1, nil}))
	require.Equal(t, []row{{3, "clip 3", []any{3.0, 3.0}}, {0, "clip 0", []any{0.0, 0.5}}, {3, "clip 3", []any{3.0, 3.0}}},
		s.read(engine.Query{Rows: []int64{3, 0, 3}}))
	require.Equal(t, []int{3, 4}, s.ids(engine.Query{Filter: "id > 2 AND caption LIKE 'clip%'"}))
	require.Equal(t, []int{2, 4}, s.pending("embedding"))

	s.write(upserting, batchOf(clipFields, row{7, "new"}, row{0, "changed"}, row{3, "clip 3"}))
	require.EqualValues(t, 1, s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "id = 2"})).Rows)
	check := func(s *server) {
		require.Equal(t, []row{
			{0, "changed", []any{0.0, 0.5}}, {1, "clip 1", nil}, {3, "clip 3", []any{3.0, 3.0}}, {4, "clip 4", nil}, {7, "new", nil},
		}, s.scan())
		require.Equal(t, []int{0, 4, 5}, s.pending("embedding"))
		require.Equal(t, []int{5, 1}, s.ids(engine.Query{Keys: keysOf(7, 1)}))
		require.Empty(t, s.verify())
	}
	check(s)

	require.Positive(t, s.compact(fully).FilesRetired)
	check(s)
	require.Equal(t, clips(0, 3), s.readAt(1, engine.Query{}))

	require.Positive(t, s.gc(keepNothing).Files)
	check(s.another())
	require.Empty(t, s.world.Unreferenced(t.Context()))
}
