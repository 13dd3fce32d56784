package engine_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type row = enginetest.Row

var batchOf = enginetest.BatchOf

const day = 24 * time.Hour

// A server is one process's view of a table. Its lower-case methods stop the
// test on an error.
type server struct {
	*enginetest.Server
	t     *testing.T
	world *enginetest.World
}

func newServer(t *testing.T) *server { return newServerWith(t, engine.Options{}) }

func newServerWith(t *testing.T, o engine.Options) *server {
	world := new(enginetest.World)
	return &server{world.NewServer(o), t, world}
}

// another starts a second server on the same store, with nothing cached.
func (s *server) another() *server { return &server{s.world.NewServer(engine.Options{}), s.t, s.world} }

const clipFields = "id int64; caption string"

// clips returns rows with the IDs [start, end) as keys.
func clips(start, end int) []row {
	var rows []row
	for id := start; id < end; id++ {
		rows = append(rows, row{id, fmt.Sprint("clip ", id)})
	}
	return rows
}

// withClips returns a server whose table has, in version 1, n clips whose keys
// equal their row IDs.
func withClips(t *testing.T, n int) *server {
	s := newServer(t)
	s.create(n)
	return s
}

func (s *server) create(n int) {
	s.t.Helper()
	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}}, batchOf(clipFields, clips(0, n)...))
}

var (
	appending = engine.WriteOptions{Mode: engine.Append}
	upserting = engine.WriteOptions{Mode: engine.Upsert}
	blindly   = engine.WriteOptions{Mode: engine.Backfill, Blind: true}
)

// from returns the options of a backfill that read some inputs at a version.
func from(v engine.Version, inputs ...string) engine.WriteOptions {
	return engine.WriteOptions{Mode: engine.Backfill, ReadVersion: v, Lineage: engine.Lineage{Inputs: inputs}}
}

func by(producer string, o engine.WriteOptions) engine.WriteOptions {
	o.Producer = producer
	return o
}

func (s *server) ok(r engine.Result, err error) engine.Result {
	s.t.Helper()
	require.NoError(s.t, err)
	return r
}

func (s *server) try(o engine.WriteOptions, batches ...arrow.RecordBatch) (engine.Result, error) {
	return s.Write(s.t.Context(), enginetest.Stream(batches...), o)
}

func (s *server) write(o engine.WriteOptions, batches ...arrow.RecordBatch) engine.Version {
	s.t.Helper()
	return s.ok(s.try(o, batches...)).Version
}

func (s *server) appendClips(start, end int) engine.Version {
	s.t.Helper()
	return s.write(appending, batchOf(clipFields, clips(start, end)...))
}

// correct sets one caption.
func (s *server) correct(id int, caption string) engine.Version {
	s.t.Helper()
	return s.write(blindly, batchOf("_row_id int64; caption string", row{id, caption}))
}

func (s *server) stage(o engine.WriteOptions, batches ...arrow.RecordBatch) string {
	s.t.Helper()
	id, err := enginetest.Stage(s.t.Context(), s.Table, o, batches...)
	require.NoError(s.t, err)
	return id
}

func (s *server) tryCommit(uploads ...string) (engine.Result, error) {
	return s.Commit(s.t.Context(), uploads, engine.CommitOptions{})
}

func (s *server) commit(uploads ...string) engine.Version {
	s.t.Helper()
	return s.ok(s.tryCommit(uploads...)).Version
}

func (s *server) delete(rows ...int64) engine.Result {
	s.t.Helper()
	return s.ok(s.Delete(s.t.Context(), engine.Deletion{Rows: rows}))
}

func (s *server) alter(a engine.Alteration) engine.Version {
	s.t.Helper()
	return s.ok(s.Alter(s.t.Context(), a)).Version
}

func (s *server) tag(name string, v engine.Version) {
	s.t.Helper()
	s.ok(s.Tag(s.t.Context(), name, engine.At{Version: v}, engine.TagOptions{}))
}

func (s *server) restore(v engine.Version) {
	s.t.Helper()
	s.ok(s.Restore(s.t.Context(), engine.At{Version: v}, ""))
}

