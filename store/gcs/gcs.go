// Package gcs is the backend for Google Cloud Storage.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

const (
	pageSize = 1000
	// cloudScope is needed by credentials that impersonate another account.
	cloudScope = "https://www.googleapis.com/auth/cloud-platform"
)

// Config names a bucket. Credentials are the application's default ones.
type Config struct {
	Bucket string
	// Endpoint is the scheme and host of a service other than Google's public one.
	Endpoint string
	// Anonymous sends no credentials, and looks for none. STORAGE_EMULATOR_HOST implies it.
	Anonymous bool
	// Transport, if set, wraps the transport of every request to the bucket.
	Transport func(http.RoundTripper) http.RoundTripper
}

// A Backend implements [remote.Backend].
type Backend struct {
	client *storage.Client
	bucket *storage.BucketHandle
	pool   *http.Transport
	name   string
}

// New returns a bucket's backend. It sends no request to the bucket.
func New(ctx context.Context, c Config) (*Backend, error) {
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	b := &Backend{pool: remote.NewTransport(), name: "gs " + cmp.Or(c.Endpoint, emulator) + " " + c.Bucket}
	var transport http.RoundTripper = b.pool
	if c.Transport != nil {
		transport = c.Transport(transport)
	}
	// Unlike oauth2's transport, this one fetches tokens within a request's deadline.
	client, err := httptransport.NewClient(&httptransport.Options{
		BaseRoundTripper:      transport,
		DisableAuthentication: c.Anonymous || emulator != "",
		DetectOpts:            &credentials.DetectOptions{Scopes: []string{storage.ScopeReadWrite, cloudScope}},
		Headers:               http.Header{}, // Where it puts the quota project.
		DisableTelemetry:      true,
	})
	if err != nil {
		return nil, fmt.Errorf("%w: found no usable Google application default credentials", store.ErrDenied)
	}
	options := []option.ClientOption{
		option.WithHTTPClient(client),
		// With a client of our own, this only stops a second search for credentials.
		option.WithoutAuthentication(),
		storage.WithJSONReads(),
		storage.WithDisabledClientMetrics(),
	}
	if c.Endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(c.Endpoint, "/")+"/storage/v1/"))
	}
	if b.client, err = storage.NewClient(ctx, options...); err != nil {
		return nil, err
	}
	// The store retries, and must know when it did.
	b.bucket = b.client.Bucket(c.Bucket).Retryer(storage.WithPolicy(storage.RetryNever))
	return b, nil
}

// String tells the bucket from those of the same name elsewhere.
func (b *Backend) String() string { return b.name }

// Close implements [remote.Backend].
func (b *Backend) Close() error {
	b.pool.CloseIdleConnections()
	return b.client.Close()
}

// Fetch implements [remote.Backend].
func (b *Backend) Fetch(ctx context.Context, key string, offset, length int64) (remote.Body, error) {
	r, err := b.bucket.Object(key).NewRangeReader(ctx, offset, length)
	if err != nil {
		return remote.Body{}, translate(err)
	}
	return remote.Body{ReadCloser: r, Offset: r.Attrs.StartOffset, Size: r.Attrs.Size}, nil
}

// Token implements [remote.Backend].
func (b *Backend) Token(ctx context.Context, key string) (string, error) {
	attrs, err := b.bucket.Object(key).Attrs(ctx)
	if err != nil {
		return "", translate(err)
	}
	return attrs.Metadata[tokenKey], nil
}

// List implements [remote.Backend].
func (b *Backend) List(ctx context.Context, prefix, page string) ([]store.Entry, string, error) {
	query := &storage.Query{Prefix: prefix, Delimiter: "/", Projection: storage.ProjectionNoACL}
	var found []*storage.ObjectAttrs
	next, err := iterator.NewPager(b.bucket.Objects(ctx, query), pageSize, page).NextPage(&found)
	if err != nil {
		return nil, "", translate(err)
	}
	entries := make([]store.Entry, len(found))
	for i, o := range found {
		entries[i] = store.Entry{Name: cmp.Or(o.Prefix, o.Name), Dir: o.Prefix != "", Size: o.Size, Modified: o.Created}
	}
	return entries, next, nil
}

// Delete implements [remote.Backend].
func (b *Backend) Delete(ctx context.Context, key string) error {
	return translate(b.bucket.Object(key).Delete(ctx))
}

// translate turns an error of the SDK into one of the store.
func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, storage.ErrBucketNotExist):
		return remote.ErrNoBucket
	case errors.Is(err, storage.ErrObjectNotExist):
		return store.ErrNotExist
	}
	if refused, ok := errors.AsType[*googleapi.Error](err); ok {
		var reason string
		if len(refused.Errors) > 0 {
			reason = refused.Errors[0].Reason
		}
		return remote.StatusError(refused.Code, reason)
	}
	if refused, ok := errors.AsType[*auth.Error](err); ok {
		if refused.Temporary() {
			return fmt.Errorf("%w: could not get an access token", store.ErrUnavailable)
		}
		return fmt.Errorf("%w: the credentials were refused an access token", store.ErrDenied)
	}
	return remote.NetworkError(err)
}
