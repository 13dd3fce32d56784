package parquet

import (
	"encoding/binary"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
)

const (
	magic = "PAR1"

	// Sizes are in bytes of Arrow memory.
	groupBytes = 1 << 20
	// Very wide tables get larger row groups, or the footer would rival the data.
	minChunkBytes = 16 << 10
	// A take decodes a whole page for one row, so pages are small.
	pageBytes = 4 << 10

	// These bound the values that take little or no memory.
	maxGroupRows = 1 << 20
	maxSlabRows  = 2 << 10
)

type writer struct {
	out     sink
	columns []*column
	chunks  *chunkWriter
	footer  *metadata.FileMetaDataBuilder
	index   metadata.PageIndexBuilder
	groups  int

	// The row group being collected.
	pending    [][]arrow.Array // by column
	rows, size int
	limit      int
}

func newWriter(out io.Writer, fields *arrow.Schema) (*writer, error) {
	columns, err := newColumns(fields)
	if err != nil {
		return nil, err
	}
	nodes := make(schema.FieldList, len(columns))
	for i, c := range columns {
		if nodes[i], err = c.root.describe(fields.Field(i).Name); err != nil {
			return nil, errs.Unsupported("Parquet cannot hold %s: %v", c.root.dt, err)
		}
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, noFieldID)
	if err != nil {
		return nil, err
	}
	described := schema.NewSchema(root)
	w := &writer{
		out:     sink{sealer: codecs.Sealer{W: out}, buf: []byte(magic)},
		columns: columns,
		footer:  metadata.NewFileMetadataBuilder(described, parquet.NewWriterProperties(), nil),
		index:   metadata.PageIndexBuilder{Schema: described},
		pending: make([][]arrow.Array, len(columns)),
		limit:   max(groupBytes, minChunkBytes*described.NumColumns()),
	}
	w.chunks, err = newChunkWriter(&w.out, &w.index)
	return w, err
}

func (w *writer) Write(columns []arrow.Array) error {
	if len(columns) == 0 {
		return nil
	}
	for start, total := 0, columns[0].Len(); start < total; {
		end := start + min(arrays.Fit(columns, start, w.limit-w.size), maxGroupRows-w.rows)
		size := 0
		for _, c := range columns {
			size += arrays.Size(c.Data(), start, end)
		}
		// A row that overfills the group starts the next, where it may be alone.
		if w.rows == 0 || w.size+size <= w.limit {
			for i, c := range columns {
				w.pending[i] = append(w.pending[i], array.NewSlice(c, int64(start), int64(end)))
			}
			w.rows, w.size, start = w.rows+end-start, w.size+size, end
		}
		if start < total || w.size >= w.limit {
			if err := w.writeGroup(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) writeGroup() error {
	group := w.footer.AppendRowGroup()
	group.SetNumRows(w.rows)
	if err := w.index.AppendRowGroup(); err != nil {
		return err
	}
	for i, c := range w.columns {
		arr := arrays.Concat(c.root.dt, w.pending[i])
		arrays.Release(w.pending[i])
		clear(w.pending[i])
		w.pending[i] = w.pending[i][:0]

		first := c.slabs()
		c.cutSlabs(arr)
		err := c.shred(arr, func(leaf *node, s stripe) error { return w.chunks.write(group, c, first, leaf, s) })
		if arr.Release(); err != nil {
			return err
		}
	}
	if err := group.Finish(0, int16(w.groups)); err != nil {
		return err
	}
	w.groups, w.rows, w.size = w.groups+1, 0, 0
	return w.out.flush()
}

// cutSlabs adds the slabs that hold arr. None crosses a multiple of blockRows.
func (c *column) cutSlabs(arr arrow.Array) {
	for start := 0; start < arr.Len(); {
		n := arrays.Fit([]arrow.Array{arr}, start, pageBytes*len(c.leaves))
		n = min(n, maxSlabRows, blockRows-c.rows[c.slabs()]%blockRows)
		c.addSlab(n, arrays.Size(arr.Data(), start, start+n))
		start += n
	}
}

func (w *writer) Close() (codecs.Seal, error) {
	if w.rows > 0 {
		if err := w.writeGroup(); err != nil {
			return codecs.Seal{}, err
		}
	}
	if err := w.writePageIndex(); err != nil {
		return codecs.Seal{}, err
	}
	err := w.writeTail()
	return w.out.sealer.Seal(), err
}

func (w *writer) writePageIndex() error {
	var location metadata.PageIndexLocation
	w.index.Finish()
	if err := w.index.WriteTo(&w.out, &location); err != nil {
		return err
	}
	if err := w.footer.SetPageIndexLocation(location); err != nil {
		return err
	}
	return w.out.flush()
}

func (w *writer) writeTail() error {
	footer, err := w.footer.Finish()
	if err != nil {
		return err
	}
	w.out.sealer.StartTail()
	w.out.buf = appendDirectory(w.out.buf, w.columns)
	start := len(w.out.buf)
	if _, err := footer.WriteTo(&w.out, nil); err != nil {
		return err
	}
	w.out.buf = append(binary.LittleEndian.AppendUint32(w.out.buf, uint32(len(w.out.buf)-start)), magic...)
	return w.out.flush()
}

// A sink collects a row group's pages into one write.
type sink struct {
	sealer codecs.Sealer
	buf    []byte
}

func (s *sink) Write(b []byte) (int, error) {
	s.buf = append(s.buf, b...)
	return len(b), nil
}

// Tell returns the offset in the file of the next byte.
func (s *sink) Tell() int64 { return s.sealer.Seal().Size + int64(len(s.buf)) }

func (s *sink) flush() error {
	_, err := s.sealer.Write(s.buf)
	s.buf = s.buf[:0]
	return err
}
