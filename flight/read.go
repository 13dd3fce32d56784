package flight

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

// A read is a request and what it means.
type read struct {
	request  tickets.Read
	snapshot *engine.Snapshot
	query    engine.Query
	// start reads the query, or what is left of it.
	start func(context.Context, engine.Query) (array.RecordReader, error)
}

func (c *call) open(command []byte) (r read, err error) {
	var table *engine.Table
	if r.request, table, err = parse[tickets.Read](c, auth.Read, command); err != nil {
		return r, err
	}
	if r.snapshot, r.query, err = r.request.Open(c.ctx, table); err == nil {
		r.start, c.outcome.Version = r.snapshot.Read, int64(r.snapshot.Version())
	}
	return r, err
}

func (c *call) openDescriptor(d *flight.FlightDescriptor) (read, error) {
	command := d.GetCmd()
	if d.GetType() == flight.DescriptorPATH {
		if len(d.Path) != 1 {
			return read{}, errs.Invalid("a path descriptor has one element, the table's name, not %d", len(d.Path))
		}
		var err error
		if command, err = tickets.Encode(tickets.Target{Table: d.Path[0]}); err != nil {
			return read{}, err
		}
	}
	r, err := c.open(command)
	if err != nil {
		return r, err
	}
	return r, c.reserve(&c.budget.small, callBytes)
}

func (s *service) GetSchema(ctx context.Context, d *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	schema, err := callOf(ctx).schema(d)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: flight.SerializeSchema(schema, memory.DefaultAllocator)}, nil
}

func (c *call) schema(d *flight.FlightDescriptor) (*arrow.Schema, error) {
	if isSQL(d.GetCmd()) {
		return c.sqlSchema(d.Cmd)
	}
	r, err := c.openDescriptor(d)
	if err != nil {
		return nil, err
	}
	return r.snapshot.ResultSchema(c.ctx, r.query)
}

// PollFlightInfo is done at once, since planning reads no data.
func (s *service) PollFlightInfo(ctx context.Context, d *flight.FlightDescriptor) (*flight.PollInfo, error) {
	info, err := s.GetFlightInfo(ctx, d)
	return &flight.PollInfo{Info: info, Progress: new(1.0)}, err
}

func (s *service) GetFlightInfo(ctx context.Context, d *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	if isSQL(d.GetCmd()) {
		return callOf(ctx).sqlInfo(d)
	}
	r, err := callOf(ctx).openDescriptor(d)
	if err != nil {
		return nil, err
	}
	outline, err := r.snapshot.Outline(ctx, r.query)
	if err != nil {
		return nil, err
	}
	parts, err := r.request.Split(r.snapshot, outline)
	if err != nil {
		return nil, err
	}
	info := newInfo(d, outline.Schema)
	if outline.Exact {
		info.TotalRecords, info.TotalBytes = outline.Rows, outline.Bytes
	}
	size := 0
	for i, part := range parts {
		ticket, err := tickets.Encode(part)
		if err != nil {
			return nil, err
		}
		if size += len(ticket); size > 4*tickets.MaxBytes {
			return nil, errs.Invalid("%d tickets of this request would pass %d bytes: ask for fewer partitions", len(parts), 4*tickets.MaxBytes)
		}
		info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: ticket}, Location: s.locations(i, len(parts))})
	}
	return info, nil
}

// locations returns the peer that should serve one of some endpoints, and another in
// case it is down. None tells the client to come back to this server. The choice is
// the same each time, so that an epoch finds the caches that the last one filled.
func (s *service) locations(endpoint, of int) (locations []*flight.Location) {
	for i := 0; of > 1 && i < min(len(s.Peers), 2); i++ {
		locations = append(locations, &flight.Location{Uri: s.Peers[(endpoint+i)%len(s.Peers)]})
	}
	return locations
}

func newInfo(d *flight.FlightDescriptor, schema *arrow.Schema) *flight.FlightInfo {
	return &flight.FlightInfo{
		FlightDescriptor: d, Schema: flight.SerializeSchema(schema, memory.DefaultAllocator),
		TotalRecords: -1, TotalBytes: -1, Ordered: true,
	}
}

// ListFlights lists the tables that the caller may read, and whose names start with the criteria.
func (s *service) ListFlights(criteria *flight.Criteria, stream flight.FlightService_ListFlightsServer) error {
	c := callOf(stream.Context())
	tables, err := s.db.Tables(c.ctx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if !c.principal.May(auth.Read, table.Name()) || !strings.HasPrefix(table.Name(), string(criteria.GetExpression())) {
			continue
		}
		d := &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{table.Name()}}
		info, err := s.GetFlightInfo(c.ctx, d)
		c.outcome.Table, c.outcome.Version = "", 0
		if err != nil { // One damaged table must not hide the others.
			info = newInfo(d, arrow.NewSchema(nil, nil))
			info.AppMetadata = []byte(err.Error())
		}
		if err := stream.Send(info); err != nil {
			return err
		}
	}
	return nil
}
