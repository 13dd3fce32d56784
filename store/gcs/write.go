package gcs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"

	"example.com/grebe/internal/checksum"
	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

// tokenKey names the metadata that holds an object's token.
const tokenKey = "grebe-token"

// newWriter returns a writer that publishes what it has when closed. The only way
// to abandon it is to cancel ctx.
func newWriter(ctx context.Context, object *storage.ObjectHandle, token string) *storage.Writer {
	var metadata map[string]string
	if token != "" {
		object = object.If(storage.Conditions{DoesNotExist: true})
		metadata = map[string]string{tokenKey: token}
	}
	w := object.NewWriter(ctx)
	w.Metadata, w.ContentType = metadata, "application/octet-stream"
	return w
}

// Put implements [remote.Backend].
func (b *Backend) Put(ctx context.Context, key, token string, data []byte) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := newWriter(ctx, b.bucket.Object(key), token)
	w.ChunkSize = 0 // One request, and no buffer.
	w.CRC32C, w.SendCRC32C = checksum.Of(data), true
	_, err := w.Write(data)
	if err != nil {
		cancel()
		_ = w.Close()
	} else {
		err = w.Close()
	}
	if err = translate(err); errors.Is(err, store.ErrNotExist) {
		return remote.ErrNoBucket
	}
	return err
}

// Begin implements [remote.Backend] with a resumable upload, whose chunks go one
// after another. Composing parts would be faster, but leaves them behind as
// objects after a crash, and bills each as a deleted object.
func (b *Backend) Begin(ctx context.Context, key, token string) (remote.Upload, error) {
	// Only the SDK can resend a chunk.
	object := b.bucket.Object(key).Retryer(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(8),
		storage.WithBackoff(gax.Backoff{Initial: 50 * time.Millisecond, Max: 2 * time.Second}))
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	u := &upload{writer: newWriter(ctx, object, token), cancel: cancel}
	u.writer.ChunkSize = remote.PartSize
	u.turn.L = &u.mu
	return u, nil
}

type upload struct {
	writer *storage.Writer
	cancel context.CancelFunc

	mu   sync.Mutex
	turn sync.Cond
	next int   // the part that may write
	err  error // the first failure, which ends the upload
}

func (u *upload) Part(ctx context.Context, index int, data []byte) error {
	defer context.AfterFunc(ctx, u.interrupt)()
	u.mu.Lock()
	for u.next != index && u.err == nil {
		u.turn.Wait()
	}
	err := u.err
	u.mu.Unlock()
	if err != nil {
		return err
	}
	if _, err := u.writer.Write(data); err != nil {
		return u.fail(translate(err))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.next++
	u.turn.Broadcast()
	return nil
}

func (u *upload) Complete(ctx context.Context) error {
	defer context.AfterFunc(ctx, u.interrupt)()
	if err := u.writer.Close(); err != nil {
		return u.fail(translate(err))
	}
	return nil
}

func (u *upload) Abort(context.Context) error {
	u.interrupt()
	return nil
}

func (u *upload) interrupt() { _ = u.fail(remote.ErrUploadLost) }

// fail ends the upload, and returns its first failure.
func (u *upload) fail(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil {
		u.err = err
		if !errors.Is(err, remote.ErrUploadLost) && (errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrNotExist)) {
			u.err = fmt.Errorf("%w: %s", remote.ErrUploadLost, err.Error())
		}
	}
	u.cancel()
	u.turn.Broadcast()
	return u.err
}
