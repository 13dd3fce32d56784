// Package location opens the store that a directory name or a URL denotes.
package location

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"example.com/grebe/store"
	"example.com/grebe/store/gcs"
	"example.com/grebe/store/local"
	"example.com/grebe/store/remote"
	"example.com/grebe/store/s3"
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

// Open returns the store at a location: a directory, or a file://, s3:// or gs://
// URL. It sends no request to a remote store.
//
// A location that Open accepts holds no credentials, and so is safe to show. One
// that it refuses may, and is not quoted in the error.
func Open(ctx context.Context, location string, o Options) (Store, error) {
	if dir := strings.TrimPrefix(location, "file://"); !strings.Contains(dir, "://") {
		if scheme, _, ok := strings.Cut(strings.ToLower(location), ":"); ok && (scheme == "s3" || scheme == "gs") {
			return nil, fmt.Errorf("a bucket's URL needs two slashes: %s://bucket/prefix", scheme)
		}
		s, err := local.Open(dir)
		if err != nil {
			return nil, err
		}
		return s, nil
	}
	a, err := parse(location)
	if err != nil {
		return nil, err
	}
	backend, err := a.connect(ctx, o)
	if err != nil {
		return nil, err
	}
	s, err := remote.New(backend, remote.Options{
		Prefix: a.prefix, Bucket: backend.String(),
		CacheBytes: o.CacheBytes, DiskCacheDir: o.DiskCacheDir, DiskCacheBytes: o.DiskCacheBytes,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

type backend interface {
	remote.Backend
	fmt.Stringer
}

func (a address) connect(ctx context.Context, o Options) (backend, error) {
	if a.scheme == "gs" {
		return gcs.New(ctx, gcs.Config{
			Bucket: a.bucket, Endpoint: a.options.Get("endpoint"),
			Anonymous: a.options.Get("anonymous") == "true", Transport: o.Transport,
		})
	}
	c := s3.Config{
		Bucket: a.bucket, Endpoint: a.options.Get("endpoint"), Region: a.options.Get("region"),
		OSS: a.options.Get("oss") == "true", Transport: o.Transport,
	}
	if a.options.Has("path-style") {
		c.PathStyle = new(a.options.Get("path-style") == "true")
	}
	return s3.New(ctx, c)
}
