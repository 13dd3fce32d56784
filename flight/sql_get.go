package flight

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/metadata"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql"
	"example.com/grebe/tickets"
)

// countSchema is that of a write that was sent as a query, as some drivers send all.
func countSchema(version engine.Version) *arrow.Schema {
	stamp := map[string]string{}
	if version != 0 {
		stamp[engine.VersionKey] = strconv.FormatInt(int64(version), 10)
	}
	return arrow.NewSchema([]arrow.Field{{Name: "Count", Type: arrow.PrimitiveTypes.Int64}}, new(arrow.MetadataFrom(stamp)))
}

func (c *call) sqlSchema(command []byte) (*arrow.Schema, error) {
	message, err := c.unpack(command)
	if err != nil {
		return nil, err
	} else if listing := listingOf(message); listing != nil {
		return listing.schema, nil
	}
	h, err := handleOf(message)
	if err != nil {
		return nil, err
	}
	open := c.openBound
	if h.Bound == nil {
		open = c.openHandle
	}
	r, err := open(h)
	if err != nil || sql.Writes(r.statement) {
		return countSchema(0), err
	}
	plan, err := r.Plan(c.ctx, r.statement, r.parameters)
	if err != nil {
		return nil, err
	}
	return plan.Describe(c.ctx)
}

// sqlInfo plans a query, which reads no data, or runs a write.
func (c *call) sqlInfo(d *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	message, err := c.unpack(d.Cmd)
	if err != nil {
		return nil, err
	} else if listing := listingOf(message); listing != nil {
		info := newInfo(d, listing.schema)
		info.Endpoint = []*flight.FlightEndpoint{{Ticket: &flight.Ticket{Ticket: d.Cmd}}}
		return info, nil
	}
	h, err := handleOf(message)
	if err != nil {
		return nil, err
	}
	r, err := c.openBound(h)
	if err != nil {
		return nil, err
	}
	if sql.Writes(r.statement) {
		result, err := c.write(r)
		if err != nil {
			return nil, err
		}
		info := newInfo(d, countSchema(result.Version))
		return info, addEndpoint(info, handle{Wrote: &result}, nil)
	}
	plan, err := r.Plan(c.ctx, r.statement, r.parameters)
	if err != nil {
		return nil, err
	}
	schema, err := plan.Describe(c.ctx)
	if err != nil {
		return nil, err
	}
	info := newInfo(d, schema)
	if h.View, h.Query = r.View(), rand.Text(); plan.Scan == nil {
		return info, addEndpoint(info, h, nil)
	}
	return info, c.splitScan(info, h, plan.Scan)
}

func addEndpoint(info *flight.FlightInfo, h handle, locations []*flight.Location) error {
	encoded, err := tickets.Encode(h)
	if err != nil {
		return err
	}
	ticket, err := pack(&protocol.TicketStatementQuery{StatementHandle: encoded})
	info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: ticket}, Location: locations})
	return err
}

const (
	// partitionsHeader asks for a number of endpoints, for a client that shares them out.
	partitionsHeader = "grebe-partitions"
	// Otherwise there are few, since ADBC opens all of them at once.
	endpointBytes, maxEndpoints = 256 << 20, 4
	// headStart is less than the first of those takes to read. A client that drops the
	// result sooner has cost nothing of the others.
	headStart = 50 * time.Millisecond
)

func (c *call) splitScan(info *flight.FlightInfo, h handle, scan *sql.Scan) error {
	outline, err := scan.Snapshot.Outline(c.ctx, scan.Query)
	if err != nil {
		return err
	} else if outline.Exact {
		info.TotalRecords, info.TotalBytes = outline.Rows, outline.Bytes
	}
	n, asked := int(min(outline.Bytes/endpointBytes+1, maxEndpoints)), metadata.ValueFromIncomingContext(c.ctx, partitionsHeader)
	if len(asked) > 0 {
		if n, err = strconv.Atoi(asked[0]); err != nil || n < 1 || n > tickets.MaxPartitions {
			return errs.Invalid("header %s is %.50q, but must be from 1 to %d", partitionsHeader, asked[0], tickets.MaxPartitions)
		}
	}
	// Each ticket repeats the statement, and drivers take only so large an answer.
	const answerBytes = 3 << 20
	if n = min(n, answerBytes/(len(info.FlightDescriptor.Cmd)+512)); n <= 1 || scan.Query.Limit != nil {
		return addEndpoint(info, h, nil)
	}
	ranges := outline.Split(n)
	for i, r := range ranges {
		var locations []*flight.Location
		h.Later = i > 0 && len(asked) == 0 && outline.Exact
		if h.Range = &[2]int64{r.Start, r.End}; len(asked) > 0 {
			locations = c.locations(i, len(ranges))
		}
		if err := addEndpoint(info, h, locations); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) sqlGet(ticket []byte) error {
	message, err := c.unpack(ticket)
	if err != nil {
		return err
	} else if listing := listingOf(message); listing != nil {
		return c.sendFrom(func(context.Context) (array.RecordReader, error) { return listing.read(c) })
	}
	h, err := handleOf(message)
	if err != nil {
		return err
	} else if h.Wrote != nil {
		return c.sendFrom(func(context.Context) (array.RecordReader, error) {
			return sql.Build(countSchema(h.Wrote.Version), func(b *array.RecordBuilder) error {
				b.Field(0).(*array.Int64Builder).Append(h.Wrote.Rows)
				return nil
			})
		})
	}
	defer c.queries.watch(c, h.Query)()
	r, err := c.openBound(h)
	if err != nil {
		return err
	} else if sql.Writes(r.statement) {
		return errs.Invalid("a ticket only reads")
	}
	plan, err := r.Plan(c.ctx, r.statement, r.parameters)
	if err != nil {
		return err
	}
	if scan := plan.Scan; scan != nil {
		if h.Range != nil {
			scan.Query.Ranges = []engine.Range{{Start: h.Range[0], End: h.Range[1]}}
		}
		if h.Later {
			select {
			case <-time.After(headStart):
			case <-c.ctx.Done():
				return c.ctx.Err()
			}
		}
		c.outcome.Table, c.outcome.Version = scan.Table, int64(scan.Snapshot.Version())
		return c.get(read{snapshot: scan.Snapshot, query: scan.Query, start: scan.Read})
	}
	if err := c.reserve(&c.budget.scans, c.db.ScanBytes()+sendingBytes); err != nil {
		return err
	}
	return c.sendFrom(plan.Read)
}

func (c *call) sendFrom(start func(context.Context) (array.RecordReader, error)) error {
	batches, err := start(c.ctx)
	if err != nil {
		return err
	}
	defer batches.Release()
	return newSender(c, batches.Schema()).sendAll(batches)
}
