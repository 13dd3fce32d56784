package parquet

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/klauspost/compress/s2"

	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
)

// maxPageBytes leaves room, within Parquet's 32-bit sizes, for Snappy to expand a page.
const maxPageBytes = 2000 << 20

// A chunkWriter writes one leaf of one row group at a time.
type chunkWriter struct {
	out   *sink
	index *metadata.PageIndexBuilder
	// headers frames pages and enters them in the page index. It is never closed,
	// which would only put a second copy of a chunk's metadata after its pages.
	headers          file.PageWriter
	body, compressed []byte
}

func newChunkWriter(out *sink, index *metadata.PageIndexBuilder) (*chunkWriter, error) {
	headers, err := file.NewPageWriter(out, compress.Codecs.Uncompressed, 0, nil, 0, 0, memory.DefaultAllocator, false, nil, nil)
	return &chunkWriter{out: out, index: index, headers: headers}, err
}

// write writes a stripe as the pages of c's slabs from first on.
func (w *chunkWriter) write(group *metadata.RowGroupMetaDataBuilder, c *column, first int, leaf *node, s stripe) error {
	meta := group.NextColumnChunk()
	columnIndex, err1 := w.index.GetColumnIndexBuilder(group.CurrentColumn())
	offsetIndex, err2 := w.index.GetOffsetIndexBuilder(group.CurrentColumn())
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	w.headers.SetIndexBuilders(columnIndex, offsetIndex)

	info := metadata.ChunkMetaInfo{NumValues: int64(len(s.def)), DataPageOffset: w.out.Tell(), IndexPageOffset: -1}
	encodings, stats := map[parquet.Encoding]int32{}, newStatistics(leaf)
	var part extent
	for slab := first; slab < c.slabs(); slab++ {
		part = s.next(part, c.rows[slab+1]-c.rows[slab], leaf)
		config := file.DataPageConfig{
			Num:           int32(part.endEntry - part.entry),
			Encoding:      w.encode(leaf, s, part),
			Stats:         stats.addPage(s, part),
			FirstRowIndex: int64(c.rows[slab] - c.rows[first]),
		}
		p := c.page(slab, leaf.leaf)
		if err := w.writePage(p, leaf.storage.compressed, config); err != nil {
			return err
		}
		encodings[config.Encoding]++
		info.CompressedSize += int64(p.length)
		info.UncompressedSize += int64(p.header) + int64(p.decoded)
	}
	if leaf.storage.compressed {
		// The codec's Thrift type is internal to arrow-go, but takes a constant.
		const snappy = 1
		meta.Contents().MetaData.Codec = snappy
	}
	meta.SetStats(stats.chunk())
	return errors.Join(columnIndex.Finish(), offsetIndex.Finish(0),
		meta.Finish(info, false, false, metadata.EncodingStats{DataEncodingStats: encodings}))
}

// An extent is the part of a stripe that one page holds.
type extent struct{ entry, endEntry, value, endValue int }

// next returns the extent of the rows that follow e.
func (s stripe) next(e extent, rows int, leaf *node) extent {
	end := s.skipRows(e.endEntry, rows)
	return extent{e.endEntry, end, e.endValue, e.endValue + count(s.def[e.endEntry:end], leaf.def)}
}

// encode puts a page's levels and values in w.body.
func (w *chunkWriter) encode(leaf *node, s stripe, e extent) parquet.Encoding {
	w.body = w.body[:0]
	if leaf.rep > 0 {
		w.body = appendLevels(w.body, s.rep[e.entry:e.endEntry], leaf.rep)
	}
	w.body = appendLevels(w.body, s.def[e.entry:e.endEntry], leaf.def)
	encoding := parquet.Encodings.Plain
	if e.value < e.endValue {
		w.body, encoding = leaf.storage.encode(w.body, s.values.Data(), e.value, e.endValue)
	}
	return encoding
}

// writePage writes w.body and describes it in p.
func (w *chunkWriter) writePage(p *page, compressed bool, config file.DataPageConfig) error {
	body := w.body
	if len(body) > maxPageBytes {
		return errs.Invalid("a row of %d bytes is too large for a Parquet page", len(body))
	}
	if config.UncompressedSize = int32(len(body)); compressed {
		w.compressed = s2.EncodeSnappy(w.compressed[:cap(w.compressed)], body)
		body = w.compressed
	}
	offset, start := w.out.Tell(), len(w.out.buf)
	framed := file.NewDataPageV1WithConfig(memory.NewBufferBytes(body), parquet.Encodings.RLE, parquet.Encodings.RLE, config)
	defer framed.Release()
	if _, err := w.headers.WriteDataPage(framed); err != nil {
		return err
	}
	stored := w.out.buf[start:]
	*p = page{
		offset:   offset,
		length:   int32(len(stored)),
		decoded:  config.UncompressedSize,
		entries:  config.Num,
		checksum: checksum.Of(stored),
		header:   uint8(len(stored) - len(body)),
		encoding: uint8(config.Encoding),
	}
	return nil
}

// statistics sums up a chunk from its pages.
type statistics struct {
	order     ordered // nil if the values get no bounds
	nulls     int
	low, high []byte
	unbounded bool // some page has values and no bounds
}

func newStatistics(leaf *node) *statistics {
	order, _ := leaf.storage.coding.(ordered)
	if leaf.rep > 0 { // Nobody prunes by the elements of a vector.
		order = nil
	}
	return &statistics{order: order}
}

// addPage returns the statistics of a page.
func (t *statistics) addPage(s stripe, e extent) metadata.EncodedStatistics {
	nulls := (e.endEntry - e.entry) - (e.endValue - e.value)
	t.nulls += nulls
	if e.value == e.endValue {
		return metadata.EncodedStatistics{AllNullValue: true, HasNullCount: true, NullCount: int64(nulls)}
	}
	var low, high []byte
	if t.order != nil {
		low, high = t.order.bounds(s.values.Data(), e.value, e.endValue)
	}
	if low == nil || high == nil {
		t.unbounded = true
		return encodeStatistics(nulls, nil, nil)
	}
	if t.low == nil || t.order.compare(low, t.low) < 0 {
		t.low = low
	}
	if t.high == nil || t.order.compare(high, t.high) > 0 {
		t.high = high
	}
	return encodeStatistics(nulls, low, high)
}

func (t *statistics) chunk() metadata.EncodedStatistics {
	if t.unbounded {
		return encodeStatistics(t.nulls, nil, nil)
	}
	return encodeStatistics(t.nulls, t.low, t.high)
}

func encodeStatistics(nulls int, low, high []byte) metadata.EncodedStatistics {
	return metadata.EncodedStatistics{
		HasNullCount: true, NullCount: int64(nulls),
		HasMin: low != nil, Min: low,
		HasMax: high != nil, Max: high,
	}
}
