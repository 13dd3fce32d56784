package packed

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"example.com/grebe/manifest"
)

// Unbound marks a position that is bound to no row.
const Unbound = -1

// Bind binds a file to rows, given the row ID of each position.
func Bind(f *manifest.File, sink manifest.Sink, ids []int64) (err error) {
	rows, positions := make([]int64, 0, len(ids)), make([]int64, 0, len(ids))
	for position, id := range ids {
		if id != Unbound {
			rows, positions = append(rows, id), append(positions, int64(position))
		}
	}
	f.Order = manifest.Blob{}
	if len(rows) < len(ids) || !slices.IsSorted(rows) {
		var steps []byte
		var last int64
		ascending := make([]int64, len(rows))
		for k, i := range argsort(rows) {
			steps, last, ascending[k] = binary.AppendVarint(steps, positions[i]-last), positions[i], rows[i]
		}
		if f.Order, err = manifest.AddSmall(sink, steps); err != nil {
			return err
		}
		rows = ascending
	}
	f.Rows, err = manifest.NewRowSet(sink, BitmapOf(rows))
	return err
}

// BoundIDs reverses Bind.
func BoundIDs(src manifest.Source, f *manifest.File) ([]int64, error) {
	b, err := loadBinding(src, f)
	if err != nil {
		return nil, err
	}
	ids := slices.Repeat([]int64{Unbound}, int(f.Positions))
	rows := Rows{Range: f.Rows.Range}
	for _, h := range b.hits(rows, nil, nil) {
		for i := range h.n {
			ids[h.position+i] = rows.At(h.slot + i)
		}
	}
	return ids, nil
}

// A binding finds a file's position for a row ID.
type binding struct {
	manifest.Range
	index *rankIndex // nil if all of the range is bound
	order []int32    // position by rank; nil if they are equal
}

func loadBinding(src manifest.Source, f *manifest.File) (b binding, err error) {
	b.Range = f.Rows.Range
	index := func() (err error) {
		type indexAt int64
		if !f.Rows.Bits.IsZero() {
			b.index, err = manifest.Load(src, f.Rows.Bits, indexAt(f.Rows.Base), func(data []byte) (*rankIndex, int, error) {
				return newRankIndex(data, f.Rows.Base)
			})
		}
		return err
	}
	order := func() (err error) {
		if !f.Order.IsZero() {
			b.order, err = manifest.Load(src, f.Order, "order", decodeOrder)
		}
		return err
	}
	if f.Rows.Bits.Path != "" && f.Order.Path != "" {
		src.Prefetch(2, func(i int) error { return []func() error{index, order}[i]() })
	}
	err = cmp.Or(index(), order())
	return b, err
}

func decodeOrder(data []byte) ([]int32, int, error) {
	var order []int32
	for position := int64(0); len(data) > 0; {
		step, n := binary.Varint(data)
		if n <= 0 {
			return nil, 0, errors.New("malformed row order")
		}
		position, data = position+step, data[n:]
		order = append(order, int32(position))
	}
	return order, 4 * cap(order), nil
}

// A rankIndex is a set of IDs that knows how many come before each. It keeps the
// non-empty 64-bit words of the set's bitmap, so a dense set costs 3 bits a row,
// and is searched in one step.
type rankIndex struct{ words []word }

type word struct {
	number int64 // the first ID it could hold, over 64
	bits   uint64
	before int // IDs in earlier words
}

func newRankIndex(data []byte, base int64) (*rankIndex, int, error) {
	rows := new(manifest.Bitmap)
	if err := rows.UnmarshalBinary(data); err != nil {
		return nil, 0, err
	}
	var words []word
	for rank, id := range IDs(rows) {
		id += base
		if len(words) == 0 || words[len(words)-1].number != id>>6 {
			words = append(words, word{number: id >> 6, before: rank})
		}
		words[len(words)-1].bits |= 1 << (id & 63)
	}
	return &rankIndex{words}, 24 * cap(words), nil
}

// from drops the words that lie wholly before id.
func from(words []word, id int64) []word {
	if len(words) == 0 || words[0].number >= id>>6 {
		return words
	}
	// Word numbers rise by at least one, so the answer is no further than this.
	limit := min(id>>6-words[0].number, int64(len(words)))
	if words[limit-1].number < id>>6 {
		return words[limit:]
	}
	i, _ := slices.BinarySearchFunc(words[:limit], id>>6, func(w word, n int64) int { return int(w.number - n) })
	return words[i:]
}

// A hit is n rows with consecutive slots and positions.
type hit struct{ slot, position, n int }

// hits appends where the file holds some of the rows, by ascending slot. The sieve,
// if there is one, must be of those rows.
func (b binding) hits(rows Rows, sieve *sieve, hits []hit) []hit {
	add := func(slot, position, n int) {
		if last := len(hits) - 1; last >= 0 && hits[last].slot+hits[last].n == slot && hits[last].position+hits[last].n == position {
			hits[last].n += n
		} else {
			hits = append(hits, hit{slot, position, n})
		}
	}
	b.ranks(rows, sieve, func(slot, rank, n int) {
		if b.order == nil {
			add(slot, rank, n)
			return
		}
		for i, position := range b.order[rank : rank+n] {
			add(slot+i, int(position), 1)
		}
	})
	return hits
}

// ranks reports runs of the rows that are bound, with their ranks in the binding.
func (b binding) ranks(rows Rows, sieve *sieve, report func(slot, rank, n int)) {
	slot, end := rows.Slot(b.Start), rows.Slot(b.End)
	if b.index == nil {
		for slot < end {
			n := rows.runAt(slot, end)
			report(slot, int(rows.At(slot)-b.Start), n)
			slot += n
		}
		return
	}
	words := b.index.words
	if len(words) > 16*rows.Len() {
		sieve = nil
	}
	// Each side in turn skips ahead to the other, so the smaller sets the cost.
	for slot < end {
		id := rows.At(slot)
		if words = sieve.skip(from(words, id)); len(words) == 0 {
			return
		}
		w := words[0]
		rest := w.bits >> (id & 63)
		switch {
		case w.number > id>>6:
			slot = rows.Slot(w.number << 6)
		case rest&1 == 0:
			slot += rows.runAt(slot, min(end, slot+min(bits.TrailingZeros64(rest), 64-int(id&63))))
		default:
			n := rows.runAt(slot, min(end, slot+bits.TrailingZeros64(^rest)))
			report(slot, w.before+bits.OnesCount64(w.bits)-bits.OnesCount64(rest), n)
			slot += n
		}
	}
}

// A sieve rules out most words that hold none of some scattered rows. It lets a
// take pass over many small corrections without searching for each of their rows.
type sieve [512]uint64

func newSieve(ids []int64) *sieve {
	s := new(sieve)
	for _, id := range ids {
		s[id>>12&511] |= 1 << (id >> 6 & 63)
	}
	return s
}

// skip drops leading words that are ruled out. A nil sieve rules out none.
func (s *sieve) skip(words []word) []word {
	for s != nil && len(words) > 0 && s[words[0].number>>6&511]>>(words[0].number&63)&1 == 0 {
		words = words[1:]
	}
	return words
}

// rank returns how many bound rows lie before id.
func (b binding) rank(id int64) int {
	id = min(max(id, b.Start), b.End)
	if b.index == nil {
		return int(id - b.Start)
	}
	w := from(b.index.words, min(id, b.End-1))[0]
	if w.number > id>>6 {
		return w.before
	}
	return w.before + bits.OnesCount64(w.bits) - bits.OnesCount64(w.bits>>(id-w.number<<6))
}
