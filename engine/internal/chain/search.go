package chain

import (
	"context"
	"errors"
	"slices"

	"example.com/grebe/store"
)

// A search finds the end of a chain of numbered files. On a local store it doubles
// its step and then bisects. On a remote one it does the same with many probes at
// once, and fetches the likely ends instead of asking after them.
type search struct {
	table *Table
	path  func(int64) string
	// seen has what a remote store has answered.
	seen map[int64]sighting
}

type sighting struct {
	exists bool
	data   []byte // nil unless it was fetched
}

const (
	remoteProbes = 16
	// A wave of at most this many consecutive files fetches them.
	maxFetched = 5
)

// end returns a number whose file existed, and whose successor's was absent,
// during the call. The file of from is known to have existed; the first wave
// looks at so many after it.
func (s *search) end(ctx context.Context, from, first int64) (int64, error) {
	width := int64(1)
	if s.table.Store.Remote() {
		width = remoteProbes
	}
	probes := make([]int64, 0, remoteProbes)
	for n := range min(first, width) {
		probes = append(probes, from+1+n)
	}
	for absent, step := int64(0), int64(1); len(probes) > 0; {
		if err := s.wave(ctx, probes); err != nil {
			return 0, err
		}
		for _, n := range probes {
			if exists, err := s.exists(ctx, n); err != nil {
				return 0, err
			} else if !exists {
				absent = n
				break
			}
			from = n
		}
		probes = probes[:0]
		for i := int64(1); i <= width; i++ {
			if absent == 0 {
				probes, step = append(probes, from+step), min(2*step, 1<<40)
			} else if n := from + (absent-from)*i/(width+1); n > from {
				probes = append(probes, n)
			}
		}
		probes = slices.Compact(probes)
	}
	return from, nil
}

// wave asks a remote store about some ascending numbers at once.
func (s *search) wave(ctx context.Context, numbers []int64) error {
	if !s.table.Store.Remote() {
		return nil
	}
	fetch := numbers[len(numbers)-1]-numbers[0] < maxFetched
	numbers = slices.DeleteFunc(slices.Clone(numbers), func(n int64) bool { _, ok := s.seen[n]; return ok })
	t, path, answers := s.table, s.path, make([]sighting, len(numbers))
	err := t.Wave(len(numbers), func(i int) (err error) {
		name, a := t.Object(path(numbers[i])), &answers[i]
		if !fetch {
			a.exists, err = t.Store.Exists(ctx, name)
		} else if a.data, err = t.Store.Get(ctx, name); errors.Is(err, store.ErrNotExist) {
			return nil
		} else {
			a.exists = true
		}
		return err
	})
	if s.seen == nil {
		s.seen = map[int64]sighting{}
	}
	for i, n := range numbers {
		s.seen[n] = answers[i]
	}
	return err
}

func (s *search) exists(ctx context.Context, n int64) (bool, error) {
	if answer, ok := s.seen[n]; ok {
		return answer.exists, nil
	}
	return s.table.Store.Exists(ctx, s.table.Object(s.path(n)))
}

func (s *search) get(ctx context.Context, n int64) ([]byte, error) {
	if data := s.seen[n].data; data != nil {
		return data, nil
	}
	return s.table.Store.Get(ctx, s.table.Object(s.path(n)))
}
