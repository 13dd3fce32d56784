package engine_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

// A backfill is staged scores, 10 to 13, computed from the captions of four clips.
type backfill struct {
	*server
	upload string
}

func newBackfill(t *testing.T) backfill {
	s := withClips(t, 2)
	s.appendClips(2, 4)
	read := s.alter(engine.Alteration{Add: enginetest.Fields("score int32")})
	return backfill{s, s.stage(by("scorer", from(read, "caption")),
		batchOf("_row_id int64; caption string; score int32", row{3, "ignored", 13}, row{0, "", 10}, row{2, "", 12}, row{1, "", 11}))}
}

func (s *server) setScore(id int, score any) {
	s.t.Helper()
	s.write(blindly, batchOf("_row_id int64; score int32", row{id, score}))
}

func TestABackfillCommitsAfterOtherWork(t *testing.T) {
	all := []row{{0, 10}, {1, 11}, {2, 12}, {3, 13}}
	for name, c := range map[string]struct {
		meanwhile func(*server)
		scores    []row
		pending   []int
	}{
		"an append":    {func(s *server) { s.appendClips(4, 5) }, append(all[:4:4], row{4, nil}), []int{4}},
		"a compaction": {func(s *server) { s.compact(fully) }, all, []int{}},
		"a write of other cells": {func(s *server) {
			s.write(blindly, batchOf("_row_id int64; label string", row{1, "cat"}))
			s.appendClips(4, 5)
			s.setScore(4, 7)
		}, append(all[:4:4], row{4, 7}), []int{}},
		"a delete of its rows":  {func(s *server) { s.delete(0, 2); s.compact(fully) }, []row{{1, 11}, {3, 13}}, []int{}},
		"a change to its input": {func(s *server) { s.correct(2, "new") }, all, []int{2}},
		"an upsert that leaves its input as it was": {func(s *server) {
			s.write(upserting, batchOf(clipFields, row{1, "clip 1"}, row{3, "new"}))
		}, all, []int{3}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, racing := range []bool{false, true} {
				b := newBackfill(t)
				if other := b.another(); racing {
					b.beforePublishing(func() { c.meanwhile(other) })
				} else {
					c.meanwhile(other)
				}
				b.commit(b.upload)
				require.Equal(t, c.scores, b.scan("id", "score"))
				require.Equal(t, c.pending, b.pending("score"))
				require.Empty(t, b.ids(engine.Query{Filter: "caption IN ('', 'ignored')"}))
			}
		})
	}
}

func TestABackfillOfCellsWrittenMeanwhileNeedsAChoice(t *testing.T) {
	for choice, want := range map[engine.OnConflict][]row{
		engine.KeepNewer:      {{10, "scorer"}, {nil, nil}, {12, "scorer"}, {99, nil}},
		engine.OverwriteNewer: {{10, "scorer"}, {11, "scorer"}, {12, "scorer"}, {13, "scorer"}},
	} {
		b := newBackfill(t)
		b.setScore(1, nil)
		b.setScore(3, 99)
		requireError(t, errOf(b.tryCommit(b.upload)), engine.ErrConflict, `"score"`, "rows 1, 3", "keep_newer")
		b.ok(b.another().Commit(t.Context(), []string{b.upload}, engine.CommitOptions{OnConflict: choice}))
		require.Equal(t, want, b.scan("score", "_producer.score"))
	}
}

func TestARefusedWriteStaysAsAnUpload(t *testing.T) {
	s := withClips(t, 2)
	s.correct(0, "theirs")
	_, err := s.try(from(1), batchOf(clipFields, row{0, "ours"}, row{1, "ours"}))
	staged, ok := errors.AsType[*engine.StagedError](err)
	require.True(t, ok, err)
	requireError(t, err, engine.ErrConflict, staged.Upload)
	s.ok(s.Commit(t.Context(), []string{staged.Upload}, engine.CommitOptions{OnConflict: engine.KeepNewer}))
	require.Equal(t, []row{{0, "theirs"}, {1, "ours"}}, s.scan())
}

func TestABackfillIsRefusedOnceItsColumnOrTableIsGone(t *testing.T) {
	const replaced = "restored, overwritten or dropped"
	for name, c := range map[string]struct {
		meanwhile func(*server)
		cause     string
	}{
		"column dropped": {func(s *server) {
			s.alter(engine.Alteration{Drop: []string{"score"}, Add: enginetest.Fields("score int32")})
		}, `column "score" was dropped`},
		"restored": {func(s *server) { s.restore(3) }, replaced},
		"overwritten": {func(s *server) {
			s.write(engine.WriteOptions{Mode: engine.Overwrite}, batchOf(clipFields+"; score int32", row{0, "", 0}))
		}, replaced},
		"dropped":                   {func(s *server) { s.ok(s.Drop(s.t.Context(), "")) }, replaced},
		"dropped and created again": {func(s *server) { s.ok(s.Drop(s.t.Context(), "")); s.create(4) }, replaced},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackfill(t)
			c.meanwhile(b.another())
			_, err := b.Commit(t.Context(), []string{b.upload}, engine.CommitOptions{OnConflict: engine.OverwriteNewer})
			requireError(t, err, engine.ErrConflict, c.cause)
		})
	}
}

