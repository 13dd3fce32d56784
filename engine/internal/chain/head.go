package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// A position is what this process last learnt of the manifests and the markers.
type position struct {
	state   *manifest.State
	markers int64
	floor   manifest.Version // in the last marker
	// In a remote store, the state was the latest at some time after fresh, and
	// the marker at some time after checked.
	fresh, checked time.Time
}

// ManifestPath returns where a version's manifest is, below the table's directory.
func ManifestPath(v manifest.Version) string {
	return MetadataDir + "/manifest-" + strconv.FormatInt(int64(v), 10) + ".avro"
}

// ManifestVersion reverses ManifestPath.
func ManifestVersion(path string) (v manifest.Version, ok bool) {
	_, err := fmt.Sscanf(path, MetadataDir+"/manifest-%d.avro", &v)
	return v, err == nil && ManifestPath(v) == path
}

func manifestPath(n int64) string { return ManifestPath(manifest.Version(n)) }

const (
	// MaxStale is how old a head a read of a numbered version may go by.
	MaxStale = 2 * time.Second
	// Callers beyond this many share their lookups in a remote store.
	maxLookups = 4
)

// lookups numbers the searches for a remote head. One serves every caller who
// came before it began.
type lookups struct {
	running        chan struct{}
	begun, settled atomic.Int64
	// busy says that the last one found versions that this process did not publish.
	busy atomic.Bool
}

// Head returns the latest state: it has every commit acknowledged, by any
// server, before the call began. Before the first commit that is version 0.
func (t *Table) Head(ctx context.Context) (*manifest.State, error) {
	if !t.Store.Remote() {
		return t.lookUp(ctx)
	}
	l := &t.lookups
	before := l.begun.Load()
	select {
	case l.running <- struct{}{}:
		defer func() { <-l.running }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.settled.Load() > before {
		return t.known.Load().state, nil
	}
	number := l.begun.Add(1)
	state, err := t.lookUp(ctx)
	if err == nil && number > l.settled.Load() {
		l.settled.Store(number) // Losing a race here only costs a lookup.
	}
	return state, err
}

// Recent returns a state that was the latest within MaxStale, if one is known and
// asking the store would be dear. Otherwise it returns nil.
func (t *Table) Recent() *manifest.State {
	if known := t.known.Load(); t.Store.Remote() && known.state.Version > 0 && t.age(known.fresh) < MaxStale {
		return known.state
	}
	return nil
}

// Lately returns a Recent state if there is one, or else the Head.
func (t *Table) Lately(ctx context.Context) (*manifest.State, error) {
	if recent := t.Recent(); recent != nil {
		return recent, nil
	}
	return t.Head(ctx)
}

func (t *Table) lookUp(ctx context.Context) (*manifest.State, error) {
	began, hinted := t.stamp(), manifest.Version(0)
	if t.Store.Remote() && t.known.Load().state.Version == 0 {
		hinted = t.readHint(ctx)
	}
	for {
		known := t.known.Load()
		from := max(known.state.Version, known.floor, hinted)
		var state *manifest.State
		var err error
		t.leased(ctx, func() { state, err = t.follow(ctx, known.state, from) })
		if err != nil && !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrUnsupported) {
			return nil, err
		}
		if floor, err := t.floor(ctx); err != nil {
			return nil, err
		} else if floor > from {
			continue
		}
		if err != nil {
			return nil, err
		}
		t.learn(position{state: state, fresh: began})
		return state, nil
	}
}

// follow reads the last manifest from a version on. Unless that version is at or
// above the floor, the result means nothing, and neither does damage.
func (t *Table) follow(ctx context.Context, known *manifest.State, from manifest.Version) (*manifest.State, error) {
	s, first := search{table: t, path: manifestPath}, int64(1)
	if n := int64(from); from != known.Version || from == 0 {
		// A hint is often one behind, and the check for a gap looks two further.
		if err := s.wave(ctx, []int64{max(n, 1), n + 1, n + 2, n + 3}[1-min(n, 1):]); err != nil {
			return nil, err
		}
		first = 3
	} else if t.lookups.busy.Load() {
		first = maxFetched
	}
	end, err := s.end(ctx, int64(from), first)
	if err != nil {
		return nil, err
	}
	if t.Store.Remote() {
		t.lookups.busy.Store(end > int64(max(from, t.known.Load().state.Version)))
	}
	if known.Version == 0 {
		if err := t.checkNoGap(ctx, &s, end); err != nil {
			return nil, err
		}
	}
	if known = t.known.Load().state; int64(known.Version) >= end {
		return known, nil
	}
	return t.read(ctx, &s, manifest.Version(end))
}

