package flight

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/internal/errs"
)

//nolint:staticcheck // Older drivers know no other way.
func cancelQuery(c *call, request *protocol.ActionCancelQueryRequest) (proto.Message, error) {
	var info flight.FlightInfo
	if err := proto.Unmarshal(request.Info, &info); err != nil {
		return nil, errs.Invalid("the FlightInfo to cancel is malformed")
	}
	// The two kinds of result are numbered alike.
	return &protocol.ActionCancelQueryResult{Result: flightsql.CancelResult(c.cancel(&info))}, nil
}

// cancel stops the streams of a query's tickets on this server, and refuses later ones.
func (c *call) cancel(info *flight.FlightInfo) flight.CancelStatus {
	if len(info.GetEndpoint()) == 0 || !isSQL(info.Endpoint[0].GetTicket().GetTicket()) {
		return flight.CancelStatusNotCancellable
	}
	message, err := c.unpack(info.Endpoint[0].Ticket.Ticket)
	if err != nil {
		return flight.CancelStatusNotCancellable
	}
	h, err := handleOf(message)
	if err != nil || h.Query == "" || len(h.Query) > 64 {
		return flight.CancelStatusNotCancellable
	}
	c.queries.cancel(queryKey{c.principal.Name, h.Query})
	return flight.CancelStatusCancelled
}

type queryKey struct{ principal, id string }

// queries are those that can be cancelled.
type queries struct {
	mu        sync.Mutex
	running   map[*call]runningQuery
	cancelled [1024]queryKey // the latest
	count     int
}

type runningQuery struct {
	queryKey
	stop context.CancelFunc
}

// watch gives a call a context that ends if its query is or was cancelled.
func (q *queries) watch(c *call, id string) (done func()) {
	r := runningQuery{queryKey: queryKey{c.principal.Name, id}}
	c.ctx, r.stop = context.WithCancel(c.ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running[c] = r; id != "" && slices.Contains(q.cancelled[:min(q.count, len(q.cancelled))], r.queryKey) {
		r.stop()
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.running, c)
		r.stop()
	}
}

func (q *queries) cancel(key queryKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cancelled[q.count%len(q.cancelled)] = key
	q.count++
	for _, r := range q.running {
		if r.queryKey == key {
			r.stop()
		}
	}
}
