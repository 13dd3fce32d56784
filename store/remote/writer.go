package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/buffers"
	"example.com/grebe/store"
)

const (
	// PartSize is the size of an upload's parts, and of the largest single Put.
	PartSize = 8 << 20
	maxParts = 10_000
	// A writer holds the part it is filling, and waits while this many are being sent.
	partsPerWriter = 16
	partsPerStore  = 32
	// firstBuffer is the least that a writer allocates.
	firstBuffer = 4 << 10
)

// Create implements [store.Store]. The end of ctx aborts the writer.
func (s *Store) Create(ctx context.Context, name string) (store.Writer, error) {
	w := &writer{store: s, name: name, token: rand.Text(), slots: make(semaphore, partsPerWriter)}
	err := s.on(ctx, name, func(key string) error {
		w.key = key
		return s.putProbe.check(ctx, s.probePuts)
	})
	if err != nil {
		return nil, err
	}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	context.AfterFunc(w.ctx, w.Abort)
	return w, nil
}

type writer struct {
	store            *Store
	name, key, token string
	ctx              context.Context // ends with the first failure, which is its cause
	fail             context.CancelCauseFunc
	slots            semaphore
	sending          sync.WaitGroup

	mu     sync.Mutex // lets the end of ctx abort at any time
	buffer *memory.Buffer
	filled int
	upload Upload // nil until a part is full
	parts  int
	closed bool
}

func (w *writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for written := 0; ; {
		if err := context.Cause(w.ctx); err != nil {
			return written, describe(w.name, err)
		}
		if written == len(p) {
			return written, nil
		}
		if w.filled == PartSize {
			w.sendPart()
			continue
		}
		w.reserve(len(p) - written)
		n := copy(w.buffer.Bytes()[w.filled:], p[written:])
		w.filled += n
		written += n
	}
}

// reserve makes room for n more bytes, or for the rest of a part. Most objects are
// small, so the first part grows by steps.
func (w *writer) reserve(n int) {
	size := PartSize
	if w.parts == 0 {
		size = min(w.filled+n, PartSize)
	}
	old := w.buffer
	if old != nil && old.Len() >= size {
		return
	}
	w.buffer = buffers.Dirty(min(max(size, 4*w.filled, firstBuffer), PartSize))
	if old != nil {
		copy(w.buffer.Bytes(), old.Bytes()[:w.filled])
		old.Release()
	}
}

// sendPart hands the buffer to a goroutine, or fails the writer.
func (w *writer) sendPart() {
	if w.parts == maxParts {
		w.fail(fmt.Errorf("an object holds at most %d parts of %d bytes", maxParts, PartSize))
		return
	}
	if w.upload == nil {
		err := w.store.request(w.ctx, 0, func(ctx context.Context) (err error) {
			w.upload, err = w.store.backend.Begin(ctx, w.key, w.token)
			return err
		})
		if err != nil {
			w.fail(err)
			return
		}
		w.sending.Go(func() { // The verdict is not needed before the parts are through.
			if err := w.store.uploadProbe.check(w.ctx, w.store.probeUploads); err != nil {
				w.fail(err)
			}
		})
	}
	slots := lanes{w.slots, w.store.parts}
	if slots.acquire(w.ctx) != nil {
		return
	}
	index, buffer, data := w.parts, w.buffer, w.buffer.Bytes()[:w.filled]
	w.parts, w.buffer, w.filled = index+1, nil, 0
	w.sending.Go(func() {
		defer slots.release()
		defer buffer.Release()
		// Parts take no slot in the lanes: a backend that sends them in order would
		// deadlock if later ones held the slots that an earlier one waits for.
		err := w.store.retry(w.ctx, len(data), func(ctx context.Context, _ *time.Timer) error {
			return w.upload.Part(ctx, index, data)
		})
		if err != nil {
			w.fail(err)
		}
	})
}

func (w *writer) Commit() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.closeLocked()
	return describe(w.name, w.publish())
}

func (w *writer) publish() error {
	if w.upload != nil && w.ctx.Err() == nil {
		w.sendPart()
		w.sending.Wait()
	}
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if w.upload == nil {
		var data []byte
		if w.buffer != nil {
			data = w.buffer.Bytes()[:w.filled]
		}
		return w.store.put(w.ctx, w.key, w.token, data)
	}
	// The deadline is that of a part, since completing can take a service a while.
	err := w.store.retry(w.ctx, PartSize, func(ctx context.Context, _ *time.Timer) error { return w.upload.Complete(ctx) })
	if err == nil {
		w.upload = nil
		return nil
	}
	return w.store.settle(w.ctx, w.key, w.token, err)
}

func (w *writer) Abort() {
	w.fail(fs.ErrClosed) // Before the lock, which a blocked Write may hold.
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeLocked()
}

func (w *writer) closeLocked() {
	if w.closed {
		return
	}
	w.closed = true
	w.fail(fs.ErrClosed)
	w.sending.Wait()
	if w.buffer != nil {
		w.buffer.Release()
	}
	if w.upload != nil {
		w.store.tidy(w.ctx, w.upload.Abort)
	}
}

// tidy removes what a write left, even after ctx has ended. It may fail: a writer
// need not have the right to delete, and a lifecycle rule removes abandoned parts.
func (s *Store) tidy(ctx context.Context, remove func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	defer cancel()
	_ = s.request(ctx, 0, remove)
}

// put creates an object with one request.
func (s *Store) put(ctx context.Context, key, token string, data []byte) error {
	attempts := 0
	err := s.request(ctx, len(data), func(ctx context.Context) error {
		attempts++
		return s.backend.Put(ctx, key, token, data)
	})
	if err == nil || attempts <= 1 {
		return err
	}
	return s.settle(ctx, key, token, err)
}

// settle finds out how a write ended that failed with err, though an attempt whose
// reply was lost may have landed.
func (s *Store) settle(ctx context.Context, key, token string, err error) error {
	found, lookErr := s.token(ctx, key)
	switch {
	case lookErr == nil && found == token:
		return nil
	case lookErr == nil:
		return store.ErrExist
	case errors.Is(err, store.ErrExist) && !errors.Is(lookErr, store.ErrNotExist):
		return lookErr // The name is taken, perhaps by us.
	default:
		return err
	}
}
