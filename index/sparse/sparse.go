// Package sparse ranks sparse vectors by their dot product with a query.
//
// Weights count as float32, whatever their type, and are summed in float64 by
// ascending index. So a row scores the same in a segment as out of one.
package sparse

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/index"
	"example.com/grebe/index/postings"
	"example.com/grebe/index/terms"
	"example.com/grebe/internal/errs"
)

// MaxQueryTerms bounds the indices of a query.
const MaxQueryTerms = 1 << 14

// A Vector gives the values at some indices. Those of a repeated index add up.
type Vector struct {
	Indices []int64   `json:"indices"`
	Values  []float64 `json:"values"`
}

type entry struct {
	index int64
	value float32
}

func (e entry) key(room []byte) []byte {
	return binary.BigEndian.AppendUint64(room[:0], uint64(e.index))
}

// A sieve has a bit for the low bits of some indices, which rules out most others.
type sieve [64]uint64

func (s *sieve) add(index int64)          { s[index>>6&63] |= 1 << (index & 63) }
func (s *sieve) mayHave(index int64) bool { return s[index>>6&63]>>(index&63)&1 != 0 }

// tidy sorts entries, adds up repeats, and drops zeros and what a sieve, if any, rules
// out. It reports whether all were finite.
func tidy(entries []entry, wanted *sieve) (_ []entry, finite bool) {
	kept, sorted := entries[:0], true
	for _, e := range entries {
		if !(e.value >= -math.MaxFloat32 && e.value <= math.MaxFloat32) {
			return nil, false
		} else if e.value != 0 && (wanted == nil || wanted.mayHave(e.index)) {
			sorted = sorted && (len(kept) == 0 || kept[len(kept)-1].index < e.index)
			kept = append(kept, e)
		}
	}
	if sorted {
		return kept, true
	}
	slices.SortStableFunc(kept, func(a, b entry) int { return cmp.Compare(a.index, b.index) })
	entries, kept = kept, kept[:0]
	for i := 0; i < len(entries); {
		e := entries[i]
		for i++; i < len(entries) && entries[i].index == e.index; i++ {
			e.value = min(max(e.value+entries[i].value, -math.MaxFloat32), math.MaxFloat32)
		}
		if e.value != 0 {
			kept = append(kept, e)
		}
	}
	return kept, true
}

// Check refuses a plain type that is not a sparse vector.
func Check(dt arrow.DataType) error {
	elem := func(f arrow.Field) arrow.Type {
		if list, ok := f.Type.(arrow.ListLikeType); ok {
			return list.Elem().ID()
		}
		return arrow.NULL
	}
	suit := func(indices, values arrow.Type) bool { return arrow.IsInteger(indices) && arrow.IsFloating(values) }
	switch t := dt.(type) {
	case *arrow.MapType:
		if suit(t.KeyType().ID(), t.ItemType().ID()) {
			return nil
		}
	case *arrow.StructType:
		if t.NumFields() == 2 && (suit(elem(t.Field(0)), elem(t.Field(1))) || suit(elem(t.Field(1)), elem(t.Field(0)))) {
			return nil
		}
	}
	return errs.Invalid("it is %s, but a sparse vector is a map from integers to floats, or a struct of a list of each", dt)
}

// NewSplit returns what makes a [postings.Sparse] document of each vector that can rank.
func NewSplit() terms.Split {
	return func(values arrow.Array, to *terms.Sink) {
		key := make([]byte, 8)
		for i, entries := range vectors(values, nil) {
			to.Begin(i)
			for _, e := range entries {
				to.Add(e.key(key), math.Float32bits(e.value))
			}
		}
	}
}

// A Query is a vector that has been checked.
type Query struct {
	postings.Query
	entries []entry
	sieve   sieve
}

// NewQuery checks a vector.
func NewQuery(v Vector) (*Query, error) {
	if len(v.Indices) != len(v.Values) {
		return nil, errs.Invalid("the query has %d indices but %d values", len(v.Indices), len(v.Values))
	} else if len(v.Indices) > MaxQueryTerms {
		return nil, errs.Invalid("the query has %d indices, more than the limit of %d", len(v.Indices), MaxQueryTerms)
	}
	q, finite := &Query{entries: make([]entry, len(v.Indices))}, false
	for i, at := range v.Indices {
		q.entries[i] = entry{at, float32(v.Values[i])}
	}
	if q.entries, finite = tidy(q.entries, nil); !finite {
		return nil, errs.Invalid("the query holds NaN, or a value that is infinite as a float32")
	}
	for _, e := range q.entries {
		q.Terms = append(q.Terms, postings.Term{Key: string(e.key(nil)), Weight: float64(e.value)})
		q.sieve.add(e.index)
	}
	return q, nil
}

// Rank offers rows to the top of each query, as the search of a segment would.
func Rank(b index.Batch, queries []*Query, tops []*index.TopK) {
	var wanted sieve
	for _, q := range queries {
		for i, bits := range q.sieve {
			wanted[i] |= bits
		}
	}
	for row, entries := range vectors(b.Values, &wanted) {
		for i, q := range queries {
			score, shared := 0.0, false
			for _, e := range entries {
				if !q.sieve.mayHave(e.index) {
					continue
				}
				if at, ok := slices.BinarySearchFunc(q.entries, e.index, func(o entry, at int64) int { return cmp.Compare(o.index, at) }); ok {
					score, shared = score+float64(q.entries[at].value)*float64(e.value), true
				}
			}
			if shared {
				tops[i].Add(b.Rows[row], float32(-score))
			}
		}
	}
}
