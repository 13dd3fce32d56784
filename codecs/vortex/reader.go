package vortex

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/simd"
)

type reader struct {
	file      codecs.File
	columns   []column
	footprint int
}

type column struct {
	root      *node
	starts    []int // each chunk's first row, then the number of rows
	sizes     []int // each chunk's bytes in Arrow's form
	dimension int
	resident  *resident
}

// Open implements [codecs.Format].
func (Format) Open(ctx context.Context, file codecs.File) (_ codecs.Reader, err error) {
	tail, err := file.Tail(ctx)
	if err != nil {
		return nil, err
	}
	defer errs.Recover(&err, errs.Corrupt, "parsing the index of file "+file.Name)
	index := &indexReader{arrow.GetData[uint32](tail)}
	if version := index.word(); version != indexVersion {
		return nil, errs.Unsupported("file %s has Vortex index version %d, which this build cannot read", file.Name, version)
	}
	r := &reader{file: file, columns: make([]column, file.Schema.NumFields()), footprint: len(tail)}
	if n := index.word(); n != len(r.columns) {
		return nil, file.Damaged(fmt.Sprintf("it has %d columns, not %d", n, len(r.columns)))
	}
	for i, f := range file.Schema.Fields() {
		s, err := columnShape(f)
		if err != nil {
			return nil, err
		}
		if index.word() != int(s.signature()) {
			return nil, file.Damaged(fmt.Sprintf("column %q was not written as %s", f.Name, f.Type))
		}
		r.columns[i] = parseColumn(index, s)
		r.footprint += r.columns[i].root.footprint()
	}
	return r, nil
}

func parseColumn(index *indexReader, s *shape) column {
	chunks := index.word()
	if chunks > len(index.words)/4 {
		panic("it lists more chunks than it has room for")
	}
	c := column{root: newNode(s, chunks), starts: make([]int, chunks+1), sizes: make([]int, chunks), resident: new(resident)}
	for i := range chunks {
		c.starts[i+1] = c.starts[i] + int(index.long())
		c.sizes[i] = int(index.long())
		c.root.parseChunk(index, i, chunks)
	}
	c.dimension = c.root.dimension()
	return c
}

func (n *node) footprint() int {
	total := int(unsafe.Sizeof(*n)+unsafe.Sizeof(*n.shape)) + (len(n.validity)+len(n.data))*int(unsafe.Sizeof(buffer{}))
	for i := range n.data {
		total += len(n.data[i].resident)
	}
	for _, c := range n.children {
		total += c.footprint()
	}
	return total
}

func (n *node) dimension() int {
	if n.kind != fixedListKind && n.kind != listKind {
		return 0
	}
	element := n.children[0]
	id := element.arrowType.ID()
	switch {
	case !arrow.IsInteger(id) && !arrow.IsFloating(id), n.validity != nil, element.validity != nil:
		return 0
	case n.kind == fixedListKind:
		return n.size
	case len(n.even) > 0 && slices.Min(n.even) == slices.Max(n.even):
		return n.even[0]
	}
	return 0
}

func (c *column) rows() int { return c.starts[len(c.sizes)] }

// chunkOf returns the chunk that holds a row.
func (c *column) chunkOf(row int) int {
	chunk := 0
	for n := len(c.sizes); n > 1; n -= n / 2 {
		// Takes ask at random, so arithmetic beats a branch that cannot be predicted.
		chunk += n / 2 &^ ((row - c.starts[chunk+n/2]) >> 63)
	}
	return chunk
}

// eachSpan cuts rows into runs that are consecutive within one chunk.
func (c *column) eachSpan(rows codecs.Rows, visit func(span)) {
	chunk := 0
	cut := func(start, end int) {
		for start < end {
			if start >= c.starts[chunk+1] {
				chunk = c.chunkOf(start)
			}
			first, stop := c.starts[chunk], min(end, c.starts[chunk+1])
			visit(span{chunk, start - first, stop - first})
			start = stop
		}
	}
	if rows.Picks == nil {
		cut(rows.Start, rows.End)
	}
	for picks := rows.Picks; len(picks) > 0; {
		n := 1
		for n < len(picks) && picks[n] == picks[0]+n {
			n++
		}
		cut(picks[0], picks[0]+n)
		picks = picks[n:]
	}
}

