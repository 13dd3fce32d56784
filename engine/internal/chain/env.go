package chain

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

// An Env is what the tables of one store share.
type Env struct {
	Store    store.Store
	Formats  map[string]codecs.Format
	Data     *cache.Cache // decoded data; may be nil
	Metadata *cache.Keyed
	Now      func() time.Time
	// Sleep returns once Now has moved on by d, or ctx has ended.
	Sleep func(ctx context.Context, d time.Duration)
	// A data file is closed once it has this many bytes of values, or rows.
	FileBytes, FileRows int64
	// ReadAhead bounds the bytes that a scan holds beyond its current batch.
	ReadAhead int
	// Spare is bytes that scans of a remote store borrow beyond that.
	Spare *semaphore.Weighted
	Lanes *Lanes
	// Builds admits one build of an index, which uses every core and holds at most BuildBytes.
	Builds     Gate
	BuildBytes int64
	// A search counts as a take, so these bound what its scans hold: that of its filter,
	// and that of many unindexed rows, which can be long.
	Filters, Sweeps Gate
}

// Format returns the format with a name.
func (e *Env) Format(name string) (codecs.Format, error) {
	if f := e.Formats[name]; f != nil {
		return f, nil
	}
	return nil, errs.Unsupported("file format %q is unknown: use \"parquet\" or \"vortex\"", name)
}

// Wave runs n steps that wait on the store: all at once if it is remote, and in
// order if it is not, where goroutines would cost more than they save.
func (e *Env) Wave(n int, step func(i int) error) error {
	if n == 1 || !e.Store.Remote() {
		for i := range n {
			if err := step(i); err != nil {
				return err
			}
		}
		return nil
	}
	var steps errgroup.Group
	steps.SetLimit(256)
	for i := range n {
		steps.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "reading")
			return step(i)
		})
	}
	return steps.Wait()
}

// Prefetch is a Wave of steps that only fill caches, so a local store needs none.
// Their errors are left for those who then ask the caches.
func (e *Env) Prefetch(n int, step func(i int) error) {
	if n > 1 && e.Store.Remote() {
		_ = e.Wave(n, step)
	}
}

// age is how long ago a reading of the clock was. The monotonic clock stands still
// while a machine is suspended and the wall clock can be set back, so both count.
func (e *Env) age(then time.Time) time.Duration {
	now := e.Now()
	return max(now.Sub(then), now.Round(0).Sub(then.Round(0)))
}
