package flight

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

// A read is a request and what it means.
type read struct {
	request  tickets.Read
	snapshot *engine.Snapshot
	query    engine.Query
}

func (s *service) open(ctx context.Context, command []byte) (r read, err error) {
	var table *engine.Table
	if r.request, table, err = parse[tickets.Read](s, command); err == nil {
		r.snapshot, r.query, err = r.request.Open(ctx, table)
	}
	return r, err
}

func (s *service) openDescriptor(ctx context.Context, d *flight.FlightDescriptor) (read, error) {
	if d.GetType() != flight.DescriptorPATH {
		return s.open(ctx, d.GetCmd())
	}
	if len(d.Path) != 1 {
		return read{}, errs.Invalid("a path descriptor has one element, the table's name, not %d", len(d.Path))
	}
	command, err := tickets.Encode(tickets.Target{Table: d.Path[0]})
	if err != nil {
		return read{}, err
	}
	return s.open(ctx, command)
}

func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	r, err := s.open(stream.Context(), ticket.GetTicket())
	if err != nil {
		return err
	}
	batches, err := r.snapshot.Read(stream.Context(), r.query)
	if err != nil {
		return err
	}
	defer batches.Release()
	return send(stream, batches)
}

func (s *service) GetSchema(ctx context.Context, d *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	r, err := s.openDescriptor(ctx, d)
	if err != nil {
		return nil, err
	}
	schema, err := r.snapshot.ResultSchema(ctx, r.query)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: flight.SerializeSchema(schema, memory.DefaultAllocator)}, nil
}

func (s *service) GetFlightInfo(ctx context.Context, d *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	r, err := s.openDescriptor(ctx, d)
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
	// No endpoint has a location, which tells clients to come back to this server.
	size := 0
	for _, part := range parts {
		ticket, err := tickets.Encode(part)
		if err != nil {
			return nil, err
		}
		if size += len(ticket); size > 4*tickets.MaxBytes {
			return nil, errs.Invalid("%d tickets of this request would pass %d bytes: ask for fewer partitions", len(parts), 4*tickets.MaxBytes)
		}
		info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: ticket}})
	}
	return info, nil
}

func newInfo(d *flight.FlightDescriptor, schema *arrow.Schema) *flight.FlightInfo {
	return &flight.FlightInfo{
		FlightDescriptor: d, Schema: flight.SerializeSchema(schema, memory.DefaultAllocator),
		TotalRecords: -1, TotalBytes: -1, Ordered: true,
	}
}

// ListFlights lists the tables whose names start with the criteria.
func (s *service) ListFlights(criteria *flight.Criteria, stream flight.FlightService_ListFlightsServer) error {
	tables, err := s.db.Tables(stream.Context())
	if err != nil {
		return err
	}
	for _, table := range tables {
		if !strings.HasPrefix(table.Name(), string(criteria.GetExpression())) {
			continue
		}
		d := &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{table.Name()}}
		info, err := s.GetFlightInfo(stream.Context(), d)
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
