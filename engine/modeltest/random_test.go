package modeltest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"example.com/grebe/engine"
)

// keys is how many values a key can take: few enough that writes meet.
const keys = 3000

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// some returns up to n of the items: neighbours or not, and in order or not.
func some[T any](d dice, n int, from []T) []T {
	n = min(n, len(from))
	indexes := d.Perm(len(from))[:n]
	if d.oneIn(3) {
		for i, first := 0, d.IntN(len(from)-n+1); i < n; i++ {
			indexes[i] = first + i
		}
	}
	if d.oneIn(2) {
		slices.Sort(indexes)
	} else {
		d.Shuffle(n, func(i, j int) { indexes[i], indexes[j] = indexes[j], indexes[i] })
	}
	items := make([]T, n)
	for i, index := range indexes {
		items[i] = from[index]
	}
	return items
}

// size is usually small, and at times too large for a bitmap to be inlined.
func (d dice) size() int { return d.IntN(pick(d, 3, 10, 10, 40, 160)) + pick(d, 0, 1, 1, 1) }

// value returns a value for a column. Those of one write lie near each other, so
// that bounds rule files out and upserts repeat what is there.
func (d dice) value(name string, near int) any {
	n := near + d.IntN(3)
	switch name[0] {
	case 'k':
		return d.IntN(keys)
	case 'n':
		return n
	case 'x':
		return float64(n) / 2
	case 't':
		return fmt.Sprintf("%02d", n) + strings.Repeat("é", n%4)
	case 'v':
		return []any{float64(n), 0.25}
	}
	return slices.Repeat([]any{float64(n)}, pick(d, 2, 2, 2, 2, 2, 2, near%3))
}

const spread = 12 // of the values that others are near

// A filter is SQL, and the same in Go. With no NOT, unknown can count as false.
type filter struct {
	text    string
	columns []string
	passes  func(t *table, id int) bool
}

func (d dice) filter(t *table) filter {
	a := d.comparison(t)
	if !d.oneIn(3) {
		return a
	}
	b, and := d.filter(t), d.oneIn(2)
	text := fmt.Sprintf("(%s) %s (%s)", a.text, map[bool]string{true: "AND", false: "OR"}[and], b.text)
	return filter{text, append(a.columns, b.columns...), func(t *table, id int) bool {
		if and {
			return a.passes(t, id) && b.passes(t, id)
		}
		return a.passes(t, id) || b.passes(t, id)
	}}
}

func (d dice) comparison(t *table) filter {
	c := pick(d, t.columns...)
	name, literal := c.name, d.value(c.name, d.IntN(spread))
	switch d.IntN(8) {
	case 0:
		name, literal = "_row_id", d.IntN(t.nextRow+1)
	case 1:
		name, literal = "_producer."+name, pick(d, producers...)
	}
	if _, isList := literal.([]any); isList || d.oneIn(5) {
		test := pick(d, "IS NULL", "IS NOT NULL")
		return filter{fmt.Sprintf("%q %s", name, test), []string{c.name}, func(t *table, id int) bool {
			return (t.get(id, name) == nil) == (test == "IS NULL")
		}}
	}
	operator, columns := pick(d, "<", "=", ">=", "!="), []string{c.name}
	if name == "_row_id" {
		columns = nil
	}
	text := strings.ReplaceAll(fmt.Sprintf("%#v", literal), `"`, "'")
	return filter{fmt.Sprintf("%q %s %s", name, operator, text), columns, func(t *table, id int) bool {
		value := t.get(id, name)
		if value == nil {
			return false
		}
		order := compare(value, literal)
		return map[string]bool{"<": order < 0, "=": order == 0, ">=": order >= 0, "!=": order != 0}[operator]
	}}
}

func compare(a, b any) int {
	switch a := a.(type) {
	case int:
		return cmp.Compare(a, b.(int))
	case float64:
		return cmp.Compare(a, b.(float64))
	}
	return cmp.Compare(a.(string), b.(string))
}

var producers = []string{"clip", "siglip"}

func (d dice) options() engine.Options {
	return engine.Options{
		CacheBytes:     pick[int64](d, 0, -1, 16<<10),
		ReadAheadBytes: pick(d, 0, 1),
		FileRows:       pick[int64](d, 0, 0, 16, 100),
		FileBytes:      pick[int64](d, 0, 0, 600, 8<<10),
	}
}

func int64s(ids []int) []int64 {
	wide := make([]int64, len(ids))
	for i, id := range ids {
		wide[i] = int64(id)
	}
	return wide
}
