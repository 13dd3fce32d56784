// Package foreign reads Parquet files that other programs wrote.
//
// Such a file has no directory of pages, so the least that can be read is one
// column of one row group. It has no checksums to rely on either: [Survey] makes
// them when a table adopts the file, and the table keeps them.
package foreign

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

// Format is the [codecs.Format] of adopted files. It cannot write.
type Format struct{}

// Name implements [codecs.Format].
func (Format) Name() string { return "foreign-parquet" }

// Check implements [codecs.Format].
func (f Format) Check(arrow.DataType) error {
	return errs.Unsupported("format %q is only read: use \"parquet\" or \"vortex\"", f.Name())
}

// NewWriter implements [codecs.Format].
func (f Format) NewWriter(io.Writer, *arrow.Schema) (codecs.Writer, error) { return nil, f.Check(nil) }

const (
	// Each block of the file has a checksum.
	blockBytes = 64 << 10
	maxFooter  = 64 << 20
	// The footer's length and "PAR1" end the file.
	trailerBytes = 8
)

// A Source is a surveyed file, in the types that it declares.
type Source struct {
	codecs.File
	// Checksum covers the whole file.
	Checksum uint32

	footer *metadata.FileMetaData
	fields *pqarrow.SchemaManifest
	own    *arrow.Schema
}

// Survey reads a file of a given size from end to end, for its checksums and footer.
func Survey(ctx context.Context, s store.Store, name string, size int64) (*Source, error) {
	src := &Source{File: codecs.File{Store: s, Name: name, Seal: codecs.Seal{Size: size}}}
	var trailer [trailerBytes]byte
	if size >= trailerBytes {
		if err := src.Read(ctx, []store.Range{{Offset: size - trailerBytes, Buf: trailer[:]}}); err != nil {
			return nil, err
		}
	}
	src.Seal.Tail = int64(binary.LittleEndian.Uint32(trailer[:])) + trailerBytes
	if string(trailer[4:]) != "PAR1" || src.Seal.Tail > min(size, maxFooter) {
		return nil, errs.Invalid("it is not a whole, unencrypted Parquet file with a footer of at most %d MiB", maxFooter>>20)
	}
	buf := make([]byte, min(size, 256*blockBytes))
	for at := int64(0); at < size; at += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), size-at)]
		if err := src.Read(ctx, []store.Range{{Offset: at, Buf: buf}}); err != nil {
			return nil, err
		}
		src.Checksum = checksum.Update(src.Checksum, buf)
		src.Seal.Checksum = checksum.Update(src.Seal.Checksum, buf[min(max(size-src.Seal.Tail-at, 0), int64(len(buf))):])
		for start := 0; start < len(buf); start += blockBytes {
			src.Sums = binary.LittleEndian.AppendUint32(src.Sums, checksum.Of(buf[start:min(start+blockBytes, len(buf))]))
		}
	}
	return src, src.open(ctx)
}

func (s *Source) open(ctx context.Context) (err error) {
	tail, err := s.Tail(ctx)
	if err != nil {
		return err
	}
	defer errs.Recover(&err, errs.Invalid, "its footer is malformed")
	parsed, err := file.NewParquetReader(bytes.NewReader(append([]byte("PAR1"), tail...)))
	if err != nil {
		return errs.Invalid("its footer is malformed: %w", err)
	}
	s.footer = parsed.MetaData()
	described, err := pqarrow.NewFileReader(parsed, pqarrow.ArrowReadProperties{}, nil)
	if err == nil {
		s.fields = described.Manifest
		s.own, err = described.Schema()
	}
	if err != nil {
		return errs.Unsupported("its schema cannot be read: %w", err)
	}
	return nil
}

// Columns returns the file's own schema.
func (s *Source) Columns() *arrow.Schema { return s.own }

// Rows returns the number of rows that the footer declares.
func (s *Source) Rows() (rows int64) {
	for _, group := range s.footer.RowGroups {
		rows += group.NumRows
	}
	return rows
}

// Each calls visit with the columns of each row group. It adds their decoded sizes
// to Sums, since those in the footer are of dictionary indexes.
func (s *Source) Each(ctx context.Context, visit func([]arrow.Array) error) error {
	for group := range s.footer.RowGroups {
		columns, room, total := make([]arrow.Array, s.own.NumFields()), newAllowance(), 0
		for i := range columns {
			var err error
			if columns[i], err = s.decode(ctx, group, i, room); err != nil {
				return err
			}
			size := cast.Size(columns[i], 0, columns[i].Len())
			if total += size; total > MaxRowGroup {
				return errTooLarge
			}
			s.Sums = binary.LittleEndian.AppendUint32(s.Sums, uint32(size))
		}
		if err := visit(columns); err != nil {
			return err
		}
	}
	return nil
}
