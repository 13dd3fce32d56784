// Package remote is a store on an object service. It holds all that such services
// have in common: planning and caching reads, retrying, and creating an object
// exactly once. A [Backend] adds the protocol.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/grebe/store"
)

// Options configure a Store. The zero value is a whole bucket without caches.
type Options struct {
	// Prefix is the directory of the bucket that holds the store.
	Prefix string
	// Bucket tells this bucket from any other that used the disk cache.
	Bucket string
	// CacheBytes bounds the memory cache.
	CacheBytes int64
	// DiskCacheDir, if set, holds a cache of at most DiskCacheBytes.
	DiskCacheDir   string
	DiskCacheBytes int64
	// Timeout is what a request may take, and again for each MiB it moves.
	// Zero means 15 seconds.
	Timeout time.Duration
	// Backoff is the longest wait before a first retry. Zero means 50 ms.
	Backoff time.Duration
}

// A Store implements [store.Store].
type Store struct {
	backend          Backend
	prefix           string // empty, or ending in a slash
	timeout, backoff time.Duration

	lanes                 lanes
	hedger                hedger
	flights               flights
	cache                 *cache
	putProbe, uploadProbe probe
	parts                 semaphore   // held by each part on its way to the service
	bucketSeen            atomic.Bool // whether any request has succeeded

	closed     <-chan struct{}
	markClosed func()
}

// New returns a store that owns the backend. It sends no request.
func New(backend Backend, o Options) (*Store, error) {
	s := &Store{
		backend:     backend,
		timeout:     cmp.Or(o.Timeout, 15*time.Second),
		backoff:     cmp.Or(o.Backoff, 50*time.Millisecond),
		lanes:       newLanes(),
		putProbe:    probe{turn: make(semaphore, 1)},
		uploadProbe: probe{turn: make(semaphore, 1)},
		parts:       make(semaphore, partsPerStore),
	}
	life, end := context.WithCancel(context.Background())
	s.closed, s.markClosed = life.Done(), end
	if o.Prefix != "" {
		if !validName(o.Prefix) {
			return nil, errors.Join(fmt.Errorf("%q is not a valid prefix", o.Prefix), backend.Close())
		}
		s.prefix = o.Prefix + "/"
	}
	var err error
	if s.cache, err = newCache(o); err != nil {
		return nil, errors.Join(err, backend.Close())
	}
	return s, nil
}

// Close finishes writing the disk cache and drops idle connections. Nothing is
// retried after it, so a write in the background ends with its current attempt.
func (s *Store) Close() error {
	s.markClosed()
	s.cache.close()
	return s.backend.Close()
}

// Remote implements [store.Store].
func (*Store) Remote() bool { return true }

func validName(name string) bool { return name != "." && fs.ValidPath(name) }

// on calls f with an object's key, and names the object in the error.
func (s *Store) on(ctx context.Context, name string, f func(key string) error) error {
	if !validName(name) {
		return fmt.Errorf("%q: %w", name, fs.ErrInvalid)
	}
	err := f(s.prefix + name)
	if errors.Is(err, store.ErrNotExist) && !s.bucketSeen.Load() {
		// Only a listing is sure to tell a missing bucket from a missing object.
		if _, _, listErr := s.page(ctx, s.prefix+probePrefix, ""); listErr != nil && !errors.Is(listErr, store.ErrDenied) {
			err = listErr
		}
	}
	return describe(name, err)
}

func describe(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

// Get implements [store.Store]. It shares no request and uses no cache, since its
// answer must be no older than the call.
func (s *Store) Get(ctx context.Context, name string) (data []byte, err error) {
	err = s.on(ctx, name, func(key string) error {
		data, err = s.fetchWhole(ctx, key)
		return err
	})
	return data, err
}

// Exists implements [store.Store].
func (s *Store) Exists(ctx context.Context, name string) (bool, error) {
	err := s.on(ctx, name, func(key string) error {
		_, err := s.token(ctx, key)
		return err
	})
	if errors.Is(err, store.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (s *Store) token(ctx context.Context, key string) (token string, err error) {
	err = s.request(ctx, 0, func(ctx context.Context) error {
		token, err = hedge(ctx, &s.hedger, func(ctx context.Context) (string, error) {
			return s.backend.Token(ctx, key)
		}, func(string) {})
		return err
	})
	return token, err
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, dir string) ([]store.Entry, error) {
	prefix := s.prefix
	if dir != "." {
		if !validName(dir) {
			return nil, fmt.Errorf("%q: %w", dir, fs.ErrInvalid)
		}
		prefix += dir + "/"
	}
	var entries []store.Entry
	for page := ""; ; {
		found, next, err := s.page(ctx, prefix, page)
		if err != nil {
			return nil, describe(dir, err)
		}
		for _, e := range found {
			// Consoles mark a directory with an object that has the directory's own key.
			e.Name = strings.TrimSuffix(strings.TrimPrefix(e.Name, prefix), "/")
			if e.Name != "" && !strings.HasPrefix(e.Name, probePrefix) {
				entries = append(entries, e)
			}
		}
		if page = next; page == "" {
			return entries, nil
		}
	}
}

func (s *Store) page(ctx context.Context, prefix, page string) (entries []store.Entry, next string, err error) {
	err = s.request(ctx, 0, func(ctx context.Context) error {
		entries, next, err = s.backend.List(ctx, prefix, page)
		return err
	})
	if errors.Is(err, store.ErrNotExist) {
		err = ErrNoBucket
	}
	return entries, next, err
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, name string) error {
	err := s.on(ctx, name, func(key string) error {
		defer s.cache.forget(key)
		return s.request(ctx, 0, func(ctx context.Context) error { return s.backend.Delete(ctx, key) })
	})
	if errors.Is(err, store.ErrNotExist) {
		return nil
	}
	return err
}

// Replace implements [store.Store].
func (s *Store) Replace(ctx context.Context, name string, data []byte) error {
	return s.on(ctx, name, func(key string) error {
		return s.request(ctx, len(data), func(ctx context.Context) error { return s.backend.Put(ctx, key, "", data) })
	})
}

// Adopt implements [store.Store].
func (s *Store) Adopt(ctx context.Context, name string) (size int64, err error) {
	err = s.on(ctx, name, func(key string) error {
		s.cache.forget(key)
		for page := ""; ; {
			found, next, err := s.page(ctx, key, page)
			if i := slices.IndexFunc(found, func(e store.Entry) bool { return e.Name == key && !e.Dir }); i >= 0 {
				size = found[i].Size
				return nil
			} else if page = next; err != nil || page == "" {
				return cmp.Or(err, store.ErrNotExist)
			}
		}
	})
	return size, err
}
