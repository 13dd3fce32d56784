package packed

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/cast"
	"example.com/grebe/manifest"
)

func (p piece) column(field manifest.FieldID) int { return slices.Index(p.shape.Fields, field) }

// position returns where in its file the ith row of a piece is.
func (p *piece) position(i int32) int {
	if p.rows.Picks != nil {
		return p.rows.Picks[i]
	}
	return p.rows.Start + int(i)
}

// size estimates the bytes of the columns, counting a repeated row once.
func (w *window) size(ctx context.Context, columns []Column) (int, error) {
	total := 0
	for _, c := range columns {
		if width := arrays.Width(c.Plain); width > 0 || c.Compute != nil {
			total += max(width, 1) * w.rows.Len()
			continue
		}
		p, err := w.plan(ctx, c.ID)
		if err != nil {
			return 0, err
		}
		for _, piece := range p.pieces {
			total += piece.reader.Size(piece.column(c.ID), piece.rows)
		}
	}
	return total, nil
}

// read returns a column's plain values.
func (w *window) read(ctx context.Context, c Column) (arrow.Array, error) {
	if c.Compute != nil {
		values, err := c.Compute(ctx, w.wanted())
		if err != nil || w.order == nil {
			return values, err
		}
		defer values.Release()
		return arrays.Take(values.Data(), w.order), nil
	}
	p, err := w.plan(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	if p.runs == nil {
		return p.pieces[0].read(ctx, c)
	}
	if dimension := p.dimension(c); dimension > 0 {
		return w.scatter(ctx, p, c, dimension)
	}
	parts, sources := make([]arrow.Array, len(p.pieces)), make([]arrow.ArrayData, len(p.pieces))
	defer arrays.Release(parts)
	err = w.Table.Wave(len(parts), func(i int) (err error) {
		if parts[i], err = p.pieces[i].read(ctx, c); err == nil {
			sources[i] = parts[i].Data()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return arrays.Gather(c.Plain, sources, p.runs), nil
}

func (p piece) read(ctx context.Context, c Column) (arrow.Array, error) {
	values, err := p.reader.Read(ctx, p.column(c.ID), p.rows)
	if err != nil {
		return nil, err
	}
	defer values.Release()
	return cast.To(values, c.Plain) // The column may have been widened since.
}

// dimension returns the length of every vector that the plan reads, or zero if
// they are not all dense vectors of the column's present type.
func (p *plan) dimension(c Column) int {
	if _, isList := c.Plain.(arrow.ListLikeType); !isList {
		return 0
	}
	dimension := 0
	for _, piece := range p.pieces {
		dense, ok := piece.reader.(codecs.DenseReader)
		column := piece.column(c.ID)
		if !ok || !arrow.TypeEqual(piece.shape.Schema.Field(column).Type, c.Plain) {
			return 0
		}
		d := dense.Dimension(column)
		if d == 0 || dimension != 0 && d != dimension {
			return 0
		}
		dimension = d
	}
	if slices.ContainsFunc(p.runs, func(r arrays.Run) bool { return r.Source == arrays.Null }) {
		return 0
	}
	return dimension
}

// scatter has each file put its vectors straight into the result.
func (w *window) scatter(ctx context.Context, p *plan, c Column, dimension int) (arrow.Array, error) {
	n := w.length()
	next := make([]int, len(p.pieces)+1) // where each piece's next row is listed
	for _, r := range p.runs {
		next[r.Source+1] += int(r.Len)
	}
	for i := range p.pieces {
		next[i+1] += next[i]
	}
	positions, slots, slot := make([]int, n), make([]int32, n), int32(0)
	for _, r := range p.runs {
		for i := r.Start; i < r.Start+r.Len; i++ {
			positions[next[r.Source]], slots[next[r.Source]] = p.pieces[r.Source].position(i), slot
			next[r.Source]++
			slot++
		}
	}
	elem := c.Plain.(arrow.ListLikeType).Elem()
	out := buffers.Dirty(n * dimension * arrays.Width(elem))
	err := w.Table.Wave(len(p.pieces), func(i int) error {
		piece, first := &p.pieces[i], 0
		if i > 0 {
			first = next[i-1]
		}
		return piece.reader.(codecs.DenseReader).Scatter(ctx, piece.column(c.ID), positions[first:next[i]], out.Bytes(), slots[first:next[i]])
	})
	if err != nil {
		out.Release()
		return nil, err
	}
	bufs := []*memory.Buffer{nil}
	switch c.Plain.ID() {
	case arrow.LIST:
		bufs = append(bufs, evenOffsets[int32](n, dimension))
	case arrow.LARGE_LIST:
		bufs = append(bufs, evenOffsets[int64](n, dimension))
	}
	return arrays.Make(c.Plain, n, 0, bufs, arrays.Make(elem, n*dimension, 0, []*memory.Buffer{nil, out})), nil
}

func evenOffsets[O arrays.Offset](n, step int) *memory.Buffer {
	offsets := make([]O, n+1)
	for i := range offsets {
		offsets[i] = O(i * step)
	}
	return memory.NewBufferBytes(arrow.GetBytes(offsets))
}

// Checksums returns a checksum of each row's vector, without reading any, or nil if
// the files lack one for some row. Vectors whose checksums differ are different.
func (v View) Checksums(ctx context.Context, c Column, ids []int64) ([]uint32, error) {
	if _, isList := c.Plain.(arrow.ListLikeType); !isList {
		return nil, nil
	}
	w, err := (&scan{view: v}).window(ctx, task{take: ids})
	if err != nil {
		return nil, err
	}
	w.prefetch(ctx, []Column{c}, false)
	p, err := w.plan(ctx, c.ID)
	if err != nil || p.dimension(c) == 0 {
		return nil, err
	}
	sums := make([]uint32, 0, len(ids))
	for _, r := range p.runs {
		piece := &p.pieces[r.Source]
		for i := r.Start; i < r.Start+r.Len; i++ {
			sum, ok := piece.reader.(codecs.DenseReader).Checksum(piece.column(c.ID), piece.position(i))
			if !ok {
				return nil, nil
			}
			sums = append(sums, sum)
		}
	}
	return sums, nil
}
