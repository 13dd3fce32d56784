package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/store"
)

// ErrClaimed says that another process is compacting the table.
var ErrClaimed = errors.New("another process is compacting the table")

// A Claim keeps servers from doing the same compaction. It only saves work: two
// compactions of one version can both commit.
//
// Time is cut into terms, and a claim is an empty object named after one. Whoever
// works holds the present term and the next, so a claim is never found free while
// it is renewed, and lapses within two terms of a crash.
type Claim struct {
	table *chain.Table
	held  []int64 // ascending
}

const term = 5 * time.Minute

// NewClaim returns a claim that holds nothing yet.
func NewClaim(t *chain.Table) *Claim { return &Claim{table: t} }

func termAt(at time.Time) int64 { return at.Unix() / int64(term.Seconds()) }

func claimPath(term int64) string { return fmt.Sprintf("%s/%d", chain.ClaimsDir, term) }

// hold takes or renews the claim, which is cheap unless a new term has begun. A nil
// claim is always held.
func (c *Claim) hold(ctx context.Context) error {
	if c == nil {
		return nil
	}
	now := termAt(c.table.Now())
	for _, term := range []int64{now, now + 1} {
		if n := len(c.held); n > 0 && term <= c.held[n-1] {
			continue
		}
		// A remote store knows its own write after a lost reply, so "exists" means another's.
		if err := store.Put(ctx, c.table.Store, c.table.Object(claimPath(term)), nil); errors.Is(err, store.ErrExist) {
			return ErrClaimed
		} else if err != nil {
			return err
		}
		c.held = append(c.held, term)
	}
	return nil
}

// Release gives up the claim. If that fails it lapses, and cleanup deletes it.
func (c *Claim) Release(ctx context.Context) {
	for _, term := range c.held {
		_ = c.table.Store.Delete(context.WithoutCancel(ctx), c.table.Object(claimPath(term)))
	}
	c.held = nil
}

// lapsed reports whether a path is that of a claim for a term that is over.
func lapsed(path string, now time.Time) bool {
	var term int64
	_, err := fmt.Sscanf(path, chain.ClaimsDir+"/%d", &term)
	return err == nil && claimPath(term) == path && term < termAt(now)
}
