package postings

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"

	"example.com/grebe/index"
)

// A Query scores a document by the sum, in float64 and in order, of what its terms
// add. A document that has none of them does not rank.
type Query struct {
	// Terms have different keys.
	Terms []Term
	// Phrases must all occur. Their terms must be required.
	Phrases []Phrase
	// In a Text segment a term adds Weight × value / (value + Base + PerKey × length),
	// where none is negative. In a Sparse one it adds Weight × value.
	Base, PerKey float64
}

// A Term is a key of a query.
type Term struct {
	Key      string
	Weight   float64
	Required bool
}

func (q *Query) keys() []string {
	keys := make([]string, len(q.Terms))
	for i, t := range q.Terms {
		keys[i] = t.Key
	}
	return keys
}

// A cursor is a term's place in a search.
type cursor struct {
	Term
	*list
	rest []chunk // from the present window on
	// bounds are the most that each level adds to a document of some length, and
	// table is those in 255ths of some floor.
	bounds        [levels]float64
	table         [levels]byte
	length, floor float64

	gaps, starts []uint32 // if it is in a phrase
	at           int      // the cell that a phrase last looked at
}

type candidate struct {
	doc         int // within the window
	norm, score float64
}

// A search is the state of one query in one segment.
type search struct {
	*Query
	text    bool
	first   int64
	docs    *docs
	mask    *Mask
	top     *index.TopK
	cursors []cursor // one for each term
	present []*cursor
	rarest  *cursor // of the required ones in the window, if any
	window  int

	sums       [windowDocs]byte // all zero between uses
	passed     [windowWords]uint64
	candidates []candidate
	starts     []uint32
}

var searches = sync.Pool{New: func() any { return new(search) }}

// Search offers to top the negated score of every document within a mask that could enter it.
func (s *Segment) Search(ctx context.Context, q *Query, within *Mask, top *index.TopK) error {
	entries, err := s.dictionary.Find(ctx, q.keys())
	if err != nil {
		return err
	}
	for i, e := range entries {
		if q.Terms[i].Required && e.Count() == 0 {
			return nil
		}
	}
	lists, err := s.lists.Load(ctx, entries)
	if err != nil || !slices.ContainsFunc(lists, func(l *list) bool { return l != nil }) {
		return err
	}
	x := searches.Get().(*search)
	x.Query, x.text, x.first, x.mask, x.top = q, s.kind == Text, s.First, within, top
	for i, l := range lists {
		if x.cursors = append(x.cursors, cursor{Term: q.Terms[i], list: l, length: -1}); l != nil {
			x.cursors[i].rest = l.chunks
		}
	}
	if x.docs, err = s.loadDocs(ctx); err == nil && len(q.Phrases) > 0 {
		err = s.loadPositions(ctx, x, entries)
	}
	for x.window = 0; err == nil && x.advance(); x.window++ {
		if x.rank(); x.window%64 == 0 {
			err = ctx.Err()
		}
	}
	clear(x.cursors)
	x.Query, x.docs, x.mask, x.top, x.cursors = nil, nil, nil, nil, x.cursors[:0]
	searches.Put(x)
	return err
}

// advance moves to the next window that has every required term, and some term.
func (x *search) advance() bool {
	for {
		next, missing := math.MaxInt, false
		x.present, x.rarest = x.present[:0], nil
		for i := range x.cursors {
			c := &x.cursors[i]
			for len(c.rest) > 0 && int(c.rest[0].window) < x.window {
				c.rest = c.rest[1:]
			}
			switch {
			case len(c.rest) == 0 && c.Required:
				return false
			case len(c.rest) == 0:
			case int(c.rest[0].window) == x.window:
				if x.present = append(x.present, c); c.Required && (x.rarest == nil || c.size() < x.rarest.size()) {
					x.rarest = c
				}
			case c.Required:
				x.window, missing = int(c.rest[0].window), true
			default:
				next = min(next, int(c.rest[0].window))
			}
		}
		switch {
		case missing:
		case len(x.present) > 0 || next == math.MaxInt:
			return len(x.present) > 0
		default:
			x.window = next
		}
	}
}

func (c *cursor) size() int32 { return c.rest[0].end - c.rest[0].start }

// adds returns what a term adds to a score.
func (x *search) adds(c *cursor, value, norm float64) float64 {
	if x.text {
		return c.Weight * (value / (value + norm))
	}
	return c.Weight * value
}

// floor returns a score that a document must exceed to have a chance. One that
// rounds to the last of the top may still win the tie.
func (x *search) floor() float64 {
	return float64(math.Nextafter32(-x.top.Bound(), float32(math.Inf(-1))))
}

