package search

import (
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/index/hnsw"
	"example.com/grebe/index/ivf"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A vectorKind is an index of dense vectors.
type vectorKind struct {
	// maxRows is the most rows of a segment that is built in so much memory.
	maxRows func(space distance.Space, memory int64) int64
	check   func(distance.Space) error
	write   func(context.Context, io.Writer, index.Source, index.VectorOptions) (codecs.Seal, error)
	open    func(context.Context, codecs.File) (vectorSegment, error)
	// memory, if the index is searched only when it is resident, is what so many rows need.
	memory func(space distance.Space, rows int64) int64
}

var (
	ivfKind = vectorKind{
		check: ivf.Check, write: ivf.Build, open: opening(ivf.Open),
		maxRows: func(distance.Space, int64) int64 { return 4 << 20 },
	}
	hnswKind = vectorKind{
		check: hnsw.Check, write: hnsw.Build, open: opening(hnsw.Open), memory: hnsw.Memory,
		maxRows: func(space distance.Space, memory int64) int64 { return min(max(hnsw.MaxRows(space, memory), 1), 1<<20) },
	}
)

type vectorSegment interface {
	index.VectorSegment
	Space() distance.Space
}

func opening[S vectorSegment](open func(context.Context, codecs.File) (S, error)) func(context.Context, codecs.File) (vectorSegment, error) {
	return func(ctx context.Context, file codecs.File) (vectorSegment, error) { return open(ctx, file) }
}

type vectorParams struct {
	Recall float64 `json:"recall"`
}

func (k vectorKind) configure(dt arrow.DataType, spec *manifest.IndexSpec) error {
	space, err := spaceOf(dt, spec.Metric)
	if err != nil {
		return err
	}
	spec.Metric, space.Dim = string(space.Metric), max(space.Dim, 1)
	params := vectorParams{Recall: 0.95}
	if err := settleParams(spec, &params); err != nil {
		return err
	} else if params.Recall <= 0 || params.Recall >= 1 {
		return errs.Invalid("recall is %v, but must be between 0 and 1", params.Recall)
	}
	return k.check(space)
}

// space returns the column's, with the dimension that it usually has if its type fixes none.
func (k vectorKind) space(ctx context.Context, c *Column) (distance.Space, error) {
	space, err := spaceOf(c.Values.Plain, c.Index.Metric)
	if err != nil || space.Dim > 0 {
		return space, err
	}
	lengths, err := c.sampledDimensions(ctx)
	if space.Dim = usual(lengths); err != nil {
		return space, err
	}
	return space, k.check(space)
}

// residentRoom is the most that a resident index may take. It leaves the cache room for the winners' columns.
func residentRoom(v packed.View) int64 { return v.Table.Data.Size() / 8 * 7 }

func (k vectorKind) segmentRows(ctx context.Context, c *Column) (int64, error) {
	space, err := k.space(ctx, c)
	if err != nil {
		return 0, err
	}
	rows := k.maxRows(space, c.Table.BuildBytes)
	if k.memory == nil {
		return rows, nil
	}
	if need := k.memory(space, c.State.Rows-size(c.Unwritten)); need > residentRoom(c.View) {
		return 0, errs.Invalid("its %s index needs %s of memory, and the cache has room for %s: enlarge the cache, or use ivf",
			c.Index.Type, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(residentRoom(c.View))))
	}
	return rows, nil
}

func (k vectorKind) build(ctx context.Context, c *Column, w io.Writer, rows index.Source, progress index.Progress) (codecs.Seal, error) {
	spec, params := c.Index.IndexSpec, vectorParams{}
	if err := settleParams(&spec, &params); err != nil {
		return codecs.Seal{}, err
	}
	space, err := k.space(ctx, c)
	if err != nil {
		return codecs.Seal{}, err
	}
	return k.write(ctx, w, rows, index.VectorOptions{Space: space, Recall: params.Recall, Memory: c.Table.BuildBytes, Progress: progress})
}
