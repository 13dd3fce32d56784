package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

func TestPendingIsExactlyTheCorrectedAndTheNewRows(t *testing.T) {
	const n = 5000
	s := withClips(t, n)
	var embeddings []row
	for id := range n {
		embeddings = append(embeddings, row{id, []any{id, 1}})
	}
	s.write(by("model", from(1, "caption")), batchOf("_row_id int64; embedding list<float32>", embeddings...))
	require.Empty(t, s.pending("embedding"))

	corrected := rand.New(rand.NewPCG(1, 2)).Perm(n)[:200]
	for ids := range slices.Chunk(corrected, 5) {
		var rows []row
		for _, id := range ids {
			rows = append(rows, row{id, "corrected"})
		}
		s.write(from(s.version()), batchOf(clipFields, rows...))
	}
	s.appendClips(n, n+10)
	want := append(slices.Sorted(slices.Values(corrected)), span(n, n+10)...)
	for _, step := range []func(){func() {}, func() { s.compact(fully) }, func() { s.gc(keepNothing) }} {
		step()
		require.Equal(t, want, s.another().pending("embedding"))
		require.Equal(t, engine.ColumnInfo{
			Name: "embedding", Type: "list<float32>", Nullable: true, Group: "embedding",
			Unwritten: 10, Stale: 200, Producers: map[string]int64{"model": n},
		}, s.describe().Columns[2])
	}
	require.Positive(t, s.world.Head(t.Context()).Folded)
}

func TestAFoldRemembersChangesToADroppedInput(t *testing.T) {
	s := withClips(t, 2)
	s.correct(0, "corrected")
	s.world.Clock.Advance(8 * day)
	s.write(from(1, "caption"), batchOf(scoreFields, row{0, 1}, row{1, 1}))
	s.alter(engine.Alteration{Drop: []string{"caption"}})
	s.gc(engine.GCOptions{})
	require.EqualValues(t, 2, s.world.Head(t.Context()).Folded)
	require.Equal(t, []int{0}, s.pending("score"))
}

func TestABlindWriteWithInputsKeepsItsVersionFromTheFold(t *testing.T) {
	s := withClips(t, 2)
	s.correct(0, "before")
	o := blindly
	o.Inputs = []string{"caption"}
	upload := s.stage(o, batchOf(scoreFields, row{0, 1}, row{1, 1}))
	s.correct(1, "after")
	s.world.Clock.Advance(8 * day)
	s.gc(engine.GCOptions{})
	s.commit(upload)
	require.Equal(t, []int{1}, s.pending("score"))
}

func TestChangesAcrossARestoreAreOnlyWhatItUndid(t *testing.T) {
	s := withClips(t, 3)
	s.setScore(0, 1)
	good := s.correct(1, "wanted")
	s.tag("good", good)
	s.gc(keepNothing)
	s.correct(2, "a mistake")
	s.appendClips(3, 4)
	bad := s.delete(0).Version
	s.restore(good)
	require.Equal(t, []row{{0, "insert", nil}, {2, "update", []any{"caption"}}, {3, "delete", nil}},
		s.read(engine.Query{Since: &engine.At{Version: bad}}))
	require.Empty(t, s.read(engine.Query{Since: &engine.At{Tag: "good"}}))
	s.appendClips(3, 4)
	require.Equal(t, []int{0, 1, 2, 4}, s.ids(engine.Query{}), "row IDs are not reused")
}

func TestVersionsAreFoundByTagAndTime(t *testing.T) {
	s := newServer(t)
	times := []time.Time{s.world.Clock.Now()}
	for id := range 5 {
		s.world.Clock.Advance(time.Hour)
		s.appendClips(id, id+1)
		times = append(times, s.world.Clock.Now())
	}
	requireError(t, errOf(s.Snapshot(t.Context(), engine.At{Time: times[0]})), engine.ErrNotFound, "before its creation")
	s.tag("third", 3)
	for at, want := range map[engine.At]int{{Time: times[1]}: 1, {Time: times[4].Add(time.Minute)}: 4, {Tag: "third"}: 3} {
		snapshot, err := s.Snapshot(t.Context(), at)
		require.NoError(t, err)
		rows, err := enginetest.Read(t.Context(), snapshot, engine.Query{})
		require.NoError(t, err)
		require.Equal(t, clips(0, want), rows)
	}
	log, err := s.Log(t.Context(), 4, 2)
	require.NoError(t, err)
	require.Len(t, log, 2)
	require.Equal(t, []any{engine.Version(3), "append", int64(1), []string{"third"}}, []any{log[1].Version, log[1].Operation, log[1].Rows, log[1].Tags})
}
