package postings

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"example.com/grebe/index/terms"
)

const (
	windowDocs  = 1 << 12
	windowWords = windowDocs / 64
	// levels is how many classes a list's values are rounded to. Level 0 is absence.
	levels = 16
	// A chunk with so many documents is quicker to add up whole.
	denseDocs = windowDocs / 32
)

// A cell is a document's place in its window, and then its level.
type cell uint16

func (c cell) doc() int   { return int(c >> 4) }
func (c cell) level() int { return int(c & (levels - 1)) }

// A list is a term's documents, as the cache holds them.
type list struct {
	chunks []chunk
	cells  []cell
	// values is nil if each is its level.
	values []float32
	// The values at a level lie from low to high.
	low, high [levels]float32

	// starts says, for a phrase, where the positions of each cell start.
	starts func() []uint32
}

// A chunk is the cells of one window.
type chunk struct {
	window     uint16
	levels     uint16 // a bit for each that it has
	start, end int32
	dense      *nibbles // may be nil
}

// nibbles hold the level of every document of a window: of the first half in the
// low bits of each byte, and of the second in the high bits.
type nibbles [windowDocs / 2]byte

func (n *nibbles) level(doc int) int {
	return int(n[doc&(len(n)-1)] >> (doc >> 11 << 2) & (levels - 1))
}

func (s *Segment) decodeList(d *terms.Decoder) (*list, int) {
	docs, l := d.UnpackAscending(nil, s.Docs), new(list)
	var level []uint32
	if s.kind == Text {
		level = l.readCounts(d, len(docs))
	} else {
		level = l.readWeights(d, len(docs))
	}
	if !d.Check(len(docs) > 0) {
		return nil, 0
	}
	l.cells, l.chunks = make([]cell, len(docs)), make([]chunk, 0, min(len(docs), int(s.Docs/windowDocs+1)))
	size := 256 + 2*len(l.cells) + 4*len(l.values) + 24*cap(l.chunks)
	for i := 0; i < len(docs); {
		c := chunk{window: uint16(docs[i] / windowDocs), start: int32(i)}
		for ; i < len(docs) && docs[i]/windowDocs == uint32(c.window); i++ {
			l.cells[i], c.levels = cell(docs[i]<<4|level[i]), c.levels|1<<level[i]
		}
		if c.end = int32(i); vectorized && c.end-c.start >= denseDocs {
			c.dense, size = new(nibbles), size+len(nibbles{})
			for _, cell := range l.cells[c.start:c.end] {
				c.dense[cell.doc()%len(c.dense)] |= byte(cell.level()) << (cell.doc() >> 11 << 2)
			}
		}
		l.chunks = append(l.chunks, c)
	}
	l.starts = sync.OnceValue(l.sumCounts)
	return l, size
}

// readCounts returns levels that are the counts themselves, but for the last.
func (l *list) readCounts(d *terms.Decoder, n int) []uint32 {
	counts, most := d.Unpack(nil, n), uint32(0)
	for i := range counts {
		counts[i] = min(counts[i], MaxLength-1) + 1
		most = max(most, counts[i])
	}
	for level := range levels {
		l.low[level], l.high[level] = float32(level), float32(level)
	}
	if most >= levels {
		l.values, l.high[levels-1] = make([]float32, n), float32(most)
		for i, count := range counts {
			l.values[i], counts[i] = float32(count), min(count, levels-1)
		}
	}
	return counts
}

// MaxLength is the most keys that a document of text may have: a float32 counts no further.
const MaxLength = 1 << 24

// readWeights returns levels that divide the range of the weights evenly.
func (l *list) readWeights(d *terms.Decoder, n int) []uint32 {
	data := d.Bytes(4 * n)
	if len(data) == 0 {
		return nil
	}
	l.values = make([]float32, n)
	for i := range l.values {
		l.values[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	least, greatest := slices.Min(l.values), slices.Max(l.values)
	if !d.Check(least >= -math.MaxFloat32 && greatest <= math.MaxFloat32) {
		return nil
	}
	for level := range levels {
		l.low[level], l.high[level] = greatest, least
	}
	level, scale := make([]uint32, n), (levels-1)/max(float64(greatest)-float64(least), math.SmallestNonzeroFloat32)
	for i, x := range l.values {
		k := min(1+uint32((float64(x)-float64(least))*scale), levels-1)
		level[i], l.low[k], l.high[k] = k, min(l.low[k], x), max(l.high[k], x)
	}
	return level
}

func (l *list) value(i int) float64 {
	if l.values == nil {
		return float64(l.cells[i].level())
	}
	return float64(l.values[i])
}

func (l *list) sumCounts() []uint32 {
	starts := make([]uint32, len(l.cells)+1)
	for i := range l.cells {
		starts[i+1] = uint32(min(float64(starts[i])+l.value(i), math.MaxUint32))
	}
	return starts
}

// seek returns the first of the cells from at to end that is not before a document.
func (l *list) seek(at, end, doc int) int {
	cells, want, step := l.cells[:end], cell(doc<<4), 1
	for ; at+step <= end && cells[at+step-1] < want; step *= 2 {
		at += step
	}
	for step /= 2; step > 0; step /= 2 {
		if at+step <= end && cells[at+step-1] < want {
			at += step
		}
	}
	return at
}

// positions are those of a term in each of its documents in turn, as gaps within each.
type positions struct{ gaps []uint32 }

func decodePositions(d *terms.Decoder) (*positions, int) {
	p := &positions{d.UnpackCounted()}
	return p, 8 * len(p.gaps) // Half is for the list's starts.
}
