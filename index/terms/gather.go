package terms

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
)

// What a build holds at its peak for each row, occurrence of a key, and key of a worker.
const rowBytes, hitBytes, keyBytes = 32, 20, 160

// A Split gives the keys of some values to a sink. It is used by one goroutine at a time.
type Split func(values arrow.Array, to *Sink)

// A Sink takes in one worker's share of the rows, and keeps the keys within a span.
type Sink struct {
	split Split
	span  Span // with no end if To is empty
	table
	hits  []int // of each key
	bytes int64
	next  run
}

// A hit is an occurrence of a key.
type hit struct{ key, payload uint32 }

// A run is some consecutive documents, with keys numbered by their sink.
type run struct {
	sink *Sink
	// For each document: its place among the values, its keys in any span, and its first hit.
	places, lengths, starts []uint32
	hits                    []hit
}

// Begin starts the document of the ith value. A value that begins none is left out.
func (s *Sink) Begin(i int) {
	r := &s.next
	r.places, r.lengths, r.starts = append(r.places, uint32(i)), append(r.lengths, 0), append(r.starts, uint32(len(r.hits)))
}

// Add notes a key of the document, of 1 to [MaxKey] bytes, with a number to go with it.
func (s *Sink) Add(key []byte, payload uint32) {
	s.next.lengths[len(s.next.lengths)-1]++
	if s.span != (Span{}) && (string(key) < s.span.From || s.span.To != "" && string(key) >= s.span.To) {
		return
	}
	s.next.hits = append(s.next.hits, hit{s.count(key, 1), payload})
}

// count notes n occurrences of a key, and returns its number.
func (s *Sink) count(key []byte, n int) uint32 {
	id, added := s.number(key)
	if added {
		s.hits, s.bytes = append(s.hits, 0), s.bytes+keyBytes+int64(len(key))
	}
	s.hits[id] += n
	s.bytes += hitBytes * int64(n)
	return id
}

func (s *Sink) take(values arrow.Array) *run {
	r := &s.next
	r.places, r.lengths, r.starts, r.hits = r.places[:0], r.lengths[:0], r.starts[:0], r.hits[:0]
	s.split(values, s)
	return &run{s, r.places, r.lengths, slices.Concat(r.starts, []uint32{uint32(len(r.hits))}), slices.Clone(r.hits)}
}

// A gathering is one pass over the source. It keeps the keys of as long a span as fits in memory.
type gathering struct {
	Docs
	span  Span
	sinks []*Sink
	runs  []*run
}

func newGathering(from string, workers int, newSplit func() Split) *gathering {
	g := &gathering{span: Span{From: from}}
	for range workers {
		g.sinks = append(g.sinks, &Sink{split: newSplit(), span: g.span})
	}
	return g
}

func (g *gathering) add(b index.Batch) error {
	const least = 64 // rows that are worth a goroutine
	n := len(b.Rows)
	runs := make([]*run, min(len(g.sinks), n/least+1))
	err := together(len(runs), func(i int) {
		part := array.NewSlice(b.Values, int64(n*i/len(runs)), int64(n*(i+1)/len(runs)))
		defer part.Release()
		runs[i] = g.sinks[i].take(part)
	})
	if err != nil {
		return err
	}
	for i, r := range runs {
		for _, place := range r.places {
			row := b.Rows[n*i/len(runs)+int(place)]
			if len(g.Rows) == 0 {
				g.First = row
			}
			if row-g.First >= 1<<32 || len(g.Rows) == MaxRows {
				return errs.Invalid("a segment holds at most %d rows, whose IDs differ by less than 2³²", MaxRows)
			}
			g.Rows = append(g.Rows, uint32(row-g.First))
		}
		g.Lengths, r.places, r.lengths = append(g.Lengths, r.lengths...), nil, nil
	}
	g.runs = append(g.runs, runs...)
	return nil
}

func (g *gathering) bytes() (total int64) {
	for _, s := range g.sinks {
		total += s.bytes
	}
	return total
}

// halve gives up the upper half of the span, by weight, to a later pass. It reports
// whether it could: one key's list cannot be divided.
func (g *gathering) halve() (bool, error) {
	v, err := g.vocabulary()
	if err != nil || len(v.keys) < 2 {
		return false, err
	}
	cut, weight := 1, int64(0)
	for half := g.bytes() / 2; cut < len(v.keys)-1; cut++ {
		if weight += int64(hitBytes*(v.starts[cut]-v.starts[cut-1]) + keyBytes + len(v.keys[cut-1])); weight >= half {
			break
		}
	}
	g.span.To = v.keys[cut]
	for _, s := range g.sinks {
		was := *s
		*s = Sink{split: s.split, span: g.span}
		renumbered := make([]uint32, len(was.keys))
		for id, key := range was.keys {
			if key < g.span.To {
				renumbered[id] = s.count([]byte(key), was.hits[id])
			}
		}
		for _, r := range g.runs {
			if r.sink == s {
				r.keep(v.ids[s], uint32(cut), renumbered)
			}
		}
	}
	return true, nil
}

// keep drops the hits whose keys rank at or above cut, and renumbers the others.
func (r *run) keep(ranks []uint32, cut uint32, renumbered []uint32) {
	kept := r.hits[:0]
	for doc := range len(r.starts) - 1 {
		hits := r.hits[r.starts[doc]:r.starts[doc+1]]
		r.starts[doc] = uint32(len(kept))
		for _, h := range hits {
			if ranks[h.key] < cut {
				kept = append(kept, hit{renumbered[h.key], h.payload})
			}
		}
	}
	r.starts[len(r.starts)-1], r.hits = uint32(len(kept)), append([]hit{}, kept...)
}

// RowsIn estimates from a sample how many of a source's rows one pass of a build
// holds in some memory. It supposes that only a key that is rare in the sample is new.
func RowsIn(ctx context.Context, src index.Source, newSplit func() Split, memory int64) (int64, error) {
	const sample, fewest = 256, 64
	g := newGathering("", 1, newSplit)
	sink := g.sinks[0]
	err := src.Sample(ctx, sample, func(b index.Batch) error {
		sink.take(b.Values)
		return nil
	})
	bytes := int64(0)
	for _, n := range sink.hits {
		if bytes += int64(hitBytes * n); n == 1 {
			bytes += keyBytes / 4
		}
	}
	return min(max(memory/(rowBytes+bytes/max(min(src.Len(), sample), 1)), fewest), MaxRows), err
}
