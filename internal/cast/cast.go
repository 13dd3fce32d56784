// Package cast converts arrays between the types that clients use and the plain
// types (see package arrays) that the engine works on.
//
// A cast has three steps, each free where it has nothing to do: expand the
// source to its plain type, convert that to the target's plain type, and encode
// the result as the target. Only the middle step can change or refuse a value,
// and the only change it makes is to round a float to a narrower float.
package cast

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// ErrOverflow reports more values than the target's dictionary indices, run
// ends or offsets can count. Fewer rows at a time may fit.
var ErrOverflow = errors.New("too many values for one batch")

// A RowError reports a value that the target cannot hold. It is an
// [errs.ErrInvalid].
type RowError struct {
	Row   int // of the array passed in, however deep the value lies
	Cause string
}

func (e *RowError) Error() string { return fmt.Sprintf("row %d: %s", e.Row, e.Cause) }
func (e *RowError) Unwrap() error { return errs.ErrInvalid }

// To returns a new reference to arr's values as type to. It takes time in
// proportion to arr's length, even if arr is a slice of something far larger.
func To(arr arrow.Array, to arrow.DataType) (_ arrow.Array, err error) {
	if arr.DataType() == to {
		arr.Retain()
		return arr, nil
	}
	defer errs.Recover(&err, errs.Invalid, "malformed or oversized array")
	if arrow.TypeEqual(arr.DataType(), to) {
		return relabel(arr.Data(), to), nil
	}
	if err := Check(arr.DataType(), to); err != nil {
		return nil, err
	}
	expanded, err := expand(arr.Data())
	if err != nil {
		return nil, err
	}
	defer expanded.Release()
	converted, err := convert(expanded.Data(), plainOf(to), topLevel)
	if err != nil {
		return nil, err
	}
	defer converted.Release()
	return encode(converted.Data(), to)
}

// A place maps an index in some nested array to its top-level row, or to hidden.
// It is asked only about values that fail, so sound data never pays for it.
type place func(i int) (row int)

// hidden is the row of a value that is null or lies beneath a null.
const hidden = -1

func topLevel(i int) int { return i }

// valid narrows p to the values of d that are not null themselves.
func (p place) valid(d arrow.ArrayData) place {
	return func(i int) int {
		if isNull(d, i) {
			return hidden
		}
		return p(i)
	}
}

// refuse returns a RowError for value i, or nil if nobody can see that value.
func (p place) refuse(i int, format string, args ...any) error {
	row := p(i)
	if row == hidden {
		return nil
	}
	return &RowError{Row: row, Cause: fmt.Sprintf(format, args...)}
}

func overflow(n int, what string, dt arrow.DataType) error {
	return errs.Invalid("%w: %d %s do not fit %s", ErrOverflow, n, what, dt)
}
