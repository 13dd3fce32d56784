package modeltest

import (
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/internal/typename"
)

// A comparison is one version, in the engine and in the model.
type comparison struct {
	*history
	got  *engine.Snapshot
	want *table
}

func (h *history) check(want *table) {
	got, err := pick(h.dice, h.servers...).Snapshot(h.ctx, engine.At{Version: want.version})
	if !want.exists() {
		require.ErrorIs(h.t, err, engine.ErrNotFound)
		return
	}
	require.NoError(h.t, err)
	c := comparison{h, got, want}
	c.checkSchema()
	c.checkQuery(engine.Query{Columns: c.allColumns()}, want.ids())
	c.checkDescription()
	for range 3 {
		c.checkRandomQuery()
	}
	for _, column := range want.columns {
		if column.isVector() {
			c.checkSearch(column)
		} else if column.name[0] == 't' {
			c.checkText(column)
		}
	}
	c.checkChanges(pick(h.dice, slices.DeleteFunc(h.retained(), func(t *table) bool { return t.version > want.version })...))
}

func (c comparison) allColumns() []string {
	names := []string{"_row_id"}
	for _, column := range c.want.columns {
		names = append(names, column.name, "_producer."+column.name)
	}
	return names
}

func (c comparison) checkSchema() {
	var want, got []string
	for _, column := range c.want.columns {
		want = append(want, column.name+" "+column.typeName())
	}
	for _, field := range c.got.Schema().Fields() {
		got = append(got, field.Name+" "+typename.Format(field.Type))
	}
	require.Equal(c.t, want, got)
}

func (c comparison) checkDescription() {
	d, err := c.got.Describe(c.ctx)
	require.NoError(c.t, err)
	require.EqualValues(c.t, len(c.want.rows), d.Rows)
	require.EqualValues(c.t, c.want.nextRow, d.NextRowID)
	tags := map[string]version{}
	for name, tagged := range c.latest().tags {
		tags[name] = tagged.version
	}
	require.Equal(c.t, tags, d.Tags)
	c.checkIndexes(d)
	for i, column := range c.want.columns {
		want := d.Columns[i]
		want.Unwritten, want.Stale, want.Producers = 0, 0, map[string]int64{}
		for _, r := range c.want.rows {
			if w := r[column.id].last; w == nil {
				want.Unwritten++
			} else if want.Producers[w.producer]++; r.stale(column.id) {
				want.Stale++
			}
		}
		require.Equal(c.t, want, d.Columns[i], "version %d", c.want.version)
	}
}

func (c comparison) requireRows(q engine.Query, want []enginetest.Row) {
	got, err := enginetest.Read(c.ctx, c.got, q)
	require.NoError(c.t, err, "version %d, query %+v", c.want.version, q)
	for i := range min(len(want), len(got)) {
		if !reflect.DeepEqual(want[i], got[i]) {
			require.Equal(c.t, want[i], got[i], "row %d of version %d, query %+v", i, c.want.version, q)
		}
	}
	require.Len(c.t, got, len(want), "version %d, query %+v", c.want.version, q)
}

func (c comparison) project(id int, columns []string) enginetest.Row {
	values := enginetest.Row{}
	for _, name := range columns {
		values = append(values, c.want.get(id, name))
	}
	return values
}

func (c comparison) checkQuery(q engine.Query, ids []int) {
	var want []enginetest.Row
	for _, id := range ids {
		want = append(want, c.project(id, q.Columns))
	}
	c.requireRows(q, want)
}

func (c comparison) checkRandomQuery() {
	q := engine.Query{Columns: some(c.dice, c.IntN(5), c.allColumns())}
	ids := c.chooseRows(&q)
	if c.oneIn(2) {
		q.Pending = &engine.Pending{Column: pick(c.dice, names...), Producer: pick(c.dice, "", "", producers[0])}
		id := c.want.named(q.Pending.Column).id
		ids = slices.DeleteFunc(ids, func(row int) bool { return !c.want.rows[row].pending(id, q.Pending.Producer) })
	}
	if c.oneIn(2) {
		f := c.filter(c.want)
		q.Filter, ids = f.text, slices.DeleteFunc(ids, func(id int) bool { return !f.passes(c.want, id) })
	}
	if c.oneIn(4) {
		q.Limit = new(int64(c.size()))
		ids = ids[:min(len(ids), int(*q.Limit))]
	}
	c.checkQuery(q, ids)
	c.checkOutline(q, ids)
}

