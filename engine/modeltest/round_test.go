package modeltest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/manifest"
	"example.com/grebe/store/faulty"
)

// A round is some ops that run at once.
type round struct {
	*history
	batch []*op
	// states is all that the model went through, from the start of the round on.
	states []*table
	faulty bool
}

func (h *history) playRound() {
	h.world.Clock.Advance(time.Duration(h.IntN(60)) * time.Minute)
	h.collecting = false
	r := round{history: h, states: []*table{h.latest()}, faulty: h.oneIn(4)}
	servers := some(h.dice, len(h.servers), h.servers)
	interrupt, n := h.oneIn(2), pick(h.dice, 1, 2, 2, 3, 4)
	decide := r.faults()
	for i := range n {
		server := servers[1+h.IntN(len(servers)-1)]
		if i == 0 && interrupt {
			server = servers[0] // The others would wait behind it in its commit queue.
		}
		server.Intercept(decide)
		r.batch = append(r.batch, h.newOp(server))
	}
	if interrupt {
		r.interrupt(decide)
	} else {
		r.together(r.batch)
	}
	for _, server := range servers {
		server.Intercept(nil)
		server.Store.Land()
	}
	r.settle()
}

// faults fails calls at random, and now and then all of them for a while.
func (r *round) faults() func(faulty.Call) faulty.Fault {
	var mu sync.Mutex
	d, rate, stubborn := dice{rand.New(rand.NewPCG(r.Uint64(), 0))}, pick(r.dice, 8, 30, 100), r.oneIn(5)
	return func(c faulty.Call) faulty.Fault {
		mu.Lock()
		defer mu.Unlock()
		publishes := c.Op == faulty.Commit && strings.Contains(c.Name, "/manifest-")
		switch {
		case !r.faulty:
		case publishes && stubborn:
			return pick(d, faulty.Before, faulty.Late)
		case d.oneIn(rate) && c.Op != faulty.Exists, d.oneIn(4 * rate), publishes && d.oneIn(2):
			return pick(d, faulty.Before, faulty.After, faulty.Late)
		}
		return faulty.None
	}
}

func (r *round) together(ops []*op) {
	var running sync.WaitGroup
	for _, op := range ops {
		running.Go(func() { op.result, op.err = op.run(r.ctx, op.server.Table) })
	}
	running.Wait()
}

// interrupt stops the first op at some call to the store, and runs the others
// from start to end. Left to themselves, goroutines seldom fall behind so far.
func (r *round) interrupt(decide func(faulty.Call) faulty.Fault) {
	others := sync.OnceFunc(func() { r.together(r.batch[1:]) })
	var left atomic.Int64
	left.Store(int64(1 + r.IntN(pick(r.dice, 8, 30, 100))))
	r.batch[0].server.Intercept(func(c faulty.Call) faulty.Fault {
		if left.Add(-1) == 0 || c.Op == faulty.Commit && strings.Contains(c.Name, "/manifest-") {
			others()
		}
		return decide(c)
	})
	r.together(r.batch[:1])
	others()
}

// settle brings the model up to date, and holds each op's outcome to it.
func (r *round) settle() {
	before := r.head
	r.head = r.world.Head(r.ctx)
	applied := r.replay()
	for _, op := range r.batch {
		r.notef("%s %s: %v, %v", op.id, op.name, op.result, op.err)
		r.outcomes[op.name+" "+kindOf(op.err)]++
		v, tookEffect := applied[op]
		switch unknown := errors.Is(op.err, engine.ErrUnknownOutcome); {
		case op.err == nil && !op.upkeep:
			require.True(r.t, tookEffect, "%s was acknowledged, and is not in the log", op.id)
			require.Equal(r.t, v, op.result.Version)
		case op.err != nil:
			require.True(r.t, unknown || !tookEffect, "%s failed, and is in the log", op.id)
			require.True(r.t, r.excuses(op), "the model has no reason for %s to fail: %v", op.id, op.err)
		}
		if tookEffect && (op.err != nil || r.oneIn(8)) {
			r.checkRepeat(op, v)
		}
		for _, u := range op.uploads {
			if !tookEffect && u.id != "" && !r.oneIn(3) {
				r.uploads++
				r.staged[r.uploads] = u
			}
		}
	}
	r.checkRetention(before)
}

