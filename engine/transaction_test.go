package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

func (s *server) resume(id string) *engine.Transaction {
	s.t.Helper()
	x, err := s.DB.Resume(s.t.Context(), id, "owner", -1)
	require.NoError(s.t, err)
	return x
}

// within returns the table as a transaction now sees it.
func (s *server) within(id string) engine.Editor {
	s.t.Helper()
	editor, err := s.resume(id).Table(enginetest.Name)
	require.NoError(s.t, err)
	return editor
}

func (s *server) put(to engine.Editor, o engine.WriteOptions, batch arrow.RecordBatch) (engine.Result, error) {
	if snapshot, err := to.Snapshot(s.t.Context(), engine.At{}); err == nil && o.Mode == engine.Backfill {
		o.ReadVersion = snapshot.Version()
	}
	w, err := to.NewWriter(s.t.Context(), batch.Schema(), o)
	if err != nil {
		return engine.Result{}, err
	} else if err := w.Write(batch); err != nil {
		return engine.Result{}, err
	}
	return w.Commit(engine.CommitOptions{})
}

func (s *server) rowsOf(from engine.Editor) any {
	snapshot, err := from.Snapshot(s.t.Context(), engine.At{})
	if err != nil {
		return "no table"
	}
	columns := []string{"_row_id"}
	for _, field := range snapshot.Schema().Fields() {
		columns = append(columns, field.Name)
	}
	rows, err := enginetest.Read(s.t.Context(), snapshot, engine.Query{Columns: columns})
	require.NoError(s.t, err)
	return fmt.Sprint(columns, rows)
}

var backfilling = engine.WriteOptions{Mode: engine.Backfill}

// A transaction must do what the same changes do one by one, whichever servers take part.
func TestTransactionIsItsChangesInOrder(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		ctx, plain, s := t.Context(), withClips(t, 6), withClips(t, 6)
		servers, id, before := []*server{s, s.another()}, s.DB.Begin(), s.rowsOf(s.Table)
		for step := range rapid.IntRange(1, 10).Draw(r, "steps") {
			key, column, text := rapid.IntRange(0, 9).Draw(r, "key"), rapid.SampledFrom([]string{"caption", "a", "b"}).Draw(r, "column"), fmt.Sprint("step ", step)
			cell := batchOf("id int64; "+column+" string", row{key, text})
			kind := rapid.SampledFrom(strings.Fields("append append backfill backfill upsert delete delete add drop rename replace destroy")).Draw(r, "kind")
			change := func(on *server, e engine.Editor) (engine.Result, error) {
				switch kind {
				case "append":
					return on.put(e, engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}}, cell)
				case "backfill":
					return on.put(e, backfilling, cell)
				case "upsert":
					return on.put(e, upserting, cell)
				case "replace":
					return on.put(e, engine.WriteOptions{Mode: engine.Overwrite, ReplaceSchema: true, PrimaryKey: []string{"id"}}, cell)
				case "delete":
					return e.Delete(ctx, engine.Deletion{Filter: fmt.Sprintf("id %% 5 = %d", key%5)})
				case "add":
					return e.Alter(ctx, engine.Alteration{Add: enginetest.Fields(column + " string")})
				case "drop":
					return e.Alter(ctx, engine.Alteration{Drop: []string{column}})
				case "rename":
					return e.Alter(ctx, engine.Alteration{Rename: map[string]string{column: "b"}})
				}
				return e.Drop(ctx, "")
			}
			on := servers[key%2]
			want, wantErr := change(plain, plain.Table)
			got, err := change(on, on.within(id))
			require.Equal(r, wantErr == nil, err == nil, "%v, %v", wantErr, err)
			require.Equal(r, want.Rows, got.Rows)
			require.Equal(r, plain.rowsOf(plain.Table), s.rowsOf(s.within(id)))
		}
		require.Equal(r, before, s.rowsOf(s.Table))
		if rapid.Bool().Draw(r, "tag meanwhile") {
			s.tag("meanwhile", 1)
		}
		last := s.version()
		first := s.ok(s.another().resume(id).Commit(ctx))
		require.Equal(r, first, s.ok(s.resume(id).Commit(ctx)))
		require.Contains(r, []engine.Version{0, last + 1}, first.Version)
		require.Equal(r, plain.rowsOf(plain.Table), s.rowsOf(s.another().Table))
		s.gc(engine.GCOptions{Retain: new(time.Duration), RetainJobs: new(time.Duration)})
		require.Equal(r, plain.rowsOf(plain.Table), s.rowsOf(s.another().Table))
	})
}

