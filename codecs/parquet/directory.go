package parquet

import (
	"encoding/binary"
	"fmt"
	"sort"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/errs"
)

const directoryVersion = 1

// A column lists where one top-level field lies in the file.
//
// All its leaves are cut at the same rows, into slabs. A slab is one page of each
// leaf, and the least that can be read. Row groups mean nothing to our reader.
type column struct {
	shape
	rows   []int  // where each slab starts, and then where the last one ends
	sizes  []int  // likewise, in bytes of Arrow memory
	pages  []page // slab by slab, leaf by leaf
	blocks []block
}

// A page locates and vouches for one Parquet data page.
type page struct {
	offset   int64
	length   int32 // with its header
	decoded  int32 // the length of its body, decompressed
	entries  int32 // its values, nulls and empty lists
	checksum uint32
	header   uint8 // the length of its Thrift header
	encoding uint8
}

func (p *page) end() int64 { return p.offset + int64(p.length) }

func (p *page) valueEncoding() parquet.Encoding { return parquet.Encoding(p.encoding) }

func newColumns(schema *arrow.Schema) ([]*column, error) {
	columns := make([]*column, schema.NumFields())
	for i := range columns {
		s, err := newShape(schema.Field(i).Type)
		if err != nil {
			return nil, err
		}
		columns[i] = &column{shape: s, rows: []int{0}, sizes: []int{0}}
	}
	return columns, nil
}

func (c *column) slabs() int { return len(c.rows) - 1 }

func (c *column) page(slab, leaf int) *page { return &c.pages[slab*len(c.leaves)+leaf] }

// addSlab appends a slab whose pages are yet to be filled in.
func (c *column) addSlab(rows, size int) {
	last := c.slabs()
	c.rows, c.sizes = append(c.rows, c.rows[last]+rows), append(c.sizes, c.sizes[last]+size)
	c.pages = append(c.pages, make([]page, len(c.leaves))...)
}

// slabAt returns the slab among [first, end) that holds a row.
func (c *column) slabAt(row, first, end int) int {
	return first + sort.SearchInts(c.rows[first+1:end+1], row+1)
}

func (c *column) footprint() int {
	const perLeaf = 256 // its nodes, roughly
	return 8*(cap(c.rows)+cap(c.sizes)) + cap(c.pages)*int(unsafe.Sizeof(page{})) +
		cap(c.blocks)*int(unsafe.Sizeof(block{})) + perLeaf*len(c.leaves)
}

// gapBase returns the offset that a page's is counted from: the end of the same
// leaf's previous page, which it usually follows directly.
func (c *column) gapBase(slab, leaf int) int64 {
	if slab == 0 {
		return 0
	}
	return c.page(slab-1, leaf).end()
}

func appendDirectory(dst []byte, columns []*column) []byte {
	put := func(numbers ...int) {
		for _, n := range numbers {
			dst = binary.AppendUvarint(dst, uint64(n))
		}
	}
	put(directoryVersion, len(columns))
	for _, c := range columns {
		put(len(c.leaves), c.slabs())
		for slab := range c.slabs() {
			put(c.rows[slab+1]-c.rows[slab], c.sizes[slab+1]-c.sizes[slab])
			for leaf := range c.leaves {
				p := c.page(slab, leaf)
				put(int(p.offset-c.gapBase(slab, leaf)), int(p.length), int(p.decoded), int(p.entries))
				dst = binary.LittleEndian.AppendUint32(append(dst, p.header, p.encoding), p.checksum)
			}
		}
	}
	return dst
}

// parseDirectory fills in columns from the directory that starts the file's tail.
func parseDirectory(file codecs.File, tail []byte, columns []*column) (err error) {
	defer errs.Recover(&err, damage(file), "its page directory is malformed")
	in := cursor(tail)
	if version := in.uvarint(); version != directoryVersion {
		return errs.Unsupported("file %s has version %d of the Parquet page directory; this build reads version %d",
			file.Name, version, directoryVersion)
	}
	if in.uvarint() != len(columns) {
		return file.Damaged("its columns are not those in the manifest")
	}
	for _, c := range columns {
		leaves, slabs := in.uvarint(), in.uvarint()
		if leaves != len(c.leaves) || slabs > len(in)/leaves {
			return file.Damaged("its columns are not those in the manifest")
		}
		c.parseSlabs(&in, slabs)
	}
	return nil
}

func (c *column) parseSlabs(in *cursor, slabs int) {
	c.rows, c.sizes = make([]int, slabs+1), make([]int, slabs+1)
	c.pages = make([]page, slabs*len(c.leaves))
	for slab := range slabs {
		c.rows[slab+1], c.sizes[slab+1] = c.rows[slab]+in.uvarint(), c.sizes[slab]+in.uvarint()
		for leaf := range c.leaves {
			*c.page(slab, leaf) = page{
				offset:   c.gapBase(slab, leaf) + int64(in.uvarint()),
				length:   int32(in.uvarint()),
				decoded:  int32(in.uvarint()),
				entries:  int32(in.uvarint()),
				header:   in.bytes(1)[0],
				encoding: in.bytes(1)[0],
				checksum: in.uint32(),
			}
		}
	}
}

// damage adapts file.Damaged to errs.Recover.
func damage(file codecs.File) func(string, ...any) error {
	return func(format string, args ...any) error { return file.Damaged(fmt.Sprintf(format, args...)) }
}