func (c *column) holds(rows codecs.Rows) bool {
	if rows.Picks != nil {
		return len(rows.Picks) == 0 || rows.Picks[0] >= 0 && rows.Picks[len(rows.Picks)-1] < c.rows()
	}
	return 0 <= rows.Start && rows.Start <= rows.End && rows.End <= c.rows()
}

func (r *reader) outOfRange(c *column) error {
	return errs.Corrupt("file %s has only %d rows, and others were asked of it", r.file.Name, c.rows())
}

func (r *reader) Read(ctx context.Context, column int, rows codecs.Rows) (arrow.Array, error) {
	c := &r.columns[column]
	if !c.holds(rows) {
		return nil, r.outOfRange(c)
	}
	values, err := r.whole(ctx, c, max(rows.Len(), pickCost*len(rows.Picks)))
	if err != nil {
		return nil, err
	} else if values != nil {
		return rows.Of(values), nil
	}
	return r.fetch(ctx, c, rows)
}

func (r *reader) fetch(ctx context.Context, c *column, rows codecs.Rows) (arrow.Array, error) {
	f := newFetch(&r.file)
	defer f.close()
	// A scan reads each offset once, so only takes fill the cache.
	f.caching = rows.Picks != nil && r.file.Cache != nil

	spans := f.spans(len(rows.Picks))
	c.eachSpan(rows, func(s span) { spans = append(spans, s) })
	result := c.root.read(f, selection{spans, 1, rows.Len()})
	if err := f.run(ctx); err != nil {
		return nil, err
	}
	return result.array(), nil
}

func (r *reader) Size(column int, rows codecs.Rows) int {
	c, total := &r.columns[column], 0
	if c.holds(rows) {
		c.eachSpan(rows, func(s span) {
			total += ceilDiv(c.sizes[s.chunk]*s.len(), c.starts[s.chunk+1]-c.starts[s.chunk])
		})
	}
	return total
}

func (r *reader) Footprint() int { return r.footprint }

func (r *reader) Dimension(column int) int { return r.columns[column].dimension }

func (r *reader) Scatter(ctx context.Context, column int, positions []int, dst []byte, slots []int32) error {
	c := &r.columns[column]
	if c.dimension == 0 {
		return errs.Invalid("column %d of file %s does not hold dense vectors", column, r.file.Name)
	}
	elements := c.root.children[0]
	width := c.dimension * elements.size
	if slices.ContainsFunc(positions, func(row int) bool { return row < 0 || row >= c.rows() }) {
		return r.outOfRange(c)
	}
	if values, err := r.whole(ctx, c, pickCost*len(positions)); err != nil {
		return err
	} else if values != nil {
		src := arrays.Bytes(values.Children()[0], 1)
		for i, row := range positions {
			simd.Prefetch(src[positions[min(i+4, len(positions)-1)]*width:][:width])
			copy(dst[int(slots[i])*width:], src[row*width:][:width])
		}
		return nil
	}
	f := newFetch(&r.file)
	defer f.close()
	for i := 0; i < len(positions); {
		row, slot := positions[i], int(slots[i])
		chunk, n := c.chunkOf(row), 1
		limit := min(len(positions)-i, c.starts[chunk+1]-row)
		for n < limit && positions[i+n] == row+n && int(slots[i+n]) == slot+n {
			n++
		}
		f.want(&elements.data[chunk], (row-c.starts[chunk])*width, dst[slot*width:(slot+n)*width])
		i += n
	}
	return f.run(ctx)
}

func (r *reader) Checksum(column, position int) (uint32, bool) {
	c := &r.columns[column]
	chunk, elements := c.chunkOf(position), c.root.children[0]
	if b := &elements.data[chunk]; b.block == c.dimension*elements.size && position < c.rows() {
		return b.sums[position-c.starts[chunk]], true
	}
	return 0, false
}
