package modeltest

import (
	"maps"
	"slices"
	"strings"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

type version = engine.Version

// A table is the model of one version. It has no files, ranks or bitmaps: each
// cell simply remembers all that has happened to it.
type table struct {
	contents
	version   version
	epoch     version // the last restore, overwrite or drop
	nextRow   int
	lastField int
	writes    int // numbers the uploads that have been committed
	tags      map[string]tag
}

// contents is what a restore brings back. A table with no columns does not exist.
type contents struct {
	columns []column
	key     int // the ID of the key column, or zero
	rows    map[int]row
}

type tag struct{ version, dropped version }

type column struct {
	id   int
	name string
	wide bool
}

// A row has cells by column ID. Those of dropped columns stay.
type row map[int]cell

type cell struct {
	value any
	// last is the write that last set the cell, if one has.
	last *write
	// touched is the last version that wrote it, its row's append aside.
	touched version
	// changes lists the writes that gave it a new value, its row's append aside.
	changes []*write
}

type write struct {
	number        int
	version, read version
	producer      string
	inputs        []int
}

// A column's name starts with a letter that tells its type, before and after widening.
var (
	types = map[byte][2]string{
		'k': {"int32", "int64"},
		'n': {"int32", "int64"},
		'x': {"float32", "float64"},
		't': {"string", "large_string"},
		'v': {"fixed_size_list<float32>[2]", "fixed_size_list<float64>[2]"},
		'l': {"list<float32>", "large_list<float32>"},
	}
	names = []string{"n1", "n2", "n3", "x1", "x2", "t1", "t2", "t3", "v1", "v2", "l1", "l2"}
)

func (c column) typeName() string {
	if c.wide {
		return types[c.name[0]][1]
	}
	return types[c.name[0]][0]
}

func (c column) isVector() bool { return c.name[0] == 'v' || c.name[0] == 'l' }

// clone returns a table that can be changed, provided that rows are replaced
// rather than modified.
func (t *table) clone() *table {
	c := *t
	c.contents, c.tags = t.contents.clone(), map[string]tag{}
	maps.Copy(c.tags, t.tags)
	return &c
}

func (c contents) clone() contents {
	rows := make(map[int]row, len(c.rows))
	maps.Copy(rows, c.rows)
	return contents{slices.Clone(c.columns), c.key, rows}
}

func (c contents) exists() bool { return len(c.columns) > 0 }

func (c contents) ids() []int { return slices.Sorted(maps.Keys(c.rows)) }

// named returns the column with a name, or one whose ID is zero.
func (c contents) named(name string) column {
	if i := slices.IndexFunc(c.columns, func(o column) bool { return o.name == name }); i >= 0 {
		return c.columns[i]
	}
	return column{name: name}
}

func (c contents) index(id int) int {
	return slices.IndexFunc(c.columns, func(o column) bool { return o.id == id })
}

func (c contents) keyName() string { return c.columns[c.index(c.key)].name }

// byKey returns the ID of the row that has each key.
func (c contents) byKey() map[any]int {
	ids := map[any]int{}
	for id, r := range c.rows {
		if c.key != 0 {
			ids[r[c.key].value] = id
		}
	}
	return ids
}

func (t *table) addColumn(name string) int {
	t.lastField++
	t.columns = append(t.columns, column{id: t.lastField, name: name})
	return t.lastField
}

// stale reports whether another write changed one of a cell's inputs after it was read.
func (r row) stale(id int) bool {
	w := r[id].last
	return w != nil && slices.ContainsFunc(w.inputs, func(input int) bool {
		return slices.ContainsFunc(r[input].changes, func(change *write) bool {
			return change.version > w.read && change.number != w.number
		})
	})
}

func (r row) pending(id int, producer string) bool {
	w := r[id].last
	return w == nil || r.stale(id) || producer != "" && producer != w.producer
}

func (r row) producer(id int) any {
	if w := r[id].last; w != nil && w.producer != "" {
		return w.producer
	}
	return nil
}

// diff returns the "_row_id", "_change" and "_columns" of what changed since from.
func (t *table) diff(from *table) []enginetest.Row {
	var changes []enginetest.Row
	for id := range t.nextRow {
		before, after := from.rows[id], t.rows[id]
		var columns []any
		for _, c := range t.columns {
			was, is := before[c.id].changes, after[c.id].changes
			if lacksSome(was, is) || from.index(c.id) >= 0 && lacksSome(is, was) {
				columns = append(columns, c.name)
			}
		}
		switch {
		case before == nil && after != nil:
			changes = append(changes, enginetest.Row{id, "insert", nil})
		case before != nil && after == nil:
			changes = append(changes, enginetest.Row{id, "delete", nil})
		case columns != nil:
			changes = append(changes, enginetest.Row{id, "update", columns})
		}
	}
	return changes
}

func lacksSome(have, of []*write) bool {
	return slices.ContainsFunc(of, func(w *write) bool { return !slices.Contains(have, w) })
}

// get returns what a query sees of a row under a name.
func (t *table) get(id int, name string) any {
	if name == "_row_id" {
		return id
	} else if stored, ok := strings.CutPrefix(name, "_producer."); ok {
		return t.rows[id].producer(t.named(stored).id)
	}
	return t.rows[id][t.named(name).id].value
}
