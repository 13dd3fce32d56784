package chain

import (
	"context"
	"math/rand/v2"
	"time"

	"example.com/grebe/manifest"
)

// turns shares a chain fairly between servers. Only the goroutine that drains the
// table's queue uses it.
//
// In a remote store, the winner of a race can publish again in one round trip,
// while a loser needs several to catch up, and so would lose for good. Therefore
// losers retry at once, and winners rest: after each win if others are known to
// write, and now and then in case they do, since those who never win leave no trace.
type turns struct {
	mine    manifest.Version // the last version that this process published
	wonAt   time.Time
	rivalAt time.Time     // when another process was last seen to publish
	streak  int           // wins with no rest between them
	put     time.Duration // how long publishing takes
	retry   time.Duration // how long it takes to catch up and publish
}

const (
	maxStreak = 16
	// Catching up is taken to cost this many publishes, until it has been timed.
	catchUp = 5
)

func (u *turns) contended(t *Table) bool { return t.age(u.rivalAt) < 4*maxStreak*u.put }

// await returns when it is this process's turn.
func (u *turns) await(ctx context.Context, t *Table) {
	if !t.Store.Remote() {
		return
	}
	rest, rested := max(u.retry, catchUp*u.put/2), t.age(u.wonAt)
	if u.contended(t) {
		rest += rand.N(1 + rest/2)
	} else if rest = catchUp * u.put; u.streak < maxStreak && rested < rest {
		return
	}
	if u.streak = 0; rested < rest {
		t.Sleep(ctx, rest-rested)
	}
}

// note records an attempt that began at one time, and was sent at another.
func (u *turns) note(t *Table, version manifest.Version, began, sent time.Time, lost int, won bool) {
	smooth := func(average *time.Duration, sample time.Duration) {
		// One stalled request must not make every later commit wait as long.
		if *average == 0 {
			*average = min(sample, time.Second/4)
		}
		*average += (min(sample, 2**average) - *average) / 4
	}
	smooth(&u.put, t.age(sent))
	if lost > 0 {
		smooth(&u.retry, t.age(began))
	}
	if !won || u.mine != 0 && version != u.mine+1 {
		u.rivalAt = t.Now()
	}
	if won {
		u.mine, u.wonAt, u.streak = version, t.Now(), u.streak+1
	}
}
