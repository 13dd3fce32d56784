package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
)

func withID(id string, o engine.WriteOptions) engine.WriteOptions {
	o.ID = id
	return o
}

// failPublishing fails the server's next n attempts to publish a manifest.
func (s *server) failPublishing(n int64, fault faulty.Fault) {
	var failed atomic.Int64
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if publishes(c) && failed.Add(1) <= n {
			return fault
		}
		return faulty.None
	})
}

func TestACommitWhoseReplyIsLostSucceedsOnce(t *testing.T) {
	for _, id := range []string{"", "job-1"} {
		s := withClips(t, 2)
		s.failPublishing(1, faulty.After)
		require.EqualValues(t, 2, s.write(withID(id, appending), batchOf(clipFields, clips(2, 4)...)))
		if id != "" {
			files := s.files()
			require.EqualValues(t, 2, s.another().write(withID(id, appending), batchOf(clipFields, clips(2, 4)...)))
			require.Equal(t, files, s.files())
		}
		require.Equal(t, clips(0, 4), s.another().scan())
	}
}

func TestAnUnknownOutcomeKeepsItsFilesAndCanBeAskedAbout(t *testing.T) {
	s := withClips(t, 2)
	s.failPublishing(100, faulty.Late)
	_, err := s.try(appending, batchOf(clipFields, clips(2, 4)...))
	requireError(t, err, engine.ErrUnknownOutcome, "version 2", "would have id")
	require.Equal(t, clips(0, 2), s.another().scan())

	s.Store.Land()
	require.Equal(t, clips(0, 4), s.another().scan())
	log, failed := s.Log(t.Context(), 0, 1)
	require.NoError(t, failed)
	require.ErrorContains(t, err, log[0].ID)
}

func TestARepeatAndALateCommitHaveOneEffect(t *testing.T) {
	s := withClips(t, 2)
	upload := s.stage(appending, batchOf(clipFields, clips(2, 4)...))
	s.failPublishing(100, faulty.Late)
	requireError(t, errOf(s.tryCommit(upload)), engine.ErrUnknownOutcome, "repeating the request is safe")

	other := s.another()
	other.beforePublishing(s.Store.Land)
	require.EqualValues(t, 2, other.commit(upload))
	require.EqualValues(t, 2, other.version())
	require.Equal(t, clips(0, 4), other.scan())
}

func TestAWriterThatSleptThroughCleanupIsNotFooledByAFreeSlot(t *testing.T) {
	s := withClips(t, 1)
	other := s.another()
	s.beforePublishing(func() {
		for id := 1; id < 5; id++ {
			other.appendClips(id, id+1)
		}
		other.gc(engine.GCOptions{Retain: keepNothing.Retain, RetainJobs: new(day)})
	})
	version := s.appendClips(5, 6)
	require.Greater(t, version, engine.Version(5))
	require.Contains(t, s.files(), "clips/_metadata/manifest-2.avro", "the stray manifest")

	for _, reader := range []*server{s, other, s.another()} {
		require.Equal(t, clips(0, 6), reader.scan())
		requireError(t, errOf(reader.Snapshot(t.Context(), engine.At{Version: 2})), engine.ErrNotFound, "expired")
	}
}

func TestAReaderThatSleptThroughCleanupFindsTheLatestVersion(t *testing.T) {
	s := withClips(t, 1)
	s.tag("first", 1)
	sleeper := s.another()
	require.Equal(t, clips(0, 1), sleeper.scan())
	for id := 1; id < 9; id++ {
		s.appendClips(id, id+1)
	}
	s.gc(keepNothing)
	require.Equal(t, clips(0, 9), sleeper.scan())
	require.Equal(t, clips(0, 9), s.another().scan())
}