// replay applies the ops that the log has, in its order.
func (r *round) replay() map[*op]version {
	applied, entries := map[*op]version{}, r.world.Entries(r.ctx, r.head, r.latest().version)
	for v := r.latest().version + 1; v <= r.head.Version; v++ {
		t, committed := r.latest().clone(), time.Time{}
		for t.version = v; len(entries) > 0 && entries[0].Rank.Version == v; entries = entries[1:] {
			e := entries[0]
			committed = e.Time
			id, chosen := strings.CutPrefix(e.Receipts[len(e.Receipts)-1], manifest.ClientPrefix)
			if e.Operation == "gc" {
				maps.DeleteFunc(t.tags, func(_ string, old tag) bool { return old.dropped != 0 && old.dropped <= r.head.Floor })
			} else if r.outcomes["log "+e.Operation]++; chosen {
				i := slices.IndexFunc(r.batch, func(op *op) bool { return op.id == id && applied[op] == 0 })
				require.GreaterOrEqual(r.t, i, 0, "%s took effect late, or twice, in version %d", id, v)
				rows := len(t.rows)
				require.NoError(r.t, r.batch[i].apply(t), "the model refuses %s %s in version %d", id, r.batch[i].name, v)
				if applied[r.batch[i]] = v; e.Operation == "delete" {
					require.EqualValues(r.t, rows-len(t.rows), e.Rows)
				}
			}
			r.states = append(r.states, t.clone())
		}
		r.versions, r.times = append(r.versions, t), append(r.times, committed)
	}
	return applied
}

var kinds = []error{
	engine.ErrUnknownOutcome, faulty.ErrInjected, engine.ErrCorrupt, engine.ErrConflict, engine.ErrExists, engine.ErrNotFound, engine.ErrInvalid,
}

func kindOf(err error) string {
	if i := slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }); i >= 0 {
		return kinds[i].Error()
	} else if err != nil {
		return "other"
	}
	return "ok"
}

// excuses reports whether an op's error was due at some point of the round.
func (r *round) excuses(op *op) bool {
	if text := op.err.Error(); errors.Is(op.err, faulty.ErrInjected) {
		return r.faulty
	} else if strings.Contains(text, "cleanup") || strings.Contains(text, "has expired") {
		return r.collecting || slices.ContainsFunc(op.uploads, r.expired)
	}
	first := r.states[0]
	return slices.ContainsFunc(r.states, func(t *table) bool {
		raced := t.epoch != first.epoch || op.name == "delete" && !slices.Equal(t.columns, first.columns)
		if op.fragile && raced && errors.Is(op.err, engine.ErrConflict) {
			return true
		} else if op.apply == nil {
			return false
		}
		t = t.clone()
		t.version++
		refusal := op.apply(t)
		return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(refusal, kind) && errors.Is(op.err, kind) })
	})
}

func (r *round) expired(u *upload) bool {
	born, _ := chain.Born(u.id)
	return !r.head.Retains(u.read.version) || born.Before(r.head.Cutoff)
}

// checkRepeat makes a request again on any server. Were it to take effect a second
// time, the next replay would find it in the log.
func (r *round) checkRepeat(op *op, first version) {
	repeat := op.run
	if op.repeat != nil {
		repeat = op.repeat
	}
	result, err := repeat(r.ctx, pick(r.dice, r.servers...).Table)
	if err != nil && op.repeat != nil && len(r.batch) > 1 {
		return // Its rows may no longer suit the table, which is checked before its ID.
	}
	require.NoError(r.t, err, "repeating %s", op.id)
	require.Equal(r.t, first, result.Version)
}

// checkRetention holds cleanup to what it was told to keep.
func (r *round) checkRetention(before *manifest.State) {
	for name, tagged := range r.latest().tags {
		require.True(r.t, r.head.Retains(tagged.version), "tag %s", name)
	}
	if floor := r.head.Floor; floor > before.Floor {
		require.True(r.t, r.collecting)
		// Cleanup looked at the clock a little after the horizon was noted.
		require.True(r.t, floor == 1 || r.times[floor].Before(r.horizon.Add(time.Minute)), "version %d expired early", floor-1)
	}
}
