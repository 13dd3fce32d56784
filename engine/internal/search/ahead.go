package search

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
)

// In a remote store a search is a chain of round trips: the filter, the segments, their
// entries, the candidates' values, the winners' columns, and the footer of each file.
// What follows starts some links early. It leaves its errors for whoever comes to
// that link in turn.

// openAhead opens the segments, and the files of the columns that will be read after them.
func (p *Plan) openAhead(ctx context.Context, wanted []packed.Column) {
	columns, steps := slices.Clone(wanted), []func(){}
	for _, r := range p.rankers {
		if r.dense == nil {
			continue
		}
		columns = append(columns, r.column.Values)
		for _, s := range r.column.Served {
			steps = append(steps, func() { _, _ = r.dense.segment(ctx, s.Segment) })
		}
	}
	steps = append(steps, func() { p.view.OpenAhead(ctx, columns) })
	_ = p.view.Table.Wave(len(steps), func(i int) error {
		steps[i]()
		return nil
	})
}

// A foresight is some columns' values in the rows that may win, which ascend.
type foresight struct {
	rows   []int64
	values []arrow.Array // nil where they were not read
}

// readAhead reads the wanted columns of a few rows, where they are small.
func (p *Plan) readAhead(ctx context.Context, wanted []packed.Column, rows []int64) {
	const few = 256
	if len(rows) > few {
		return
	}
	p.foreseen = foresight{rows, make([]arrow.Array, len(wanted))}
	_ = p.view.Table.Wave(len(wanted), func(i int) error {
		if wanted[i].Compute != nil {
			return nil
		}
		return p.view.Take(ctx, wanted[i], rows, func(some []int64, values arrow.Array) error {
			if len(some) < len(rows) {
				return errors.New("the values are large")
			}
			values.Retain() // for good, so that its memory is never recycled
			p.foreseen.values[i] = values
			return nil
		})
	})
}

// Columns returns the wanted columns of a plan that has run, for a take of the
// winners. Those that it has read already need no store.
func (p *Plan) Columns(wanted []packed.Column, winners []int64) []packed.Column {
	slot := func(row int64) (int, bool) { return slices.BinarySearch(p.foreseen.rows, row) }
	if slices.ContainsFunc(winners, func(row int64) bool { _, found := slot(row); return !found }) {
		return wanted
	}
	columns := slices.Clone(wanted)
	for i, values := range p.foreseen.values {
		if values == nil {
			continue
		}
		columns[i].Compute = func(_ context.Context, rows packed.Rows) (arrow.Array, error) {
			slots := make([]int, rows.Len())
			for k := range slots {
				slots[k], _ = slot(rows.At(k))
			}
			return arrays.Take(values.Data(), slots), nil
		}
	}
	return columns
}
