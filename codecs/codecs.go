// Package codecs defines what Grebe asks of a file format.
//
// A data file is some columns by some rows. It knows its columns by index and
// its rows by position; the manifest binds those to field IDs and row IDs. Every
// type here is plain (see package arrays), and every top-level field is nullable.
package codecs

import (
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
	"example.com/grebe/store"
)

// A Format reads and writes one kind of file.
type Format interface {
	// Name is what the manifest records, such as "parquet".
	Name() string
	// Check returns an error naming the cause if the format cannot hold dt.
	Check(dt arrow.DataType) error
	// NewWriter starts a file on w.
	NewWriter(w io.Writer, schema *arrow.Schema) (Writer, error)
	// Open reads and verifies a file's tail, in one request to the store.
	Open(ctx context.Context, file File) (Reader, error)
}

// A Writer writes one file in bounded memory. One that is dropped without Close
// leaks nothing. How the rows are cut into calls does not shape the file much.
type Writer interface {
	// Write appends columns of one length, which may be slices of larger arrays.
	// The writer may retain them.
	Write(columns []arrow.Array) error
	// Close writes the rest of the file. It does not close the underlying writer.
	Close() (Seal, error)
}

// A Seal anchors a file's checksums in the manifest. It covers the file's tail,
// which holds the checksums of all the rest.
type Seal struct {
	Size     int64  // of the whole file
	Tail     int64  // how many of the last bytes Open needs
	Checksum uint32 // of those bytes
}

// A File is a stored file and what the manifest knows about it.
type File struct {
	Store store.Store
	Name  string
	Seal  Seal
	// Sums are the checksums of a file that does not hold its own.
	Sums []byte
	// Schema is the one the file was written with, though names may have changed.
	Schema *arrow.Schema
	// Cache may hold decoded data. It can be nil.
	Cache *cache.Cache
	// Small says that all files like this one would fit in the cache together.
	Small bool
}

// A Reader gives random access to one file. It is safe for concurrent use and
// holds nothing but memory. No byte reaches a decoder or a caller before its
// checksum has matched: damage is an errs.ErrCorrupt, never a wrong value.
type Reader interface {
	// Read returns some rows of a column, with exactly the schema's type. It asks
	// the store for all the ranges that it can know of in one call.
	Read(ctx context.Context, column int, rows Rows) (arrow.Array, error)
	// Size estimates, without I/O, the bytes that Read would return. It follows
	// skew within the file, so that callers can bound a batch.
	Size(column int, rows Rows) int
	// Footprint is the memory that the reader holds outside the cache.
	Footprint() int
}

// A DenseReader can put vectors straight where they belong in a result that
// several files contribute to, which spares a take its second copy.
type DenseReader interface {
	// Dimension returns the length that all rows of a list or fixed-size list of
	// numbers share, or zero if they differ or any row or element is null.
	Dimension(column int) int
	// Scatter copies the elements of row positions[i] to the slots[i]-th
	// row-sized part of dst. Positions come in any order and may repeat.
	Scatter(ctx context.Context, column int, positions []int, dst []byte, slots []int32) error
	// Checksum returns, without I/O, the CRC-32C of a row's elements, if the file has
	// one of exactly those. The column must have a Dimension.
	Checksum(column, position int) (sum uint32, ok bool)
}

// Rows selects positions in a file: those in Picks, which ascend strictly, or
// if Picks is nil, all of [Start, End).
type Rows struct {
	Start, End int
	Picks      []int
}

// Len returns the number of rows selected.
func (r Rows) Len() int {
	if r.Picks != nil {
		return len(r.Picks)
	}
	return r.End - r.Start
}

// First returns the first position, of which there must be one.
func (r Rows) First() int {
	if r.Picks != nil {
		return r.Picks[0]
	}
	return r.Start
}

// Cut divides the rows into those before a position and the rest.
func (r Rows) Cut(at int) (before, rest Rows) {
	if r.Picks != nil {
		n, _ := slices.BinarySearch(r.Picks, at)
		return Rows{Picks: r.Picks[:n]}, Rows{Picks: r.Picks[n:]}
	}
	at = min(at, r.End)
	return Rows{Start: r.Start, End: at}, Rows{Start: at, End: r.End}
}

// Of returns these rows of some values.
func (r Rows) Of(values arrow.ArrayData) arrow.Array {
	if r.Picks != nil {
		return arrays.Take(values, r.Picks)
	}
	slice := array.NewSliceData(values, int64(r.Start), int64(r.End))
	defer slice.Release()
	return array.MakeFromData(slice)
}
