package chain

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Lanes bound the batches that all scans work on at once, and narrow while there
// are takes, which need no lane. Otherwise a take would queue behind everything
// that the scans have asked of the CPU and the network.
type Lanes struct {
	free     *semaphore.Weighted
	began    time.Time
	lastTake atomic.Int64 // since began
}

const (
	// While takes come at least this often, a batch of a scan needs this many lanes.
	takeInterval = 250 * time.Millisecond
	narrowing    = 8
)

// NewLanes returns lanes for a store that is remote or not.
func NewLanes(remote bool) *Lanes {
	lanes := max(runtime.GOMAXPROCS(0)/2, 1) * narrowing
	if remote {
		lanes = max(4*lanes, 8*narrowing)
	}
	return &Lanes{free: semaphore.NewWeighted(int64(lanes)), began: time.Now().Add(-takeInterval)}
}

// NoteTake says that a take is under way.
func (l *Lanes) NoteTake() { l.lastTake.Store(int64(time.Since(l.began))) }

// Taking reports whether there has been a take lately.
func (l *Lanes) Taking() bool {
	return time.Since(l.began)-time.Duration(l.lastTake.Load()) < takeInterval
}

// Run waits for a lane and does some work, which must not wait for a consumer or
// for another lane.
func (l *Lanes) Run(ctx context.Context, work func()) error {
	width := int64(1)
	if l.Taking() {
		width = narrowing
	}
	if err := l.free.Acquire(ctx, width); err != nil {
		return err
	}
	defer l.free.Release(width)
	work()
	return nil
}