func TestADamagedManifestIsNeverASmallerTable(t *testing.T) {
	s := withClips(t, 2)
	s.appendClips(2, 4)
	const name = "clips/_metadata/manifest-2.avro"
	whole := s.bytes(name)
	block := bytes.Index(whole, whole[len(whole)-16:]) + 16
	for damage, data := range map[string][]byte{
		"empty":             {},
		"cut before block":  whole[:block],
		"cut in the middle": whole[:len(whole)-40],
		"inflated count":    append(append(bytes.Clone(whole[:block]), 0xfe, 0xff, 0xff, 0xff, 0x0f), whole[block+1:]...),
		"another version":   s.bytes("clips/_metadata/manifest-1.avro"),
	} {
		t.Run(damage, func(t *testing.T) {
			s.replace(name, data)
			requireError(t, errOf(s.another().Latest(t.Context())), engine.ErrCorrupt, name)
			require.ErrorIs(t, errOf(s.another().try(appending, batchOf(clipFields, clips(4, 5)...))), engine.ErrCorrupt)
		})
	}
}

func TestAMissingManifestIsNotTheEndOfTheChain(t *testing.T) {
	const versions = 12
	s, noticed := withClips(t, 1), 0
	for id := 1; id < versions; id++ {
		s.appendClips(id, id+1)
	}
	for i := range 2 * (versions - 1) {
		name := fmt.Sprintf("clips/_metadata/manifest-%d.avro", 1+i/2)
		data := s.bytes(name)
		require.NoError(t, s.world.Store.Delete(t.Context(), name))
		s.world.Far = i%2 == 1
		// The search may step over the gap, but must not stop at it.
		if latest, err := s.another().Latest(t.Context()); err == nil {
			require.EqualValues(t, versions, latest.Version())
		} else {
			requireError(t, err, engine.ErrCorrupt, name+" is missing")
			noticed++
		}
		s.replace(name, data)
	}
	require.Positive(t, noticed)
}

func TestALoserRetriesWithoutWritingItsDataAgain(t *testing.T) {
	s := withClips(t, 1)
	other := s.another()
	s.beforePublishing(func() { other.appendClips(1, 2) })
	require.EqualValues(t, 3, s.appendClips(2, 3))
	require.Equal(t, clips(0, 3), s.scan())
	require.Empty(t, s.world.Unreferenced(t.Context()))
}

func TestWaitingCommitsShareAManifest(t *testing.T) {
	const writers = 48
	s := withClips(t, 1)
	servers := []*server{s, s.another()}
	var uploads []string
	for id := 1; id <= writers; id++ {
		uploads = append(uploads, s.stage(appending, batchOf(clipFields, clips(id, id+1)...)))
	}
	// No manifest is published until every commit has at least begun.
	var begun, done sync.WaitGroup
	begun.Add(writers)
	for _, server := range servers {
		server.Intercept(func(c faulty.Call) faulty.Fault {
			if c.Op == faulty.Get && strings.Contains(c.Name, "/uploads/") {
				begun.Done()
			} else if publishes(c) {
				begun.Wait()
			}
			return faulty.None
		})
	}
	errs := make([]error, writers)
	for i, upload := range uploads {
		done.Go(func() { _, errs[i] = servers[i%2].tryCommit(upload) })
	}
	done.Wait()
	require.Equal(t, make([]error, writers), errs)
	require.ElementsMatch(t, clips(0, writers+1), s.scan())
	require.Less(t, s.version(), engine.Version(writers))
}

