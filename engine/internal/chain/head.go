package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"example.com/grebe/internal/avro"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// Cleanup deletes old manifests, which frees their names. A missing manifest
// then no longer means the end of the chain, and a writer that slept can create
// one that nobody will build on. So before cleanup deletes any, it adds a marker
// with its floor to a second chain, whose links are never deleted. Whatever was
// seen of the manifests counts only if, checked afterwards, no marker is above it.

// A position is what this process last learnt of the two chains.
type position struct {
	state   *manifest.State
	markers int64
	floor   manifest.Version // in the last marker
}

type marker struct {
	Floor manifest.Version `avro:"floor"`
}

var markerCodec = avro.NewCodec[marker]()

// ManifestPath returns where a version's manifest is, below the table's directory.
func ManifestPath(v manifest.Version) string {
	return MetadataDir + "/manifest-" + strconv.FormatInt(int64(v), 10) + ".avro"
}

// ManifestVersion reverses ManifestPath.
func ManifestVersion(path string) (v manifest.Version, ok bool) {
	_, err := fmt.Sscanf(path, MetadataDir+"/manifest-%d.avro", &v)
	return v, err == nil && ManifestPath(v) == path
}

func markerPath(n int64) string { return MetadataDir + "/floor-" + strconv.FormatInt(n, 10) + ".avro" }

// last finds the end of a chain of files, given a number that is known to exist.
func last[N ~int64](ctx context.Context, t *Table, known N, path func(N) string) (N, error) {
	for step, growing := N(1), true; step > 0; {
		exists, err := t.Store.Exists(ctx, t.Object(path(known+step)))
		if err != nil {
			return 0, err
		}
		if exists {
			known += step
		}
		if growing = growing && exists; growing {
			step *= 2
		} else {
			step /= 2
		}
	}
	return known, nil
}

// Head returns the latest state: it has every commit acknowledged, by any
// server, before the call began. Before the first commit that is version 0.
func (t *Table) Head(ctx context.Context) (*manifest.State, error) {
	for {
		known := t.known.Load()
		from := max(known.state.Version, known.floor)
		version, err := last(ctx, t, from, ManifestPath)
		if err != nil {
			return nil, err
		}
		state := known.state
		if version != state.Version {
			state, err = t.read(ctx, version)
		}
		if err == nil && known.state.Version == 0 {
			err = t.checkNoGap(ctx, version)
		}
		if floor, err := t.floor(ctx); err != nil {
			return nil, err
		} else if floor > from {
			continue
		}
		if err != nil {
			return nil, err
		}
		t.learn(position{state: state})
		return state, nil
	}
}

// checkNoGap keeps a lost manifest from passing for the end of the chain.
func (t *Table) checkNoGap(ctx context.Context, end manifest.Version) error {
	if beyond, err := t.Store.Exists(ctx, t.Object(ManifestPath(end+2))); err != nil || !beyond {
		return err
	}
	if arrived, err := t.Store.Exists(ctx, t.Object(ManifestPath(end+1))); err != nil || arrived {
		return err
	}
	return errs.Corrupt("file %s is missing, though a later version exists", t.Object(ManifestPath(end+1)))
}

// floor returns the version below which manifests may have been deleted.
func (t *Table) floor(ctx context.Context) (manifest.Version, error) {
	known := t.known.Load()
	markers, err := last(ctx, t, known.markers, markerPath)
	if err != nil || markers == known.markers {
		return known.floor, err
	}
	name := t.Object(markerPath(markers))
	data, err := t.Store.Get(ctx, name)
	if err != nil {
		return 0, err
	}
	m, err := markerCodec.Decode(data)
	if err != nil {
		return 0, errs.Corrupt("file %s is damaged: %w", name, err)
	}
	t.learn(position{state: known.state, markers: markers, floor: m.Floor})
	return m.Floor, nil
}

// MarkFloor must succeed before manifests below a committed floor are deleted.
func (t *Table) MarkFloor(ctx context.Context, floor manifest.Version) error {
	data, err := markerCodec.Encode(&marker{floor})
	for err == nil || errors.Is(err, store.ErrExist) {
		if _, err := t.floor(ctx); err != nil {
			return err
		}
		known := t.known.Load()
		if known.floor >= floor {
			return nil
		}
		err = store.Put(ctx, t.Store, t.Object(markerPath(known.markers+1)), data)
	}
	return err
}

// learn merges news into what is known, which only moves forward.
func (t *Table) learn(news position) {
	for {
		known := t.known.Load()
		next := position{known.state, max(known.markers, news.markers), max(known.floor, news.floor)}
		if news.state.Version > known.state.Version {
			next.state = news.state
		}
		if next == *known || t.known.CompareAndSwap(known, &next) {
			return
		}
	}
}

func (t *Table) read(ctx context.Context, v manifest.Version) (*manifest.State, error) {
	name := t.Object(ManifestPath(v))
	data, err := t.Store.Get(ctx, name)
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
		state, err := t.read(ctx, v)
		// What was read is the real manifest only if the version is still retained.
		latest, failed := t.Head(ctx)
		if failed != nil {
			return nil, 0, failed
		} else if err = cmp.Or(latest.CheckVersion(v), err); err != nil {
			return nil, 0, err
		}
		return state, 32<<10 + 20*len(state.Schema.Bytes()), nil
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
