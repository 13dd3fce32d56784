package flight

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/go-json-experiment/json"

	"example.com/grebe/tickets"
)

// A Client talks to a server. Its errors carry gRPC statuses.
type Client struct{ flight flight.Client }

// Close ends the connection.
func (c *Client) Close() error { return c.flight.Close() }

// Tables returns the FlightInfo of each table.
func (c *Client) Tables(ctx context.Context) ([]*flight.FlightInfo, error) {
	stream, err := c.flight.ListFlights(ctx, &flight.Criteria{})
	var infos []*flight.FlightInfo
	for err == nil {
		var info *flight.FlightInfo
		if info, err = stream.Recv(); err == nil {
			infos = append(infos, info)
		}
	}
	if errors.Is(err, io.EOF) {
		return infos, nil
	}
	return nil, err
}

// Read starts a read, which ends with ctx. The caller must Release the reader.
func (c *Client) Read(ctx context.Context, r tickets.Read) (array.RecordReader, error) {
	ticket, err := tickets.Encode(r)
	if err != nil {
		return nil, err
	}
	stream, err := c.flight.DoGet(ctx, &flight.Ticket{Ticket: ticket})
	if err != nil {
		return nil, err
	}
	return flight.NewRecordReader(stream)
}

// Put sends batches. If they end in an error, the server discards them.
func (c *Client) Put(ctx context.Context, p tickets.Put, batches array.RecordReader) (result tickets.PutResult, err error) {
	command, err := tickets.Encode(p)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.flight.DoPut(ctx)
	if err != nil {
		return result, err
	}
	w := flight.NewRecordWriter(stream, ipc.WithSchema(batches.Schema()))
	w.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command})
	for err == nil && batches.Next() {
		err = w.Write(batches.RecordBatch())
	}
	if err == nil {
		if err = batches.Err(); err != nil {
			return result, err
		}
		err = errors.Join(w.Close(), stream.CloseSend())
	}
	if err != nil && !errors.Is(err, io.EOF) { // EOF means that the server has answered.
		return result, err
	}
	receipt, err := stream.Recv()
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(receipt.AppMetadata, &result)
	return result, err
}

// Do runs an action.
func Do[R any](ctx context.Context, c *Client, a tickets.Action[R]) (result R, err error) {
	body, err := tickets.Encode(a)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.flight.DoAction(ctx, &flight.Action{Type: a.Name(), Body: body})
	if err != nil {
		return result, err
	}
	reply, err := stream.Recv()
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(reply.Body, &result)
	return result, err
}