func TestOnlyOneAttemptOfARepeatedTaskIsCommitted(t *testing.T) {
	s := withClips(t, 4)
	task := func(first int) []row { return []row{{first, 1}, {first + 1, 1}} }
	const fields = "_row_id int64; score int32"
	died, err := s.NewWriter(t.Context(), batchOf(fields).Schema(), from(1))
	require.NoError(t, err)
	require.NoError(t, died.Write(batchOf(fields, task(0)[0])))
	died.Abort()

	first, again := s.stage(from(1), batchOf(fields, task(0)...)), s.stage(from(1), batchOf(fields, task(0)...))
	requireError(t, errOf(s.tryCommit(first, again)), engine.ErrInvalid, `"score"`, "rows 0, 1", "one attempt")

	// Attempts that carry the task's ID count once.
	second, retried := s.stage(withID("task-2", from(1)), batchOf(fields, task(2)...)), s.stage(withID("task-2", from(1)), batchOf(fields, task(2)...))
	require.Equal(t, engine.Result{Version: 2, Rows: 4}, s.ok(s.tryCommit(first, second, retried)))
	require.Equal(t, engine.Result{Version: 2, Rows: 4}, s.ok(s.another().tryCommit(first, second, retried)))
	require.Empty(t, s.pending("score"))
	requireError(t, errOf(s.tryCommit(first, again)), engine.ErrConflict, "already committed in version 2")

	left, err := s.Uploads(t.Context())
	require.NoError(t, err)
	require.Len(t, left, 1)
	require.Equal(t, again, left[0].Upload)
}

func TestAnIDIsRememberedPastCleanup(t *testing.T) {
	s := withClips(t, 3)
	deletion := engine.Deletion{Filter: "id >= 2", ID: "prune"}
	first := s.ok(s.Delete(t.Context(), deletion))
	upload := s.stage(appending, batchOf(clipFields, clips(2, 4)...))
	s.commit(upload)
	s.compact(fully)
	s.gc(keepNothing)

	require.Equal(t, first, s.ok(s.another().Delete(t.Context(), deletion)))
	requireError(t, errOf(s.tryCommit(upload)), engine.ErrUnknownOutcome, "too old to tell")
	requireError(t, errOf(s.Drop(t.Context(), "prune")), engine.ErrInvalid, `"prune"`, "different request")
	require.Equal(t, clips(0, 4), s.scan())
}

// notDurable is a store on which manifests appear, but cannot be synced.
type notDurable struct{ store.Store }

func TestACommitThatMayNotBeDurableIsNotAcknowledged(t *testing.T) {
	s := withClips(t, 1)
	s.Store.Inner = notDurable{s.Store.Inner}
	require.ErrorIs(t, errOf(s.try(appending, batchOf(clipFields, clips(1, 2)...))), engine.ErrUnknownOutcome)
	require.Equal(t, clips(0, 2), s.another().scan())
}

func (s notDurable) Create(ctx context.Context, name string) (store.Writer, error) {
	w, err := s.Store.Create(ctx, name)
	if strings.Contains(name, "/manifest-") {
		w = unsynced{w}
	}
	return w, err
}

type unsynced struct{ store.Writer }

func (w unsynced) Commit() error { return errors.Join(w.Writer.Commit(), store.ErrNotDurable) }

func TestASmallCommitStaysSmallAfterManyOthers(t *testing.T) {
	const commits = 1200
	s := withClips(t, 1)
	s.write(by("model", from(1, "caption")), batchOf("_row_id int64; score int32", row{0, 1}))
	largest := 0
	for i := 1; i <= commits/2; i++ {
		largest = max(largest, s.count(faulty.Write, "", func() { s.appendClips(i, i+1) }))
		largest = max(largest, s.count(faulty.Write, "", func() { s.correct(i/2, fmt.Sprint("take ", i)) }))
	}
	require.Less(t, largest, 256<<10)
	require.Greater(t, s.world.Head(t.Context()).Writes.Len(), commits/2)
	rows, pending := s.scan(), s.pending("score")

	s.compact(fully)
	s.gc(keepNothing)
	head := s.world.Head(t.Context())
	for section, n := range map[string]int{"writes": head.Writes.Len(), "files": head.Files.Len(), "keys": head.Keys.Len(), "log": head.Log.Len()} {
		require.LessOrEqual(t, n, 5, section)
	}
	require.Equal(t, rows, s.another().scan())
	require.Equal(t, pending, s.another().pending("score"))
}
