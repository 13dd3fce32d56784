package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync/atomic"

	"example.com/grebe/store"
)

// A meteredStore counts the bytes written to it. Walking a directory of 100,000
// files after each commit would take too long.
type meteredStore struct {
	store.Store
	written atomic.Int64
}

func (s *meteredStore) Create(ctx context.Context, name string) (store.Writer, error) {
	w, err := s.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	return meteredWriter{w, &s.written}, nil
}

type meteredWriter struct {
	store.Writer
	written *atomic.Int64
}

func (w meteredWriter) Write(data []byte) (int, error) {
	w.written.Add(int64(len(data)))
	return w.Writer.Write(data)
}

// A hastyStore leaves the same files as the local store, without waiting for the
// disk. It is for one writer only, and for nothing that is timed.
type hastyStore struct {
	store.Store
	dir string
}

func (s hastyStore) Create(_ context.Context, name string) (store.Writer, error) {
	return &hastyWriter{path: filepath.Join(s.dir, name)}, nil
}

type hastyWriter struct {
	bytes.Buffer
	path string
}

func (w *hastyWriter) Commit() error {
	if err := os.MkdirAll(filepath.Dir(w.path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(w.path, w.Bytes(), 0o666)
}

func (*hastyWriter) Abort() {}
