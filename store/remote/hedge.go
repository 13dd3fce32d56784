package remote

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// A request is slow after twice the 95th percentile of the latest latencies,
	// which is worked out anew at every hedgeRefresh-th.
	hedgeSamples  = 512
	hedgeRefresh  = 32
	minHedgeDelay = 10 * time.Millisecond
	// It takes hedgeCost requests to earn a hedge, and hedgeBurst can be saved up.
	// A service that is slow for everyone thus gets at most 5% more to do.
	hedgeCost  = 20
	hedgeBurst = 32
)

// A hedger decides when a second copy of a request is worth sending.
type hedger struct {
	mu        sync.Mutex
	latencies [hedgeSamples]time.Duration
	count     int
	delay     time.Duration // zero until enough is known
	credit    int
}

func (h *hedger) observe(latency time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latencies[h.count%hedgeSamples] = latency
	h.count++
	h.credit = min(h.credit+1, hedgeCost*hedgeBurst)
	if h.count%hedgeRefresh == 0 {
		ring := h.latencies
		sorted := ring[:min(h.count, hedgeSamples)]
		slices.Sort(sorted)
		h.delay = max(2*sorted[len(sorted)*95/100], minHedgeDelay)
	}
}

func (h *hedger) patience() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.delay
}

func (h *hedger) spend() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.credit < hedgeCost {
		return false
	}
	h.credit -= hedgeCost
	return true
}

// hedge makes a call, and again if that is slow. It returns the first success, and
// passes a second to discard. The race is for the start of a reply only, so just
// one body is ever read into the caller's memory.
//
// The caller must cancel ctx once it is done with the result.
func hedge[T any](ctx context.Context, h *hedger, call func(context.Context) (T, error), discard func(T)) (T, error) {
	timed := func(ctx context.Context) (T, error) {
		start := time.Now()
		result, err := call(ctx)
		if err == nil {
			h.observe(time.Since(start))
		}
		return result, err
	}
	delay := h.patience()
	if delay == 0 {
		return timed(ctx)
	}

	// Whoever finishes first settles the race, and a hedge only if it succeeded.
	var race struct {
		sync.Once
		result T
		err    error
	}
	firstCtx, stopFirst := context.WithCancel(ctx)
	timer := time.AfterFunc(delay, func() {
		if !h.spend() {
			return
		}
		if result, err := timed(ctx); err == nil {
			won := false
			race.Do(func() { race.result, won = result, true })
			if won {
				stopFirst()
			} else {
				discard(result)
			}
		}
	})
	result, err := timed(firstCtx)
	timer.Stop()
	won := false
	race.Do(func() { race.result, race.err, won = result, err, true })
	if !won && err == nil {
		discard(result)
	}
	return race.result, race.err
}
