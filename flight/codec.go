package flight

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"example.com/grebe/internal/buffers"
)

// The fields of a FlightData message.
const (
	descriptorField = 1
	headerField     = 2
	bodyField       = 1000
)

// A codec is the protobuf codec, but for FlightData. The generated code would
// copy each body twice on its way out, and into fresh memory twice on its way in.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

// Marshal passes on a message that is already encoded.
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.(mem.BufferSlice); ok {
		return encoded, nil
	}
	return c.CodecV2.Marshal(v)
}

// A received is a FlightData message. Its body is aligned, recycled memory.
type received struct {
	descriptor, header []byte
	body               *memory.Buffer
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(*received)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	r := data.Reader()
	defer r.Close()
	for r.Remaining() > 0 {
		tag, _ := binary.ReadUvarint(r)
		field, kind := protowire.DecodeTag(tag)
		// For a number, which only a later protocol would send, this is all of it.
		length, err := binary.ReadUvarint(r)
		if err == nil && kind == protowire.VarintType {
			continue
		}
		if err != nil || kind != protowire.BytesType || length > uint64(r.Remaining()) {
			return errors.New("malformed FlightData message")
		}
		var value []byte
		switch field {
		case descriptorField:
			message.descriptor = make([]byte, length)
			value = message.descriptor
		case headerField:
			message.header = make([]byte, length)
			value = message.header
		case bodyField:
			message.body = buffers.Clipped(int(length))
			value = message.body.Bytes()
		default:
			_, err = r.Discard(int(length))
		}
		if _, readErr := io.ReadFull(r, value); err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
	return nil
}
