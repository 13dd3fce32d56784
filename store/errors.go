package store

import "errors"

var (
	// ErrUnavailable reports a store that is unreachable or throttling. The call
	// may succeed later. A write that fails with it may still have landed.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrUnusable reports a store that cannot hold tables as it is set up.
	ErrUnusable = errors.New("the store cannot be used")
	// ErrDenied reports that the store refused this process's credentials, or
	// that it has none.
	ErrDenied = errors.New("the store denied access")
)
