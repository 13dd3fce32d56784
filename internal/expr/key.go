package expr

import (
	"math"
	"slices"
	"sort"
	"strings"

	"example.com/grebe/internal/expr/i128"
)

// A key is a value's place in the order of its type. Numbers use n and strings
// use s, so that sets and bounds are written once for all types.
type key struct {
	n i128.Int
	s string
}

var (
	bottomKey = key{n: i128.Min}         // no value is below it
	topKey    = key{n: i128.Max}.after() // every value is below it
	nanKey    = key{n: i128.From(infinityBits + 1)}
)

const infinityBits int64 = 0x7FF << 52

// floatKey orders floats as DuckDB does: the zeros are equal, and so are all
// NaNs, which come last.
func floatKey(f float64) key {
	size := min(int64(math.Float64bits(f)&math.MaxInt64), infinityBits+1)
	if f < 0 {
		size = -size
	}
	return key{n: i128.From(size)}
}

// float inverts floatKey. Keys beyond the infinities give those.
func (k key) float() float64 {
	size := infinityBits
	if k.n.IsInt64() {
		size = min(k.n.Abs().Int64(), size)
	}
	return math.Copysign(math.Float64frombits(uint64(size)), float64(k.n.Hi))
}

func intKey(n i128.Int) key { return key{n: n} }
func textKey(s string) key  { return key{s: s} }

func (k key) less(o key) bool { return k.n.Less(o.n) || k.n == o.n && k.s < o.s }

func (k key) compare(o key) int {
	if k.n != o.n {
		return k.n.Cmp(o.n)
	}
	return strings.Compare(k.s, o.s)
}

// after returns the least key above k.
func (k key) after() key { return key{k.n, k.s + "\x00"} }

// afterPrefix returns the least key above all strings that start with prefix.
func afterPrefix(prefix string) key {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xFF {
			return key{s: prefix[:i] + string([]byte{prefix[i] + 1})}
		}
	}
	return topKey
}

// A span is the keys from one up to, but not including, another.
type span struct{ from, to key }

func (s span) has(k key) bool { return !k.less(s.from) && k.less(s.to) }

// A set is what a value is compared with: one span, or any number of points.
type set struct {
	spans  []span           // ascending and disjoint
	points map[key]struct{} // nil for a single span
}

func spanSet(from, to key) set { return set{spans: []span{{from, to}}} }

func pointSet(keys ...key) set {
	slices.SortFunc(keys, key.compare)
	keys = slices.Compact(keys)
	s := set{spans: make([]span, len(keys))}
	for i, k := range keys {
		s.spans[i] = span{k, k.after()}
	}
	if len(keys) != 1 {
		s.points = make(map[key]struct{}, len(keys))
		for _, k := range keys {
			s.points[k] = struct{}{}
		}
	}
	return s
}

func (s *set) has(k key) bool {
	if s.points == nil {
		return s.spans[0].has(k)
	}
	_, ok := s.points[k]
	return ok
}

// meets reports whether some keys from least to greatest may be in the set, and
// whether some may be outside it.
func (s *set) meets(least, greatest key) (inside, outside bool) {
	i := sort.Search(len(s.spans), func(i int) bool { return least.less(s.spans[i].to) })
	if i == len(s.spans) {
		return false, true
	}
	first := s.spans[i]
	return !greatest.less(first.from), !first.has(least) || !first.has(greatest)
}
