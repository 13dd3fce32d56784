package flight

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	c := callOf(stream.Context())
	if isSQL(ticket.GetTicket()) {
		return c.sqlGet(ticket.Ticket)
	}
	r, err := c.open(ticket.GetTicket())
	if err != nil {
		return err
	}
	return c.get(r)
}

func (c *call) get(r read) error {
	batches, err := r.start(c.ctx, r.query) // It reads no values before the first Next.
	if err != nil {
		return err
	}
	out := newSender(c, batches.Schema())
	pool, bytes := r.needs(c, batches.Schema())
	shared := c.sharedMemory()
	if shared != nil {
		defer shared.Close()
	} else if pool == &c.budget.scans && !r.takes() {
		return (&scan{call: c, read: r, batches: batches}).run(out, bytes)
	}
	defer batches.Release()
	if err := c.reserve(pool, bytes); err != nil {
		return err
	}
	if shared != nil {
		return c.sendShared(shared, batches, out)
	}
	return out.sendAll(batches)
}

func (r *read) takes() bool {
	_, picks := r.query.Picks()
	return picks
}

// needs returns what a read should reserve, and where.
func (r *read) needs(s *call, schema *arrow.Schema) (*pool, int64) {
	// A scan is small only if it is sent at once, so that no client can stall in the pool of takes.
	rows, small := r.snapshot.Rows(), float64(sendingBytes)
	if picked, ok := r.query.Picks(); ok {
		rows, small = picked, smallBytes
	} else if r.query.Limit != nil && r.query.Filter == "" {
		rows = min(rows, *r.query.Limit)
	}
	bytes := callBytes + 2*guessBytes(schema, rows) // as read, and as decoded
	if bytes <= small && !r.takes() {
		// Few rows can still be large ones. If this fails, so will the scan.
		if outline, err := r.snapshot.Outline(s.ctx, r.query); err == nil {
			bytes = max(bytes, 2*float64(outline.Bytes))
		}
	}
	if bytes <= small {
		return &s.budget.small, int64(bytes)
	} else if r.takes() {
		return &s.budget.scans, int64(min(bytes, float64(s.db.ScanBytes()))) + sendingBytes
	}
	return &s.budget.scans, s.db.ScanBytes() + sendingBytes
}

// A scan takes turns with the scans that wait for memory. Without that, a client
// that opens every endpoint and then reads them in order would deadlock with itself.
// Between turns a scan drops what it has read ahead, and keeps only its place.
type scan struct {
	call *call
	read // what is left of it at the start of a turn

	// mu is held by the handler except while it sends, which a client can stall.
	mu      sync.Mutex
	batches array.RecordReader // nil between turns
	err     error              // of a pause
}

func (s *scan) run(out *sender, bytes int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.drop()
	for sent := int64(0); ; {
		err := s.call.reserve(&s.call.budget.scans, bytes)
		if err == nil && s.batches == nil {
			err = s.resume(sent)
		}
		if err != nil {
			return err
		}
		if sent, err = s.turn(out); err != nil {
			return err
		} else if s.batches != nil {
			return out.finish()
		}
	}
}

// turn sends until the rows end or the scan is paused, and returns how many it sent.
func (s *scan) turn(out *sender) (rows int64, _ error) {
	over := false
	var timer *time.Timer
	timer = time.AfterFunc(s.call.turn, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		defer errs.Recover(&s.err, fmt.Errorf, "pausing a scan")
		if over {
			return
		} else if s.call.budget.scans.usage().Waiting == 0 {
			timer.Reset(s.call.turn / 4)
			return
		}
		s.drop()
		s.call.hold.shrink(sendingBytes)
	})
	defer func() { over = true; timer.Stop() }()
	for s.batches != nil {
		if !s.batches.Next() {
			return rows, s.batches.Err()
		}
		batch := s.batches.RecordBatch()
		rows += batch.NumRows()
		if err := s.sendUnlocked(out, batch); err != nil {
			return rows, err
		}
	}
	return rows, s.err
}

func (s *scan) sendUnlocked(out *sender, batch arrow.RecordBatch) error {
	batch.Retain()
	defer batch.Release()
	s.mu.Unlock()
	defer s.mu.Lock()
	c, before := s.call, s.call.outcome.Bytes
	if err := out.send(batch); err != nil || !c.db.Taking() {
		return err
	}
	return c.scanPace.WaitN(c.ctx, min(int(c.outcome.Bytes-before), c.scanPace.Burst()))
}

func (s *scan) drop() {
	if batches := s.batches; batches != nil {
		s.batches = nil
		batches.Release()
	}
}

// resume reads on after the rows of the last turn.
func (s *scan) resume(sent int64) error {
	last, err := s.rowID(sent)
	if err != nil {
		return err
	}
	q, left := &s.query, []engine.Range{}
	if q.Ranges == nil {
		q.Ranges = []engine.Range{{End: math.MaxInt64}}
	}
	for _, r := range q.Ranges {
		if r.End > last+1 {
			left = append(left, engine.Range{Start: max(r.Start, last+1), End: r.End})
		}
	}
	if q.Ranges = left; q.Limit != nil {
		q.Limit = new(*q.Limit - sent)
	}
	s.batches, err = s.start(s.call.ctx, *q)
	return err
}

// rowID returns the ID of the query's nth row. Finding it again costs a paused scan
// its filter twice, where carrying the IDs along would cost every scan.
func (s *scan) rowID(n int64) (id int64, _ error) {
	q := s.query
	q.Columns, q.Limit = []string{"_row_id"}, &n
	batches, err := s.snapshot.Read(s.call.ctx, q)
	if err != nil {
		return 0, err
	}
	defer batches.Release()
	left := n
	for batches.Next() {
		ids := batches.RecordBatch().Column(0).(*array.Int64)
		id, left = ids.Value(ids.Len()-1), left-int64(ids.Len())
	}
	if batches.Err() == nil && left != 0 {
		return 0, errors.New("a paused scan cannot find its place")
	}
	return id, batches.Err()
}