// chooseRows makes the query a scan, of ranges or not, or a take.
func (c comparison) chooseRows(q *engine.Query) (ids []int) {
	t := c.want
	switch c.IntN(4) {
	case 0:
		q.Ranges = []engine.Range{}
		for range c.IntN(4) {
			start := int64(c.IntN(t.nextRow + 1))
			q.Ranges = append(q.Ranges, engine.Range{Start: start, End: start + int64(c.size())})
		}
		return slices.DeleteFunc(t.ids(), func(id int) bool {
			return !slices.ContainsFunc(q.Ranges, func(r engine.Range) bool { return r.Start <= int64(id) && int64(id) < r.End })
		})
	case 1, 2:
		ids = slices.Concat(some(c.dice, c.size(), t.ids()), some(c.dice, c.IntN(3), t.ids()))
	default:
		return t.ids()
	}
	if q.SkipMissing = c.oneIn(2); t.key == 0 || c.oneIn(2) {
		if q.SkipMissing {
			ids = append(ids, c.IntN(t.nextRow+2), c.IntN(t.nextRow+2))
		}
		q.Rows = int64s(ids)
		return slices.DeleteFunc(ids, func(id int) bool { return t.rows[id] == nil })
	}
	var sent []any
	for _, id := range ids {
		sent = append(sent, t.rows[id][t.key].value)
	}
	if key := c.IntN(keys / 10); q.SkipMissing {
		if id, found := t.byKey()[key]; found {
			ids = append(ids, id)
		}
		sent = append(sent, key)
	}
	q.Keys = []arrow.Array{enginetest.Array(arrow.PrimitiveTypes.Int64, sent...)}
	return ids
}

func (c comparison) checkOutline(q engine.Query, ids []int) {
	outline, err := c.got.Outline(c.ctx, q)
	require.NoError(c.t, err)
	require.GreaterOrEqual(c.t, int(outline.Rows), len(ids))
	require.True(c.t, !outline.Exact || int(outline.Rows) == len(ids), "query %+v", q)
	if q.Rows != nil || q.Keys != nil || q.Limit != nil {
		return
	}
	n := 1 + c.IntN(4)
	parts := outline.Split(n)
	require.Len(c.t, parts, max(min(n, int(outline.Rows)), 1))
	for _, part := range parts {
		within := q
		if within.Ranges = []engine.Range{part}; q.Ranges != nil {
			within.Ranges = []engine.Range{}
			for _, r := range q.Ranges {
				if r.Overlaps(part) {
					within.Ranges = append(within.Ranges, r.Intersect(part))
				}
			}
		}
		count, _ := slices.BinarySearch(ids, int(part.End))
		if outline.Exact {
			require.InDelta(c.t, float64(outline.Rows)/float64(len(parts)), count, 1)
		}
		c.checkQuery(within, ids[:count])
		ids = ids[count:]
	}
	require.Empty(c.t, ids)
}

func (c comparison) checkChanges(from *table) {
	stored, f := some(c.dice, 2, c.allColumns()[1:]), c.filter(c.want)
	q := engine.Query{Since: &engine.At{Version: from.version}, Columns: append([]string{"_row_id", "_change", "_columns"}, stored...)}
	if c.oneIn(3) {
		q.Filter = f.text
	}
	var want []enginetest.Row
	for _, change := range c.want.diff(from) {
		if id := change[0].(int); q.Filter == "" || f.passes(c.want, id) {
			want = append(want, append(change, c.project(id, stored)...))
		}
	}
	c.notef("changes from version %d to %d", from.version, c.want.version)
	c.requireRows(q, want)
}
