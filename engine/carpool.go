package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"example.com/grebe/engine/internal/chain"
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
	options CommitOptions // but for the ID
	named   bool          // The riders have IDs, and so an entry each in the log.
}

type rider struct {
	*Writer
	options CommitOptions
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
	r, way := &rider{Writer: w, options: o, turn: make(chan struct{}, 1)}, route{w.files.Kind(), o, o.ID != ""}
	way.options.ID = ""
	if p.board(way, r) {
		return p.lead(way, r)
	}
	if _, leads := <-r.turn; leads {
		return p.lead(way, r)
	}
	return r.arrive()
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
	handOver := sync.OnceFunc(func() { p.handOver(way) })
	defer func() {
		for _, r := range riders[1:] {
			close(r.turn)
		}
		handOver()
	}()
	// In a remote store a commit may wait long for its turn, and the next trip should
	// be there to share it. On a disk, fewer and fuller trips are faster.
	if leader.table.chain.Store.Remote() {
		leader.staged = handOver
	}
	aboard := map[string]bool{}
	willing := slices.DeleteFunc(slices.Clone(riders), func(r *rider) bool {
		repeat := way.named && aboard[r.options.ID]
		aboard[r.options.ID] = true
		return repeat || r.ctx.Err() != nil
	})
	if len(willing) > 1 {
		share(willing, way.options, leader.staged)
	}
	return leader.arrive()
}

func (p *carpool) handOver(way route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next := p.waiting[way]; len(next) > 0 {
		next[0].turn <- struct{}{}
	} else {
		delete(p.waiting, way)
	}
}

// share commits the riders' rows as one upload. If that surely failed, perhaps for
// one rider's key, it settles nobody: each then commits alone, and gets its own answer.
func share(riders []*rider, o CommitOptions, staged func()) {
	version, err := commitJoined(riders, o, staged)
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		return
	}
	for _, r := range riders {
		if r.shared, r.failed = true, err; err == nil {
			r.result = Result{version, r.Rows()}
		}
	}
}

func commitJoined(riders []*rider, o CommitOptions, staged func()) (_ Version, err error) {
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
	if staged(); err == nil {
		change := chain.Change{Uploads: []*manifest.Upload{u}}
		for _, r := range riders {
			if id := r.options.ID; id != "" {
				change.Shares = append(change.Shares, manifest.Share{ID: id, Digest: writeDigest(u, r.Rows()), Rows: r.Rows()})
			}
		}
		entry, err = riders[0].table.commitUploads(ctx, change, o)
	}
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		joined.Abort()
	}
	return entry.Rank.Version, err
}

func (r *rider) arrive() (Result, error) {
	if !r.shared {
		return r.commitAlone(r.options)
	}
	r.Abort()
	return r.result, r.failed
}
