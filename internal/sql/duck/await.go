//go:build cgo

package duck

import (
	"context"
	"fmt"
	"time"

	"example.com/grebe/internal/errs"
)

// await runs work, but gives up on it soon after ctx ends. DuckDB looks for an
// interrupt only between chunks of rows, and one call of a function can take hours.
// The late result of work that was given up goes to discard.
func await[T any](ctx context.Context, work func() (T, error), discard func(T)) (result T, _ error) {
	type outcome struct {
		result T
		err    error
	}
	done, left := make(chan outcome), make(chan struct{})
	go func() {
		var o outcome
		func() {
			defer errs.Recover(&o.err, fmt.Errorf, "running a query")
			o.result, o.err = work()
		}()
		select {
		case done <- o:
		case <-left:
			if o.err == nil && discard != nil {
				discard(o.result)
			}
		}
	}()
	var patience <-chan time.Time
	for ended := ctx.Done(); ; {
		select {
		case o := <-done:
			return o.result, o.err
		case <-ended:
			ended, patience = nil, time.After(time.Second)
		case <-patience:
			close(left)
			return result, context.Cause(ctx)
		}
	}
}
