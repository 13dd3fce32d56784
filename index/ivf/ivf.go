// Package ivf is an inverted-file index of dense vectors: k-means divides the rows
// into lists, and a search reads only the lists nearest to its query. A list is
// one range of the file, so a segment serves from a remote store without being loaded.
package ivf

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/distance/quant"
)

var format = index.Format{Kind: "ivf", Version: 1}

const placesPerBlock = 1 << 18

// Check returns an error naming the cause if vectors of the space cannot be indexed.
func Check(space distance.Space) error { return dense.Check(space) }

// A Segment is an open file. It implements [index.VectorSegment].
type Segment struct {
	base      *dense.Base
	file      codecs.File
	reader    *index.Reader
	centroids quant.Panel
	sizes     []uint32 // each list's rows
	starts    []int    // each list's first block of signs, counted through all lists
	lists     *index.Blocks[list]
	places    *index.Blocks[[]uint32]
}

// Open reads a segment's footer, in one request. Lists are read as searches need
// them, and kept in the file's cache.
func Open(ctx context.Context, file codecs.File) (*Segment, error) {
	var h dense.Header
	base, r, err := dense.Open(ctx, file, format, &h, &h)
	if err != nil {
		return nil, err
	}
	s := &Segment{
		base: base, file: file, reader: r, starts: []int{0},
		centroids: quant.Panel{Dim: base.Dim, Data: r.Note("centroids")},
		sizes:     dense.View[uint32](r.Note("sizes")),
	}
	lists, places := r.Section("lists"), r.Section("places")
	if lists.Len != len(s.sizes) || len(s.centroids.Data) != quant.PanelSize(base.Dim, lists.Len) ||
		places.Len != (base.Len()+placesPerBlock-1)/placesPerBlock {
		return nil, r.Damaged("its sections do not match its notes")
	}
	for i, size := range s.sizes {
		if got := r.Size(lists.First + i); got != listSize(base.Dim, int(size)) || got > 2*maxListBytes {
			return nil, r.Damaged("list %d has the wrong size", i)
		}
		s.starts = append(s.starts, s.starts[i]+blocksOf(int(size)))
	}
	for i := range places.Len {
		if r.Size(places.First+i) != 4*min(placesPerBlock, base.Len()-i*placesPerBlock) {
			return nil, r.Damaged("block %d of its places has the wrong size", i)
		}
	}
	s.lists = index.NewBlocks(r, "lists", func(i int, data []byte) (*list, int, error) {
		return viewList(data, base.Dim, int(s.sizes[i])), len(data), nil
	})
	s.places = index.NewBlocks(r, "places", func(_ int, data []byte) (*[]uint32, int, error) {
		return new(arrow.GetData[uint32](data)), len(data), nil
	})
	return s, nil
}

// Space returns the space of the segment's vectors.
func (s *Segment) Space() distance.Space { return s.base.Space }

// Footprint implements [index.VectorSegment].
func (s *Segment) Footprint() int { return s.base.Footprint() + s.reader.Footprint() + 24*len(s.sizes) }

// Verify reads the whole file and checks it.
func (s *Segment) Verify(ctx context.Context) error { return s.reader.Verify(ctx) }
