package index

import (
	"context"

	"example.com/grebe/internal/cache"
)

// Blocks keeps the decoded blocks of one section in the file's cache. They are
// numbered from the section's start. It is safe for concurrent use.
type Blocks[T any] struct {
	reader  *Reader
	section Section
	decode  Decoder[T]
	slots   []cache.Slot[T]
}

// A Decoder checks the i-th block of a section and returns its value, which may
// keep data, and the bytes that the value holds.
type Decoder[T any] func(i int, data []byte) (value *T, size int, err error)

// NewBlocks returns the blocks of the named section.
func NewBlocks[T any](r *Reader, section string, decode Decoder[T]) *Blocks[T] {
	s := r.Section(section)
	return &Blocks[T]{r, s, decode, make([]cache.Slot[T], s.Len)}
}

// Len returns the number of blocks.
func (b *Blocks[T]) Len() int { return len(b.slots) }

// Cached returns a block if the cache has it, and otherwise nil.
func (b *Blocks[T]) Cached(i int) *T { return b.slots[i].Get(b.reader.file.Cache) }

// Load returns blocks in the order asked. It fetches all that the cache lacks in
// one call to the store.
func (b *Blocks[T]) Load(ctx context.Context, blocks ...int) ([]*T, error) {
	values := make([]*T, len(blocks))
	var missing, places []int
	for place, i := range blocks {
		if i < 0 || i >= len(b.slots) {
			return nil, b.reader.Damaged("a section of %d blocks has no block %d", len(b.slots), i)
		}
		if values[place] = b.Cached(i); values[place] == nil {
			missing, places = append(missing, b.section.First+i), append(places, place)
		}
	}
	if missing == nil {
		return values, nil
	}
	data, err := b.reader.Read(ctx, missing...)
	if err != nil {
		return nil, err
	}
	for j, place := range places {
		value, size, err := b.decode(blocks[place], data[j])
		if err != nil {
			return nil, err
		}
		values[place] = value
		b.slots[blocks[place]].Put(b.reader.file.Cache, value, size)
	}
	return values, nil
}
