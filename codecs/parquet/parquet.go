// Package parquet stores columns in Parquet files that any reader can open.
//
// arrow-go writes the file's structure: schema, page headers, page index and
// footer. The pages' contents are encoded and decoded here, because a take needs
// pages of a few kilobytes that cost nothing to start on, and because every
// plain type must come back exactly. The reader parses no Thrift: a directory of
// pages and their checksums, which other readers never notice, precedes the footer.
//
// docs/parquet.md describes the layout.
package parquet

import (
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
)

// Format is the Parquet [codecs.Format].
type Format struct{}

// Name implements [codecs.Format].
func (Format) Name() string { return "parquet" }

// Check implements [codecs.Format].
func (Format) Check(dt arrow.DataType) error {
	_, err := newShape(dt)
	return err
}

// NewWriter implements [codecs.Format].
func (Format) NewWriter(w io.Writer, schema *arrow.Schema) (codecs.Writer, error) {
	return newWriter(w, schema)
}

// Open implements [codecs.Format].
func (Format) Open(ctx context.Context, file codecs.File) (codecs.Reader, error) {
	tail, err := file.Tail(ctx)
	if err != nil {
		return nil, err
	}
	columns, err := newColumns(file.Schema)
	if err != nil {
		return nil, err
	}
	if err := parseDirectory(file, tail, columns); err != nil {
		return nil, err
	}
	for _, c := range columns {
		c.cutBlocks()
	}
	return &reader{file: file, columns: columns}, nil
}