// rank does the window. It scores a few documents first, since the floor that they
// set may rule out most of the others.
func (x *search) rank() {
	if x.mask != nil && *x.mask.window(x.window) == [windowWords]uint64{} {
		return
	}
	for word, quota := 0, 48; word < windowWords; quota *= 4 {
		if floor := x.floor(); x.bound() < floor {
			return
		} else if !x.sieve(floor) {
			return
		}
		x.candidates = x.candidates[:0]
		lengths := x.docs.lengths[x.window*windowDocs:]
		for ; word < windowWords && len(x.candidates) < quota; word++ {
			for ones := x.passed[word]; ones != 0; ones &= ones - 1 {
				doc := word<<6 + bits.TrailingZeros64(ones)
				x.candidates = append(x.candidates, candidate{doc: doc, norm: x.Base + x.PerKey*float64(lengths[doc])})
			}
		}
		x.score()
	}
}

// bound returns the most that a document of the window can score.
func (x *search) bound() (sum float64) {
	length := 0.0
	if x.text {
		length = float64(x.docs.shortest(x.window * windowDocs))
	}
	for _, c := range x.present {
		if c.length != length {
			c.length, c.floor = length, math.NaN()
			for level := 1; level < levels; level++ {
				value := c.high[level]
				if c.Weight < 0 {
					value = c.low[level]
				}
				c.bounds[level] = max(x.adds(c, float64(value), x.Base+x.PerKey*length), 0)
			}
		}
		// Bounds rise or fall with the level, so the greatest is at one end.
		has := c.rest[0].levels
		sum += max(c.bounds[bits.TrailingZeros16(has)%levels], c.bounds[(bits.Len16(has)-1)&(levels-1)])
	}
	return sum
}

// sieve finds the documents that may score above a floor, and reports whether there are any.
func (x *search) sieve(floor float64) bool {
	const few = 2 // documents, which are quicker to score than to sieve
	if x.rarest == nil || floor > 0 && x.rarest.size() > few {
		for _, c := range x.present {
			if c.floor != floor {
				c.tabulate(floor)
			}
			x.add(c, &c.table)
		}
		if !drain(&x.sums, &x.passed) {
			return false
		}
	} else {
		x.passed = everything
	}
	if x.rarest != nil {
		var has [windowWords]uint64
		for _, c := range x.present {
			if c == x.rarest || c.Required && c.rest[0].dense != nil && x.rarest.size() > 4*few {
				x.add(c, &presence)
				drain(&x.sums, &has)
				intersect(&x.passed, &has)
			}
		}
	}
	if x.mask != nil {
		intersect(&x.passed, x.mask.window(x.window))
	}
	return true
}

// tabulate rounds up, so that a sum which reaches the floor reaches 255.
func (c *cursor) tabulate(floor float64) {
	if c.floor, c.table = floor, presence; floor > 0 {
		for level := 1; level < levels; level++ {
			c.table[level] = byte(min(c.bounds[level]*(math.MaxUint8/floor)+1, math.MaxUint8))
		}
	}
}

// add adds to the sum of each of a term's documents what a table has for its level.
func (x *search) add(c *cursor, table *[levels]byte) {
	if chunk := &c.rest[0]; chunk.dense != nil {
		addDense(&x.sums, chunk.dense, table)
	} else {
		addCells(&x.sums, c.cells[chunk.start:chunk.end], table)
	}
}

// score scores the candidates exactly, and offers those that qualify.
func (x *search) score() {
	for _, c := range x.present {
		chunk, kept := &c.rest[0], 0
		at, end := int(chunk.start), int(chunk.end)
		c.at = at
		for _, candidate := range x.candidates {
			var value float64
			var found bool
			if chunk.dense != nil && c.values == nil {
				level := chunk.dense.level(candidate.doc)
				value, found = float64(level), level > 0
			} else if chunk.dense == nil || chunk.dense.level(candidate.doc) > 0 {
				at = c.seek(at, end, candidate.doc)
				if found = at < end && c.cells[at].doc() == candidate.doc; found {
					value = c.value(at)
				}
			}
			if found {
				candidate.score += x.adds(c, value, candidate.norm)
			}
			if found || !c.Required {
				x.candidates[kept], kept = candidate, kept+1
			}
		}
		x.candidates = x.candidates[:kept]
	}
	rows := x.docs.rows[x.window*windowDocs:]
	for _, c := range x.candidates {
		if distance := float32(-c.score); distance <= x.top.Bound() && x.hasPhrases(c.doc) {
			x.top.Add(x.first+int64(rows[c.doc]), distance)
		}
	}
}
