package chain

import (
	"context"

	"example.com/grebe/internal/cache"
	"example.com/grebe/store"
)

// maxEcho is the size of the largest object that is kept.
const maxEcho = 4 << 20

// Echo returns a store that answers reads of the small objects that it has just
// written from memory. A commit reads back the keys that it staged, and the next
// one the lists that it spilled, and each would be a round trip with others waiting.
func Echo(s store.Store, bytes int64) store.Store { return echo{s, cache.NewKeyed(bytes)} }

type echo struct {
	store.Store
	written *cache.Keyed
}

func (e echo) Read(ctx context.Context, name string, ranges []store.Range) error {
	data, ok := cache.Get[[]byte](e.written, name)
	for _, r := range ranges {
		ok = ok && r.Offset >= 0 && r.Offset+int64(len(r.Buf)) <= int64(len(data))
	}
	if !ok || store.IsUncached(ctx) {
		return e.Store.Read(ctx, name, ranges)
	}
	for _, r := range ranges {
		copy(r.Buf, data[r.Offset:])
	}
	return nil
}

func (e echo) Create(ctx context.Context, name string) (store.Writer, error) {
	w, err := e.Store.Create(ctx, name)
	if _, isManifest := ManifestVersion(belowTable(name)); err != nil || isManifest {
		return w, err // Manifests are only ever read whole.
	}
	return &echoWriter{Writer: w, echo: e, name: name}, nil
}

type echoWriter struct {
	store.Writer
	echo echo
	name string
	size int
	data []byte
}

func (w *echoWriter) Write(b []byte) (int, error) {
	if w.size += len(b); w.size <= maxEcho {
		w.data = append(w.data, b...)
	} else {
		w.data = nil
	}
	return w.Writer.Write(b)
}

func (w *echoWriter) Commit() error {
	err := w.Writer.Commit()
	if err == nil && w.data != nil {
		w.echo.written.Put(w.name, w.data, cap(w.data))
	}
	return err
}
