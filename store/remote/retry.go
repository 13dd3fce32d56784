package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"example.com/grebe/store"
)

const (
	maxAttempts = 8
	// Of those, only so many may time out, since each holds its caller long.
	maxTimeouts = 3
	// maxDoublings caps the backoff at 32 times the first.
	maxDoublings = 5
	// timeoutBytes is how much a request must move in each timeout.
	timeoutBytes = 1 << 20
)

var errTimeout = fmt.Errorf("%w: a request timed out", store.ErrUnavailable)

// request takes a slot and retries a call that sends size bytes.
func (s *Store) request(ctx context.Context, size int, call func(context.Context) error) error {
	lane := s.lanes.choose(1, size)
	if err := lane.acquire(ctx); err != nil {
		return err
	}
	defer lane.release()
	return s.retry(ctx, size, func(ctx context.Context, _ *time.Timer) error { return call(ctx) })
}

// retry repeats a call while the store is unavailable. Each attempt's context ends
// with the attempt, or when its timer fires; a call that makes progress may reset that.
func (s *Store) retry(ctx context.Context, size int, call func(context.Context, *time.Timer) error) error {
	for attempt, timeouts := 0, 0; ; attempt++ {
		attemptCtx, cancel := context.WithCancel(ctx)
		deadline := time.AfterFunc(s.timeout*time.Duration(1+size/timeoutBytes), cancel)
		err := call(attemptCtx, deadline)
		deadline.Stop()
		timedOut := attemptCtx.Err() != nil
		cancel()
		switch {
		case err == nil:
			s.bucketSeen.Store(true)
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case timedOut:
			err, timeouts = errTimeout, timeouts+1
		}
		if !errors.Is(err, store.ErrUnavailable) || errors.Is(err, ErrUploadLost) || attempt == maxAttempts-1 || timeouts == maxTimeouts {
			return err
		}
		longest := s.backoff << min(attempt, maxDoublings)
		select {
		case <-time.After(longest - rand.N(longest/2+1)):
		case <-s.closed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
