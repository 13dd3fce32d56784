package duck

// #include "api.h"
import "C"

import (
	"context"
	"strings"
	"sync"
	"unsafe"

	"example.com/grebe/internal/errs"
)

// A session is one query's connection.
type session struct {
	*api
	db        *DB
	ctx       context.Context
	query     Query
	factory   C.factory
	verdict   verdict
	rewritten bool     // its text is not the caller's
	dry       bool     // its tables read as empty
	cleanup   []func() // to run last to first

	// mu guards what follows, which DuckDB's threads and cancellation touch too.
	mu         sync.Mutex
	connection C.connection
	cause      error // the first from a table, which DuckDB passes on only as text
}

func (db *DB) begin(ctx context.Context, q Query) (*session, error) {
	connection, err := db.connect()
	if err != nil {
		return nil, err
	}
	s := &session{api: newAPI(), db: db, query: q, connection: connection}
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithCancel(ctx)
	stop := context.AfterFunc(ctx, s.interrupt)
	s.later(func() { stop(); cancel() })
	var factory C.factory
	s.do(C.duckdb_v2_connection_get_factory(connection, &factory, s.why))
	s.factory = factory
	return s, nil
}

func (s *session) later(f func()) { s.cleanup = append(s.cleanup, f) }

func (s *session) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	C.duckdb_v2_connection_interrupt(s.connection, nil)
}

// fail notes a table's error.
func (s *session) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.cause = err
	}
	return err
}

// check returns what has gone wrong so far, by its first cause.
func (s *session) check() error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil && s.cause != nil {
		return s.cause
	}
	return s.err
}

func (s *session) close() {
	for len(s.cleanup) > 0 {
		last := len(s.cleanup) - 1
		s.cleanup[last]()
		s.cleanup = s.cleanup[:last]
	}
	s.mu.Lock()
	connection := s.connection
	s.connection = nil
	s.mu.Unlock()
	C.duckdb_v2_connection_destroy(&connection)
	s.db.notice(s.end())
}

// parse returns the first statement of a text.
func (s *session) parse(text string) (first C.statement) {
	if s.err == nil && strings.Contains(text, "\x00") {
		s.err = errs.Invalid("the statement has a NUL character: pass such text as a parameter")
	}
	if s.err != nil {
		return nil
	}
	var all C.statements
	defer C.duckdb_v2_statement_iterator_destroy(&all)
	s.do(C.duckdb_v2_parse_sql(s.connection, s.str(text+"\x00").ptr, false, &all, s.why))
	s.do(C.duckdb_v2_statement_iterator_next(all, &first, s.why))
	s.later(func() { C.duckdb_v2_sql_statement_destroy(&first) })
	return first
}

// row runs a query of our own, and returns the first values of its one row.
func (s *session) row(text string, parameters []C.value, columns int) []C.value {
	var result C.result
	var chunk C.chunk
	defer C.duckdb_v2_result_destroy(&result)
	defer C.duckdb_v2_data_chunk_destroy(&chunk)
	s.do(C.duckdb_v2_statement_execute(s.connection, s.parse(text), nil, unsafe.SliceData(parameters), C.idx(len(parameters)), &result, s.why))
	s.do(C.duckdb_v2_result_fetch_chunk(result, &chunk, s.why))
	values := make([]C.value, columns)
	for i := range values {
		var vector C.vector
		s.do(C.duckdb_v2_data_chunk_get_vector(chunk, C.idx(i), &vector, s.why))
		s.do(C.duckdb_v2_vector_get_value(vector, 0, s.newValue(&values[i]), s.why))
	}
	return values
}

// newValue has the value that will be put in a slot destroyed with the session.
func (s *session) newValue(slot *C.value) *C.value {
	s.later(func() { C.duckdb_v2_value_destroy(slot) })
	return slot
}

// apply calls one of DuckDB's functions from text to text.
func (s *session) apply(call, argument string) string {
	in := make([]C.value, 1)
	s.do(C.duckdb_v2_value_create_varchar(s.factory, s.str(argument), s.newValue(&in[0]), s.why))
	var out C.str
	s.do(C.duckdb_v2_value_get_varchar(s.row("SELECT "+call+"::VARCHAR", in, 1)[0], &out, s.why))
	return goString(out)
}
