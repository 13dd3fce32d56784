package remote

import (
	"context"
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"example.com/grebe/internal/buffers"
	"example.com/grebe/store"
)

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, name string, ranges []store.Range) error {
	return s.on(ctx, name, func(key string) error {
		for _, r := range ranges {
			if r.Offset < 0 || endOf(r) < 0 {
				return fmt.Errorf("offset %d: %w", r.Offset, fs.ErrInvalid)
			}
		}
		if store.IsUncached(ctx) {
			s.cache.forget(key)
			return s.readSpans(ctx, key, plan(ranges))
		}
		return s.cache.read(key, ranges, func(missing []store.Range) error {
			return s.readSpans(ctx, key, plan(missing))
		})
	})
}

// readSpans fetches spans in one wave. Nothing writes to their buffers once it returns.
func (s *Store) readSpans(ctx context.Context, key string, spans []span) error {
	if len(spans) == 1 {
		return s.readSpan(ctx, key, spans[0], 1)
	}
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(len(spans), maxWide) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(spans)); i = next.Add(1) - 1 {
				if err := s.readSpan(ctx, key, spans[i], len(spans)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *Store) readSpan(ctx context.Context, key string, sp span, wave int) error {
	fetch := func(deliver func([][]byte)) error {
		// The slot comes first, so that the lanes also bound the scratch memory.
		lane := s.lanes.choose(wave, sp.size())
		if err := lane.acquire(ctx); err != nil {
			return err
		}
		defer lane.release()
		data := sp.inPlace()
		direct := data != nil
		if !direct {
			scratch := buffers.Dirty(sp.size())
			defer scratch.Release()
			data = [][]byte{scratch.Bytes()}
		}
		if err := s.fetchRange(ctx, key, sp.offset, sp.end, data); err != nil {
			return err
		}
		if !direct {
			sp.scatter(data[0])
		}
		deliver(data)
		return nil
	}
	if store.IsUncached(ctx) {
		return fetch(func([][]byte) {})
	}
	return s.flights.share(ctx, flightKey{key, sp.offset, sp.end}, fetch, sp.scatter)
}

// inPlace returns the ranges' own buffers, with others for the gaps. It returns nil
// if they overlap, or are so small that one copy costs less than reading each.
func (s span) inPlace() (data [][]byte) {
	if len(s.ranges) > 1 && s.size() < len(s.ranges)<<15 {
		return nil
	}
	at := s.offset
	for _, r := range s.ranges {
		if r.Offset < at {
			return nil
		} else if r.Offset > at {
			data = append(data, make([]byte, r.Offset-at))
		}
		data, at = append(data, r.Buf), endOf(r)
	}
	return data
}

// scatter fills the span's ranges from its bytes.
func (s span) scatter(data []byte) {
	for _, r := range s.ranges {
		copy(r.Buf, data[r.Offset-s.offset:])
	}
}
