package flight

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/telemetry"
)

// What calls reserve, in bytes. These are estimates, made before the work.
const (
	// callBytes is for a call that reads only metadata.
	callBytes = 256 << 10
	// smallBytes is the most that a call takes from the small pool.
	smallBytes = 16 << 20
	// sendingBytes is the two batches that gRPC holds for a client that is not reading.
	sendingBytes = 2 << 20
	// uploadBytes is a writer's buffers, and a message of up to plainMessageBytes.
	uploadBytes, plainMessageBytes = 32 << 20, 8 << 20
	// freeUploadBytes is how far an upload gets without reserving, so that many small
	// writers never queue behind large ones. MaxCalls bounds their sum.
	freeUploadBytes = 1 << 20
)

// A budget shares memory out among kinds of work that must not wait for each other.
// Takes must not wait for bulk work. A backfill reads only as fast as it uploads, so
// in one pool the scans could hold all that their own uploads need.
type budget struct {
	small, scans, uploads pool
	// messages is for large messages of uploads. It is held only while the server
	// works, never while it waits for a client or for another pool.
	messages pool
	// requests is for what long requests decode to. It is reserved before any other.
	requests pool
}

func newBudget(total int64, patience time.Duration) *budget {
	return &budget{
		small:    pool{name: "small", size: total / 8, patience: patience},
		scans:    pool{name: "scans", size: total / 8 * 3, patience: patience},
		uploads:  pool{name: "uploads", size: total / 16 * 5, patience: patience},
		requests: pool{name: "requests", size: total / 16, patience: patience},
		messages: pool{name: "messages", size: total / 8, patience: patience},
	}
}

func (b *budget) usage() (all []telemetry.Pool) {
	for _, p := range []*pool{&b.small, &b.scans, &b.uploads, &b.messages, &b.requests} {
		all = append(all, p.usage())
	}
	return all
}

// decodedBytes estimates what a request takes once it is parsed and its filter is
// compiled. Before that, any of its text may be a filter, and any comma end a key.
func decodedBytes(request []byte) int64 {
	const longestFilter = 8 << 20
	return int64(8*len(request) + 48*bytes.Count(request, []byte(",")) + 64*min(len(request), longestFilter))
}

// guessBytes guesses the size of rows from their types alone. It is a float64,
// since both factors come from the client.
func guessBytes(schema *arrow.Schema, rows int64) float64 {
	const variableWidth = 1 << 10
	width := 8.0
	for i := range schema.NumFields() {
		if w := arrays.Width(schema.Field(i).Type); w > 0 {
			width += float64(w)
		} else {
			width += variableWidth
		}
	}
	return width * float64(rows)
}

// A pool lends bytes in the order that they were asked for.
type pool struct {
	name     string
	size     int64
	patience time.Duration

	mu       sync.Mutex
	reserved int64
	queue    []*waiter
	served   uint64 // waiters so far
}

type waiter struct {
	bytes int64
	ready chan struct{}
}

// A hold is bytes of a pool. The zero hold is none.
type hold struct {
	pool  *pool
	bytes int64
}

// reserve waits for as long as the queue moves. A request counts as half the pool at
// most, so that it fits beside what paused scans keep.
func (p *pool) reserve(ctx context.Context, bytes int64) (hold, error) {
	return p.reserveUpTo(ctx, min(bytes, p.size/2))
}

// reserveUpTo is reserve for at most the whole pool.
func (p *pool) reserveUpTo(ctx context.Context, bytes int64) (hold, error) {
	h := hold{p, bytes}
	p.mu.Lock()
	if len(p.queue) == 0 && p.reserved+h.bytes <= p.size {
		p.reserved += h.bytes
		p.mu.Unlock()
		return h, nil
	}
	w, served := &waiter{h.bytes, make(chan struct{})}, p.served
	p.queue = append(p.queue, w)
	p.mu.Unlock()

	check := time.NewTicker(p.patience)
	defer check.Stop()
	var err error
	for err == nil {
		select {
		case <-w.ready:
			return h, nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-check.C:
			p.mu.Lock()
			if p.served == served {
				err = status.Errorf(codes.ResourceExhausted,
					"the server's memory pool %q has been full for %s: run fewer such calls at once, or raise --memory", p.name, p.patience)
			}
			served = p.served
			p.mu.Unlock()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.queue, w); i >= 0 {
		p.queue = slices.Delete(p.queue, i, i+1)
	} else {
		p.reserved -= w.bytes // Its turn came just as it gave up.
	}
	p.serveLocked()
	return hold{}, err
}

func (p *pool) serveLocked() {
	for len(p.queue) > 0 && p.reserved+p.queue[0].bytes <= p.size {
		p.reserved += p.queue[0].bytes
		close(p.queue[0].ready)
		p.queue = p.queue[1:]
		p.served++
	}
}

func (p *pool) usage() telemetry.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return telemetry.Pool{Name: p.name, Size: p.size, Reserved: p.reserved, Waiting: int64(len(p.queue))}
}

// shrink gives back all but some bytes.
func (h *hold) shrink(bytes int64) {
	if h.bytes <= bytes {
		return
	}
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	h.pool.reserved -= h.bytes - bytes
	h.bytes = bytes
	h.pool.serveLocked()
}

func (h *hold) release() { h.shrink(0) }
