package chain

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// A Change is an edit waiting to be committed.
type Change struct {
	// ID, if a client chose one, makes repeats of the change have one effect.
	ID string
	// Digest must be the same in every repeat.
	Digest uint32
	// Uploads are used up by the change.
	Uploads []*manifest.Upload
	// Shares are the requests that the change joins. It fails if one is a repeat.
	Shares []manifest.Share
	// Repeatable says that the client holds the uploads' IDs.
	Repeatable bool
	// Staged is when the oldest file that it adds was begun, if it adds any.
	Staged time.Time
	// Edit returns the edit to apply to a draft. It is called again after each
	// lost race, and others wait meanwhile, so heavy work belongs before Commit.
	Edit func(ctx context.Context, draft *manifest.State) (manifest.Edit, error)
}

// Fixed returns a Change.Edit that is the same for every draft.
func Fixed(edit manifest.Edit) func(context.Context, *manifest.State) (manifest.Edit, error) {
	return func(context.Context, *manifest.State) (manifest.Edit, error) { return edit, nil }
}

// A queue lets the changes that wait on a table share one manifest write.
type queue struct {
	mu      sync.Mutex
	waiting []*waiter
	busy    bool
}

type waiter struct {
	Change
	ctx   context.Context
	own   string           // a receipt of this call alone, by which it recognises its manifest
	since manifest.Version // a version from before the call
	entry manifest.Entry
	err   error
	done  chan struct{}
}

const (
	// A manifest whose fate is unknown is sent this many times before giving up.
	maxSends = 5
	// One manifest takes at most this many changes.
	maxGroup = 1024
)

// Commit publishes a change and returns its log entry. A repeat returns the first
// one's entry; a change with no effect returns only the latest version. Unless the
// error is an errs.ErrUnknownOutcome, a change that failed will never appear.
func (t *Table) Commit(ctx context.Context, c Change) (manifest.Entry, error) {
	w := &waiter{Change: c, ctx: ctx, since: t.known.Load().state.Version, done: make(chan struct{})}
	w.own, _ = t.NewID()
	t.queue.mu.Lock()
	t.queue.waiting = append(t.queue.waiting, w)
	if !t.queue.busy {
		t.queue.busy = true
		go t.drain()
	}
	t.queue.mu.Unlock()
	<-w.done
	return w.entry, w.err
}

func (t *Table) drain() {
	for more := true; more; {
		t.turns.await(context.Background(), t)
		var group []*waiter
		err := t.commitGroup(&group)
		for _, w := range group {
			if errors.Is(err, errs.ErrUnknownOutcome) {
				w.err = w.unknown(err)
			} else if err != nil {
				w.err = err
			}
			close(w.done)
		}
		t.queue.mu.Lock()
		more = len(t.queue.waiting) > 0
		t.queue.busy = more
		t.queue.mu.Unlock()
	}
}

func (w *waiter) unknown(err error) error {
	if w.ID != "" || w.Repeatable || len(w.Shares) > 0 {
		return fmt.Errorf("%w; repeating the request is safe, and will tell", err)
	}
	return fmt.Errorf("%w; check the table before repeating it: in its versions, the edit would have id %s", err, w.own)
}

// admit moves waiters from the queue to a group, as far as it has room.
func (q *queue) admit(group *[]*waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.waiting), maxGroup-len(*group))
	*group = append(*group, q.waiting[:n]...)
	q.waiting = slices.Delete(q.waiting, 0, n)
}

// commitGroup fills a group from the queue, and again for each attempt. It settles
// every waiter, or returns an error that holds for all.
func (t *Table) commitGroup(group *[]*waiter) (err error) {
	defer errs.Recover(&err, errs.UnknownOutcome, "committing")
	t.queue.admit(group)
	// The write serves the whole group, so no one member may cancel it.
	ctx := context.WithoutCancel((*group)[0].ctx)
	var tried *manifest.State // a draft that may be in the chain after all
	// Publishing proves that the state before was the latest, so a first attempt
	// need not ask.
	var guess *manifest.State
	if t.turns.contended(t) {
		t.lookups.busy.Store(true)
	} else {
		guess = t.Recent()
	}
	for lost := 0; ; guess = nil {
		began := t.stamp()
		var draft *manifest.State
		if guess == nil { // A guess may be older than what newcomers have seen.
			t.queue.admit(group)
		}
		switch draft, err = t.draft(ctx, *group, guess, tried); {
		case guess != nil && (err != nil || draft == nil):
			continue
		case err != nil && tried != nil:
			return errs.UnknownOutcome("version %d may have been committed: %w", tried.Version, err)
		case err != nil || draft == nil:
			return err
		}
		sent, clock := t.stamp(), time.Now()
		won, err := t.publish(ctx, draft)
		if err != nil {
			return err
		}
		if t.Store.Remote() {
			t.turns.note(t, draft.Version, began, sent, lost, won)
		} else if !won {
			// Servers that keep colliding spread out over the time that a write takes.
			time.Sleep(rand.N(1 + time.Since(clock)*time.Duration(min(lost, 4))))
		}
		if won {
			return nil
		}
		t.lookups.busy.Store(true)
		tried, lost = draft, lost+1
	}
}