func TestABackfillFollowsItsColumnThroughARename(t *testing.T) {
	b := newBackfill(t)
	b.alter(engine.Alteration{Rename: map[string]string{"score": "old"}, Add: enginetest.Fields("score int32")})
	b.commit(b.upload)
	require.Equal(t, []row{{10, nil}, {11, nil}, {12, nil}, {13, nil}}, b.scan("old", "score"))
}

func TestTwoOfAnUploadsColumnsCannotBecomeOne(t *testing.T) {
	s := withClips(t, 1)
	upload := s.stage(upserting, batchOf(clipFields+"; title string", row{1, "a caption", "a title"}))
	s.alter(engine.Alteration{Rename: map[string]string{"caption": "title"}})
	requireError(t, errOf(s.tryCommit(upload)), engine.ErrConflict, `renamed to "title"`)
}

func TestABackfillByKeyNeverLandsOnALaterRowWithThatKey(t *testing.T) {
	s := withClips(t, 2)
	s.delete(1)
	s.appendClips(1, 2)
	s.write(from(1), batchOf("id int64; score int32", row{1, 11}, row{0, 10}))
	require.Equal(t, []row{{0, 10}, {1, nil}}, s.scan("id", "score"))
}

func TestACompactionLosesNothingCommittedMeanwhile(t *testing.T) {
	s := withClips(t, 8)
	s.appendClips(8, 10)
	other := s.another()
	s.beforePublishing(func() {
		other.delete(7)
		other.correct(1, "corrected")
		other.setScore(2, 5)
	})
	require.Positive(t, s.compact(engine.CompactOptions{}).FilesRetired)
	require.Equal(t, []row{{1, "corrected", nil}, {2, "clip 2", 5}, {8, "clip 8", nil}},
		s.read(engine.Query{Rows: []int64{1, 2, 7, 8}, SkipMissing: true}))
	require.EqualValues(t, 9, s.at(0).Rows())
}

func TestADeleteThatLosesToACompactionStillDeletes(t *testing.T) {
	s := withClips(t, 8)
	s.appendClips(8, 10)
	s.delete(0)
	other := s.another()
	s.beforePublishing(func() { other.compact(fully) })
	s.ok(s.Delete(t.Context(), engine.Deletion{Keys: keysOf(7)}))
	require.Equal(t, []int{1, 2, 3, 4, 5, 6, 8, 9}, s.ids(engine.Query{}))
}

func TestACompactionLosesToARestore(t *testing.T) {
	s := withClips(t, 2)
	s.correct(0, "undone")
	other := s.another()
	s.beforePublishing(func() { other.restore(1) })
	require.ErrorIs(t, errOf(s.Compact(t.Context(), fully)), engine.ErrConflict)
	require.Equal(t, clips(0, 2), s.scan())
}

func TestAMoveThatLosesToADropFindsNoTable(t *testing.T) {
	s := withClips(t, 2)
	other := s.another()
	s.beforePublishing(func() { other.ok(other.Drop(t.Context(), "")) })
	require.ErrorIs(t, errOf(s.Compact(t.Context(), engine.CompactOptions{Columns: []string{"id"}, Group: "keys"})), engine.ErrNotFound)
}

func TestADeleteByFilterActsOnTheVersionThatItFollows(t *testing.T) {
	s := withClips(t, 3)
	s.correct(0, "spam")
	other := s.another()
	s.beforePublishing(func() {
		other.write(upserting, batchOf(clipFields, row{0, "fine"}, row{1, "spam"}, row{3, "spam"}))
	})
	require.EqualValues(t, 2, s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "caption = 'spam'"})).Rows)
	require.Equal(t, []row{{0, "fine"}, {2, "clip 2"}}, s.scan())

	s.beforePublishing(func() {
		other.alter(engine.Alteration{Drop: []string{"caption"}, Add: enginetest.Fields("caption string")})
	})
	requireError(t, errOf(s.Delete(t.Context(), engine.Deletion{Filter: "caption = 'fine'"})), engine.ErrConflict, "renamed or replaced")
}

func TestAVectorColumnMixesProducersOnlyByChoice(t *testing.T) {
	s := withClips(t, 2)
	const fields = "_row_id int64; embedding list<float32>"
	s.write(by("old", blindly), batchOf(fields, row{0, []any{1}}, row{1, []any{1}}))
	first, second := s.stage(by("new", blindly), batchOf(fields, row{0, []any{2}})), s.stage(by("new", blindly), batchOf(fields, row{1, []any{2}}))
	requireError(t, errOf(s.tryCommit(first)), engine.ErrConflict, `"embedding"`, `"new" (1 rows)`, `"old" (1 rows)`, "mix_producers")
	s.commit(first, second)

	third := s.stage(by("newest", blindly), batchOf(fields, row{0, []any{3}}))
	s.ok(s.Commit(t.Context(), []string{third}, engine.CommitOptions{MixProducers: true}))
	require.Equal(t, []int{1}, s.ids(engine.Query{Pending: &engine.Pending{Column: "embedding", Producer: "newest"}}))
}
