package chain

import "context"

// Builds lets one index build run at a time, since each uses every core, and memory of its own.
type Builds chan struct{}

// NewBuilds returns Builds of which none is running.
func NewBuilds() Builds { return make(Builds, 1) }

// Begin waits for a turn, and returns what ends it.
func (b Builds) Begin(ctx context.Context) (end func(), _ error) {
	select {
	case b <- struct{}{}:
		return func() { <-b }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Running reports whether a build has its turn.
func (b Builds) Running() bool { return len(b) > 0 }