func (s *server) compact(o engine.CompactOptions) engine.CompactReport {
	s.t.Helper()
	report, err := s.Compact(s.t.Context(), o)
	require.NoError(s.t, err)
	return report
}

var fully = engine.CompactOptions{Full: true}

func (s *server) gc(o engine.GCOptions) engine.GCReport {
	s.t.Helper()
	report, err := s.GC(s.t.Context(), o)
	require.NoError(s.t, err)
	return report
}

var keepNothing = engine.GCOptions{Retain: new(time.Duration(0))}

// at returns a version, or for zero the latest.
func (s *server) at(v engine.Version) *engine.Snapshot {
	s.t.Helper()
	snapshot, err := s.Snapshot(s.t.Context(), engine.At{Version: v})
	require.NoError(s.t, err)
	return snapshot
}

func (s *server) version() engine.Version { return s.at(0).Version() }

func (s *server) readAt(v engine.Version, q engine.Query) []row {
	s.t.Helper()
	rows, err := enginetest.Read(s.t.Context(), s.at(v), q)
	require.NoError(s.t, err)
	return rows
}

func (s *server) read(q engine.Query) []row {
	s.t.Helper()
	return s.readAt(0, q)
}

func (s *server) scan(columns ...string) []row {
	s.t.Helper()
	return s.read(engine.Query{Columns: columns})
}

// ids returns the IDs of a query's rows.
func (s *server) ids(q engine.Query) []int {
	s.t.Helper()
	q.Columns = []string{"_row_id"}
	ids := []int{}
	for _, r := range s.read(q) {
		ids = append(ids, r[0].(int))
	}
	return ids
}

func (s *server) pending(column string) []int {
	s.t.Helper()
	return s.ids(engine.Query{Pending: &engine.Pending{Column: column}})
}

func (s *server) describe() *engine.Description {
	s.t.Helper()
	d, err := s.at(0).Describe(s.t.Context())
	require.NoError(s.t, err)
	return d
}

func (s *server) verify() []string {
	s.t.Helper()
	report, err := s.Verify(s.t.Context())
	require.NoError(s.t, err)
	return report.Problems
}

func (s *server) files() map[string]int64 { return enginetest.Files(&s.world.Store, ".") }

func (s *server) bytes(name string) []byte {
	s.t.Helper()
	data, err := s.world.Store.Get(s.t.Context(), name)
	require.NoError(s.t, err)
	return data
}

// replace changes an object behind the engine's back.
func (s *server) replace(name string, data []byte) {
	s.t.Helper()
	require.NoError(s.t, s.world.Store.Delete(s.t.Context(), name))
	require.NoError(s.t, store.Put(s.t.Context(), &s.world.Store, name, data))
}

// count returns the bytes of the calls of one kind, on objects whose names have
// some text in them, that do makes.
func (s *server) count(op faulty.Op, text string, do func()) int {
	var bytes atomic.Int64
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if c.Op == op && strings.Contains(c.Name, text) {
			bytes.Add(int64(c.Bytes))
		}
		return faulty.None
	})
	defer s.Intercept(nil)
	do()
	return int(bytes.Load())
}

func publishes(c faulty.Call) bool {
	return c.Op == faulty.Commit && strings.Contains(c.Name, "/manifest-")
}

// beforePublishing runs meanwhile when the server is next about to publish a
// manifest, so that it loses the race. It must make its calls on another server.
func (s *server) beforePublishing(meanwhile func()) {
	once := sync.OnceFunc(func() {
		// On a goroutine of its own, a failed assertion does not end the commit's.
		var done sync.WaitGroup
		done.Go(meanwhile)
		done.Wait()
	})
	s.Intercept(func(c faulty.Call) faulty.Fault {
		if publishes(c) {
			once()
		}
		return faulty.None
	})
}

func keysOf(ids ...any) []arrow.Array {
	return []arrow.Array{enginetest.Array(arrow.PrimitiveTypes.Int64, ids...)}
}

// requireError checks an error's kind, and that its message has each of the texts.
func requireError(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	for _, text := range texts {
		require.ErrorContains(t, err, text)
	}
}

func errOf[T any](_ T, err error) error { return err }
