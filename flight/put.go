package flight

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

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
	result, err := c.put()
	if err != nil {
		return err
	}
	c.outcome.Version = int64(result.Version)
	receipt, err := tickets.Encode(result)
	if err != nil {
		return err
	}
	return stream.Send(&flight.PutResult{AppMetadata: receipt})
}

func (c *call) put() (result tickets.PutResult, _ error) {
	in := &receiver{call: c}
	defer in.Release()
	command, err := in.command()
	if err != nil {
		return result, err
	}
	put, table, err := parse[tickets.Put](c, auth.Write, command)
	if err != nil {
		return result, err
	}
	writeOptions, commitOptions, err := put.Options()
	if err != nil {
		return result, err
	}
	c.outcome.Action = string(put.Mode)
	batches, err := ipc.NewReaderFromMessageReader(in, ipc.WithAllocator(bounded{memory.DefaultAllocator, c.MaxMessage}))
	if err != nil {
		return result, in.blame(err)
	}
	defer batches.Release()
	if err := tickets.CheckWidth(batches.Schema().Fields()); err != nil {
		return result, err
	}
	w, err := table.NewWriter(c.ctx, batches.Schema(), writeOptions)
	if err != nil {
		return result, err
	}
	defer w.Abort()
	// gRPC reads a message whole, so an upload that is known to be large waits before its first.
	if put.ExpectRows != nil && guessBytes(batches.Schema(), *put.ExpectRows) > uploadBytes {
		if err := c.reserve(&c.budget.uploads, uploadBytes); err != nil {
			return result, err
		}
	}
	if err := in.copy(w, batches, put.ExpectRows); err != nil {
		return result, err
	}
	if result.Rows = w.Rows(); put.Stage {
		result.Upload, err = w.Stage()
		return result, err
	}
	committed, err := w.Commit(commitOptions)
	result.Version = committed.Version
	return result, err
}

func (r *receiver) copy(w *engine.Writer, batches *ipc.Reader, expected *int64) error {
	for batches.Next() {
		batch := batches.RecordBatch()
		if expected != nil && batch.NumRows() > *expected-w.Rows() {
			return errs.Invalid("more rows arrived than the %d of expect_rows; nothing was committed", *expected)
		}
		if err := validate(batch, r.call.MaxMessage); err != nil {
			return err
		}
		if err := w.Write(batch); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.broken, batches.Err()); err != nil {
		return r.blame(err)
	}
	if expected != nil && w.Rows() != *expected {
		return errs.Invalid("%d rows arrived, but expect_rows is %d; nothing was committed", w.Rows(), *expected)
	}
	return nil
}
