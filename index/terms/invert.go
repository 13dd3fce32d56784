package terms

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sort"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
)

// Docs are the rows that a segment holds, in ascending order.
type Docs struct {
	// Rows count from First.
	First int64
	Rows  []uint32
	// Lengths are how many keys each has, repeats included.
	Lengths []uint32
}

// Options are what every build takes.
type Options struct {
	// Memory bounds the bytes that the build holds, but for the list of its commonest
	// key. Zero means 1 GiB. Rows that need more are read in several passes.
	Memory   int64
	Progress index.Progress
}

// An Inversion says how values become keys, and lists become bytes.
type Inversion struct {
	NewSplit func() Split
	// Number gives each document the number by which lists know it. The numbers must
	// ascend, or be a permutation of the places of the documents.
	Number func(Docs) []uint32
	// Encode is given a key's occurrences, by number and then as they were added. It
	// may overwrite them. It returns how many documents they make, and appends to parts.
	Encode func(numbers, payloads []uint32, parts *[Parts][]byte) (count int)
}

// Write adds to a file the dictionary of a source's rows, using every core.
func (in Inversion) Write(ctx context.Context, file *index.Writer, src index.Source, o Options) (Docs, error) {
	file.Section(section)
	w, done := writer{file: file}, 0.0
	memory := cmp.Or(o.Memory, 1<<30)
	memory = max(memory-rowBytes*src.Len(), memory/4)
	for from := ""; ; {
		g, read := newGathering(from, runtime.GOMAXPROCS(0), in.NewSplit), 0
		err := src.Scan(ctx, func(b index.Batch) error {
			err := cmp.Or(ctx.Err(), g.add(b))
			for divisible := true; err == nil && divisible && g.bytes() > memory; {
				divisible, err = g.halve()
			}
			// There is no telling how many passes remain, so each reports part of what is left.
			read += len(b.Rows)
			o.Progress.Report(done + (1-done)*0.7*float64(read)/float64(src.Len()))
			return err
		})
		if err == nil {
			err = in.store(g, &w)
		}
		if from, done = g.span.To, done+(1-done)*0.7; err != nil {
			return Docs{}, err
		} else if from == "" {
			o.Progress.Report(1)
			return g.Docs, w.close()
		}
	}
}

// A vocabulary is the keys of all sinks, in order.
type vocabulary struct {
	keys   []string
	starts []int              // how many hits the keys before each have
	ids    map[*Sink][]uint32 // from a sink's numbers to places in keys
}

func (g *gathering) vocabulary() (vocabulary, error) {
	type entry struct {
		key      string
		sink, id uint32
	}
	byKey := func(a, b entry) int { return strings.Compare(a.key, b.key) }
	sorted := make([][]entry, len(g.sinks))
	err := together(len(sorted), func(i int) {
		sorted[i] = make([]entry, len(g.sinks[i].keys))
		for id, key := range g.sinks[i].keys {
			sorted[i][id] = entry{key, uint32(i), uint32(id)}
		}
		slices.SortFunc(sorted[i], byKey)
	})
	for ; len(sorted) > 1; sorted = sorted[2:] {
		a, b := sorted[0], sorted[1]
		merged := make([]entry, 0, len(a)+len(b))
		for len(a) > 0 && len(b) > 0 {
			if b[0].key < a[0].key {
				a, b = b, a
			}
			merged, a = append(merged, a[0]), a[1:]
		}
		sorted[0], sorted[1] = nil, nil
		sorted = append(sorted, append(append(merged, a...), b...))
	}
	v, ids := vocabulary{starts: []int{0}, ids: map[*Sink][]uint32{}}, make([][]uint32, len(g.sinks))
	for i, s := range g.sinks {
		ids[i] = make([]uint32, len(s.keys))
		v.ids[s] = ids[i]
	}
	for _, e := range sorted[0] {
		if n := len(v.keys); n == 0 || v.keys[n-1] != e.key {
			v.keys, v.starts = append(v.keys, e.key), append(v.starts, v.starts[n])
		}
		ids[e.sink][e.id] = uint32(len(v.keys) - 1)
		v.starts[len(v.keys)] += g.sinks[e.sink].hits[e.id]
	}
	return v, err
}

// A doc is a document's number and where its hits are.
type doc struct{ number, run, start, end uint32 }

// store sorts a pass's hits by key and writes them. Each worker has a range of the keys.
func (in Inversion) store(g *gathering, w *writer) error {
	v, err := g.vocabulary()
	if err != nil {
		return err
	}
	numbers, docs := in.Number(g.Docs), make([]doc, 0, len(g.Rows))
	for i, r := range g.runs {
		for k := range len(r.starts) - 1 {
			docs = append(docs, doc{numbers[len(docs)], uint32(i), r.starts[k], r.starts[k+1]})
		}
		ids := v.ids[r.sink]
		for k, h := range r.hits {
			r.hits[k].key = ids[h.key]
		}
	}
	for _, s := range g.sinks {
		*s = Sink{}
	}
	docs = byNumber(docs)
	workers, values := len(g.sinks), make([]Value, len(v.keys))
	err = together(workers, func(i int) {
		total := v.starts[len(v.keys)]
		first, end := sort.SearchInts(v.starts, total*i/workers), sort.SearchInts(v.starts, total*(i+1)/workers)
		in.encode(g.runs, docs, first, v.starts[first:end+1], values[first:end])
	})
	for i := 0; i < len(values) && err == nil; i++ {
		err = w.add(v.keys[i], values[i])
	}
	return err
}

// byNumber sorts documents whose numbers either ascend or are a permutation.
func byNumber(docs []doc) []doc {
	if slices.IsSortedFunc(docs, func(a, b doc) int { return cmp.Compare(a.number, b.number) }) {
		return docs
	}
	sorted := make([]doc, len(docs))
	for _, d := range docs {
		sorted[d.number] = d
	}
	return sorted
}

// encode fills in the values of the keys from first on, whose hits start as given.
func (in Inversion) encode(runs []*run, docs []doc, first int, starts []int, values []Value) {
	next := make([]int, len(values))
	for i := range next {
		next[i] = starts[i] - starts[0]
	}
	total := starts[len(values)] - starts[0]
	numbers, payloads := make([]uint32, total), make([]uint32, total)
	for _, d := range docs {
		for _, h := range runs[d.run].hits[d.start:d.end] {
			if key := uint(h.key) - uint(first); key < uint(len(next)) {
				numbers[next[key]], payloads[next[key]] = d.number, h.payload
				next[key]++
			}
		}
	}
	var parts [Parts][]byte
	for i := range values {
		from := starts[i] - starts[0]
		values[i].Count = in.Encode(numbers[from:next[i]], payloads[from:next[i]], &parts)
		for k, part := range parts {
			values[i].Parts[k], parts[k] = slices.Clone(part), part[:0]
		}
	}
}

// together runs n steps at once.
func together(n int, step func(i int)) error {
	var steps errgroup.Group
	for i := range n {
		steps.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "indexing")
			step(i)
			return nil
		})
	}
	return steps.Wait()
}

// AddRows adds to a bitmap some rows that ascend, and count from first.
func AddRows(to *roaring64.Bitmap, first int64, rows []uint32) {
	var ids [512]uint64
	for part := range slices.Chunk(rows, len(ids)) {
		start := uint64(first) + uint64(part[0])
		if len(part) == len(ids) && int(part[len(part)-1]-part[0]) == len(part)-1 {
			to.AddRange(start, start+uint64(len(part)))
			continue
		}
		for i, row := range part {
			ids[i] = uint64(first) + uint64(row)
		}
		to.AddMany(ids[:len(part)])
	}
}
