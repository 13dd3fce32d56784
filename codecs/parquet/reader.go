package parquet

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
)

type reader struct {
	file    codecs.File
	columns []*column
}

// A piece is one block's share of a read.
type piece struct {
	block *block
	rows  codecs.Rows
	slabs []int // to fetch, if the block is not cached
	keep  bool  // they are the whole block, and go to the cache

	// Position p is value p-base of data.
	data arrow.ArrayData
	base int
}

func (r *reader) Read(ctx context.Context, column int, rows codecs.Rows) (_ arrow.Array, err error) {
	c := r.columns[column]
	if rows.Len() == 0 {
		return arrays.Nulls(c.root.dt, 0), nil
	}
	pieces, slabs := r.plan(c, rows)
	if len(slabs) == 0 {
		return join(c.root.dt, pieces, rows.Len()), nil
	}
	stored, err := r.fetch(ctx, c, slabs)
	if err != nil {
		return nil, err
	}
	defer stored.release()
	defer errs.Recover(&err, damage(r.file), "a page is malformed")
	for i := range pieces {
		p := &pieces[i]
		if p.data != nil {
			continue
		}
		decoded := c.decode(p.slabs, stored)
		if p.base = c.rows[p.slabs[0]]; p.keep {
			// The cache's reference is never released, so the memory is never
			// recycled under a reader, only garbage collected.
			data := decoded.Data()
			p.block.decoded.Put(r.file.Cache, &data, arrays.Memory(data))
		} else {
			decoded = c.narrow(decoded, p)
			defer decoded.Release()
		}
		p.data = decoded.Data()
	}
	return join(c.root.dt, pieces, rows.Len()), nil
}

// plan splits a read into pieces, and lists the slabs that they need fetched.
func (r *reader) plan(c *column, rows codecs.Rows) (pieces []piece, slabs []int) {
	pieces = make([]piece, 0, min(rows.Len(), len(c.blocks)))
	for b, share := range c.split(rows) {
		p := piece{block: b, rows: share, base: b.firstRow}
		if cached := b.decoded.Get(r.file.Cache); cached != nil {
			p.data = *cached
			pieces = append(pieces, p)
			continue
		}
		start := len(slabs)
		for slab := range c.slabsOf(b, share) {
			slabs = append(slabs, slab)
		}
		if p.keep = r.file.Cache != nil && b.worthLoading(len(slabs)-start); p.keep {
			slabs = slabs[:start]
			for slab := b.first; slab < b.end; slab++ {
				slabs = append(slabs, slab)
			}
		}
		// A span that passes the cache by decodes straight into one array.
		if n := len(pieces); n > 0 && rows.Picks == nil && !p.keep && pieces[n-1].data == nil && !pieces[n-1].keep {
			p.rows.Start, start = pieces[n-1].rows.Start, start-len(pieces[n-1].slabs)
			pieces = pieces[:n-1]
		}
		p.slabs = slabs[start:]
		pieces = append(pieces, p)
	}
	return pieces, slabs
}

// narrow trades a piece's decoded slabs for just its picks, so that a take holds
// little more than its result, and points the piece at those.
func (c *column) narrow(decoded arrow.Array, p *piece) arrow.Array {
	if p.rows.Picks == nil {
		return decoded
	}
	defer decoded.Release()
	runs, at := make([]arrays.Run, 0, p.rows.Len()), 0
	for slab, share := range c.slabsOf(p.block, p.rows) {
		runs = appendRuns(runs, 0, share, c.rows[slab]-at)
		at += c.rows[slab+1] - c.rows[slab]
	}
	p.rows, p.base = codecs.Rows{End: p.rows.Len()}, 0
	return arrays.Gather(c.root.dt, []arrow.ArrayData{decoded.Data()}, runs)
}

func appendRuns(runs []arrays.Run, source int, rows codecs.Rows, base int) []arrays.Run {
	if rows.Picks == nil {
		return append(runs, arrays.Run{Source: int32(source), Start: int32(rows.Start - base), Len: int32(rows.Len())})
	}
	for _, row := range rows.Picks {
		runs = arrays.AppendRun(runs, arrays.Run{Source: int32(source), Start: int32(row - base), Len: 1})
	}
	return runs
}

// join returns the n rows of some pieces as one array.
func join(dt arrow.DataType, pieces []piece, n int) arrow.Array {
	if p := pieces[0]; len(pieces) == 1 && p.rows.Picks == nil {
		slice := array.NewSliceData(p.data, int64(p.rows.Start-p.base), int64(p.rows.End-p.base))
		defer slice.Release()
		return array.MakeFromData(slice)
	}
	if picked := pick(dt, pieces, n); picked != nil {
		return picked
	}
	sources, room := make([]arrow.ArrayData, len(pieces)), len(pieces)
	for i, p := range pieces {
		sources[i], room = p.data, room+len(p.rows.Picks)
	}
	runs := make([]arrays.Run, 0, room)
	for i, p := range pieces {
		runs = appendRuns(runs, i, p.rows, p.base)
	}
	return arrays.Gather(dt, sources, runs)
}

func (r *reader) Size(column int, rows codecs.Rows) int {
	c := r.columns[column]
	if width := arrays.Width(c.root.dt); width > 0 {
		return width * rows.Len()
	}
	total := 0.0
	for b, share := range c.split(rows) {
		if b.even {
			total += float64(share.Len()) * c.rowSize(b.first, b.end)
			continue
		}
		for slab, share := range c.slabsOf(b, share) {
			total += float64(share.Len()) * c.rowSize(slab, slab+1)
		}
	}
	return int(math.Ceil(total))
}

func (r *reader) Footprint() (total int) {
	for _, c := range r.columns {
		total += c.footprint()
	}
	return total
}
