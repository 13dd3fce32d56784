package flight

import (
	"cmp"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

// A receiver is an ipc.MessageReader over a DoPut stream. It passes a message on
// only when its header is sound and there is memory for it.
type receiver struct {
	call    *call
	source  func(*received) error // of the messages
	headers inspector
	next    received // read but not yet returned, if it has a header
	current *ipc.Message
	large   hold  // for current
	broken  error // why it stopped, if not for the fault of the Arrow data

	total int64 // bytes so far
	// pending is the bytes that the IPC reader holds before it returns a batch.
	pending int64
}

// command returns the command in the first message.
func (r *receiver) command() ([]byte, error) {
	if err := r.source(&r.next); errors.Is(err, io.EOF) {
		return nil, errs.Invalid("the put sent nothing, not even a command descriptor, as ADBC does for an ingest of no batches")
	} else if err != nil {
		return nil, err
	}
	var d flight.FlightDescriptor
	if proto.Unmarshal(r.next.descriptor, &d) != nil || d.Type != flight.DescriptorCMD {
		return nil, errs.Invalid(`a put needs a command descriptor, like {"table": "clips", "mode": "append", "expect_rows": 1000}`)
	}
	return d.Cmd, nil
}

// fill finds the next message that has a header: some carry only metadata.
func (r *receiver) fill() (found bool, _ error) {
	for len(r.next.header) == 0 {
		if err := r.source(&r.next); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			r.broken = err
			return false, err
		}
	}
	return true, nil
}

// batches reads the schema, and returns a reader for [receiver.each].
func (r *receiver) batches() (*ipc.Reader, error) {
	batches, err := ipc.NewReaderFromMessageReader(r, ipc.WithAllocator(bounded{memory.DefaultAllocator, r.call.MaxMessage}))
	if err != nil {
		return nil, r.blame(err)
	} else if err := tickets.CheckWidth(batches.Schema().Fields()); err != nil {
		batches.Release()
		return nil, err
	}
	return batches, nil
}

// each visits the batches, once they have proved valid.
func (r *receiver) each(batches *ipc.Reader, visit func(arrow.RecordBatch) error) error {
	for batches.Next() {
		if err := validate(batches.RecordBatch(), r.call.MaxMessage); err != nil {
			return err
		} else if err := visit(batches.RecordBatch()); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.broken, batches.Err()); err != nil {
		return r.blame(err)
	}
	return nil
}

func (r *receiver) Message() (*ipc.Message, error) {
	r.Release()
	if found, err := r.fill(); !found {
		return nil, cmp.Or(err, io.EOF)
	}
	data, body := r.next.header, r.next.body
	if r.next = (received{}); body == nil {
		body = memory.NewBufferBytes(nil)
	}
	defer body.Release()
	bytes, err := r.headers.inspect(data, body.Bytes())
	if err != nil {
		return nil, err
	}
	if r.broken = r.admit(bytes); r.broken != nil {
		return nil, r.broken
	}
	r.current = ipc.NewMessage(memory.NewBufferBytes(data), body)
	if r.current.Type() == ipc.MessageRecordBatch {
		r.pending = 0
	}
	return r.current, nil
}

// admit waits for the memory to decompress and write a message.
func (r *receiver) admit(bytes int64) (err error) {
	c := r.call
	if r.pending += bytes; r.pending > int64(c.MaxMessage) {
		return status.Errorf(codes.ResourceExhausted,
			"a batch and its dictionaries have %d bytes once decompressed, more than the limit of %d: send smaller batches", r.pending, c.MaxMessage)
	}
	if r.total += bytes; r.total > freeUploadBytes && c.hold.bytes == 0 {
		err = c.reserve(&c.budget.uploads, uploadBytes)
	}
	if err == nil && bytes > plainMessageBytes {
		r.large, err = c.budget.messages.reserve(c.ctx, bytes)
	}
	return err
}

func (r *receiver) Retain() {}

func (r *receiver) Release() {
	if r.large.release(); r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

// blame tells a broken connection or a limit from bytes that are not Arrow.
func (r *receiver) blame(err error) error {
	if r.broken != nil {
		return r.broken
	}
	return errs.Invalid("the put is not a valid Arrow stream: %v", err)
}
