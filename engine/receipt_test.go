package engine_test

import (
	"encoding/binary"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/store/faulty"
)

func named(id string) engine.WriteOptions { return engine.WriteOptions{Mode: engine.Append, ID: id} }

func datedID(at time.Time) string {
	id := uuid.Must(uuid.NewV7())
	copy(id[:6], binary.BigEndian.AppendUint64(nil, uint64(at.UnixMilli()))[2:])
	return "retry-" + id.String()
}

func TestAppendsWithIDsShareFilesAndHaveOneEffectEach(t *testing.T) {
	remotely(t, func(s *server) {
		const writers = 40
		s.create(1)
		results := make([]engine.Result, 2*writers)
		send := func(on *server, i int) engine.Result {
			return on.ok(on.try(named(fmt.Sprint("job-", i)), batchOf(clipFields, clips(10*i+1, 10*i+2+i%3)...)))
		}
		var running sync.WaitGroup
		for i := range writers {
			running.Go(func() { results[i] = send(s, i) })
		}
		running.Wait()
		files, err := s.world.Store.List(t.Context(), "clips/_data")
		require.NoError(t, err)
		require.Less(t, len(files), 5)

		// Repeats, on another server, travel with each other and with new appends.
		other, rows := s.distant(), int64(1)
		for i := range 2 * len(results) {
			running.Go(func() {
				if result := send(other, i/2); i/2 < writers {
					require.Equal(t, results[i/2], result)
				}
			})
			rows += int64(i % 2 * (1 + i/2%3))
		}
		running.Wait()
		require.Equal(t, rows, s.at(0).Rows())
		requireError(t, errOf(s.try(named("job-1"), batchOf(clipFields, clips(-9, -8)...))), engine.ErrInvalid, "a different request")
	})
}

func TestCleanupForgetsOnlyDatedIDs(t *testing.T) {
	s := withClips(t, 1)
	dated := datedID(s.world.Clock.Now())
	repeat := func(id string, key int) (engine.Result, error) {
		return s.another().try(named(id), batchOf(clipFields, clips(key, key+1)...))
	}
	first, plain := s.ok(repeat(dated, 1)), s.ok(repeat("plain", 2))
	for key := 3; key < 60; key++ {
		s.ok(repeat(datedID(s.world.Clock.Now()), key))
	}
	s.gc(keepNothing)
	require.Equal(t, first, s.ok(repeat(dated, 1)), "the client's clock may be behind")

	s.world.Clock.Advance(2 * day)
	s.correct(0, "later")
	s.gc(keepNothing)
	require.Less(t, s.world.Head(t.Context()).Log.Len(), 6)
	requireError(t, errOf(repeat(dated, 1)), engine.ErrUnknownOutcome, "too old to tell")
	require.Equal(t, plain, s.ok(repeat("plain", 2)))
}

func TestANewDatedIDReadsNoneOfTheLog(t *testing.T) {
	s := withClips(t, 100)
	for i := range 60 {
		s.ok(s.Tag(t.Context(), fmt.Sprint("t", i), engine.At{}, engine.TagOptions{ID: datedID(s.world.Clock.Now())}))
	}
	read := func(id string) int {
		fresh := s.another()
		return fresh.count(faulty.Read, "/parts/", func() { fresh.ok(fresh.Delete(t.Context(), engine.Deletion{Rows: []int64{1}, ID: id})) })
	}
	require.Zero(t, read(datedID(s.world.Clock.Now())))
	require.Positive(t, read("plain"))
}

func TestAStagedRepeatWithAForgottenIDIsNotDoubled(t *testing.T) {
	s := newServer(t)
	o, rows := named(datedID(s.world.Clock.Now())), batchOf("n int64", row{1})
	s.commit(s.stage(o, rows))
	s.world.Clock.Advance(3 * day)
	s.write(appending, rows)
	s.gc(engine.GCOptions{Retain: new(time.Duration(0)), RetainJobs: new(time.Hour)})
	requireError(t, errOf(s.tryCommit(s.stage(o, rows))), engine.ErrUnknownOutcome, "too old to tell")
	require.EqualValues(t, 2, s.at(0).Rows())
}
