// Package buffers recycles the memory behind Arrow arrays.
//
// A fresh Go allocation is zeroed and often faulted in page by page, which
// costs as much as reading the data that will fill it. Recycled memory is still
// garbage collected: a missed Release costs speed, never a leak.
package buffers

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	minPooled = 4 << 10
	maxPooled = 64 << 20
	// Each power of two is cut into 1<<stepBits classes, bounding waste at 25%.
	stepBits = 2
)

var pools [32 << stepBits]sync.Pool

// Dirty returns a buffer of n bytes that is recycled on its last Release.
//
// Its contents may be another table's data. The caller must overwrite every
// byte, those under nulls included, before the buffer leaves the process.
func Dirty(n int) *memory.Buffer {
	if n < minPooled || n > maxPooled {
		// Rounding up keeps the allocator from packing tiny buffers unaligned.
		return memory.NewBufferBytes(poison(make([]byte, n, (n+15)&^15)))
	}
	return memory.NewBufferWithAllocator(recycled(n), recycler{})
}

// Zeroed is [Dirty] with every byte cleared.
func Zeroed(n int) *memory.Buffer {
	b := Dirty(n)
	clear(b.Bytes())
	return b
}

// Clipped is [Dirty] with no spare capacity, for bytes that will be sliced at
// offsets from a client: one past the end must panic, not reach recycled memory.
func Clipped(n int) *memory.Buffer {
	if n < minPooled || n > maxPooled {
		return memory.NewBufferBytes(Dirty(n).Bytes()[:n:n])
	}
	return memory.NewBufferWithAllocator(recycled(n)[:n:n], recycler{})
}

func recycled(n int) []byte {
	class, size := classOf(n)
	first, ok := pools[class].Get().(*byte)
	if !ok {
		first = unsafe.SliceData(make([]byte, size))
	}
	return poison(unsafe.Slice(first, size)[:n])
}

func classOf(n int) (class, size int) {
	shift := bits.Len(uint(n-1)) - 1 - stepBits
	steps := (n-1)>>shift + 1
	return shift<<stepBits + steps - 1<<stepBits - 1, steps << shift
}

// recycler receives a buffer's memory on release. Buffers made here are
// immutable in size, so Arrow never asks it to allocate.
type recycler struct{ memory.Allocator }

func (recycler) Free(b []byte) {
	class, _ := classOf(cap(b))
	pools[class].Put(unsafe.SliceData(poison(b)))
}

// poison makes a read of unwritten or released memory visible to tests.
func poison(b []byte) []byte {
	if invariants {
		for i := range b {
			b[i] = 0xDB
		}
	}
	return b
}
