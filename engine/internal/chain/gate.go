package chain

import "context"

// A Gate lets so many pieces of work run at once as it has capacity.
type Gate chan struct{}

// Begin waits for a turn, and returns what ends it.
func (g Gate) Begin(ctx context.Context) (end func(), _ error) {
	select {
	case g <- struct{}{}:
		return func() { <-g }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Running reports whether any work has its turn.
func (g Gate) Running() bool { return len(g) > 0 }
