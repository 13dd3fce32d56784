package expr

import (
	"iter"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
)

// chunkRows keeps the intermediate results of a chunk in the CPU's cache.
const chunkRows = 4096

// A chunk is the rows being evaluated, and the memory for doing so.
//
// That memory is a stack. A node takes what its result needs, marks the stack,
// evaluates its operands and releases the mark, so the peak follows the depth
// of an expression and not its size.
type chunk struct {
	columns   []arrow.Array
	start, n  int
	variables []binding
	joined    int   // bytes built by ||
	err       error // the first failure in any row

	words     stack[uint64]
	positions stack[int]
	ints      stack[i128.Int]
	floats    stack[float64]
	texts     stack[string]
}

type stack[T any] struct {
	buffers [][]T
	used    int
}

// take returns n dirty elements of a buffer that holds size.
func (s *stack[T]) take(n, size int) []T {
	if s.used == len(s.buffers) {
		s.buffers = append(s.buffers, make([]T, size))
	}
	s.used++
	return s.buffers[s.used-1][:n]
}

// A frame is the height of each stack.
type frame struct{ words, positions, ints, floats, texts int }

func (c *chunk) mark() frame {
	return frame{c.words.used, c.positions.used, c.ints.used, c.floats.used, c.texts.used}
}

func (c *chunk) release(f frame) {
	c.words.used, c.positions.used, c.ints.used, c.floats.used, c.texts.used = f.words, f.positions, f.ints, f.floats, f.texts
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func newChunk(columns []arrow.Array) *chunk {
	c := chunks.Get().(*chunk)
	c.columns = append(c.columns, columns...)
	return c
}

func (c *chunk) close() {
	clear(c.columns)
	c.columns, c.err = c.columns[:0], nil
	chunks.Put(c)
}

// split moves the chunk across n rows, yielding a full bitmap at each stop.
func (c *chunk) split(n int) iter.Seq[bitmap] {
	return func(yield func(bitmap) bool) {
		for c.start = 0; c.start < n; c.start += chunkRows {
			c.n, c.joined = min(chunkRows, n-c.start), 0
			c.release(frame{})
			rows := c.bitmap()
			for i := range rows {
				rows[i] = ^uint64(0)
			}
			rows[len(rows)-1] >>= -c.n & 63
			if !yield(rows) {
				return
			}
		}
	}
}

// fail records an error and makes a half-computed result NULL, so that
// evaluation can run on harmlessly to the end of the chunk.
func (c *chunk) fail(err error, valid bitmap) {
	clear(valid)
	if c.err == nil {
		c.err = err
	}
}

// bitmap returns a dirty bitmap.
func (c *chunk) bitmap() bitmap { return c.words.take((c.n+63)/64, chunkRows/64) }

func (c *chunk) zeros() bitmap {
	m := c.bitmap()
	clear(m)
	return m
}

func (c *chunk) clone(src bitmap) bitmap {
	m := c.bitmap()
	copy(m, src)
	return m
}

// allocate gives v dirty room for a T in each row.
func allocate[T scalar](c *chunk, v *vector) []T {
	switch any(*new(T)).(type) {
	case i128.Int:
		v.ints = c.ints.take(c.n, chunkRows)
	case float64:
		v.floats = c.floats.take(c.n, chunkRows)
	default:
		v.texts = c.texts.take(c.n, chunkRows)
	}
	return stored[T](v)
}
