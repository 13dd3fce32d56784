package flight

import (
	"encoding/binary"
	"errors"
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
	messageVersion, messageKind, messageHeader, messageMetadata  = 0, 1, 2, 4
	schemaFields, schemaMetadata                                 = 1, 2
	fieldName, fieldKind, fieldType                              = 0, 2, 3
	fieldDictionary, fieldChildren, fieldMetadata                = 4, 5, 6
	timestampZone, unionIDs                                      = 1, 1
	entryKey, entryValue                                         = 0, 1
	dictionaryID, dictionaryData                                 = 0, 1
	batchRows, batchNodes, batchBuffers, batchCodec, batchCounts = 0, 1, 2, 3, 4

	version5                                       = 4
	schemaMessage, dictionaryMessage, batchMessage = 1, 2, 3

	nullType, binaryType, stringType, timestampType, structType, unionType, fixedListType = 1, 4, 5, 10, 13, 14, 16
	largeBinaryType, largeStringType, runsType                                            = 19, 20, 22
	binaryViewType, stringViewType, listViewType, largeListViewType                       = 23, 24, 25, 26
)

// An inspector checks the headers of one stream. arrow-go recurses and allocates by
// what headers claim, and Go can recover from neither a full stack nor a full heap.
type inspector struct {
	batches      shape
	dictionaries map[int64]shape

	// Offsets can point many times at one thing, so it is visits that count.
	items, text int
}

// A shape is how far arrow-go will read into a batch's lists. It does not look at
// their lengths, so a short list would have it read what was never checked.
type shape struct{ nodes, buffers, views, runs int }

func (s *shape) add(kind byte) {
	s.nodes++
	switch kind {
	case nullType:
	case runsType:
		s.runs++
	case structType, fixedListType:
		s.buffers++
	case binaryViewType, stringViewType:
		s.buffers, s.views = s.buffers+2, s.views+1
	case binaryType, stringType, largeBinaryType, largeStringType, listViewType, largeListViewType, unionType:
		s.buffers += 3
	default:
		s.buffers += 2
	}
}

// inspect returns the size of a message's buffers once they are decompressed.
func (h *inspector) inspect(data, body []byte) (bytes int64, err error) {
	defer errs.Recover(&err, fmt.Errorf, "a message's header is malformed")
	h.items, h.text = 0, 0
	message := table{flatbuffers.Table{Bytes: data}}.at(0)
	if err := h.metadata(message, messageMetadata); err != nil {
		return 0, err
	}
	content, want := message.child(messageHeader), h.batches
	kind := message.GetByteSlot(slot(messageKind), 0)
	switch kind {
	case schemaMessage:
		h.batches, h.dictionaries = shape{}, map[int64]shape{}
		if err := h.metadata(content, schemaMetadata); err != nil {
			return 0, err
		}
		return 0, h.fields(content, schemaFields, 1, &h.batches)
	case dictionaryMessage:
		content, want = content.child(dictionaryData), h.dictionaries[content.GetInt64Slot(slot(dictionaryID), 0)]
	case batchMessage:
	default:
		return 0, fmt.Errorf("a message is of kind %d, which is no schema, dictionary or batch", kind)
	}
	if kind == dictionaryMessage || message.GetInt16Slot(slot(messageVersion), 0) < version5 {
		want.buffers += want.runs // arrow-go then looks for their validity.
	}
	if err := checkLists(content, want); err != nil {
		return 0, err
	}
	return measure(content, body)
}

func (h *inspector) count(items, text int) error {
	if h.items += items; h.items > maxItems {
		return fmt.Errorf("it has more than the limit of %d fields and metadata entries", maxItems)
	} else if h.text += text; h.text > maxTextBytes {
		return fmt.Errorf("its names and metadata pass the limit of %d bytes", maxTextBytes)
	}
	return nil
}

func (h *inspector) metadata(t table, field int) error {
	for i := range t.length(field, 4) {
		entry := t.element(field, i)
		if err := h.count(1, entry.length(entryKey, 1)+entry.length(entryValue, 1)); err != nil {
			return err
		}
	}
	return nil
}

func (h *inspector) fields(parent table, field, depth int, into *shape) error {
	for i := range parent.length(field, 4) {
		if depth > maxNesting {
			return fmt.Errorf("its types nest deeper than the limit of %d", maxNesting)
		}
		f := parent.element(field, i)
		items, text := 1, f.length(fieldName, 1)
		kind := f.GetByteSlot(slot(fieldKind), 0)
		switch kind {
		case timestampType:
			text += f.child(fieldType).length(timestampZone, 1)
		case unionType:
			items += f.child(fieldType).length(unionIDs, 4)
		}
		if err := h.count(items, text); err != nil {
			return err
		} else if err := h.metadata(f, fieldMetadata); err != nil {
			return err
		} else if err := h.layOut(f, kind, depth, into); err != nil {
			return err
		}
	}
	return nil
}

// layOut adds a field and its children to the shape of the batch that will hold them.
func (h *inspector) layOut(f table, kind byte, depth int, into *shape) error {
	if f.offset(fieldDictionary) == 0 {
		into.add(kind)
		return h.fields(f, fieldChildren, depth+1, into)
	}
	into.nodes, into.buffers = into.nodes+1, into.buffers+2 // the indices
	var values shape
	values.add(kind)
	if err := h.fields(f, fieldChildren, depth+1, &values); err != nil {
		return err
	}
	encoding := f.child(fieldDictionary)
	id := encoding.GetInt64Slot(slot(dictionaryID), 0)
	if other, shared := h.dictionaries[id]; shared && other != values {
		return fmt.Errorf("fields of different types share dictionary %d", id)
	}
	h.dictionaries[id] = values
	return nil
}

func checkLists(t table, want shape) error {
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
		want.buffers += int(t.number(batchCounts, i))
	}
	if t.length(batchNodes, 16) < want.nodes || buffers < want.buffers || t.length(batchCounts, 8) < want.views {
		return errors.New("a batch has fewer arrays or buffers than its schema needs")
	}
	return nil
}

func measure(t table, body []byte) (bytes int64, _ error) {
	size, used := int64(len(body)), int64(0)
	for i := range t.length(batchBuffers, 16) {
		offset, length := t.number(batchBuffers, 2*i), t.number(batchBuffers, 2*i+1)
		if length == 0 {
			continue
		} else if offset < 0 || length < 0 || length > size-offset {
			return 0, fmt.Errorf("a buffer of %d bytes at %d is outside the body of %d", length, offset, size)
		} else if used += length; used > size {
			return 0, fmt.Errorf("its buffers overlap, having more than the body's %d bytes", size)
		}
		if t.Offset(slot(batchCodec)) != 0 {
			// A compressed buffer starts with its full size, or -1 if it is stored as it is.
			if full := int64(binary.LittleEndian.Uint64(body[offset : offset+length])); full != -1 {
				length = full
			}
			if length < 0 || length > DefaultMaxMessage {
				return 0, fmt.Errorf("a buffer claims %d bytes once decompressed, and the limit is %d", length, DefaultMaxMessage)
			}
		}
		bytes += length
	}
	return bytes, nil
}
