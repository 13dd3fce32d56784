package modeltest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

// index builds, splits, replaces or drops one. The model knows nothing of indexes,
// since none may change an answer.
func (h *history) index(op *op) bool {
	columns := slices.DeleteFunc(slices.Clone(h.latest().columns), func(c column) bool { return !c.isVector() })
	if len(columns) == 0 {
		return false
	}
	o := engine.IndexOptions{Column: pick(h.dice, columns...).name, Type: pick(h.dice, "ivf", "ivf", "hnsw"), Full: h.oneIn(6)}
	if o.Replace = h.oneIn(8); o.Replace {
		o.Metric = pick(h.dice, "l2", "dot")
	} else if h.oneIn(4) {
		o.Split = 3
	}
	drop := h.oneIn(10)
	op.name, op.upkeep = "index", true
	op.apply = func(t *table) error { return t.need(o.Column) }
	op.run = func(ctx context.Context, t *engine.Table) (_ engine.Result, err error) {
		var report engine.IndexReport
		if drop {
			_, err = t.DropIndex(ctx, o.Column, o.Type, "")
		} else {
			report, err = t.Index(ctx, o)
		}
		for i := 1; i < len(report.Tasks) && err == nil; i++ { // The first is left undone.
			_, err = t.Index(ctx, engine.IndexOptions{Column: o.Column, Type: o.Type, Full: o.Full, Task: &report.Tasks[i]})
		}
		if says(err, "index for the task", "has no "+o.Type+" index", "the cache has room") || errors.Is(err, engine.ErrConflict) {
			err = nil // These depend on indexes and on races, which other tests stage.
		}
		return engine.Result{}, err
	}
	return true
}

func says(err error, texts ...string) bool {
	return err != nil && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
}

// checkSearch holds an exact search to the model's answer. One that may use an index
// must return as many rows, each once, in order and at its true distance; and at
// the greatest effort, none further than the model's.
func (c comparison) checkSearch(column column) {
	query := []float64{float64(c.IntN(spread)), pick(c.dice, 0.25, 3)}
	by := engine.Vector{Column: column.name, Queries: []engine.Point{{query}}, Metric: pick(c.dice, "l2", "l2", "l2", "dot"), Exact: c.oneIn(4)}
	thorough := c.oneIn(2)
	if thorough {
		by.Effort = 1000
	}
	q := engine.Query{Columns: []string{"_row_id", column.name}, Search: &engine.Search{K: pick(c.dice, 1, 2, 3, 10, 1000), By: []engine.Ranking{by}}}
	ids := c.want.ids()
	if c.oneIn(2) {
		f := c.filter(c.want)
		q.Filter, ids = f.text, slices.DeleteFunc(ids, func(id int) bool { return !f.passes(c.want, id) })
	}
	var want []enginetest.Row
	for _, id := range ids {
		if v, _ := c.want.get(id, column.name).([]any); len(v) == 2 {
			x, y := v[0].(float64), v[1].(float64)
			distance := (x-query[0])*(x-query[0]) + (y-query[1])*(y-query[1])
			if by.Metric == "dot" {
				distance = 0 - x*query[0] - y*query[1]
			}
			want = append(want, enginetest.Row{id, v, distance})
		}
	}
	best := func(a, b enginetest.Row) int { return cmp.Or(compare(a[2], b[2]), compare(a[0], b[0])) }
	slices.SortFunc(want, best)
	got, err := enginetest.Read(c.ctx, c.got, q)
	if column.name[0] == 'l' && says(err, "but the column has 1") {
		return // Its first vectors are all of that length.
	}
	require.NoError(c.t, err)
	require.Len(c.t, got, min(len(want), q.Search.K), "version %d, query %+v", c.want.version, q)
	for i, r := range got {
		at, _ := slices.BinarySearchFunc(want, r, best)
		require.True(c.t, at < len(want) && (at == i || !by.Exact) && (i == 0 || best(got[i-1], r) < 0), "version %d, row %v of %+v", c.want.version, r, q)
		require.Equal(c.t, want[at], r, "version %d, query %+v", c.want.version, q)
		require.True(c.t, !thorough || want[i][2] == r[2], "version %d, %v is missing from %+v", c.want.version, want[i], q)
	}
}

// checkIndexes makes sure that each accounts for every written row, and that searches get to meet masks.
func (c comparison) checkIndexes(d *engine.Description) {
	for _, x := range d.Indexes {
		at := slices.IndexFunc(d.Columns, func(column engine.ColumnInfo) bool { return column.Name == x.Column })
		require.Equal(c.t, d.Rows-d.Columns[at].Unwritten, x.Indexed+x.Unindexed)
		if x.Indexed > 0 && x.Unindexed > 0 {
			c.outcomes["partly indexed"]++
		}
	}
}
