// Package vortex writes uncompressed Vortex files, and reads them by exact,
// checksummed byte ranges.
//
// Each column is cut into chunks, and a chunk is one Vortex segment whose
// buffers are Arrow's own, near enough. Beside Vortex's description of the file
// stands an index, which gives each buffer's place and the checksums of its
// blocks. Other readers use the description; this one needs only the index.
// docs/vortex.md draws the bytes.
package vortex

import (
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
)

// Format is the Vortex file format.
type Format struct{}

var (
	_ codecs.Format      = Format{}
	_ codecs.DenseReader = (*reader)(nil)
)

// Name implements [codecs.Format].
func (Format) Name() string { return "vortex" }

// Check implements [codecs.Format].
func (Format) Check(dt arrow.DataType) error {
	_, err := columnShape(arrow.Field{Type: dt})
	return err
}
