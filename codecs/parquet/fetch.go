package parquet

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/klauspost/compress/s2"

	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/store"
)

// fetched holds pages that have passed their checksums, to be decoded in the
// order that they were asked for.
type fetched struct {
	buf    *memory.Buffer
	leaves []cursor // each leaf's pages, end to end
}

func (f fetched) release() { f.buf.Release() }

// fetch reads and verifies the pages of some slabs, in one call to the store.
func (r *reader) fetch(ctx context.Context, c *column, slabs []int) (fetched, error) {
	sizes, total := make([]int, len(c.leaves)), 0
	for leaf := range c.leaves {
		for _, slab := range slabs {
			sizes[leaf] += int(c.page(slab, leaf).length)
		}
		total += sizes[leaf]
	}
	f := fetched{buffers.Dirty(total), make([]cursor, len(c.leaves))}
	var ranges []store.Range
	room := cursor(f.buf.Bytes())
	for leaf, size := range sizes {
		f.leaves[leaf] = room.bytes(size)
		ranges = c.appendRanges(ranges, slabs, leaf, f.leaves[leaf])
	}
	// On failure the buffer is left to the garbage collector, in case a cancelled
	// request is still writing to it.
	if err := r.file.Read(ctx, ranges); err != nil {
		return fetched{}, err
	}
	for leaf, stored := range f.leaves {
		for _, slab := range slabs {
			if p := c.page(slab, leaf); checksum.Of(stored.bytes(int(p.length))) != p.checksum {
				return fetched{}, r.file.Damaged(fmt.Sprintf("the page at byte %d fails its checksum", p.offset))
			}
		}
	}
	return f, nil
}

// appendRanges asks for one leaf's pages to fill room, joining those that touch.
func (c *column) appendRanges(ranges []store.Range, slabs []int, leaf int, room cursor) []store.Range {
	for i := 0; i < len(slabs); {
		first := c.page(slabs[i], leaf)
		end := first.offset
		for ; i < len(slabs) && c.page(slabs[i], leaf).offset == end; i++ {
			end = c.page(slabs[i], leaf).end()
		}
		ranges = append(ranges, store.Range{Offset: first.offset, Buf: room.bytes(int(end - first.offset))})
	}
	return ranges
}

// decode returns all the rows of the next slabs in f. It panics if they are malformed.
func (c *column) decode(slabs []int, f fetched) arrow.Array {
	stripes := make([]stripe, len(c.leaves))
	for i, leaf := range c.leaves {
		var scratch *memory.Buffer
		stripes[i], scratch = c.decodeLeaf(leaf, slabs, &f.leaves[i])
		defer scratch.Release()
	}
	return c.root.assemble(stripes)
}

// decodeLeaf returns a stripe and the buffer that holds its levels.
func (c *column) decodeLeaf(leaf *node, slabs []int, stored *cursor) (stripe, *memory.Buffer) {
	entries, size, largest := 0, 0, 0
	for _, slab := range slabs {
		p := c.page(slab, leaf.leaf)
		entries, size = entries+int(p.entries), size+int(p.decoded)
		if leaf.storage.compressed {
			largest = max(largest, int(p.decoded))
		}
	}
	repeats := min(int(leaf.rep), 1) * entries
	scratch := buffers.Dirty(entries + repeats + largest)
	room := cursor(scratch.Bytes())
	l := levels{def: room.bytes(entries)}
	if leaf.rep > 0 {
		l.rep = room.bytes(repeats)
	}

	values, entry, value := leaf.storage.decoder(leaf.dt, entries, size), 0, 0
	for _, slab := range slabs {
		p := c.page(slab, leaf.leaf)
		body, end := stored.bytes(int(p.length))[p.header:], entry+int(p.entries)
		if leaf.storage.compressed {
			var err error
			if body, err = s2.Decode(room, body); err != nil {
				panic(err)
			}
		}
		if leaf.rep > 0 {
			body = readLevels(l.rep[entry:end], body, leaf.rep)
		}
		body = readLevels(l.def[entry:end], body, leaf.def)
		n := count(l.def[entry:end], leaf.def)
		if n > 0 {
			values.add(body, p.valueEncoding(), value, n)
		}
		entry, value = end, value+n
	}
	return stripe{l, values.finish(value)}, scratch
}
