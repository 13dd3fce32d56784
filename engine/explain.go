package engine

import (
	"context"
	"slices"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// An Explanation says how a scan or a search would find its rows.
type Explanation struct {
	Version Version `json:"version"`
	// Indexes are those that would serve its filter, and then its search.
	Indexes []IndexUse `json:"indexes"`
	// Total is all that it starts from: the sum of the four that follow.
	Total Amount `json:"total"`
	// What is skipped is never read.
	SkippedByIndex  Amount `json:"skipped_by_index"`
	SkippedByBounds Amount `json:"skipped_by_bounds"`
	// Filtered rows are read to run the filter on them. Matched ones pass without that.
	Filtered Amount `json:"filtered"`
	Matched  Amount `json:"matched"`
}

// An IndexUse names an index.
type IndexUse struct {
	Column string `json:"column"`
	Type   string `json:"type"`
}

// An Amount is some rows, and an estimate of their size in the columns that a query filters or returns.
type Amount struct {
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

// Explain consults indexes and bounds as a query would, and reads no data. Its counts
// are of all the rows that it could return, whatever its Limit or Pending.
func (s *Snapshot) Explain(ctx context.Context, q Query) (_ *Explanation, err error) {
	defer func() { err = s.explain(ctx, err) }()
	var scan packed.Scan
	var ranking []*manifest.Index
	switch {
	case q.takes():
		return nil, errs.Invalid("a take by rows or keys reads just those, so there is nothing to explain")
	case q.Search != nil:
		r, err := s.beginSearch(ctx, q)
		if err != nil {
			return nil, err
		}
		scan, ranking = r.scan, r.plan.Indexes()
		scan.Limit = 0
	default:
		if scan, err = s.compileScan(ctx, q); err != nil {
			return nil, err
		}
	}
	skips, err := s.view.Skips(ctx, scan)
	if err != nil {
		return nil, err
	}
	columns := scan.Columns
	for _, c := range scan.FilterColumns {
		if !slices.ContainsFunc(columns, func(o packed.Column) bool { return o.Field.Name == c.Field.Name }) {
			columns = append(columns, c)
		}
	}
	width, err := s.rowBytes(ctx, columns)
	amount := func(rows int64) Amount { return Amount{rows, int64(width * float64(rows))} }
	e := &Explanation{
		Version: s.Version(), Indexes: []IndexUse{}, Total: amount(skips.ByIndex + skips.ByBounds + skips.Filtered + skips.Matched),
		SkippedByIndex: amount(skips.ByIndex), SkippedByBounds: amount(skips.ByBounds), Filtered: amount(skips.Filtered), Matched: amount(skips.Matched),
	}
	for _, x := range slices.Concat(skips.Indexes, ranking) {
		e.Indexes = append(e.Indexes, IndexUse{s.view.State.Names([]manifest.FieldID{x.Field})[0], x.Type})
	}
	return e, err
}
