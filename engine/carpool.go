package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A carpool lets small appends that wait on a table share files, as all commits
// that wait share a manifest. While one trip is under way, the next fills up.
type carpool struct {
	mu sync.Mutex
	// waiting has an entry for each route on which a trip is under way.
	waiting map[route][]*rider
}

type route struct {
	kind    stage.Kind
	options CommitOptions
}

type rider struct {
	*Writer
	// turn says that the rider now leads the next trip, or if closed, that another
	// has settled it.
	turn   chan struct{}
	shared bool // if not, it has yet to commit alone
	result Result
	failed error
}

const maxRiders = 128

// commit commits a small append, with others if there are any.
func (p *carpool) commit(w *Writer, o CommitOptions) (Result, error) {
	r, way := &rider{Writer: w, turn: make(chan struct{}, 1)}, route{w.files.Kind(), o}
	if p.board(way, r) {
		return p.lead(way, r)
	}
	if _, leads := <-r.turn; leads {
		return p.lead(way, r)
	}
	return r.arrive(o)
}

// board reports whether the rider can leave at once.
func (p *carpool) board(way route, r *rider) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[route][]*rider{}
	}
	_, underWay := p.waiting[way]
	p.waiting[way] = append(p.waiting[way], r)
	return !underWay
}

// lead takes those who wait, the leader first among them, and then hands over.
func (p *carpool) lead(way route, leader *rider) (Result, error) {
	p.mu.Lock()
	n := min(len(p.waiting[way]), maxRiders)
	riders := p.waiting[way][:n:n]
	p.waiting[way] = p.waiting[way][n:]
	p.mu.Unlock()
	defer func() {
		for _, r := range riders[1:] {
			close(r.turn)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if next := p.waiting[way]; len(next) > 0 {
			next[0].turn <- struct{}{}
		} else {
			delete(p.waiting, way)
		}
	}()
	willing := slices.DeleteFunc(slices.Clone(riders), func(r *rider) bool { return r.ctx.Err() != nil })
	if len(willing) > 1 {
		share(willing, way.options)
	}
	return leader.arrive(way.options)
}

// share commits the riders' rows as one upload. If that surely failed, perhaps for
// one rider's key, it settles nobody: each then commits alone, and gets its own answer.
func share(riders []*rider, o CommitOptions) {
	version, err := commitJoined(riders, o)
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		return
	}
	for _, r := range riders {
		if r.shared, r.failed = true, err; err == nil {
			r.result = Result{version, r.Rows()}
		}
	}
}

func commitJoined(riders []*rider, o CommitOptions) (_ Version, err error) {
	defer errs.Recover(&err, errs.UnknownOutcome, "committing")
	writers := make([]*stage.Writer, len(riders))
	for i, r := range riders {
		writers[i] = r.files
	}
	ctx := context.WithoutCancel(riders[0].ctx) // The trip is everyone's.
	joined, err := stage.Join(ctx, writers)
	if err != nil {
		return 0, err
	}
	var entry manifest.Entry
	u, err := joined.Finish()
	if err == nil {
		entry, err = riders[0].table.commitUploads(ctx, []*manifest.Upload{u}, o, false)
	}
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		joined.Abort()
	}
	return entry.Rank.Version, err
}

func (r *rider) arrive(o CommitOptions) (Result, error) {
	if !r.shared {
		return r.commitAlone(o)
	}
	r.Abort()
	return r.result, r.failed
}
