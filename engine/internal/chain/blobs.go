package chain

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"sync"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// Reread runs a read, and once more past a remote store's caches if it finds
// damage, which may have happened on the way.
func (t *Table) Reread(ctx context.Context, read func(context.Context) error) error {
	err := read(ctx)
	if errors.Is(err, errs.ErrCorrupt) && t.Store.Remote() && !store.IsUncached(ctx) {
		return read(store.Uncached(ctx))
	}
	return err
}

// ReadBlobs returns the bytes of some blobs of one file, verified and joined.
func (t *Table) ReadBlobs(ctx context.Context, blobs ...manifest.Blob) (data []byte, err error) {
	err = t.Reread(ctx, func(ctx context.Context) error {
		data, err = t.readBlobs(ctx, blobs)
		return err
	})
	return data, err
}

func (t *Table) readBlobs(ctx context.Context, blobs []manifest.Blob) ([]byte, error) {
	if len(blobs) == 0 {
		return nil, nil
	} else if blobs[0].Path == "" {
		return []byte(blobs[0].Inline), nil
	}
	var size, at int64
	for _, b := range blobs {
		size += b.Length
	}
	data, ranges := make([]byte, size), []store.Range(nil)
	for _, b := range blobs {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Offset+int64(len(ranges[last].Buf)) == b.Offset {
			ranges[last].Buf = ranges[last].Buf[:int64(len(ranges[last].Buf))+b.Length]
		} else {
			ranges = append(ranges, store.Range{Offset: b.Offset, Buf: data[at : at+b.Length]})
		}
		at += b.Length
	}
	file := codecs.File{Store: t.Store, Name: t.Object(blobs[0].Path)}
	if err := file.Read(ctx, ranges); err != nil {
		return nil, err
	}
	rest := data
	for _, b := range blobs {
		if checksum.Of(rest[:b.Length]) != b.Checksum {
			return nil, file.Damaged(fmt.Sprintf("the %d bytes at %d fail their checksum", b.Length, b.Offset))
		}
		rest = rest[b.Length:]
	}
	return data, nil
}

// Source returns a source of the table's blobs, for use during one call.
func (t *Table) Source(ctx context.Context) manifest.Source { return source{ctx, t} }

type source struct {
	ctx   context.Context
	table *Table
}

func (s source) Prefetch(n int, load func(int) error) { s.table.Prefetch(n, load) }

func (s source) Load(b manifest.Blob, view any, decode func([]byte) (any, int, error)) (any, error) {
	type key struct {
		blob manifest.Blob // paths are unique across tables
		view any
	}
	return cache.Load(s.ctx, s.table.Metadata, key{b, view}, func(ctx context.Context) (any, int, error) {
		data, err := s.table.ReadBlobs(ctx, b)
		if err != nil {
			return nil, 0, err
		}
		value, size, err := decode(data)
		if err != nil {
			return nil, 0, errs.Corrupt("file %s is damaged: %w", s.table.Object(b.Path), err)
		}
		return value, size, nil
	})
}

// A Sidecar is a [manifest.Sink] that packs blobs into one file, since each file
// costs a sync. It makes no file if it gets no blob. It is safe for concurrent use.
type Sidecar struct {
	create func() (store.Writer, error)
	path   string

	mu   sync.Mutex
	w    store.Writer
	size int64
}

// NewSidecar returns a sidecar in dir, for work that has the given ID.
func (t *Table) NewSidecar(ctx context.Context, dir, id string) *Sidecar {
	name := FileName(dir, id, "blobs")
	return &Sidecar{path: name, create: func() (store.Writer, error) { return t.Store.Create(ctx, t.Object(name)) }}
}

// FileName returns a new path in dir that is as old as id.
func FileName(dir, id, extension string) string {
	return path.Join(dir, fmt.Sprintf("%s-%012x.%s", id, rand.Uint64()>>16, extension))
}

// Add implements [manifest.Sink].
func (s *Sidecar) Add(data []byte) (_ manifest.Blob, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil {
		if s.w, err = s.create(); err != nil {
			return manifest.Blob{}, err
		}
	}
	blob := manifest.Blob{Path: s.path, Offset: s.size, Length: int64(len(data)), Checksum: checksum.Of(data)}
	s.size += blob.Length
	_, err = s.w.Write(data)
	return blob, err
}

// Commit makes the blobs durable and readable.
func (s *Sidecar) Commit() error {
	if s.w == nil {
		return nil
	}
	return s.w.Commit()
}

// Abort discards the blobs, unless they were committed.
func (s *Sidecar) Abort() {
	if s.w != nil {
		s.w.Abort()
	}
}

// Path returns the path that the file has once committed, or "" if there is none.
func (s *Sidecar) Path() string {
	if s.w == nil {
		return ""
	}
	return s.path
}

// WithSidecar commits the blobs that fill adds, if it succeeds.
func (t *Table) WithSidecar(ctx context.Context, dir, id string, fill func(manifest.Sink) error) error {
	sidecar := t.NewSidecar(ctx, dir, id)
	defer sidecar.Abort()
	if err := fill(sidecar); err != nil {
		return err
	}
	return sidecar.Commit()
}
