package remote

import "context"

const (
	// maxRequests bounds a store's requests in flight, hedges aside.
	maxRequests = 1056
	// Of those, reads of more than fewRequests and long requests can hold only
	// maxWide, so that a commit or a point read never waits behind them.
	maxWide     = 1024
	fewRequests = 16
	// Of those, requests of more than longRequest bytes can hold only maxLong, so
	// that scans leave room for takes.
	maxLong     = 96
	longRequest = 256 << 10
)

// A semaphore serves its waiters in order.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }

// lanes are nested limits, narrowest first. A request needs a slot in each.
type lanes []semaphore

func newLanes() lanes {
	return lanes{make(semaphore, maxLong), make(semaphore, maxWide), make(semaphore, maxRequests)}
}

// choose returns the limits on a request of size bytes in a wave of so many.
func (l lanes) choose(wave, size int) lanes {
	switch {
	case size > longRequest:
		return l
	case wave > fewRequests:
		return l[1:]
	default:
		return l[2:]
	}
}

func (l lanes) acquire(ctx context.Context) error {
	for i, s := range l {
		if err := s.acquire(ctx); err != nil {
			l[:i].release()
			return err
		}
	}
	return nil
}

func (l lanes) release() {
	for _, s := range l {
		s.release()
	}
}
