package remote

import (
	"context"
	"fmt"
	"io"

	"example.com/grebe/store"
)

// A Backend speaks one service's protocol, about the keys of one bucket. Each call
// is a single attempt, which the Store gives a deadline and repeats if it fails
// with [store.ErrUnavailable]. Errors wrap the store package's, and hold no secret.
type Backend interface {
	// Fetch starts reading length bytes at offset, or the whole object if length
	// is [Whole]. The body lives as long as ctx.
	Fetch(ctx context.Context, key string, offset, length int64) (Body, error)
	// Token returns the token that an object was created with, if any.
	Token(ctx context.Context, key string) (string, error)
	// Put creates an object that carries a token, if the key is free. With an
	// empty token it overwrites.
	Put(ctx context.Context, key, token string, data []byte) error
	// Begin is Put for an object that comes in parts.
	Begin(ctx context.Context, key, token string) (Upload, error)
	// List returns a page of what lies directly below a prefix, under full keys,
	// and the name of the next page. The first page's name is empty, and so is
	// that of the page after the last.
	List(ctx context.Context, prefix, page string) (entries []store.Entry, next string, err error)
	// Delete removes an object.
	Delete(ctx context.Context, key string) error
	io.Closer
}

// Whole is the length that asks for all of an object.
const Whole = -1

// A Body is what the service chose to send, which may not be what was asked for.
type Body struct {
	io.ReadCloser
	Offset int64 // of the first byte
	Size   int64 // of the whole object, or negative if unknown
}

// ErrUploadLost reports an upload that no retry can save. Its parts are no longer
// at hand, so it is for the caller to write the object again.
var ErrUploadLost = fmt.Errorf("%w: an upload cannot go on", store.ErrUnavailable)

// An Upload is an object in the making. It ends with a successful Complete or with Abort.
type Upload interface {
	// Part sends a part. Parts count from zero, and several are sent at once. All
	// but the last have [PartSize] bytes. Part does not keep data.
	Part(ctx context.Context, index int, data []byte) error
	// Complete publishes the parts if the key is free.
	Complete(ctx context.Context) error
	Abort(ctx context.Context) error
}
