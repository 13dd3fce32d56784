package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/postings"
	"example.com/grebe/index/terms"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// configureInverted is the configure of every inverted index, given its verdict on the column.
func configureInverted(spec *manifest.IndexSpec, unsuited error, params any) error {
	if spec.Metric != "" {
		return errs.Invalid("a %s index takes no metric", spec.Type)
	}
	return cmp.Or(unsuited, settleParams(spec, params))
}

// invertedRows returns how many rows one pass of a build holds.
func (c *Column) invertedRows(ctx context.Context, newSplit func() terms.Split) (int64, error) {
	return terms.RowsIn(ctx, c.Source(c.written()), newSplit, c.Table.BuildBytes/4*3)
}

func (c *Column) invertedOptions(progress index.Progress) terms.Options {
	return terms.Options{Memory: c.Table.BuildBytes, Progress: progress}
}

// A part is a segment of postings, stored or in memory, and those of its rows that count.
type part struct {
	rows *manifest.Bitmap
	// whole says that the rows are all that the segment has.
	whole bool
	// In the cache, id names the segment, and within the rows: they are all that it has of those.
	within *manifest.Bitmap
	id     any
	open   func(context.Context) (*postings.Segment, error)
}

func (c *Column) storedPart(s manifest.Served, kind postings.Kind) part {
	return part{s.Rows, size(s.Rows) == s.Count, s.Rows, s.Tail.Path, func(ctx context.Context) (*postings.Segment, error) {
		return openSegment(ctx, c.View, s.Segment, func(ctx context.Context, file codecs.File) (*postings.Segment, error) {
			return postings.Open(ctx, file, kind)
		})
	}}
}

// storedParts returns the parts of a scope's shares.
func (c *Column) storedParts(in *Scope, kind postings.Kind) []part {
	parts := make([]part, len(in.Shares))
	for i, s := range in.Shares {
		parts[i] = c.storedPart(s.Served, kind)
	}
	return parts
}

func (c *Column) openPart(ctx context.Context, p part) (*postings.Segment, *postings.Mask, error) {
	segment, err := p.open(ctx)
	if err != nil || p.whole {
		return segment, nil, err
	}
	type maskOf struct {
		within *manifest.Bitmap
		id     any
	}
	mask, err := remember(ctx, c, maskOf{p.within, p.id}, func(ctx context.Context) (*postings.Mask, int, error) {
		mask, err := segment.Mask(ctx, p.rows)
		return mask, mask.Footprint() + footprint(p.rows), err
	})
	return segment, mask, err
}

// prefetch reads from a remote store, for all parts at once, what some queries need.
func (c *Column) prefetch(ctx context.Context, parts []part, queries []*postings.Query) {
	const few = 16 // queries, whose lists the cache surely holds
	if c.Table.Store.Remote() && c.Table.Data != nil {
		// The search will meet any failure again.
		_ = c.Table.Wave(len(parts), func(i int) error {
			segment, err := parts[i].open(ctx)
			if err == nil {
				err = segment.Prefetch(ctx, queries[:min(len(queries), few)]...)
			}
			return err
		})
	}
}

// searchParts offers the rows of some parts to the top of each query. The largest
// goes first, since it sets the highest bar for the others.
func (c *Column) searchParts(ctx context.Context, parts []part, queries []*postings.Query, tops []*index.TopK) error {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(size(b.rows), size(a.rows)) })
	for _, p := range parts {
		segment, mask, err := c.openPart(ctx, p)
		if err == nil {
			err = inParallel(len(queries), c.Table.Store.Remote(), func(i int) error {
				return cmp.Or(ctx.Err(), segment.Search(ctx, queries[i], mask, tops[i]))
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func newTops(n, k int) []*index.TopK {
	tops := make([]*index.TopK, n)
	for i := range tops {
		tops[i] = index.NewTopK(k)
	}
	return tops
}

func hitsOf(tops []*index.TopK) [][]index.Hit {
	hits := make([][]index.Hit, len(tops))
	for i, top := range tops {
		hits[i] = top.Hits()
	}
	return hits
}

// parseAll checks a column's queries, and says which is at fault.
func parseAll[Q, P any](column string, queries []Q, parse func(Q) (P, error)) (parsed []P, err error) {
	parsed = make([]P, len(queries))
	for i, query := range queries {
		if parsed[i], err = parse(query); err != nil && len(queries) > 1 {
			return nil, fmt.Errorf("column %q: query %d: %w", column, i, err)
		} else if err != nil {
			return nil, fmt.Errorf("column %q: %w", column, err)
		}
	}
	return parsed, nil
}
