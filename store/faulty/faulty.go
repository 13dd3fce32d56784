// Package faulty wraps a store so that tests can watch its calls and fail them.
package faulty

import (
	"context"
	"errors"
	"sync"

	"example.com/grebe/store"
)

// ErrInjected is the error of every failed call.
var ErrInjected = errors.New("injected store fault")

// An Op names a kind of call.
type Op string

// The calls that a Store reports.
const (
	Get     Op = "get"
	Exists  Op = "exists"
	Read    Op = "read"
	Create  Op = "create"
	Write   Op = "write"
	Commit  Op = "commit"
	List    Op = "list"
	Delete  Op = "delete"
	Replace Op = "replace"
	Adopt   Op = "adopt"
)

// A Call is one call to the store or to one of its writers.
type Call struct {
	Op     Op
	Name   string
	Ranges int // for Read
	Bytes  int // for Read and Write
}

// A Fault is what happens to a call.
type Fault int

// The faults.
const (
	None   Fault = iota
	Before       // the call fails and has no effect
	After        // the call has its effect, then fails: a lost reply
	Late         // the call fails, and has its effect at the next Land
)

// A Store asks Decide about each call before passing it on. Decide runs on the
// caller's goroutine, so it can also pause the call or count it.
type Store struct {
	Inner  store.Store
	Decide func(Call) Fault
	// Far makes the store call itself remote, whatever Inner is.
	Far bool

	mu   sync.Mutex
	late []func() error
}

// Land lets the calls that failed as Late take effect.
func (s *Store) Land() {
	s.mu.Lock()
	late := s.late
	s.late = nil
	s.mu.Unlock()
	for _, effect := range late {
		_ = effect() // Nobody is left to hear the result.
	}
}

func (s *Store) do(call Call, effect func() error) (Fault, error) {
	fault := s.Decide(call)
	switch {
	case fault == None:
		return fault, effect()
	case fault == After:
		_ = effect() // The result is what gets lost.
	case fault == Late && (call.Op == Commit || call.Op == Delete || call.Op == Replace):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.late = append(s.late, effect)
	}
	return fault, ErrInjected
}

func query[T any](s *Store, call Call, effect func() (T, error)) (T, error) {
	if s.Decide(call) != None {
		var zero T
		return zero, ErrInjected
	}
	return effect()
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, name string) ([]byte, error) {
	return query(s, Call{Op: Get, Name: name}, func() ([]byte, error) { return s.Inner.Get(ctx, name) })
}

// Exists implements [store.Store].
func (s *Store) Exists(ctx context.Context, name string) (bool, error) {
	return query(s, Call{Op: Exists, Name: name}, func() (bool, error) { return s.Inner.Exists(ctx, name) })
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, name string, ranges []store.Range) error {
	call := Call{Op: Read, Name: name, Ranges: len(ranges)}
	for _, r := range ranges {
		call.Bytes += len(r.Buf)
	}
	_, err := s.do(call, func() error { return s.Inner.Read(ctx, name, ranges) })
	return err
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, name string) (store.Writer, error) {
	return query(s, Call{Op: Create, Name: name}, func() (store.Writer, error) {
		w, err := s.Inner.Create(ctx, name)
		if err != nil {
			return nil, err
		}
		return &writer{store: s, inner: w, name: name}, nil
	})
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, dir string) ([]store.Entry, error) {
	return query(s, Call{Op: List, Name: dir}, func() ([]store.Entry, error) { return s.Inner.List(ctx, dir) })
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, name string) error {
	_, err := s.do(Call{Op: Delete, Name: name}, func() error { return s.Inner.Delete(context.WithoutCancel(ctx), name) })
	return err
}

// Replace implements [store.Store].
func (s *Store) Replace(ctx context.Context, name string, data []byte) error {
	_, err := s.do(Call{Op: Replace, Name: name}, func() error { return s.Inner.Replace(context.WithoutCancel(ctx), name, data) })
	return err
}

// Adopt implements [store.Store].
func (s *Store) Adopt(ctx context.Context, name string) (int64, error) {
	return query(s, Call{Op: Adopt, Name: name}, func() (int64, error) { return s.Inner.Adopt(ctx, name) })
}

// Remote implements [store.Store].
func (s *Store) Remote() bool { return s.Far || s.Inner.Remote() }

type writer struct {
	store    *Store
	inner    store.Writer
	name     string
	inFlight bool // a late commit is on its way, and can no longer be aborted
}

func (w *writer) Write(b []byte) (n int, err error) {
	_, err = w.store.do(Call{Op: Write, Name: w.name, Bytes: len(b)}, func() (err error) {
		n, err = w.inner.Write(b)
		return err
	})
	return n, err
}

func (w *writer) Commit() error {
	fault, err := w.store.do(Call{Op: Commit, Name: w.name}, w.inner.Commit)
	w.inFlight = fault == Late
	return err
}

func (w *writer) Abort() {
	if !w.inFlight {
		w.inner.Abort()
	}
}
