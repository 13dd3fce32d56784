package postings

import (
	"context"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/index/terms"
)

// docs are a segment's documents. Rows count from the segment's first.
type docs struct {
	// By a document's number:
	rows, lengths []uint32
	// In the order of the rows:
	ascending, numbers []uint32
	all                *roaring64.Bitmap
}

// veryLong is the length from which documents count as equal, so that they can be sorted by counting.
const veryLong = 1 << 16

// number numbers documents by length, and equally long ones in order. Those that tend
// to score highest come first: short texts, and long vectors.
func (k Kind) number(lengths []uint32) []uint32 {
	if len(lengths) == 0 {
		return nil
	}
	longest := min(slices.Max(lengths), veryLong)
	next, numbers := make([]uint32, longest+2), make([]uint32, len(lengths))
	for i, length := range lengths {
		if numbers[i] = min(length, longest); k == Sparse {
			numbers[i] = longest - numbers[i]
		}
		next[numbers[i]+1]++
	}
	for i := range longest {
		next[i+1] += next[i]
	}
	for i, class := range numbers {
		numbers[i] = next[class]
		next[class]++
	}
	return numbers
}

// shortest returns a length that no text from one on is below.
func (d *docs) shortest(from int) uint32 { return min(d.lengths[from], veryLong) }

func (s *Segment) decodeDocs(_ int, data []byte) (*docs, int, error) {
	in, d := terms.NewDecoder(data), &docs{all: roaring64.New()}
	d.ascending = in.UnpackAscending(nil, 1<<32)
	lengths := in.Unpack(nil, len(d.ascending))
	if !in.Done() || int64(len(lengths)) != s.Docs {
		return nil, 0, s.file.Damaged("its list of documents is malformed")
	}
	d.numbers, d.rows, d.lengths = s.kind.number(lengths), make([]uint32, s.Docs), make([]uint32, s.Docs)
	for i, number := range d.numbers {
		d.rows[number], d.lengths[number] = d.ascending[i], lengths[i]
	}
	terms.AddRows(d.all, s.First, d.ascending)
	return d, 16*len(lengths) + int(d.all.GetSizeInBytes()), nil
}

func (s *Segment) loadDocs(ctx context.Context) (*docs, error) {
	loaded, err := s.docs.Load(ctx, 0)
	if err != nil {
		return nil, err
	}
	return loaded[0], nil
}

// A Mask is some of a segment's documents. A nil Mask is all of them. It is safe for concurrent use.
type Mask struct {
	Corpus
	bits   []uint64 // by number, in whole windows
	counts sync.Map // of long lists, by key
}

// Mask returns the segment's documents among some rows. It takes time for those
// that are in it or for those that are not, whichever are fewer.
func (s *Segment) Mask(ctx context.Context, rows *roaring64.Bitmap) (*Mask, error) {
	d, err := s.loadDocs(ctx)
	if err != nil {
		return nil, err
	}
	in := int64(d.all.AndCardinality(rows))
	if in == s.Docs {
		return nil, nil
	}
	m := &Mask{Corpus: Corpus{Docs: in}, bits: make([]uint64, (s.Docs+windowDocs-1)/windowDocs*windowWords)}
	if in <= s.Docs/2 {
		m.Length = d.flip(m.bits, roaring64.And(d.all, rows), s.First)
		return m, nil
	}
	for i := range m.bits {
		m.bits[i] = ^uint64(0)
	}
	m.Length = s.Length - d.flip(m.bits, roaring64.AndNot(d.all, rows), s.First)
	return m, nil
}

// flip flips the bits of some of the rows, and returns their total length.
func (d *docs) flip(bits []uint64, rows *roaring64.Bitmap, first int64) (length int64) {
	var room [512]uint64
	at, many := 0, rows.ManyIterator()
	for n := many.NextMany(room[:]); n > 0; n = many.NextMany(room[:]) {
		for _, id := range room[:n] {
			// The row is at most as far on as it would be if there were no gaps.
			row := uint32(int64(id) - first)
			if last := min(at+int(row-d.ascending[at]), len(d.ascending)-1); d.ascending[last] == row {
				at = last
			} else {
				step, _ := slices.BinarySearch(d.ascending[at:last], row)
				at += step
			}
			number := d.numbers[at]
			bits[number>>6] ^= 1 << (number & 63)
			length += int64(d.lengths[number])
		}
	}
	return length
}

// Footprint is the memory that the mask holds.
func (m *Mask) Footprint() int {
	if m == nil {
		return 0
	}
	return 16 * len(m.bits) // Half is for the counts.
}

func (m *Mask) window(w int) *[windowWords]uint64 {
	return (*[windowWords]uint64)(m.bits[w*windowWords:])
}

// count returns how many of a key's documents are in the mask.
func (m *Mask) count(key string, l *list) (n int64) {
	long := len(l.cells) >= windowDocs
	if long {
		if known, ok := m.counts.Load(key); ok {
			return known.(int64)
		}
	}
	for _, c := range l.chunks {
		bits := m.window(int(c.window))
		for _, cell := range l.cells[c.start:c.end] {
			n += int64(bits[cell.doc()>>6] >> (cell.doc() & 63) & 1)
		}
	}
	if long {
		m.counts.Store(key, n)
	}
	return n
}
