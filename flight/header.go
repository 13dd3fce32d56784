package flight

import (
	"encoding/binary"
	"fmt"
	"math"

	flatbuffers "github.com/google/flatbuffers/go"

	"example.com/grebe/internal/errs"
)

// Limits on the header of an Arrow message.
const (
	maxNesting = 64
	// maxItems counts fields at every depth, and metadata entries.
	maxItems     = 1_000_000
	maxTextBytes = 64 << 20
	maxValues    = math.MaxInt32
)

// Places and tags in Arrow's Message.fbs and Schema.fbs.
const (
	messageKind, messageHeader, messageMetadata                   = 1, 2, 4
	schemaFields, schemaMetadata                                  = 1, 2
	fieldName, fieldKind, fieldType, fieldChildren, fieldMetadata = 0, 2, 3, 5, 6
	timestampZone, unionIDs                                       = 1, 1
	entryKey, entryValue                                          = 0, 1
	dictionaryData                                                = 1
	batchRows, batchNodes, batchBuffers, batchCodec, batchCounts  = 0, 1, 2, 3, 4

	schemaMessage, dictionaryMessage, batchMessage = 1, 2, 3
	timestampType, unionType                       = 10, 14
)

// A header is what a message says of itself. arrow-go recurses and allocates by
// what headers claim, and Go can recover from neither a full stack nor a full heap.
type header struct {
	// bytes is the size of the body's buffers once they are decompressed.
	bytes int64

	// Offsets can point many times at one thing, so it is visits that count.
	items, text int
}

// inspect checks all that could hurt before arrow-go finds it wrong.
func inspect(data, body []byte) (h header, err error) {
	defer errs.Recover(&err, fmt.Errorf, "a message's header is malformed")
	message := table{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}}
	if err := h.metadata(message, messageMetadata); err != nil {
		return h, err
	}
	content := message.child(messageHeader)
	switch kind := message.GetByteSlot(slot(messageKind), 0); kind {
	case schemaMessage:
		if err = h.metadata(content, schemaMetadata); err == nil {
			err = h.fields(content, schemaFields, 1)
		}
	case dictionaryMessage:
		err = h.batch(content.child(dictionaryData), body)
	case batchMessage:
		err = h.batch(content, body)
	default:
		err = fmt.Errorf("a message is of kind %d, which is no schema, dictionary or batch", kind)
	}
	return h, err
}

func (h *header) count(items, text int) error {
	if h.items += items; h.items > maxItems {
		return fmt.Errorf("it has more than the limit of %d fields and metadata entries", maxItems)
	} else if h.text += text; h.text > maxTextBytes {
		return fmt.Errorf("its names and metadata pass the limit of %d bytes", maxTextBytes)
	}
	return nil
}

func (h *header) metadata(t table, field int) error {
	for i := range t.length(field, 4) {
		entry := t.element(field, i)
		if err := h.count(1, entry.length(entryKey, 1)+entry.length(entryValue, 1)); err != nil {
			return err
		}
	}
	return nil
}

func (h *header) fields(parent table, field, depth int) error {
	for i := range parent.length(field, 4) {
		if depth > maxNesting {
			return fmt.Errorf("its types nest deeper than the limit of %d", maxNesting)
		}
		f := parent.element(field, i)
		items, text := 1, f.length(fieldName, 1)
		switch f.GetByteSlot(slot(fieldKind), 0) {
		case timestampType:
			text += f.child(fieldType).length(timestampZone, 1)
		case unionType:
			items += f.child(fieldType).length(unionIDs, 4)
		}
		if err := h.count(items, text); err != nil {
			return err
		} else if err := h.metadata(f, fieldMetadata); err != nil {
			return err
		} else if err := h.fields(f, fieldChildren, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (h *header) batch(t table, body []byte) error {
	if rows := t.GetInt64Slot(slot(batchRows), 0); rows < 0 || rows > maxValues {
		return fmt.Errorf("a batch claims %d rows, and the limit is %d", rows, maxValues)
	}
	for i := range t.length(batchNodes, 16) {
		if n, nulls := t.number(batchNodes, 2*i), t.number(batchNodes, 2*i+1); n < 0 || n > maxValues || nulls > n {
			return fmt.Errorf("an array claims %d values and %d nulls, and the limit is %d", n, nulls, maxValues)
		}
	}
	buffers := t.length(batchBuffers, 16)
	for i := range t.length(batchCounts, 8) {
		if n := t.number(batchCounts, i); n < 0 || n > int64(buffers) {
			return fmt.Errorf("a view array claims %d of the batch's %d buffers", n, buffers)
		}
	}
	size, used := int64(len(body)), int64(0)
	for i := range buffers {
		offset, length := t.number(batchBuffers, 2*i), t.number(batchBuffers, 2*i+1)
		if length == 0 {
			continue
		} else if offset < 0 || length < 0 || length > size-offset {
			return fmt.Errorf("a buffer of %d bytes at %d is outside the body of %d", length, offset, size)
		} else if used += length; used > size {
			return fmt.Errorf("its buffers overlap, having more than the body's %d bytes", size)
		}
		if t.Offset(slot(batchCodec)) != 0 {
			// A compressed buffer starts with its full size, or -1 if it is stored as it is.
			if full := int64(binary.LittleEndian.Uint64(body[offset : offset+length])); full != -1 {
				length = full
			}
			if length < 0 || length > DefaultMaxMessage {
				return fmt.Errorf("a buffer claims %d bytes once decompressed, and the limit is %d", length, DefaultMaxMessage)
			}
		}
		h.bytes += length
	}
	return nil
}

// A table is a FlatBuffers table. Its methods panic on what lies outside the bytes.
type table struct{ flatbuffers.Table }

func slot(field int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*field) }

func (t table) offset(field int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(slot(field)))
}

func (t table) at(position flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(position)}}
}

func (t table) child(field int) table {
	if t.offset(field) == 0 {
		panic("a required part is missing")
	}
	return t.at(t.Pos + t.offset(field))
}

// length returns the number of elements, each of some bytes, in a vector or string.
func (t table) length(field, width int) int {
	if t.offset(field) == 0 {
		return 0
	}
	n := t.VectorLen(t.offset(field))
	if n > (len(t.Bytes)-int(t.Vector(t.offset(field))))/width {
		panic(fmt.Sprintf("a list of %d is longer than the header", n))
	}
	return n
}

func (t table) element(field, i int) table {
	return t.at(t.Vector(t.offset(field)) + flatbuffers.UOffsetT(4*i))
}

// number reads a vector as one of int64s.
func (t table) number(field, i int) int64 {
	return t.GetInt64(t.Vector(t.offset(field)) + flatbuffers.UOffsetT(8*i))
}
