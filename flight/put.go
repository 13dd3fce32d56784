package flight

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

func (s *service) DoPut(stream flight.FlightService_DoPutServer) error {
	in := &receiver{stream: stream}
	defer in.Release()
	command, err := in.command()
	if err != nil {
		return err
	}
	put, table, err := parse[tickets.Put](s, command)
	if err != nil {
		return err
	}
	writeOptions, commitOptions, err := put.Options()
	if err != nil {
		return err
	}
	batches, err := ipc.NewReaderFromMessageReader(in, ipc.WithAllocator(bounded{memory.DefaultAllocator}))
	if err != nil {
		return in.blame(err)
	}
	defer batches.Release()
	w, err := table.NewWriter(stream.Context(), batches.Schema(), writeOptions)
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := in.copy(w, batches, put.ExpectRows); err != nil {
		return err
	}
	result := tickets.PutResult{Rows: w.Rows()}
	if put.Stage {
		result.Upload, err = w.Stage()
	} else {
		var committed engine.Result
		committed, err = w.Commit(commitOptions)
		result.Version = committed.Version
	}
	if err != nil {
		return err
	}
	receipt, err := tickets.Encode(result)
	if err != nil {
		return err
	}
	return stream.Send(&flight.PutResult{AppMetadata: receipt})
}

// A receiver is an ipc.MessageReader over a DoPut stream.
type receiver struct {
	stream  grpc.ServerStream
	next    received // read but not yet returned, if it has a header
	current *ipc.Message
	broken  error // what the stream failed with
}

// command returns the command in the first message.
func (r *receiver) command() ([]byte, error) {
	if err := r.stream.RecvMsg(&r.next); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var d flight.FlightDescriptor
	if proto.Unmarshal(r.next.descriptor, &d) != nil || d.Type != flight.DescriptorCMD {
		return nil, errs.Invalid(`a put needs a command descriptor, like {"table": "clips", "mode": "append", "expect_rows": 1000}`)
	}
	return d.Cmd, nil
}

func (r *receiver) Message() (*ipc.Message, error) {
	r.Release()
	for len(r.next.header) == 0 { // Some messages carry only metadata.
		if err := r.stream.RecvMsg(&r.next); errors.Is(err, io.EOF) {
			return nil, err
		} else if err != nil {
			r.broken = err
			return nil, err
		}
	}
	body := r.next.body
	if body == nil {
		body = memory.NewBufferBytes(nil)
	}
	defer body.Release()
	r.current, r.next = ipc.NewMessage(memory.NewBufferBytes(r.next.header), body), received{}
	return r.current, nil
}

func (r *receiver) Retain() {}

func (r *receiver) Release() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

// blame tells a broken connection from bytes that are not Arrow.
func (r *receiver) blame(err error) error {
	if r.broken != nil {
		return r.broken
	}
	return errs.Invalid("the put is not a valid Arrow stream: %v", err)
}

func (r *receiver) copy(w *engine.Writer, batches *ipc.Reader, expected *int64) error {
	for batches.Next() {
		batch := batches.RecordBatch()
		if expected != nil && batch.NumRows() > *expected-w.Rows() {
			return errs.Invalid("more rows arrived than the %d of expect_rows; nothing was committed", *expected)
		}
		if err := validate(batch); err != nil {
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

// validate checks what the engine takes on trust: lengths, offsets and UTF-8.
func validate(batch arrow.RecordBatch) (err error) {
	defer errs.Recover(&err, errs.Invalid, "the put is not a valid Arrow stream")
	for i, column := range batch.Columns() {
		completeNulls(column.Data())
		err := array.ValidateFull(column)
		if int64(column.Len()) != batch.NumRows() {
			err = fmt.Errorf("it has %d values in a batch of %d rows", column.Len(), batch.NumRows())
		}
		if err != nil {
			return errs.Invalid("column %q is not valid Arrow: %v", batch.ColumnName(i), err)
		}
	}
	return nil
}

// completeNulls gives arrays of the null type the one absent buffer that
// arrow-go's validation demands and its IPC reader leaves out.
func completeNulls(data arrow.ArrayData) {
	switch data.DataType().ID() {
	case arrow.NULL:
		data.(*array.Data).Reset(arrow.Null, data.Len(), []*memory.Buffer{nil}, nil, data.Len(), 0)
	case arrow.DICTIONARY:
		completeNulls(data.Dictionary())
	}
	for _, child := range data.Children() {
		completeNulls(child)
	}
}

// bounded keeps a compressed buffer from claiming more than a message can hold.
// The IPC reader turns the panic into an error.
type bounded struct{ memory.Allocator }

func (b bounded) Allocate(size int) []byte {
	if size > maxMessage {
		panic(fmt.Sprintf("a buffer of %d bytes is over the limit of %d", size, maxMessage))
	}
	return b.Allocator.Allocate(size)
}
