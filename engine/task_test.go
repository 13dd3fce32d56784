package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/store/faulty"
)

func TestCompactionSplitsIntoTasksForAnyServer(t *testing.T) {
	small := engine.Options{FileRows: 100}
	s := newServerWith(t, small)
	s.create(10)
	for id := 10; id < 600; id += 10 {
		s.appendClips(id, id+10)
	}
	s.write(blindly, batchOf("_row_id int64; caption string", row{5, "first"}, row{595, "last"}))
	plan := s.compact(engine.CompactOptions{Split: 4, Full: true})
	require.Len(t, plan.Tasks, 4)
	require.Equal(t, plan.Version, s.version())

	s.correct(300, "meanwhile")
	s.delete(301)
	want, written := s.scan(), 0
	for _, task := range slices.Backward(plan.Tasks) {
		worker, o := &server{s.world.NewServer(small), t, s.world}, engine.CompactOptions{Task: &task, Full: true, ID: fmt.Sprint(task)}
		report := worker.compact(o)
		written += report.FilesWritten
		require.Zero(t, s.count(faulty.Write, "", func() { require.Equal(t, report.Version, s.compact(o).Version) }))
		require.Equal(t, want, s.scan())
	}
	require.InDelta(t, 6, written, 1)
	require.LessOrEqual(t, s.compact(engine.CompactOptions{}).FilesWritten, 2)
	require.Equal(t, want, s.scan())
	require.Empty(t, s.compact(engine.CompactOptions{Split: 4}).Tasks)
	requireError(t, errOf(s.Compact(t.Context(), engine.CompactOptions{Task: new(engine.CompactTask)})), engine.ErrInvalid, "index")
}

func TestCompactionDoesNotChaseOtherWriters(t *testing.T) {
	s := withClips(t, 10)
	s.appendClips(10, 20)
	other, next := s.another(), 20
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if c.Op == faulty.Create && strings.Contains(c.Name, "/_data/") {
			other.appendClips(next, next+1)
			next++
		}
		return faulty.None
	})
	require.Equal(t, 1, s.compact(engine.CompactOptions{}).FilesWritten)
	require.Equal(t, clips(0, 21), other.scan())
}
