package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/store"
)

// ErrClaimed says that another process is doing the work.
var ErrClaimed = errors.New("another process is doing that work on the table")

// A Work is something that can be claimed. It ends the names of its claims.
type Work string

// The kinds of work.
const (
	Compacting Work = ""
	Indexing   Work = "-index"
)

// A Claim keeps servers from doing the same upkeep. It only saves work: two
// compactions or index builds of one version can both commit.
//
// Time is cut into terms, and a claim is an empty object named after one. Whoever
// works holds the present term and the next, so a claim is never found free while
// it is renewed, and lapses within two terms of a crash.
type Claim struct {
	table *chain.Table
	work  Work
	held  []int64 // ascending
}

const term = 5 * time.Minute

// NewClaim returns a claim that holds nothing yet.
func NewClaim(t *chain.Table, w Work) *Claim { return &Claim{table: t, work: w} }

func termAt(at time.Time) int64 { return at.Unix() / int64(term.Seconds()) }

func (w Work) path(term int64) string { return fmt.Sprintf("%s/%d%s", chain.ClaimsDir, term, w) }

// Hold takes or renews the claim, which is cheap unless a new term has begun. A nil
// claim is always held.
func (c *Claim) Hold(ctx context.Context) error {
	if c == nil {
		return nil
	}
	now := termAt(c.table.Now())
	for _, term := range []int64{now, now + 1} {
		if n := len(c.held); n > 0 && term <= c.held[n-1] {
			continue
		}
		// A remote store knows its own write after a lost reply, so "exists" means another's.
		if err := store.Put(ctx, c.table.Store, c.table.Object(c.work.path(term)), nil); errors.Is(err, store.ErrExist) {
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
		_ = c.table.Store.Delete(context.WithoutCancel(ctx), c.table.Object(c.work.path(term)))
	}
	c.held = nil
}

// lapsed reports whether a path is that of a claim for a term that is over.
func lapsed(path string, now time.Time) bool {
	var term int64
	_, err := fmt.Sscanf(path, chain.ClaimsDir+"/%d", &term)
	return err == nil && (Compacting.path(term) == path || Indexing.path(term) == path) && term < termAt(now)
}
