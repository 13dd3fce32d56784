package remote

import (
	"context"
	"slices"
	"sync"
)

// flights lets concurrent reads of the same bytes share a request.
//
// Unlike with singleflight, the first reader fetches into its own memory and under
// its own context, so the usual case of no company costs no copy. If it gives up,
// one of the others starts over.
type flights struct {
	mu     sync.Mutex
	active map[flightKey]*flight
}

type flightKey struct {
	key         string
	offset, end int64
}

type flight struct {
	done chan struct{} // made by the first to wait; closing it publishes the rest
	data []byte
	err  error
}

// share either calls fetch, which passes its bytes to deliver if it succeeds, or
// calls receive with the bytes of another's fetch.
func (f *flights) share(ctx context.Context, key flightKey, fetch func(deliver func([][]byte)) error, receive func([]byte)) error {
	for {
		current, done := f.join(key)
		if done == nil {
			err := fetch(func(data [][]byte) { f.land(key, current, data, nil) })
			if err != nil {
				shared := err
				if ctx.Err() != nil {
					shared = nil
				}
				f.land(key, current, nil, shared)
			}
			return err
		}
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if current.err != nil {
			return current.err
		}
		if current.data != nil {
			receive(current.data)
			return nil
		}
	}
}

// join returns the flight for a key and what to wait on, or nil if the caller leads it.
func (f *flights) join(key flightKey) (*flight, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if current := f.active[key]; current != nil {
		if current.done == nil {
			current.done = make(chan struct{})
		}
		return current, current.done
	}
	if f.active == nil {
		f.active = map[flightKey]*flight{}
	}
	current := new(flight)
	f.active[key] = current
	return current, nil
}

// land ends a flight. With neither data nor an error, those who wait try again.
func (f *flights) land(key flightKey, current *flight, data [][]byte, err error) {
	f.mu.Lock()
	delete(f.active, key)
	f.mu.Unlock()
	if current.done != nil {
		current.data, current.err = slices.Concat(data...), err
		close(current.done)
	}
}
