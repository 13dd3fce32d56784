package flight

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// A sender streams batches without copying their buffers: gRPC is lent them, and
// each batch lives until gRPC has put its last byte on the wire. It is the
// ipc.PayloadWriter of its own writer, and sends each payload as a FlightData message.
type sender struct {
	call   *call
	writer *ipc.Writer
	batch  arrow.RecordBatch // whose memory the payloads refer to

	body   mem.BufferSlice
	copied []byte // the body's latest small buffers
}

func newSender(c *call, schema *arrow.Schema) *sender {
	s := &sender{call: c}
	s.writer = ipc.NewWriterWithPayloadWriter(s, ipc.WithSchema(schema))
	return s
}

func (s *sender) send(batch arrow.RecordBatch) error {
	s.batch = batch
	s.call.outcome.Rows += batch.NumRows()
	return s.writer.Write(batch)
}

func (s *sender) sendAll(batches array.RecordReader) error {
	for batches.Next() {
		if err := s.send(batches.RecordBatch()); err != nil {
			return err
		}
	}
	if err := batches.Err(); err != nil {
		return err
	}
	return s.finish()
}

// finish sends the schema, if no batch has.
func (s *sender) finish() error { return s.writer.Close() }

func (*sender) Start() error { return nil }
func (*sender) Close() error { return nil }

func (s *sender) WritePayload(p ipc.Payload) error {
	s.body = make(mem.BufferSlice, 1, 8) // The first is for the header.
	if err := p.SerializeBody(s); err != nil {
		return err
	}
	s.flush()
	header := p.Meta()
	defer header.Release()
	size := s.body[1:].Len()
	s.call.outcome.Bytes += int64(size)
	s.body[0] = mem.SliceBuffer(prefix(header.Bytes(), size))
	return s.call.SendMsg(s.body)
}

// prefix encodes a message up to its body. Zeros after the header, which Arrow
// ignores, align the body, so that clients can use it where it lies.
func prefix(header []byte, body int) []byte {
	const alignment = 64
	var bodyTag []byte
	if body > 0 {
		bodyTag = protowire.AppendVarint(protowire.AppendTag(nil, bodyField, protowire.BytesType), uint64(body))
	}
	size := func(padded int) int { return 1 + protowire.SizeBytes(padded) + len(bodyTag) }
	padded := len(header)
	for body > 0 && size(padded)%alignment != 0 {
		padded++
	}
	out := protowire.AppendTag(make([]byte, 0, size(padded)), headerField, protowire.BytesType)
	out = append(protowire.AppendVarint(out, uint64(padded)), header...)
	return append(out[:len(out)+padded-len(header)], bodyTag...)
}

// Write takes one of a body's buffers, and unlike other writers keeps it.
func (s *sender) Write(b []byte) (int, error) {
	const worthLending = 4 << 10
	if len(b) < worthLending {
		s.copied = append(s.copied, b...)
		return len(b), nil
	}
	s.flush()
	s.batch.Retain()
	s.body = append(s.body, mem.NewBuffer(&b, loan{batch: s.batch}))
	return len(b), nil
}

func (s *sender) flush() {
	if len(s.copied) > 0 {
		s.body, s.copied = append(s.body, mem.SliceBuffer(s.copied)), nil
	}
}

// A loan is the pool that gRPC returns a lent buffer to. It is never asked for one.
type loan struct {
	mem.BufferPool
	batch arrow.RecordBatch
}

func (l loan) Put(*[]byte) { l.batch.Release() }
