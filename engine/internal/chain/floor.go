package chain

import (
	"context"
	"errors"
	"strconv"
	"time"

	"example.com/grebe/internal/avro"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// Cleanup deletes old manifests, which frees their names. A missing manifest
// then no longer means the end of the chain, and a writer that slept can create
// one that nobody will build on. So before cleanup deletes any, it adds a marker
// with its floor to a second chain, whose links are never deleted. Whatever was
// seen of the manifests counts only if, checked afterwards, no marker is above it.
//
// On a remote store that check would double the cost of every lookup and commit.
// There cleanup waits between marking and deleting, so a check also vouches for
// what is seen within a lease of its start. Only the rates of clocks matter.
const (
	lease     = time.Second
	leaseWait = lease * 3 / 2
)

type marker struct {
	Floor manifest.Version `avro:"floor"`
}

var markerCodec = avro.NewCodec[marker]()

func markerPath(n int64) string { return MetadataDir + "/floor-" + strconv.FormatInt(n, 10) + ".avro" }

// floor returns a version at and above which no manifest had been deleted when
// the call began.
func (t *Table) floor(ctx context.Context) (manifest.Version, error) {
	if known := t.known.Load(); t.Store.Remote() && t.age(known.checked) < lease {
		return known.floor, nil
	}
	return t.checkFloor(ctx)
}

// checkFloor reads the last marker.
func (t *Table) checkFloor(ctx context.Context) (manifest.Version, error) {
	known, s := t.known.Load(), search{table: t, path: markerPath}
	news := position{floor: known.floor, checked: t.stamp()}
	var err error
	if news.markers, err = s.end(ctx, known.markers, 1); err != nil {
		return 0, err
	}
	if news.markers > known.markers {
		data, err := s.get(ctx, news.markers)
		if err != nil {
			return 0, err
		}
		m, err := markerCodec.Decode(data)
		if err != nil {
			return 0, errs.Corrupt("file %s is damaged: %w", t.Object(markerPath(news.markers)), err)
		}
		news.floor = m.Floor
	}
	t.learn(news)
	return news.floor, nil
}

// leased does some work on the manifests, and meanwhile renews a lease that is
// running out, so that the floor is known by the time the work is done.
func (t *Table) leased(ctx context.Context, work func()) {
	if t.Store.Remote() && t.age(t.known.Load().checked) >= lease/2 {
		renewed := make(chan struct{})
		defer func() { <-renewed }()
		go func() {
			defer close(renewed)
			_, _ = t.checkFloor(ctx) // Without a lease, floor checks again.
		}()
	}
	work()
}

// MarkFloor must succeed before manifests below a committed floor are deleted.
func (t *Table) MarkFloor(ctx context.Context, floor manifest.Version) error {
	data, err := markerCodec.Encode(&marker{floor})
	for err == nil || errors.Is(err, store.ErrExist) {
		if _, err := t.checkFloor(ctx); err != nil {
			return err
		}
		known := t.known.Load()
		if known.floor >= floor {
			if t.Store.Remote() {
				t.updateHint()
				t.Sleep(ctx, leaseWait)
			}
			return ctx.Err()
		}
		err = store.Put(ctx, t.Store, t.Object(markerPath(known.markers+1)), data)
	}
	return err
}
