package index

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

// A Reader gives checked access to a segment's file. It is safe for concurrent use.
type Reader struct {
	file    codecs.File
	dir     directory
	footer  []byte
	offsets []int64 // of each block, and of the footer
	sums    []uint32
}

// Open reads a file's footer in one request, and decodes its header into header.
// It uses the file's Store, Name, Seal and Cache.
func Open(ctx context.Context, file codecs.File, format Format, header any) (*Reader, error) {
	r := &Reader{file: file}
	if seal := file.Seal; seal.Tail < int64(len(magic))+4 || seal.Tail > min(seal.Size, MaxBlock) {
		return nil, r.Damaged("a footer of %d bytes in %d", seal.Tail, seal.Size)
	}
	err := r.twice(ctx, func(ctx context.Context) (err error) {
		r.footer, err = file.Tail(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	rest, ok := bytes.CutSuffix(r.footer, []byte(magic))
	if !ok {
		return nil, r.Damaged("it is not an index")
	}
	start := int64(len(rest)) - 4 - int64(binary.LittleEndian.Uint32(rest[len(rest)-4:]))
	if start < 0 || json.Unmarshal(rest[start:len(rest)-4], &r.dir) != nil {
		return nil, r.Damaged("its directory does not parse")
	}
	if r.dir.Format != format {
		return nil, errs.Unsupported("file %s holds index format %q version %d, but this build reads %q version %d",
			file.Name, r.dir.Kind, r.dir.Version, format.Kind, format.Version)
	}
	if err := r.locate(rest[:start]); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(r.dir.Header, header); err != nil {
		return nil, r.Damaged("its header does not parse: %v", err)
	}
	return r, nil
}

// locate finds the blocks, and checks that all that the directory names exists.
func (r *Reader) locate(notesAndTable []byte) error {
	blocks := r.dir.Blocks
	if blocks < 0 || blocks > len(notesAndTable)/entrySize {
		return r.Damaged("its footer cannot list %d blocks", blocks)
	}
	notes := len(notesAndTable) - blocks*entrySize
	r.offsets, r.sums = make([]int64, blocks+1), make([]uint32, blocks)
	for i := range blocks {
		entry := notesAndTable[notes+i*entrySize:]
		size := binary.LittleEndian.Uint32(entry)
		if size > MaxBlock {
			return r.Damaged("block %d claims %d bytes", i, size)
		}
		r.offsets[i+1], r.sums[i] = r.offsets[i]+int64(size), binary.LittleEndian.Uint32(entry[4:])
	}
	if r.offsets[blocks] != r.file.Seal.Size-r.file.Seal.Tail {
		return r.Damaged("its blocks do not add up to its size")
	}
	for name, s := range r.dir.Sections {
		if s.First < 0 || s.Len < 0 || s.Len > blocks-s.First {
			return r.Damaged("section %q lies outside it", name)
		}
	}
	for name, n := range r.dir.Notes {
		if n[0] < 0 || n[0]%noteAlignment != 0 || n[1] < n[0] || n[1] > notes {
			return r.Damaged("note %q lies outside its footer", name)
		}
	}
	return nil
}

// Section returns the named section, which is empty if the file has none.
func (r *Reader) Section(name string) Section { return r.dir.Sections[name] }

// Note returns the named note, which is empty if the file has none. Callers must not change it.
func (r *Reader) Note(name string) []byte {
	n := r.dir.Notes[name]
	return r.footer[n[0]:n[1]:n[1]]
}

// Size returns the bytes of a block, which must exist.
func (r *Reader) Size(block int) int { return int(r.offsets[block+1] - r.offsets[block]) }

// Footprint is the memory that the reader holds.
func (r *Reader) Footprint() int { return len(r.footer) + 12*len(r.sums) }

// Read fetches blocks in one call to the store, and checks them. Each gets
// memory of its own, aligned for any number.
func (r *Reader) Read(ctx context.Context, blocks ...int) ([][]byte, error) {
	data := make([][]byte, len(blocks))
	for i, block := range blocks {
		if block < 0 || block >= len(r.sums) {
			return nil, r.Damaged("it has no block %d", block)
		}
		size := r.Size(block)
		data[i] = make([]byte, size, (size+15)&^15)
	}
	return data, r.ReadInto(ctx, blocks, data)
}

// ReadInto is Read into buffers of the blocks' sizes.
func (r *Reader) ReadInto(ctx context.Context, blocks []int, data [][]byte) error {
	ranges := make([]store.Range, len(blocks))
	for i, block := range blocks {
		ranges[i] = store.Range{Offset: r.offsets[block], Buf: data[i]}
	}
	return r.twice(ctx, func(ctx context.Context) error {
		if err := r.file.Read(ctx, ranges); err != nil {
			return err
		}
		for i, block := range blocks {
			if checksum.Of(data[i]) != r.sums[block] {
				return r.Damaged("block %d fails its checksum", block)
			}
		}
		return nil
	})
}

// Verify reads every block, a few at a time, and checks it.
func (r *Reader) Verify(ctx context.Context) error {
	const wave = 32 << 20
	var blocks []int
	for block := range r.sums {
		blocks = append(blocks, block)
		if block+1 == len(r.sums) || r.offsets[block+1]-r.offsets[blocks[0]] >= wave {
			if _, err := r.Read(ctx, blocks...); err != nil {
				return err
			}
			blocks = blocks[:0]
		}
	}
	return nil
}

// twice repeats a read that found damage, which may be in a cache and not in the store.
func (r *Reader) twice(ctx context.Context, read func(context.Context) error) error {
	err := read(ctx)
	if errors.Is(err, errs.ErrCorrupt) && r.file.Store.Remote() && !store.IsUncached(ctx) {
		return read(store.Uncached(ctx))
	}
	return err
}

// Damaged returns the error for damage to the file.
func (r *Reader) Damaged(format string, args ...any) error {
	return r.file.Damaged(fmt.Sprintf(format, args...))
}