// checkNoGap keeps a lost manifest from passing for the end of the chain.
func (t *Table) checkNoGap(ctx context.Context, s *search, end int64) error {
	if beyond, err := s.exists(ctx, end+2); err != nil || !beyond {
		return err
	}
	if arrived, err := t.Store.Exists(ctx, t.Object(manifestPath(end+1))); err != nil || arrived {
		return err
	}
	return errs.Corrupt("file %s is missing, though a later version exists", t.Object(manifestPath(end+1)))
}

// stamp returns the time, if the store is one for which positions need it.
func (t *Table) stamp() (now time.Time) {
	if t.Store.Remote() {
		return t.Now()
	}
	return now
}

// learn merges news into what is known, which only moves forward.
func (t *Table) learn(news position) {
	for {
		known := t.known.Load()
		next := *known
		next.markers, next.floor = max(known.markers, news.markers), max(known.floor, news.floor)
		if news.state != nil && news.state.Version > known.state.Version {
			next.state = news.state
		}
		if news.fresh.After(known.fresh) {
			next.fresh = news.fresh
		}
		if news.checked.After(known.checked) {
			next.checked = news.checked
		}
		if next == *known || t.known.CompareAndSwap(known, new(next)) {
			return
		}
	}
}

func (t *Table) read(ctx context.Context, s *search, v manifest.Version) (*manifest.State, error) {
	name := t.Object(ManifestPath(v))
	data, err := s.get(ctx, int64(v))
	if errors.Is(err, store.ErrNotExist) {
		return nil, errs.Corrupt("file %s is missing", name)
	} else if err != nil {
		return nil, fmt.Errorf("reading version %d: %w", v, err)
	}
	state, err := manifest.Decode[manifest.State](name, data)
	if err == nil && state.Version != v {
		return nil, errs.Corrupt("file %s is damaged: it holds version %d", name, state.Version)
	}
	return state, err
}

// At returns version v of the chain that leads to head.
func (t *Table) At(ctx context.Context, head *manifest.State, v manifest.Version) (*manifest.State, error) {
	if err := head.CheckVersion(v); err != nil {
		return nil, err
	}
	if v == head.Version {
		return head, nil
	}
	type key struct {
		table   *Table
		version manifest.Version
	}
	return cache.Load(ctx, t.Metadata, key{t, v}, func(ctx context.Context) (*manifest.State, int, error) {
		var state *manifest.State
		var err error
		t.leased(ctx, func() { state, err = t.read(ctx, &search{table: t, path: manifestPath}, v) })
		// Below the floor, what was read is the real manifest only if it is still retained.
		floor, failed := t.floor(ctx)
		if failed == nil && (err != nil || v < floor) {
			if head, failed = t.Head(ctx); failed == nil {
				failed = head.CheckVersion(v)
			}
		}
		if err = cmp.Or(failed, err); err != nil {
			return nil, 0, err
		}
		return state, state.Footprint(), nil
	})
}

// Explain blames a file that a reader of version v found missing on cleanup, if
// that has expired the version meanwhile.
func (t *Table) Explain(ctx context.Context, v manifest.Version, err error) error {
	return t.ExplainWrite(ctx, v, time.Time{}, err)
}

// ExplainWrite is Explain for work that also reads back the files which it began
// at some time, since cleanup may have taken those too.
func (t *Table) ExplainWrite(ctx context.Context, v manifest.Version, staged time.Time, err error) error {
	if !errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrUnknownOutcome) {
		return err
	}
	switch head, failed := t.Head(ctx); {
	case errors.Is(failed, errs.ErrCorrupt):
		return err
	case failed != nil:
		return failed // It is not known to be damage.
	case v > 0 && !head.Retains(v):
		return head.CheckVersion(v)
	default:
		return cmp.Or(head.CheckStaged(staged), err)
	}
}