func TestTransactionConflicts(t *testing.T) {
	fix := func(id int, caption string) arrow.RecordBatch { return batchOf(clipFields, row{id, caption}) }
	for cause, c := range map[string]struct {
		ours   func(s *server, id string)
		theirs func(s *server)
	}{
		"changes rows that it added": {
			func(s *server, id string) {
				s.ok(s.put(s.within(id), appending, fix(7, "new")))
				s.ok(s.within(id).Delete(s.t.Context(), engine.Deletion{Filter: "id = 7"}))
			},
			func(s *server) { s.appendClips(8, 9) },
		},
		"writes columns that it added": {
			func(s *server, id string) {
				s.ok(s.put(s.within(id), backfilling, batchOf("id int64; a string", row{0, "x"})))
				s.ok(s.put(s.within(id), backfilling, batchOf("id int64; a string", row{1, "x"})))
			},
			func(s *server) { s.alter(engine.Alteration{Add: enginetest.Fields("b string")}) },
		},
		`someone else wrote ["caption"]`: {
			func(s *server, id string) {
				s.ok(s.put(s.within(id), backfilling, fix(0, "x")))
				s.ok(s.put(s.within(id), backfilling, fix(1, "x")))
			},
			func(s *server) { s.correct(1, "theirs") },
		},
		"changes rows after an upsert": {
			func(s *server, id string) {
				s.ok(s.put(s.within(id), upserting, fix(1, "upserted")))
				s.ok(s.put(s.within(id), backfilling, fix(1, "and updated")))
			},
			func(s *server) { s.delete(1) },
		},
		"chosen for deletion": {
			func(s *server, id string) {
				s.ok(s.within(id).Delete(s.t.Context(), engine.Deletion{Filter: "caption = 'clip 1'"}))
			},
			func(s *server) { s.correct(1, "keep it") },
		},
		"changed the columns": {
			func(s *server, id string) {
				s.ok(s.within(id).Alter(s.t.Context(), engine.Alteration{Drop: []string{"caption"}}))
			},
			func(s *server) {
				s.alter(engine.Alteration{Rename: map[string]string{"caption": "old"}, Add: enginetest.Fields("caption string")})
			},
		},
		"changes that were not seen": {
			func(s *server, id string) { s.ok(s.within(id).Drop(s.t.Context(), "")) },
			func(s *server) { s.correct(1, "theirs") },
		},
		"already in the table": {
			func(s *server, id string) {
				s.ok(s.put(s.within(id), appending, fix(7, "new")))
				s.ok(s.put(s.within(id), appending, fix(8, "new")))
			},
			func(s *server) { s.appendClips(8, 9) },
		},
		"was restored": {
			func(s *server, id string) { s.ok(s.put(s.within(id), appending, fix(7, "new"))) },
			func(s *server) { s.delete(0); s.restore(1) },
		},
		"cleanup has discarded": {
			func(s *server, id string) { s.ok(s.put(s.within(id), appending, fix(7, "new"))) },
			func(s *server) {
				s.world.Clock.Advance(time.Hour)
				s.gc(engine.GCOptions{Retain: new(time.Duration), RetainJobs: new(time.Duration)})
			},
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := withClips(t, 3)
			id := s.DB.Begin()
			c.ours(s, id)
			c.theirs(s)
			before := s.rowsOf(s.Table)
			require.ErrorContains(t, errOf(s.resume(id).Commit(t.Context())), cause)
			require.Equal(t, before, s.rowsOf(s.Table))
		})
	}
}

func TestTransactionEnds(t *testing.T) {
	s, ctx := withClips(t, 3), t.Context()
	begin := func(key int) string {
		id := s.DB.Begin()
		s.ok(s.put(s.within(id), appending, batchOf(clipFields, clips(key, key+1)...)))
		return id
	}
	undone, done, forgotten, raced := begin(3), begin(4), begin(5), begin(6)
	require.NoError(t, s.resume(undone).Rollback(ctx))
	require.ErrorContains(t, errOf(s.another().resume(undone).Commit(ctx)), "rolled back")
	s.ok(s.resume(done).Commit(ctx))
	require.ErrorContains(t, s.resume(done).Rollback(ctx), "was committed")
	require.ErrorContains(t, errOf(s.resume(done).Table(enginetest.Name)), "has ended")
	for _, on := range []*server{s, s.another()} {
		requireError(t, errOf(on.DB.Resume(ctx, forgotten, "stranger", -1)), engine.ErrNotFound, "someone else's")
	}

	late := s.within(raced)
	s.ok(s.another().resume(raced).Commit(ctx))
	requireError(t, errOf(late.Delete(ctx, engine.Deletion{Filter: "true"})), engine.ErrConflict, "at the same time")

	// Once its steps are gone, it must not pass for a transaction that changed nothing.
	s.world.Clock.Advance(9 * 24 * time.Hour)
	s.ok(s.resume(begin(7)).Commit(ctx))
	require.Len(t, enginetest.Files(&s.world.Store, ".transactions"), 2)
	requireError(t, errOf(s.another().resume(forgotten).Commit(ctx)), engine.ErrConflict, "over 7 days ago")
	require.Equal(t, []row{{0}, {1}, {2}, {4}, {6}, {7}}, s.scan("id"))
}

func TestTransactionSurvivesLostReplies(t *testing.T) {
	s := withClips(t, 1)
	id := s.DB.Begin()
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if c.Op == faulty.Commit && strings.HasPrefix(c.Name, ".transactions/") {
			return faulty.After
		}
		return faulty.None
	})
	s.ok(s.put(s.within(id), appending, batchOf(clipFields, clips(1, 2)...)))
	s.ok(s.resume(id).Commit(t.Context()))
	require.Equal(t, clips(0, 2), s.scan())
}

func TestWhatWasReadMustStillHold(t *testing.T) {
	s, ctx := withClips(t, 3), t.Context()
	read := s.at(0)
	s.correct(1, "keep it")
	chosen := engine.Deletion{Set: roaring64.BitmapOf(0, 1), Read: read, Tested: []string{"caption"}}
	requireError(t, errOf(s.Delete(ctx, chosen)), engine.ErrConflict, "chosen for deletion")
	w, err := enginetest.Begin(ctx, s.Table, engine.WriteOptions{Mode: engine.Overwrite}, batchOf(clipFields, clips(0, 1)...))
	require.NoError(t, err)
	requireError(t, errOf(w.Commit(engine.CommitOptions{Unchanged: read, Discard: true})), engine.ErrConflict, "not seen")
	chosen.Tested = []string{"id"}
	require.EqualValues(t, 2, s.ok(s.Delete(ctx, chosen)).Rows)
}
