package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/grebe/store"
)

// writebackStep is how much is written before the disk is told to start on it.
// Left alone, the kernel would wait until Commit, and the disk would idle while
// the data arrives.
const writebackStep = 4 << 20

type writer struct {
	store            *Store
	name, path       string
	temp             *os.File
	written, started int64
}

// Create implements [store.Store].
func (s *Store) Create(_ context.Context, name string) (store.Writer, error) {
	path, err := s.path(name)
	if err != nil {
		return nil, err
	}
	s.sweep()
	w := &writer{store: s, name: name, path: path}
	err = s.inDir(filepath.Join(s.root, tempDir), func(dir string) (err error) {
		w.temp, err = os.OpenFile(filepath.Join(dir, rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		return err
	})
	if err != nil {
		return nil, describe(name, err)
	}
	_ = lock(w.temp) // Where there are no locks, sweep cannot get one either.
	return w, nil
}

func (w *writer) Write(b []byte) (int, error) {
	n, err := w.temp.Write(b)
	if w.written += int64(n); w.written-w.started >= writebackStep {
		// Whole steps only: a page under writeback would stall the next write to it.
		end := w.written / writebackStep * writebackStep
		startWriteback(w.temp, w.started, end-w.started)
		w.started = end
	}
	return n, describe(w.name, err)
}

// Commit links the finished file to its name. Unlike a rename, a link fails if
// the name is taken; unlike O_EXCL, it never shows partial contents.
func (w *writer) Commit() error {
	defer w.Abort()
	if err := w.store.sync(w.temp); err != nil {
		return describe(w.name, err)
	}
	dir := filepath.Dir(w.path)
	linkErr := w.store.inDir(dir, func(string) error { return os.Link(w.temp.Name(), w.path) })
	if linkErr != nil && !errors.Is(linkErr, fs.ErrExist) {
		return describe(w.name, linkErr)
	}
	// The loser syncs too, as it is about to build on the winner's object.
	if err := w.store.syncDir(dir); err != nil {
		return fmt.Errorf("%w: %w", store.ErrNotDurable, describe(w.name, err))
	}
	if linkErr != nil {
		return describe(w.name, store.ErrExist)
	}
	return nil
}

func (w *writer) Abort() {
	if w.temp.Close() == nil {
		_ = os.Remove(w.temp.Name()) // If not, a sweep will.
	}
}

// inDir runs do once dir durably exists, and again if it has been removed since.
func (s *Store) inDir(dir string, do func(dir string) error) error {
	if _, known := s.durable.Load(dir); known {
		if err := do(dir); !missing(err) {
			return err
		}
	}
	if err := s.makeDir(dir); err != nil {
		return err
	}
	s.durable.Store(dir, true)
	return do(dir)
}

// makeDir makes dir and its parents, and syncs each entry up to the root's. One
// that exists is synced too, since its maker may not have got that far.
func (s *Store) makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); err == nil && len(dir) <= len(s.root) {
		return nil
	}
	if err := s.makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.syncDir(parent)
}

func (s *Store) syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.sync(f)
}

// Replace implements [store.Store].
func (s *Store) Replace(ctx context.Context, name string, data []byte) error {
	created, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	w := created.(*writer)
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return describe(name, s.inDir(filepath.Dir(w.path), func(string) error { return os.Rename(w.temp.Name(), w.path) }))
}
