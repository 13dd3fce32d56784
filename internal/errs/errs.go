// Package errs sorts errors into the few kinds that callers act on.
//
// An error made here matches its kind under errors.Is, but its text holds only
// the cause, since that text is what a user reads.
package errs

import (
	"errors"
	"fmt"
)

// The kinds of error.
var (
	// ErrInvalid marks a request that is wrong whatever the table's state.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound marks a missing table, version, row or upload.
	ErrNotFound = errors.New("not found")
	// ErrExists marks a primary key that is taken.
	ErrExists = errors.New("already exists")
	// ErrConflict marks a commit that lost to another one.
	ErrConflict = errors.New("conflict")
	// ErrCorrupt marks stored bytes that are damaged or missing.
	ErrCorrupt = errors.New("damaged data")
	// ErrUnsupported marks a type, format or feature that this build lacks.
	ErrUnsupported = errors.New("unsupported")
	// ErrExhausted marks work that has reached a limit on memory.
	ErrExhausted = errors.New("out of resources")
	// ErrUnknownOutcome marks a write that may or may not have taken effect.
	ErrUnknownOutcome = errors.New("outcome unknown")
)

type marked struct{ kind, cause error }

func (m marked) Error() string   { return m.cause.Error() }
func (m marked) Unwrap() []error { return []error{m.kind, m.cause} }

// Invalid formats an [ErrInvalid].
func Invalid(format string, args ...any) error {
	return marked{ErrInvalid, fmt.Errorf(format, args...)}
}

// NotFound formats an [ErrNotFound].
func NotFound(format string, args ...any) error {
	return marked{ErrNotFound, fmt.Errorf(format, args...)}
}

// Exists formats an [ErrExists].
func Exists(format string, args ...any) error {
	return marked{ErrExists, fmt.Errorf(format, args...)}
}

// Conflict formats an [ErrConflict].
func Conflict(format string, args ...any) error {
	return marked{ErrConflict, fmt.Errorf(format, args...)}
}

// Corrupt formats an [ErrCorrupt].
func Corrupt(format string, args ...any) error {
	return marked{ErrCorrupt, fmt.Errorf(format, args...)}
}

// Unsupported formats an [ErrUnsupported].
func Unsupported(format string, args ...any) error {
	return marked{ErrUnsupported, fmt.Errorf(format, args...)}
}

// UnknownOutcome formats an [ErrUnknownOutcome].
func UnknownOutcome(format string, args ...any) error {
	return marked{ErrUnknownOutcome, fmt.Errorf(format, args...)}
}

// Recover turns a panic into *err, when deferred. It guards goroutines and
// calls into decoders that panic on bad bytes; kind says whose fault that is.
func Recover(err *error, kind func(string, ...any) error, doing string) {
	if p := recover(); p != nil {
		*err = kind("%s: %v", doing, p)
	}
}
