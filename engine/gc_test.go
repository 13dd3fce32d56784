package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

const scoreFields = "_row_id int64; score int32"

func TestATenDayBackfillOutlivesDailyCleanup(t *testing.T) {
	s := withClips(t, 20)
	var uploads []string
	for n := range 10 {
		uploads = append(uploads, s.stage(from(1, "caption"), batchOf(scoreFields, row{2 * n, n}, row{2*n + 1, n})))
		s.appendClips(20+n, 21+n)
		s.correct(n, "corrected")
		s.compact(fully)
		s.world.Clock.Advance(day)
		s.gc(engine.GCOptions{})
	}
	require.Greater(t, s.world.Head(t.Context()).Folded, engine.Version(1))
	require.Equal(t, clips(0, 20), s.readAt(1, engine.Query{}))

	s.another().commit(uploads...)
	require.Equal(t, []row{{0}, {9}}, s.read(engine.Query{Rows: []int64{0, 19}, Columns: []string{"score"}}))
	require.Equal(t, append(span(0, 10), span(20, 30)...), s.pending("score"))
	require.Empty(t, s.verify())
}

func span(start, end int) []int {
	var ids []int
	for id := start; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

func TestAnAbandonedUploadGoesAfterFourteenDays(t *testing.T) {
	s := withClips(t, 1)
	upload := s.stage(from(1), batchOf(scoreFields, row{0, 1}))
	s.world.Clock.Advance(14*day - time.Hour)
	require.Zero(t, s.gc(engine.GCOptions{}).Bytes)
	s.world.Clock.Advance(2 * time.Hour)
	require.Equal(t, 1, s.gc(engine.GCOptions{}).Uploads)
	require.Empty(t, s.world.Unreferenced(t.Context()))
	requireError(t, errOf(s.tryCommit(upload)), engine.ErrUnknownOutcome, "discarded by cleanup")
}

func TestAVersionIsKeptForSevenDaysAfterItIsSuperseded(t *testing.T) {
	s := withClips(t, 1)
	s.world.Clock.Advance(100 * day)
	s.appendClips(1, 2)
	s.world.Clock.Advance(7*day - time.Hour)
	require.Zero(t, s.gc(engine.GCOptions{}).Versions)

	s.world.Clock.Advance(2 * time.Hour)
	files := s.files()
	dry := s.gc(engine.GCOptions{DryRun: true})
	require.Equal(t, files, s.files())
	done := s.gc(engine.GCOptions{})
	require.Equal(t, []any{1, dry.Files, dry.Bytes}, []any{done.Versions, done.Files, done.Bytes})
	requireError(t, errOf(s.Snapshot(t.Context(), engine.At{Version: 1})), engine.ErrNotFound, "version 1 has expired")
}

func TestASlowWriterWhoseFilesWereCleanedUpIsRefused(t *testing.T) {
	for name, o := range map[string]engine.WriteOptions{"append": appending, "upsert": upserting, "backfill": blindly} {
		t.Run(name, func(t *testing.T) {
			s := withClips(t, 1)
			other, rows := s.another(), clips(1, 3)
			if o.Mode != engine.Append {
				rows = []row{{0, "changed"}}
			}
			s.beforePublishing(func() {
				s.world.Clock.Advance(4 * time.Hour)
				require.Positive(t, other.gc(engine.GCOptions{RetainJobs: new(3 * time.Hour)}).Files)
			})
			requireError(t, errOf(s.try(o, batchOf(clipFields, rows...))), engine.ErrConflict, "cleanup has discarded", "write it again")
			require.Equal(t, clips(0, 1), s.another().scan())
		})
	}
}

func TestCleanupLeavesEveryRetainedVersionAsItWas(t *testing.T) {
	s := withClips(t, 300)
	for i := range 30 {
		var scores []row
		for id := 299 - i; id >= 0; id -= 3 {
			scores = append(scores, row{id, i})
		}
		s.write(from(s.version(), "caption"), batchOf(scoreFields, scores...))
		if s.correct(i, "corrected"); i%10 == 5 {
			s.tag(fmt.Sprint("v", i), s.version())
		}
		if i%4 == 3 {
			s.compact(fully)
		}
	}
	tags, want := s.describe().Tags, map[engine.Version][]row{}
	for _, v := range tags {
		want[v] = s.readAt(v, engine.Query{})
	}
	require.Positive(t, s.gc(keepNothing).Files)
	for v, rows := range want {
		require.Equal(t, rows, s.another().readAt(v, engine.Query{}))
	}
	require.Empty(t, s.verify())
	require.Empty(t, s.world.Unreferenced(t.Context()))
}

func TestCleanupSparesWhatIsTaggedOrRestoredJustBeforeItCommits(t *testing.T) {
	for _, rescue := range []func(*server){func(s *server) { s.tag("first", 1) }, func(s *server) { s.restore(1) }} {
		s := withClips(t, 2)
		s.correct(0, "corrected")
		s.compact(fully)
		other := s.another()
		s.beforePublishing(func() { rescue(other) })
		s.gc(keepNothing)
		require.Equal(t, clips(0, 2), s.another().readAt(s.describe().Tags["first"], engine.Query{}))
		require.Empty(t, s.verify())
	}
}

func TestCleanupDeletesNothingIfItCannotReadAVersion(t *testing.T) {
	s := withClips(t, 2)
	s.tag("first", 1)
	s.correct(0, "corrected")
	s.compact(fully)
	s.replace("clips/_metadata/manifest-1.avro", []byte("damaged"))
	files := s.files()
	requireError(t, errOf(s.another().GC(t.Context(), keepNothing)), engine.ErrCorrupt, "manifest-1.avro")
	require.Equal(t, files, s.files())
}

func TestAScanThatOutlivesItsVersionFails(t *testing.T) {
	s := withClips(t, 2)
	s.correct(0, "corrected")
	old := s.another().at(0)
	s.compact(fully)
	s.gc(keepNothing)
	requireError(t, errOf(enginetest.Read(t.Context(), old, engine.Query{})), engine.ErrNotFound, "version 2 has expired")
}

func TestADroppedTableComesBackUntilCleanup(t *testing.T) {
	s := withClips(t, 2)
	s.tag("first", 1)
	s.ok(s.Drop(t.Context(), ""))
	tables, err := s.DB.Tables(t.Context())
	require.NoError(t, err)
	require.Empty(t, tables)
	s.restore(1)
	require.Equal(t, clips(0, 2), s.scan())

	s.ok(s.Drop(t.Context(), ""))
	s.gc(keepNothing)
	requireError(t, errOf(s.Restore(t.Context(), engine.At{Version: 1}, "")), engine.ErrNotFound, "expired")
	for name := range s.files() {
		require.Contains(t, name, "/_metadata/")
	}
	s.create(1)
	require.Equal(t, []int{2}, s.ids(engine.Query{}), "row IDs run on")
}

func TestCleanupThatDiesHalfwayIsFinishedByTheNext(t *testing.T) {
	s := withClips(t, 2)
	s.correct(0, "corrected")
	s.compact(fully)
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if c.Op == faulty.Delete && strings.Contains(c.Name, "/_data/") {
			return faulty.Before
		}
		return faulty.None
	})
	require.ErrorIs(t, errOf(s.GC(t.Context(), keepNothing)), faulty.ErrInjected)
	require.Empty(t, s.verify())
	s.another().gc(keepNothing)
	require.Empty(t, s.world.Unreferenced(t.Context()))
}
