package expr

import (
	"iter"
	"math/bits"
)

// A bitmap has a bit for each row of a chunk. Methods that take operands
// overwrite the receiver, which may be one of them.
type bitmap []uint64

func (m bitmap) has(i int) bool { return m[i>>6]>>(i&63)&1 != 0 }
func (m bitmap) unset(i int)    { m[i>>6] &^= 1 << (i & 63) }

// put sets a bit that was clear, if on.
func (m bitmap) put(i int, on bool) { m[i>>6] |= boolean(on).Lo << (i & 63) }

func (m bitmap) and(a, b bitmap) bitmap {
	a, b = a[:len(m)], b[:len(m)]
	for i := range m {
		m[i] = a[i] & b[i]
	}
	return m
}

func (m bitmap) andNot(a, b bitmap) bitmap {
	a, b = a[:len(m)], b[:len(m)]
	for i := range m {
		m[i] = a[i] &^ b[i]
	}
	return m
}

func (m bitmap) or(a, b bitmap) {
	a, b = a[:len(m)], b[:len(m)]
	for i := range m {
		m[i] = a[i] | b[i]
	}
}

func (m bitmap) empty() bool {
	for _, word := range m {
		if word != 0 {
			return false
		}
	}
	return true
}

// ones yields the index of each set bit. The loop may unset the current one.
func (m bitmap) ones() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range m {
			for ; word != 0; word &= word - 1 {
				if !yield(w<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
