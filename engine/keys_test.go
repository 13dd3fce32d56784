package engine_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

func TestOverlappingDeletesCountEachRowOnce(t *testing.T) {
	s := withClips(t, 10)
	require.EqualValues(t, 3, s.delete(8, 1, 5, 1).Rows)
	require.EqualValues(t, 2, s.delete(5, 9, 0).Rows)
	require.EqualValues(t, 1, s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "id < 3"})).Rows)
	require.Equal(t, engine.Result{Version: 4}, s.delete(1, 9))
	for range 2 {
		require.Equal(t, []int{3, 4, 6, 7}, s.ids(engine.Query{}))
		require.EqualValues(t, 4, s.at(0).Rows())
		s.compact(engine.CompactOptions{})
	}
	require.Equal(t, 1, s.describe().DeltaLogs)
}

func TestADeletedKeyCanBeInsertedAgain(t *testing.T) {
	s := withClips(t, 2)
	for i, mode := range []engine.WriteOptions{appending, upserting} {
		s.ok(s.Delete(t.Context(), engine.Deletion{Keys: keysOf(1)}))
		s.write(mode, batchOf(clipFields, row{1, "again"}))
		for range 2 {
			require.Equal(t, []row{{2 + i, "again"}}, s.read(engine.Query{Keys: keysOf(1), Columns: []string{"_row_id", "caption"}}))
			s.compact(fully)
		}
	}
}

func TestDuplicateAndNullKeysAreRefusedByName(t *testing.T) {
	s := withClips(t, 3)
	files := s.files()
	for _, o := range []engine.WriteOptions{appending, upserting, {Mode: engine.Overwrite}} {
		_, err := s.try(o, batchOf(clipFields, row{7, "a"}, row{8, "b"}), batchOf(clipFields, row{7, "c"}))
		requireError(t, err, engine.ErrInvalid, "id = 7", "twice")
	}
	requireError(t, errOf(s.try(from(1), batchOf(clipFields, row{1, "a"}, row{1, "b"}))), engine.ErrInvalid, "id = 1", "twice")
	for _, o := range []engine.WriteOptions{appending, upserting, from(1), {Mode: engine.Overwrite}} {
		_, err := s.try(o, batchOf(clipFields, row{1, "a"}), batchOf(clipFields, row{nil, "b"}))
		requireError(t, err, engine.ErrInvalid, `"id" is null in row 1`)
	}
	requireError(t, errOf(s.try(appending, batchOf(clipFields, row{9, "a"}, row{2, "b"}))), engine.ErrExists, "id = 2", "upsert")
	require.Equal(t, files, s.files())

	first, second := s.stage(upserting, batchOf(clipFields, row{7, "a"})), s.stage(upserting, batchOf(clipFields, row{7, "b"}))
	requireError(t, errOf(s.tryCommit(first, second)), engine.ErrInvalid, "id = 7", "twice")
	require.EqualValues(t, 1, s.version())
}

func TestTwoWritesOfOneNewKeyMakeOneRow(t *testing.T) {
	for name, c := range map[string]struct {
		options engine.WriteOptions
		refusal error
		caption string
	}{
		"an upsert updates it":                     {upserting, nil, "second"},
		"an append is refused":                     {appending, engine.ErrExists, "first"},
		"an upsert with a read version is refused": {engine.WriteOptions{Mode: engine.Upsert, ReadVersion: 1}, engine.ErrConflict, "first"},
	} {
		t.Run(name, func(t *testing.T) {
			s := withClips(t, 1)
			other := s.another()
			s.beforePublishing(func() { other.write(upserting, batchOf(clipFields, row{1, "first"})) })
			require.ErrorIs(t, errOf(s.try(c.options, batchOf(clipFields, row{1, "second"}))), c.refusal)
			require.Equal(t, []row{{0, "clip 0"}, {1, c.caption}}, s.scan())
		})
	}
}

func TestAnUpsertCannotMatchRowsByAnotherKey(t *testing.T) {
	s := newServer(t)
	upload := s.stage(engine.WriteOptions{Mode: engine.Upsert, PrimaryKey: []string{"serial"}}, batchOf("serial int64; caption string", row{0, "wrong"}))
	s.create(1)
	requireError(t, errOf(s.tryCommit(upload)), engine.ErrConflict, "another primary key")
}

func TestCompositeKeysSurviveWideningAndRenaming(t *testing.T) {
	s := newServer(t)
	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"video", "frame"}},
		batchOf("frame int16; video string; n int32", row{1, "a", 0}, row{-1, "a", 1}, row{1, "a\x00", 2}, row{1, "", 3}))
	s.alter(engine.Alteration{
		Rename: map[string]string{"frame": "at"},
		Widen:  map[string]arrow.DataType{"at": arrow.PrimitiveTypes.Int64, "video": arrow.BinaryTypes.LargeString},
	})
	s.write(upserting, batchOf("video string; at int64; n int32", row{"a", -1, 7}, row{"a", 1 << 40, 8}))
	keys := enginetest.Columns(s.at(0).Key(), row{"a", 1 << 40}, row{"a\x00", 1}, row{"a", -1}, row{"", 1})
	require.Equal(t, []row{{4, 8}, {2, 2}, {1, 7}, {3, 3}}, s.read(engine.Query{Keys: keys, Columns: []string{"_row_id", "n"}}))
}

func TestAKeyLookupReadsOnlyTheFileThatHasIt(t *testing.T) {
	s := withClips(t, 1000)
	for start := 1000; start < 10_000; start += 1000 {
		s.appendClips(start, start+1000)
	}
	cold, read := s.another(), map[string]bool{}
	cold.Intercept(func(c faulty.Call) faulty.Fault {
		if c.Op == faulty.Read && strings.Contains(c.Name, "/_data/") {
			read[c.Name] = true
		}
		return faulty.None
	})
	require.Equal(t, []int{4321}, cold.ids(engine.Query{Keys: keysOf(4321, -5, 99_999), SkipMissing: true}))
	require.Len(t, read, 1)
}
