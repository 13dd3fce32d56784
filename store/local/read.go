package local

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sys/unix"

	"example.com/grebe/store"
)

const (
	maxHandles = 512
	// An open file keeps its disk space after another process deletes it, so one
	// that goes unread for this long is closed.
	handleLifetime = time.Minute
)

// handles keeps files open, since opening one costs more than reading a row.
type handles struct{ open *otter.Cache[string, *handle] }

type handle struct {
	inUse sync.RWMutex
	file  *os.File // nil once closed

	mapOnce sync.Once
	mapped  []byte
}

func newHandles() *handles {
	return &handles{otter.Must(&otter.Options[string, *handle]{
		MaximumSize:      maxHandles,
		ExpiryCalculator: otter.ExpiryAccessing[string, *handle](handleLifetime),
		OnDeletion:       func(e otter.DeletionEvent[string, *handle]) { e.Value.close() },
	})}
}

// acquire returns an open handle with inUse held for reading.
func (hs *handles) acquire(path string) (*handle, error) {
	if h, ok := hs.open.GetIfPresent(path); ok {
		if h.inUse.RLock(); h.file != nil {
			return h, nil
		}
		h.inUse.RUnlock()
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	h := &handle{file: file}
	h.inUse.RLock()
	hs.open.Set(path, h)
	return h, nil
}

func (hs *handles) forget(path string) { hs.open.Invalidate(path) }

func (hs *handles) close() {
	for _, h := range hs.open.All() {
		h.close()
	}
	hs.open.StopAllGoroutines()
}

func (h *handle) close() {
	h.inUse.Lock()
	defer h.inUse.Unlock()
	if h.file != nil {
		_ = h.file.Close() // It was only read.
		h.file = nil
	}
	if h.mapped != nil {
		_ = unix.Munmap(h.mapped)
		h.mapped = nil
	}
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, name string, ranges []store.Range) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path, err := s.path(name)
	if err != nil {
		return err
	}
	h, err := s.handles.acquire(path)
	if err != nil {
		return describe(name, err)
	}
	defer h.inUse.RUnlock()
	if scattered(ranges) {
		ranges = ranges[h.copyMapped(ranges):]
		startReading(h.file, ranges)
	}
	for _, r := range ranges {
		if _, err := h.file.ReadAt(r.Buf, r.Offset); errors.Is(err, io.EOF) {
			return describe(name, store.ErrShort)
		} else if err != nil {
			return describe(name, err)
		}
	}
	return nil
}
