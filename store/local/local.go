// Package local is a durable store in a directory, which many processes can share.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/grebe/store"
)

const (
	// tempDir holds objects until they are committed. Listings leave it out.
	tempDir = ".tmp"
	// A writer holds a lock on its temporary file, so one without a lock belongs
	// to a process that died, unless it is so new that the lock is yet to come.
	tempGrace = 2 * time.Second
)

// A Store keeps each object in a file below its root.
type Store struct {
	root    string
	handles *handles
	durable sync.Map             // directories whose entries are known to be on disk
	swept   atomic.Int64         // when, in Unix nanoseconds
	sync    func(*os.File) error // replaced by tests that cut the power
}

// Open returns the store in a directory, which is made on the first write.
func Open(root string) (*Store, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", root)
	}
	s := &Store{root: root, handles: newHandles(), sync: (*os.File).Sync}
	s.sweep()
	return s, nil
}

// sweep removes what crashed writers left, at most once in tempGrace. It may
// fail: the store can be read-only.
func (s *Store) sweep() {
	now, last := time.Now().UnixNano(), s.swept.Load()
	if now-last < int64(tempGrace) || !s.swept.CompareAndSwap(last, now) {
		return
	}
	entries, _ := s.List(context.Background(), tempDir)
	for _, e := range entries {
		if time.Since(e.Modified) < tempGrace {
			continue
		}
		if f, err := os.OpenFile(filepath.Join(s.root, tempDir, e.Name), os.O_WRONLY, 0); err == nil {
			if lock(f) == nil {
				_ = os.Remove(f.Name())
			}
			_ = f.Close()
		}
	}
}

func lock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// Close releases the files that the store holds open for reading.
func (s *Store) Close() error {
	s.handles.close()
	return nil
}

func (s *Store) path(name string) (string, error) {
	if !fs.ValidPath(name) {
		return "", fmt.Errorf("%q: %w", name, fs.ErrInvalid)
	}
	return s.root + string(filepath.Separator) + filepath.FromSlash(name), nil
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// describe puts the object's name in place of its path, which clients need not know.
func describe(name string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	if missing(err) {
		err = store.ErrNotExist
	}
	return fmt.Errorf("%s: %w", name, err)
}

// Remote implements [store.Store].
func (*Store) Remote() bool { return false }

// Get implements [store.Store].
func (s *Store) Get(_ context.Context, name string) ([]byte, error) {
	path, err := s.path(name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	return data, describe(name, err)
}

// Exists implements [store.Store].
func (s *Store) Exists(_ context.Context, name string) (bool, error) {
	path, err := s.path(name)
	if err != nil {
		return false, err
	}
	if _, err = os.Lstat(path); missing(err) {
		return false, nil
	}
	return err == nil, describe(name, err)
}

// List implements [store.Store].
func (s *Store) List(_ context.Context, dir string) ([]store.Entry, error) {
	path, err := s.path(dir)
	if err != nil {
		return nil, err
	}
	found, err := os.ReadDir(path)
	if err != nil && !missing(err) {
		return nil, describe(dir, err)
	}
	var entries []store.Entry
	for _, e := range found {
		info, err := os.Stat(filepath.Join(path, e.Name()))
		switch {
		case missing(err) || e.Name() == tempDir:
		case err != nil:
			return nil, describe(dir, err)
		case info.IsDir():
			entries = append(entries, store.Entry{Name: e.Name(), Dir: true})
		default:
			entries = append(entries, store.Entry{Name: e.Name(), Size: info.Size(), Modified: info.ModTime()})
		}
	}
	return entries, nil
}

// Delete implements [store.Store].
func (s *Store) Delete(_ context.Context, name string) error {
	path, err := s.path(name)
	if err != nil {
		return err
	}
	defer s.handles.forget(path)
	if err := os.Remove(path); !missing(err) {
		return describe(name, err)
	}
	return nil
}
