// Package store defines the object store that holds tables.
//
// Objects other than hints are immutable. They are named by slash-separated paths
// that satisfy [io/fs.ValidPath]. The one primitive that commits rest on is
// create-if-absent.
package store

import (
	"context"
	"errors"
	"io"
	"time"
)

var (
	// ErrNotExist reports that no object has the name.
	ErrNotExist = errors.New("no such object")
	// ErrExist reports that the name is taken. It does not say by whom: an
	// earlier attempt of the same write may have landed.
	ErrExist = errors.New("object already exists")
	// ErrShort reports a range that reaches past the object's end.
	ErrShort = errors.New("object is shorter than the range asked for")
	// ErrNotDurable reports an object that became visible but may not survive a
	// power cut. Writing it again proves nothing.
	ErrNotDurable = errors.New("object is visible but may not be durable")
)

// A Store is safe for concurrent use, also by many processes.
type Store interface {
	// Get returns a whole object.
	Get(ctx context.Context, name string) ([]byte, error)
	// Exists reports whether an object has the name right now.
	Exists(ctx context.Context, name string) (bool, error)
	// Read fills every range's buffer. Callers pass all the ranges they need at
	// once, so that a store can merge them and fetch them in one wave.
	Read(ctx context.Context, name string, ranges []Range) error
	// Create starts an object, which stays invisible until Commit.
	Create(ctx context.Context, name string) (Writer, error)
	// List returns what lies directly in dir, in no particular order. The root is ".".
	List(ctx context.Context, dir string) ([]Entry, error)
	// Delete removes an object. It succeeds if there is none.
	Delete(ctx context.Context, name string) error
	// Replace sets a small object whether or not it exists. It is for hints, which
	// are only ever read by Get: the write may be lost, or overtake a later one.
	Replace(ctx context.Context, name string, data []byte) error
	// Adopt returns the size of an object that another program wrote, having made it
	// durable and forgotten what was read under that name before.
	Adopt(ctx context.Context, name string) (size int64, err error)
	// Remote reports whether each call costs a network round trip, so that many at
	// once take little longer than one.
	Remote() bool
}

// A Range asks for len(Buf) bytes at Offset.
type Range struct {
	Offset int64
	Buf    []byte
}

// A Writer streams one object. Write does not keep its argument.
type Writer interface {
	io.Writer
	// Commit makes the object visible, whole and durable, if its name is free.
	// After an error other than ErrExist, the object may or may not exist.
	Commit() error
	// Abort discards the object. After Commit it does nothing.
	Abort()
}

// An Entry is an object or a directory.
type Entry struct {
	Name     string // the last path element
	Dir      bool
	Size     int64
	Modified time.Time
}

// Put creates an object from data if its name is free.
func Put(ctx context.Context, s Store, name string, data []byte) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Commit()
}
