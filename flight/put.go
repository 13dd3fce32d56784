package flight

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

func (s *service) DoPut(stream flight.FlightService_DoPutServer) error {
	c := callOf(stream.Context())
	if err := c.countAsBulk(); err != nil { // However small it is, its client can stall.
		return err
	}
	receipt, err := c.receive()
	if err != nil {
		return err
	}
	return stream.Send(&flight.PutResult{AppMetadata: receipt})
}

// receive takes in a DoPut, and returns its PutResult's metadata.
func (c *call) receive() ([]byte, error) {
	in := &receiver{call: c, source: func(r *received) error { return c.RecvMsg(r) }}
	defer in.Release()
	command, err := in.command()
	if err != nil {
		return nil, err
	} else if isSQL(command) {
		return c.sqlPut(command, in)
	}
	return c.put(command, in)
}

func (c *call) put(command []byte, in *receiver) ([]byte, error) {
	put, table, err := parse[tickets.Put](c, auth.Write, command)
	if err != nil {
		return nil, err
	}
	writeOptions, commitOptions, err := put.Options()
	if err != nil {
		return nil, err
	}
	c.outcome.Action = string(put.Mode)
	w, err := in.write(table, writeOptions, put.ExpectRows)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	result := tickets.PutResult{Rows: w.Rows()}
	if put.Stage {
		result.Upload, err = w.Stage()
	} else {
		var committed engine.Result
		committed, err = w.Commit(commitOptions)
		result.Version, c.outcome.Version = committed.Version, int64(committed.Version)
	}
	if err != nil {
		return nil, err
	}
	return tickets.Encode(result)
}

// write returns a writer that has been given the whole stream, for the caller to end.
func (r *receiver) write(table engine.Editor, o engine.WriteOptions, expected *int64) (_ *engine.Writer, err error) {
	c := r.call
	batches, err := r.batches()
	if err != nil {
		return nil, err
	}
	defer batches.Release()
	w, err := table.NewWriter(c.ctx, batches.Schema(), o)
	if err != nil {
		return nil, err
	}
	whole := false
	defer func() {
		if !whole {
			w.Abort()
		}
	}()
	// gRPC reads a message whole, so an upload that is known to be large waits before its first.
	if expected != nil && guessBytes(batches.Schema(), *expected) > uploadBytes {
		if err := c.reserve(&c.budget.uploads, uploadBytes); err != nil {
			return nil, err
		}
	}
	err = r.each(batches, func(batch arrow.RecordBatch) error {
		if expected != nil && batch.NumRows() > *expected-w.Rows() {
			return errs.Invalid("more rows arrived than the %d of expect_rows; nothing was committed", *expected)
		}
		return w.Write(batch)
	})
	if err == nil && expected != nil && w.Rows() != *expected {
		err = errs.Invalid("%d rows arrived, but expect_rows is %d; nothing was committed", w.Rows(), *expected)
	}
	whole = err == nil
	return w, err
}
