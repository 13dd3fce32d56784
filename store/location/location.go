// Package location opens the store that a directory name or a URL denotes.
package location

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"example.com/grebe/store"
	"example.com/grebe/store/local"
)

// Options apply to remote stores. A directory ignores them.
type Options struct {
	// CacheBytes bounds the memory cache of the store's bytes. Zero means none.
	CacheBytes int64
	// DiskCacheDir holds a cache of at most DiskCacheBytes. Empty means none.
	DiskCacheDir   string
	DiskCacheBytes int64
	// Transport, if set, wraps the transport of every request to the store. A
	// request's query can hold a signature, so a wrapper must not record it.
	Transport func(http.RoundTripper) http.RoundTripper
}

// A Store must be closed after its last use.
type Store interface {
	store.Store
	io.Closer
}

// Open returns the store at a location.
func Open(_ context.Context, location string, _ Options) (Store, error) {
	dir := strings.TrimPrefix(location, "file://")
	if strings.Contains(dir, "://") {
		return nil, errors.New("a store is a directory or a file:// URL")
	}
	s, err := local.Open(dir)
	if err != nil {
		return nil, err
	}
	return s, nil
}
