// Package hnsw is a graph index of dense vectors, after Malkov and Yashunin's
// hierarchical navigable small worlds. A search measures few vectors, but they lie
// anywhere, so a segment serves only from memory.
package hnsw

import (
	"context"
	"sync"
	"weak"

	"github.com/dustin/go-humanize"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
)

var (
	format   = index.Format{Kind: "hnsw", Version: 1}
	sections = [...]string{"records", "upper"}
)

const (
	blockBytes = 8 << 20
	// maxMemory keeps a graph within what one entry of the cache can weigh.
	maxMemory = 3 << 30
	// A row takes, beside its record, its share of the upper levels, and in a build two IDs.
	upperBytes, buildBytes = 7, 8
)

type header struct {
	dense.Header
	Entry uint32 `json:"entry"`
}

// Check returns an error naming the cause if vectors of the space cannot be indexed.
func Check(space distance.Space) error { return dense.Check(space) }

// Memory returns about how many bytes the graph of some rows takes.
func Memory(space distance.Space, rows int64) int64 {
	return rows * int64(dense.Dim(space)+nodeSize+upperBytes)
}

// MaxRows returns the most rows of a segment that is built in some bytes of memory.
func MaxRows(space distance.Space, memory int64) int64 {
	return min(memory, maxMemory) / (Memory(space, 1) + buildBytes)
}

// A Segment is an open file. It implements [index.VectorSegment].
type Segment struct {
	base   *dense.Base
	file   codecs.File
	reader *index.Reader
	entry  uint32
	slot   cache.Slot[graph]

	loading sync.Mutex
	// last finds a graph that the cache turned away, until it is collected.
	last weak.Pointer[graph]
}

// Open reads a segment's footer, in one request. The first search loads the graph
// into the file's cache.
func Open(ctx context.Context, file codecs.File) (*Segment, error) {
	var h header
	base, r, err := dense.Open(ctx, file, format, &h, &h.Header)
	if err != nil {
		return nil, err
	}
	s := &Segment{base: base, file: file, reader: r, entry: h.Entry}
	if s.size(sections[0]) != base.Len()*(base.Dim+nodeSize) || s.Memory() > maxMemory {
		return nil, r.Damaged("its graph has the wrong size")
	}
	return s, nil
}

func (s *Segment) size(name string) (bytes int) {
	section := s.reader.Section(name)
	for i := range section.Len {
		bytes += s.reader.Size(section.First + i)
	}
	return bytes
}

// Memory returns the bytes that the graph takes in the cache.
func (s *Segment) Memory() int64 { return int64(s.size(sections[0]) + s.size(sections[1])) }

// Space returns the space of the segment's vectors.
func (s *Segment) Space() distance.Space { return s.base.Space }

// Footprint implements [index.VectorSegment].
func (s *Segment) Footprint() int { return s.base.Footprint() + s.reader.Footprint() }

// Verify reads the whole file and checks it.
func (s *Segment) Verify(ctx context.Context) error { return s.reader.Verify(ctx) }

func (s *Segment) graph(ctx context.Context) (*graph, error) {
	if g := s.slot.Get(s.file.Cache); g != nil {
		return g, nil
	}
	if need, have := s.Memory(), s.file.Cache.Size(); need > have {
		return nil, errs.Invalid("the hnsw graph in %s takes %s, but the cache holds %s: enlarge the cache, or use an ivf index",
			s.file.Name, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(have)))
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	g := s.last.Value()
	if g == nil {
		var err error
		// Others wait for this load, so one caller's cancellation does not reach it.
		if g, err = s.load(context.WithoutCancel(ctx)); err != nil {
			return nil, err
		}
		s.last = weak.Make(g)
	}
	s.slot.Put(s.file.Cache, g, int(s.Memory()))
	return g, nil
}

// load reads all blocks in one call to the store, straight into their places.
func (s *Segment) load(ctx context.Context) (*graph, error) {
	all := allocate(int(s.Memory()))
	var blocks []int
	var parts [][]byte
	rest := all
	for _, name := range sections {
		section := s.reader.Section(name)
		for block := section.First; block < section.First+section.Len; block++ {
			size := s.reader.Size(block)
			blocks, parts, rest = append(blocks, block), append(parts, rest[:size]), rest[size:]
		}
	}
	if err := s.reader.ReadInto(ctx, blocks, parts); err != nil {
		return nil, err
	}
	records := s.size(sections[0])
	g := &graph{s.base.Dim, all[:records:records], dense.View[uint32](all[records:]), s.entry}
	if !g.sound() {
		return nil, s.reader.Damaged("its graph has a link that leads nowhere")
	}
	return g, nil
}
