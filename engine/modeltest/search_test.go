package modeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

// index builds, splits, replaces or drops one. The model knows nothing of indexes,
// since none may change an answer.
func (h *history) index(op *op) bool {
	columns := slices.DeleteFunc(slices.Clone(h.latest().columns), func(c column) bool { return !c.isVector() && h.oneIn(2) })
	if len(columns) == 0 {
		return false
	}
	c := pick(h.dice, columns...)
	o := engine.IndexOptions{Column: c.name, Type: pick(h.dice, "bitmap", "sorted"), Full: h.oneIn(6)}
	if c.isVector() {
		o.Type = pick(h.dice, "ivf", "ivf", "hnsw")
	} else if c.name[0] == 't' && !h.oneIn(3) {
		o.Type = "text"
	}
	if o.Replace = h.oneIn(8); o.Replace && c.isVector() {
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
	c.checkGaps(q, column)
	var want []enginetest.Row
	for _, id := range c.maybeFilter(&q) {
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

func (c comparison) checkGaps(q engine.Query, column column) {
	want := map[string]int{engine.UnwrittenKey: 0, engine.StaleKey: 0}
	for _, r := range c.want.rows {
		if r[column.id].last == nil {
			want[engine.UnwrittenKey]++
		} else if r.stale(column.id) {
			want[engine.StaleKey]++
		}
	}
	schema, err := c.got.ResultSchema(c.ctx, q)
	require.NoError(c.t, err)
	for key, count := range want {
		got, _ := schema.Metadata().GetValue(key)
		require.Equal(c.t, fmt.Sprint(count), got, "%s of %s in version %d", key, column.name, c.want.version)
	}
}

// maybeFilter may give a query a filter, and returns the rows that then pass.
func (c comparison) maybeFilter(q *engine.Query) []int {
	if c.oneIn(2) {
		return c.want.ids()
	}
	f := c.filter(c.want)
	q.Filter = f.text
	return slices.DeleteFunc(c.want.ids(), func(id int) bool { return !f.passes(c.want, id) })
}

// checkText searches for two words. Each value is one word, so BM25 comes down to its rarity.
func (c comparison) checkText(column column) {
	words := []any{c.value(column.name, c.IntN(spread/2)), c.value(column.name, spread/2+2+c.IntN(spread/2))}
	by := engine.Text{Column: column.name, Queries: []string{fmt.Sprint(words[0], " ", words[1])}}
	q := engine.Query{Columns: []string{"_row_id"}, Search: &engine.Search{K: pick(c.dice, 1, 3, 1000), By: []engine.Ranking{by}}}
	rows, having := 0.0, map[any]float64{}
	for id := range c.want.rows {
		if word := c.want.get(id, column.name); word != nil {
			rows++
			having[word]++
		}
	}
	count := func(id int) float64 { return having[c.want.get(id, column.name)] }
	want := slices.DeleteFunc(c.maybeFilter(&q), func(id int) bool { return !slices.Contains(words, c.want.get(id, column.name)) })
	slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(count(a), count(b)) })
	got, err := enginetest.Read(c.ctx, c.got, q)
	require.NoError(c.t, err)
	require.Len(c.t, got, min(len(want), q.Search.K), "version %d, query %+v", c.want.version, q)
	for i, r := range got {
		require.Equal(c.t, want[i], r[0], "version %d, query %+v", c.want.version, q)
		require.InEpsilon(c.t, math.Log(1+(rows-count(want[i])+0.5)/(count(want[i])+0.5))/(1+1.2), r[1], 1e-4)
	}
}

// checkIndexes makes sure that each accounts for every written row, as it does for a
// server that has seen no earlier version, and that searches get to meet masks.
func (c comparison) checkIndexes(d *engine.Description) {
	if len(d.Indexes) > 0 && c.oneIn(3) {
		fresh, err := c.world.NewServer(engine.Options{}).Snapshot(c.ctx, engine.At{Version: d.Version})
		require.NoError(c.t, err)
		indexes, err := fresh.Indexes(c.ctx)
		require.NoError(c.t, err)
		require.Equal(c.t, indexes, d.Indexes)
	}
	for _, x := range d.Indexes {
		at := slices.IndexFunc(d.Columns, func(column engine.ColumnInfo) bool { return column.Name == x.Column })
		require.Equal(c.t, d.Rows-d.Columns[at].Unwritten, x.Indexed+x.Unindexed)
		if x.Indexed > 0 && x.Unindexed > 0 {
			c.outcomes["partly indexed"]++
		}
	}
}
