// Package memory is a store that lives and dies with the process.
package memory

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/grebe/store"
)

// A Store keeps objects in memory. The zero value is empty and ready.
type Store struct {
	mu      sync.RWMutex
	objects map[string]object
}

type object struct {
	data    []byte
	created time.Time
}

func (s *Store) find(name string) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	o, ok := s.objects[name]
	if !ok {
		return nil, fmt.Errorf("%s: %w", name, store.ErrNotExist)
	}
	return o.data, nil
}

// Remote implements [store.Store].
func (*Store) Remote() bool { return false }

// Replace implements [store.Store].
func (s *Store) Replace(_ context.Context, name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects = map[string]object{}
	}
	s.objects[name] = object{bytes.Clone(data), time.Now()}
	return nil
}

// Get implements [store.Store].
func (s *Store) Get(_ context.Context, name string) ([]byte, error) {
	data, err := s.find(name)
	return bytes.Clone(data), err
}

// Exists implements [store.Store].
func (s *Store) Exists(_ context.Context, name string) (bool, error) {
	_, err := s.find(name)
	return err == nil, nil
}

// Read implements [store.Store].
func (s *Store) Read(_ context.Context, name string, ranges []store.Range) error {
	data, err := s.find(name)
	if err != nil {
		return err
	}
	for _, r := range ranges {
		if r.Offset < 0 || r.Offset > int64(len(data)-len(r.Buf)) {
			return fmt.Errorf("%s: %w", name, store.ErrShort)
		}
		copy(r.Buf, data[r.Offset:])
	}
	return nil
}

// Create implements [store.Store].
func (s *Store) Create(_ context.Context, name string) (store.Writer, error) {
	if !fs.ValidPath(name) {
		return nil, fmt.Errorf("%q: %w", name, fs.ErrInvalid)
	}
	return &writer{store: s, name: name}, nil
}

// List implements [store.Store].
func (s *Store) List(_ context.Context, dir string) ([]store.Entry, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	entries := map[string]store.Entry{}
	for name, o := range s.objects {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok || dir == "." {
			if first, _, nested := strings.Cut(rest, "/"); nested {
				entries[first] = store.Entry{Name: first, Dir: true}
			} else {
				entries[first] = store.Entry{Name: first, Size: int64(len(o.data)), Modified: o.created}
			}
		}
	}
	return slices.Collect(maps.Values(entries)), nil
}

// Delete implements [store.Store].
func (s *Store) Delete(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, name)
	return nil
}

type writer struct {
	bytes.Buffer
	store *Store
	name  string
}

func (w *writer) Commit() error {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.objects[w.name]; taken {
		return fmt.Errorf("%s: %w", w.name, store.ErrExist)
	}
	if s.objects == nil {
		s.objects = map[string]object{}
	}
	s.objects[w.name] = object{w.Bytes(), time.Now()}
	return nil
}

func (w *writer) Abort() {}

// Adopt implements [store.Store].
func (s *Store) Adopt(_ context.Context, name string) (int64, error) {
	data, err := s.find(name)
	return int64(len(data)), err
}
