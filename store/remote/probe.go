package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"example.com/grebe/store"
)

const (
	// probePrefix starts the names of the objects that the probe makes. Listings
	// leave them out.
	probePrefix = ".grebe-probe-"
	probeRacers = 4
)

// ErrUnconditional reports a service that let a write take a name that was not free.
var ErrUnconditional = fmt.Errorf("%w: it ignores the condition that a name be free, "+
	"so commits could overwrite each other; Grebe will not write to it", store.ErrUnusable)

// A probe remembers whether the service honours the condition that commits rest on.
type probe struct {
	turn            semaphore
	passed, refused atomic.Bool
}

// check calls run, unless an earlier call came to a verdict.
func (p *probe) check(ctx context.Context, run func(context.Context) error) error {
	if p.passed.Load() {
		return nil
	}
	if err := p.turn.acquire(ctx); err != nil {
		return err
	}
	defer p.turn.release()
	if p.passed.Load() {
		return nil
	}
	if p.refused.Load() {
		return ErrUnconditional
	}
	err := run(ctx)
	p.passed.Store(err == nil)
	p.refused.Store(errors.Is(err, ErrUnconditional))
	return err
}

// probePuts races for a fresh name, then tries it once more. Passing does not prove
// the service atomic, but services that are not have failed this way.
func (s *Store) probePuts(ctx context.Context) error {
	key := s.prefix + probePrefix + rand.Text()
	results := make([]error, probeRacers+1)
	try := func(i int) { results[i] = s.put(ctx, key, rand.Text(), []byte{byte(i)}) }
	var racers sync.WaitGroup
	for i := range probeRacers {
		racers.Go(func() { try(i) })
	}
	racers.Wait()
	if winners, err := tally(results[:probeRacers]); winners == 0 && err != nil {
		return err
	}
	defer s.tidy(ctx, func(ctx context.Context) error { return s.backend.Delete(ctx, key) })
	try(probeRacers)
	switch winners, err := tally(results); {
	case winners > 1:
		return ErrUnconditional
	case winners == 0 && err == nil:
		return errors.New("the store refused to create an object under a free name")
	default:
		return err
	}
}

// probeUploads completes an upload under a name that is taken. Some services
// learnt the condition for single requests only.
func (s *Store) probeUploads(ctx context.Context) error {
	key, token := s.prefix+probePrefix+rand.Text(), rand.Text()
	if err := s.put(ctx, key, rand.Text(), nil); err != nil {
		return err
	}
	defer s.tidy(ctx, func(ctx context.Context) error { return s.backend.Delete(ctx, key) })
	var upload Upload
	err := s.request(ctx, 0, func(ctx context.Context) (err error) {
		upload, err = s.backend.Begin(ctx, key, token)
		return err
	})
	if err != nil {
		return err
	}
	defer s.tidy(ctx, upload.Abort)
	if err := s.request(ctx, 0, func(ctx context.Context) error { return upload.Part(ctx, 0, []byte{0}) }); err != nil {
		return err
	}
	if err = s.request(ctx, 0, upload.Complete); errors.Is(err, store.ErrUnavailable) {
		err = s.settle(ctx, key, token, err)
	}
	switch {
	case err == nil:
		return ErrUnconditional
	case errors.Is(err, store.ErrExist):
		return nil
	default:
		return err
	}
}

// tally counts the writes that succeeded, and returns a failure other than losing.
func tally(results []error) (winners int, failure error) {
	for _, err := range results {
		if err == nil {
			winners++
		} else if !errors.Is(err, store.ErrExist) {
			failure = fmt.Errorf("testing conditional writes: %w", err)
		}
	}
	return winners, failure
}
