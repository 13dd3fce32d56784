package store

import "context"

type uncachedKey struct{}

// Uncached returns a context in which Read goes to the store itself, and makes
// caches forget what they hold of the ranges. It is for checking the stored
// bytes, and for reading again after a checksum failed.
func Uncached(ctx context.Context) context.Context {
	return context.WithValue(ctx, uncachedKey{}, true)
}

// IsUncached reports whether ctx derives from a result of [Uncached].
func IsUncached(ctx context.Context) bool { return ctx.Value(uncachedKey{}) != nil }
