package foreign

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

// MaxRowGroup is the most bytes that a row group may hold, uncompressed.
const MaxRowGroup = 256 << 20

var errTooLarge = errs.Invalid("a row group holds more than %d MiB of values: write smaller ones, best of about 1 MiB", MaxRowGroup>>20)

// An allowance is an allocator that ends a decoder, by panic, once it holds more
// than a row group of the largest size needs. A footer's sizes can be wrong, and
// say nothing of what dictionaries expand to.
type allowance struct {
	memory.GoAllocator
	left int
}

// Levels, pages and buffers that double take several times the values.
func newAllowance() *allowance { return &allowance{left: 6 * MaxRowGroup} }

func (a *allowance) spend(bytes int) {
	if a.left -= bytes; a.left < 0 {
		panic(errTooLarge)
	}
}

func (a *allowance) Allocate(size int) []byte {
	a.spend(size)
	return a.GoAllocator.Allocate(size)
}

func (a *allowance) Reallocate(size int, b []byte) []byte {
	a.spend(size - len(b))
	return a.GoAllocator.Reallocate(size, b)
}

// decode returns a column of a row group, in garbage-collected memory.
func (s *Source) decode(ctx context.Context, group, column int, room *allowance) (_ arrow.Array, err error) {
	stored := &verified{ctx: ctx, source: s}
	defer func() {
		switch {
		case err == nil:
		case stored.err != nil:
			err = stored.err
		case room.left < 0 || errors.Is(err, errTooLarge):
			err = errTooLarge
		default:
			err = errs.Invalid("column %q of row group %d cannot be decoded: %v", s.own.Field(column).Name, group, err)
		}
	}()
	defer errs.Recover(&err, fmt.Errorf, "decoding")
	rows := s.footer.RowGroups[group].NumRows
	if s.footer.RowGroups[group].TotalByteSize > MaxRowGroup {
		return nil, errTooLarge
	} else if rows == 0 {
		return array.MakeArrayOfNull(memory.DefaultAllocator, s.own.Field(column).Type, 0), nil
	}
	// arrow-go frees pooled buffers from finalizers, which must not meet the allowance.
	pages, err := file.NewParquetReader(io.NewSectionReader(stored, 0, s.Seal.Size),
		file.WithMetadata(s.footer), file.WithReadProps(parquet.NewReaderProperties(memory.DefaultAllocator)))
	if err != nil {
		return nil, err
	}
	columns, err := pqarrow.NewFileReader(pages, pqarrow.ArrowReadProperties{}, room)
	if err != nil {
		return nil, err
	}
	leaves := map[int]bool{}
	addLeaves(leaves, s.fields.Fields[column])
	values, err := columns.GetFieldReader(ctx, column, leaves, []int{group})
	if err != nil {
		return nil, err
	}
	chunks, err := values.NextBatch(rows)
	if err != nil {
		return nil, err
	} else if int64(chunks.Len()) != rows {
		return nil, fmt.Errorf("it has %d rows, not %d", chunks.Len(), rows)
	}
	whole := chunks.Chunk(0)
	if len(chunks.Chunks()) > 1 {
		if whole, err = array.Concatenate(chunks.Chunks(), room); err != nil {
			return nil, err
		}
	}
	return whole, array.ValidateFull(whole)
}

func addLeaves(leaves map[int]bool, f pqarrow.SchemaField) {
	if f.IsLeaf() {
		leaves[f.ColIndex] = true
	}
	for _, child := range f.Children {
		addLeaves(leaves, child)
	}
}

// verified is the file as an io.ReaderAt that checks each block. It remembers a
// failure, whose kind arrow-go may not pass on.
type verified struct {
	ctx    context.Context
	source *Source
	err    error
}

func (v *verified) ReadAt(dst []byte, offset int64) (int, error) {
	s := v.source
	start := offset / blockBytes * blockBytes
	end := min((offset+int64(len(dst))+blockBytes-1)/blockBytes*blockBytes, s.Seal.Size)
	data := make([]byte, end-start)
	if v.err = s.Read(v.ctx, []store.Range{{Offset: start, Buf: data}}); v.err != nil {
		return 0, v.err
	}
	for at := 0; at < len(data); at += blockBytes {
		sum := binary.LittleEndian.Uint32(s.Sums[(start+int64(at))/blockBytes*4:])
		if checksum.Of(data[at:min(at+blockBytes, len(data))]) != sum {
			v.err = s.Damaged(fmt.Sprintf("the bytes from %d on have changed since it was committed", start+int64(at)))
			return 0, v.err
		}
	}
	return copy(dst, data[offset-start:]), nil
}
