package vortex

import (
	"cmp"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/vortex/internal/wire"
	"example.com/grebe/internal/arrays"
)

const (
	// The official reader fetches whole segments, and aims for this size itself.
	chunkSize = 1 << 20
	// A column that has collected less than this waits, as a copy, for more.
	minChunkSize = 256 << 10
	// So many columns that they would hold more than this get smaller chunks.
	maxWaiting = 32 << 20
)

type writer struct {
	sealer   *codecs.Sealer
	file     *wire.Writer
	columns  []columnWriter
	minChunk int
}

type columnWriter struct {
	root   *builder
	size   int // of the values in root, as Arrow holds them
	chunks []wire.Layout
	index  indexWriter
}

// NewWriter implements [codecs.Format].
func (Format) NewWriter(out io.Writer, schema *arrow.Schema) (codecs.Writer, error) {
	w := &writer{sealer: &codecs.Sealer{W: out}}
	for _, f := range schema.Fields() {
		s, err := columnShape(f)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		w.columns = append(w.columns, columnWriter{root: newBuilder(s)})
	}
	w.file = wire.NewWriter(w.sealer)
	w.minChunk = min(minChunkSize, maxWaiting/max(len(w.columns), 1))
	return w, nil
}

// Write retains nothing: a narrow column's slice would pin its whole batch.
func (w *writer) Write(columns []arrow.Array) error {
	for i, a := range columns {
		c := &w.columns[i]
		for start := 0; start < a.Len(); {
			end := a.Len()
			if arrays.Size(a.Data(), start, end) > chunkSize+minChunkSize {
				end = start + arrays.Fit(columns[i:i+1], start, chunkSize)
			}
			c.root.append(a.Data(), start, end, false)
			if c.size += arrays.Size(a.Data(), start, end); c.size >= w.minChunk || end < a.Len() {
				if err := c.flush(w.file); err != nil {
					return err
				}
			}
			start = end
		}
		c.root.own()
	}
	return nil
}

func (c *columnWriter) flush(file *wire.Writer) error {
	rows := c.root.length
	if rows == 0 {
		return nil
	}
	c.index.long(int64(rows))
	c.index.long(int64(c.size))
	e := encoder{file: file, index: &c.index}
	c.chunks = append(c.chunks, file.EndSegment(e.encode(c.root, 1), rows))
	c.root.reset()
	c.size = 0
	return cmp.Or(e.err, file.Err())
}

func (w *writer) Close() (codecs.Seal, error) {
	var (
		index   indexWriter
		layouts []wire.Layout
		dtype   = wire.DType{Kind: wire.Struct}
	)
	index.word(indexVersion)
	index.word(len(w.columns))
	for i := range w.columns {
		c := &w.columns[i]
		if err := c.flush(w.file); err != nil {
			return codecs.Seal{}, err
		}
		index.words = append(index.words, c.root.signature(), uint32(len(c.chunks)))
		index.words = append(index.words, c.index.words...)
		layouts = append(layouts, wire.ChunkedLayout(c.chunks))
		dtype.Children = append(dtype.Children, c.root.finalDType())
	}
	if err := w.file.EndData(); err != nil {
		return codecs.Seal{}, err
	}
	w.sealer.StartTail()
	err := w.file.Finish(indexKey, arrow.GetBytes(index.words), dtype, wire.StructLayout(layouts))
	return w.sealer.Seal(), err
}
