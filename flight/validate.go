package flight

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
)

// maxExpansion is how many times the largest message a batch may be once its
// dictionaries, runs and views are written out.
const maxExpansion = 32

// maxUnsent is the limit of [unsentElements] for a batch.
const maxUnsent = 1 << 25

// validate checks what the engine takes on trust: lengths, offsets and UTF-8, and
// that a row, which it cannot cut, is no larger than a message.
func validate(batch arrow.RecordBatch, maxMessage int) (err error) {
	defer errs.Recover(&err, errs.Invalid, "the put is not a valid Arrow stream")
	unsent := 0.0
	for i, column := range batch.Columns() {
		completeNulls(column.Data())
		err := array.ValidateFull(column)
		if int64(column.Len()) != batch.NumRows() {
			err = fmt.Errorf("it has %d values in a batch of %d rows", column.Len(), batch.NumRows())
		}
		if err != nil {
			return errs.Invalid("column %q is not valid Arrow: %v", batch.ColumnName(i), err)
		}
		if unsent += unsentElements(column.Data(), false); unsent > maxUnsent {
			return errs.Invalid("column %q: the batch's lists have more than the limit of %d elements that are runs or of the null type", batch.ColumnName(i), maxUnsent)
		}
	}
	return checkExpansion(batch, 0, int(batch.NumRows()), maxMessage)
}

// unsentElements bounds the list elements that a message claims without a bit for
// each. Writing them takes memory all the same.
func unsentElements(d arrow.ArrayData, inList bool) (n float64) {
	dt := d.DataType()
	if extension, ok := dt.(arrow.ExtensionType); ok {
		dt = extension.StorageType()
	}
	_, isList := dt.(arrow.ListLikeType)
	for _, child := range d.Children() {
		n += unsentElements(child, inList || isList)
	}
	id := dt.ID()
	if id == arrow.DICTIONARY && d.Len() > 0 {
		n = unsentElements(d.Dictionary(), false)
	}
	if id == arrow.DICTIONARY || id == arrow.RUN_END_ENCODED || id == arrow.LIST_VIEW || id == arrow.LARGE_LIST_VIEW {
		n *= float64(d.Len()) // Each value can repeat them all.
	}
	if inList && (id == arrow.NULL || id == arrow.RUN_END_ENCODED || id == arrow.STRUCT && len(d.Children()) == 0) {
		n += float64(d.Len())
	}
	return n
}

func checkExpansion(batch arrow.RecordBatch, start, end, maxMessage int) error {
	if start == end {
		return nil
	}
	size := 0.0
	for _, column := range batch.Columns() {
		size += float64(uint(cast.Size(column, start, end))) // An overflow counts as huge.
	}
	switch middle := (start + end) / 2; {
	case size <= float64(maxMessage):
		return nil
	case middle == start:
		return errs.Invalid("row %d of a batch has %.0f bytes once decoded, more than the limit of %d", start, size, maxMessage)
	case size > maxExpansion*float64(maxMessage):
		return errs.Invalid("a batch has %.0f bytes once decoded, more than the limit of %d: send smaller batches", size, maxExpansion*maxMessage)
	default:
		if err := checkExpansion(batch, start, middle, maxMessage); err != nil {
			return err
		}
		return checkExpansion(batch, middle, end, maxMessage)
	}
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

// bounded keeps the joining of dictionaries, which are not yet validated, from
// claiming more than a message can hold. The IPC reader turns the panic into an error.
type bounded struct {
	memory.Allocator
	limit int
}

func (b bounded) check(size int) int {
	const padding = 64
	if size > b.limit+padding {
		panic(fmt.Sprintf("a buffer of %d bytes is over the limit of %d", size, b.limit))
	}
	return size
}

func (b bounded) Allocate(size int) []byte { return b.Allocator.Allocate(b.check(size)) }

func (b bounded) Reallocate(size int, old []byte) []byte {
	return b.Allocator.Reallocate(b.check(size), old)
}
