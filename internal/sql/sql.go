// Package sql runs SQL statements on an engine's tables. A plain SELECT of one table
// is an engine query. Any other runs in DuckDB, fed from snapshots, and a statement
// that writes is such a query and one of the engine's edits.
//
// It keeps nothing between calls, so any server can run any part of a statement.
package sql

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
)

// The defaults of [Options].
const (
	DefaultMemoryBytes = 1 << 30
	DefaultTimeout     = 10 * time.Minute
)

// Options limit what runs in DuckDB. The zero value of each is its default.
type Options struct {
	// MemoryBytes is for all queries together.
	MemoryBytes int64
	// ProcessBytes, if set, is all that the process should hold. Past it, queries fail
	// to get the memory for values, which MemoryBytes does not count.
	ProcessBytes int64
	// Timeout is for each, up to its last row.
	Timeout time.Duration
}

// A Service is safe for concurrent use.
type Service struct {
	db        *engine.DB
	duck      *duck.DB
	timeout   time.Duration
	described *cache.Keyed
}

// New returns a service, which the caller must Close.
func New(db *engine.DB, o Options) *Service {
	limits := duck.Options{MemoryBytes: cmp.Or(o.MemoryBytes, DefaultMemoryBytes), ProcessBytes: o.ProcessBytes, Threads: runtime.GOMAXPROCS(0)}
	return &Service{db, duck.New(limits), cmp.Or(o.Timeout, DefaultTimeout), cache.NewKeyed(8 << 20)}
}

// Close frees DuckDB.
func (s *Service) Close() { s.duck.Close() }

// A View says which state of the tables a statement sees. Planning a statement pins
// it, so that the statement gives the same rows wherever and whenever it then runs.
type View struct {
	Transaction string `json:"transaction,omitzero"`
	// Steps is how many of the transaction's changes are seen, if not all.
	Steps *int `json:"steps,omitzero"`
	// Pins go by the name that the statement uses.
	Pins map[string]Pin `json:"pins,omitzero"`
}

// A Pin is a version of a table.
type Pin struct {
	Table   string         `json:"table"`
	UUID    string         `json:"uuid"`
	Version engine.Version `json:"version"`
}

// A Session runs one statement for one caller.
type Session struct {
	*Service
	caller      *auth.Principal
	transaction *engine.Transaction // nil for autocommit

	mu     sync.Mutex // DuckDB's threads open tables too
	view   View
	opened map[string]*table
}

// Session returns a session, which needs no closing.
func (s *Service) Session(ctx context.Context, caller *auth.Principal, view View) (_ *Session, err error) {
	session := &Session{Service: s, caller: caller, view: view, opened: map[string]*table{}}
	if view.Transaction == "" {
		return session, nil
	}
	steps := -1
	if view.Steps != nil {
		steps = *view.Steps
	}
	if session.transaction, err = s.db.Resume(ctx, view.Transaction, caller.Name, steps); err != nil {
		return nil, err
	}
	session.view.Steps = new(session.transaction.Steps())
	return session, nil
}

// View returns what the session has seen so far.
func (s *Session) View() View {
	view := s.view
	view.Pins = map[string]Pin{}
	for name, t := range s.opened {
		view.Pins[name] = Pin{t.name, t.UUID(), t.Version()}
	}
	return view
}

// End commits or rolls back the session's transaction.
func (s *Session) End(ctx context.Context, commit bool) (engine.Result, error) {
	if s.transaction == nil {
		return engine.Result{}, errs.Invalid("there is no transaction to end")
	} else if !commit {
		return engine.Result{}, s.transaction.Rollback(ctx)
	}
	if name := s.transaction.Changes(); name != "" {
		if err := s.caller.Check(auth.Write, name); err != nil {
			return engine.Result{}, err
		}
	}
	return s.transaction.Commit(ctx)
}

// Writes reports whether a statement is for [Session.Write] and not [Session.Plan].
func Writes(st *statement.Statement) bool {
	switch st.Body.(type) {
	case *statement.Query, *statement.ShowTables:
		return false
	}
	return true
}

// A Plan is a query that has read nothing yet.
type Plan struct {
	// Scan is set if the rows are those of an engine query.
	Scan *Scan
	// Describe returns the schema that Read will give.
	Describe func(context.Context) (*arrow.Schema, error)
	// Read starts the query. The caller must Release the reader.
	Read func(context.Context) (array.RecordReader, error)
}

// Plan routes a query. Its parameters are one row that [Arrange] has returned, which
// must outlive the plan. Without them it can only be described.
func (s *Session) Plan(ctx context.Context, st *statement.Statement, parameters arrow.RecordBatch) (*Plan, error) {
	q, ok := st.Body.(*statement.Query)
	if !ok {
		return s.showTables(ctx)
	}
	if q.Plain != nil {
		if plan, err := s.direct(ctx, q.Plain, parameters, st.Explain); plan != nil || err != nil {
			return plan, err
		}
	}
	query := s.part(ctx, st, q.Fragment, parameters)
	query.Explain = st.Explain
	return &Plan{Describe: query.describe, Read: query.read}, nil
}

// fixed returns a plan of rows that are known.
func fixed(schema *arrow.Schema, compute func(context.Context, *array.RecordBuilder) error) *Plan {
	return &Plan{
		Describe: func(context.Context) (*arrow.Schema, error) { return schema, nil },
		Read: func(ctx context.Context) (array.RecordReader, error) {
			return Build(schema, func(b *array.RecordBuilder) error { return compute(ctx, b) })
		},
	}
}

func missing(err error) bool { return errors.Is(err, engine.ErrNotFound) }