// draft applies the group's changes to the latest state, or to a guess at it, and
// notes the result of each in its waiter. It returns nil if there is nothing to publish.
func (t *Table) draft(ctx context.Context, group []*waiter, head, tried *manifest.State) (_ *manifest.State, err error) {
	if head == nil {
		if head, err = t.Head(ctx); err != nil {
			return nil, err
		}
	}
	if tried != nil && !head.Retains(tried.Version) && tried.Time.Before(head.Cutoff) {
		return nil, errors.New("cleanup has since removed that part of the history")
	}
	empty := head.Next(t.Now())
	draft := empty
	for _, w := range group {
		var next *manifest.State
		switch next, w.entry, w.err = t.apply(ctx, draft, w, tried); {
		case errors.Is(w.err, manifest.ErrNoChange) && draft == empty:
			w.entry.Rank.Version, w.err = head.Version, nil
		case errors.Is(w.err, manifest.ErrNoChange):
			w.entry.Rank.Version, w.err = draft.Version, nil
		case next != nil:
			draft = next
		default:
			w.err = t.ExplainWrite(ctx, head.Version, w.Staged, w.err)
		}
	}
	if draft == empty {
		return nil, nil
	}
	id, _ := t.NewID()
	err = t.WithSidecar(ctx, PartsDir, id, func(sink manifest.Sink) error { return draft.Spill(t.Source(ctx), sink, t.maxTail()) })
	return draft, t.Explain(ctx, head.Version, err)
}

// maxTail trades the time to code a manifest against that to write and read parts.
func (t *Table) maxTail() int {
	if t.Store.Remote() {
		return 192
	}
	return 24
}

// apply returns no state if the change fails or is already in the log.
func (t *Table) apply(ctx context.Context, draft *manifest.State, w *waiter, tried *manifest.State) (_ *manifest.State, _ manifest.Entry, err error) {
	defer errs.Recover(&err, fmt.Errorf, "applying an edit")
	src := t.Source(ctx)
	if tried != nil {
		if entry, err := draft.Receipt(src, w.own, w.since); err != nil {
			return nil, manifest.Entry{}, w.unknown(errs.UnknownOutcome("version %d may have been committed: %w", tried.Version, err))
		} else if entry != nil {
			return nil, *entry, nil
		}
	}
	if entry, err := w.Done(src, draft); err != nil {
		return nil, manifest.Entry{}, err
	} else if entry != nil {
		return nil, *entry, nil
	}
	if err := w.ctx.Err(); err != nil {
		return nil, manifest.Entry{}, err
	}
	edit, err := w.Edit(w.ctx, draft)
	if err != nil {
		return nil, manifest.Entry{}, err
	}
	request := manifest.Request{Edit: edit, Receipts: []string{w.own}, Digest: w.Digest, Staged: w.Staged, Shares: w.Shares}
	for _, u := range w.Uploads {
		request.Receipts = append(request.Receipts, u.Receipts()...)
	}
	if w.ID != "" {
		request.Receipts = append(request.Receipts, manifest.ClientID(w.ID))
		request.Record = true
	}
	return draft.Apply(src, request)
}

// Done returns the entry of an earlier commit of the change, or nil.
func (c Change) Done(src manifest.Source, s *manifest.State) (*manifest.Entry, error) {
	if c.ID != "" {
		entry, err := s.Receipt(src, manifest.ClientID(c.ID), 0)
		if entry != nil && entry.Digest != c.Digest {
			return nil, errs.Invalid("id %q was already used for a different request, in version %d", c.ID, entry.Rank.Version)
		} else if entry != nil || err != nil {
			return entry, err
		}
	}
	for _, share := range c.Shares {
		// The cause does not matter, and must not pass for this change's outcome.
		if entry, err := s.Receipt(src, manifest.ClientID(share.ID), 0); entry != nil || err != nil {
			return nil, errs.Conflict("id %q may have been used", share.ID)
		}
	}
	var done *manifest.Entry
	var used, unused string
	for _, u := range c.Uploads {
		entry, err := s.Committed(src, u)
		if entry == nil && err == nil && u.ClientID != "" {
			entry, err = s.Receipt(src, manifest.ClientID(u.ClientID), 0) // It may be too old to tell.
		}
		switch {
		case err != nil:
			return nil, err
		case entry == nil:
			unused = u.ID
		case done == nil || entry.Rank.Compare(done.Rank) > 0:
			done, used = entry, u.ID
		}
	}
	if done != nil && unused != "" {
		return nil, errs.Conflict("upload %s was already committed in version %d, but %s was not: leave out those that were",
			used, done.Rank.Version, unused)
	}
	return done, nil
}

// publish tries to make the draft the next version. If it has not won, the draft
// may still be in the chain: a store can answer its own retry with "exists".
func (t *Table) publish(ctx context.Context, draft *manifest.State) (won bool, err error) {
	data, err := manifest.Encode(draft)
	if err != nil {
		return false, err
	}
	began := t.stamp()
	if t.Store.Remote() {
		t.updateHint()
	}
	t.leased(ctx, func() { err = t.send(ctx, draft.Version, data) })
	if errors.Is(err, store.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// Above the floor, the slot cannot have been freed by cleanup. If that is in
	// doubt for any reason, the next round looks for the receipts in the log.
	if floor, err := t.floor(ctx); err != nil || floor > draft.Version {
		return false, nil
	}
	t.learn(position{state: draft, fresh: began})
	return true, nil
}

// send creates a manifest. Until the slot is decided a lost write may yet land, so
// only these same bytes may be sent.
func (t *Table) send(ctx context.Context, v manifest.Version, data []byte) error {
	for sends := 1; ; sends++ {
		switch err := store.Put(ctx, t.Store, t.Object(ManifestPath(v)), data); {
		case err == nil || errors.Is(err, store.ErrExist):
			return err
		case errors.Is(err, store.ErrNotDurable) || sends == maxSends:
			return errs.UnknownOutcome("version %d may have been committed: %w", v, err)
		}
		time.Sleep(rand.N(time.Millisecond << sends))
	}
}
