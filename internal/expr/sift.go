package expr

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
)

// An Index finds the rows of one column by their ordinals. Nobody changes a bitmap that it returns.
type Index interface {
	// Rows returns the rows that have an ordinal in some spans, and those of which it
	// knows nothing. It returns nils if the column is quicker to read.
	Rows(spans []Span) (found, unknown *roaring64.Bitmap)
}

// Sift returns those of some rows that may pass, and of these the ones that must be
// read to tell. The indexes are parallel to [Filter.Columns], and nil where there is none.
func (f *Filter) Sift(rows *roaring64.Bitmap, indexes []Index) (maybe, open *roaring64.Bitmap) {
	s := sifter{all: rows, none: roaring64.New(), indexes: indexes, nulls: map[int]chances{}, values: map[*variable]node{}}
	maybe, open = s.all, s.none
	for c := range s.conjuncts(f.terms) {
		if maybe, open = s.and(maybe, c.yes), s.or(open, s.and(c.yes, s.or(c.no, c.null))); maybe.IsEmpty() {
			break
		}
	}
	return maybe, s.and(maybe, open)
}

// Chances are [outcomes] row by row: the rows in which a condition may take each value.
type chances struct{ yes, no, null *roaring64.Bitmap }

func (c chances) negated() chances { return chances{c.no, c.yes, c.null} }

type sifter struct {
	all, none *roaring64.Bitmap
	indexes   []Index
	nulls     map[int]chances    // of each column's IS NULL
	values    map[*variable]node // of the lets that have been met
}

func (s *sifter) unknown() chances { return chances{s.all, s.all, s.all} }

func (s *sifter) and(a, b *roaring64.Bitmap) *roaring64.Bitmap {
	switch {
	case a == s.all || b == s.none:
		return b
	case b == s.all || a == s.none:
		return a
	}
	return roaring64.And(a, b)
}

func (s *sifter) or(a, b *roaring64.Bitmap) *roaring64.Bitmap {
	switch {
	case a == s.all || b.IsEmpty():
		return a
	case b == s.all || a.IsEmpty():
		return b
	}
	return roaring64.Or(a, b)
}

func (s *sifter) without(a, b *roaring64.Bitmap) *roaring64.Bitmap {
	if b.IsEmpty() {
		return a
	}
	return roaring64.AndNot(a, b)
}

func (s *sifter) every(on bool) *roaring64.Bitmap {
	if on {
		return s.all
	}
	return s.none
}

func (s *sifter) sift(n node) chances {
	switch n := n.(type) {
	case *constant:
		o := foresee(n, nil)
		return chances{s.every(o.yes), s.every(o.no), s.every(o.null)}
	case *member:
		return s.member(s.selection(n.arg, &n.set))
	case *negation:
		return s.sift(n.arg).negated()
	case *truthTest:
		arg := s.sift(n.arg)
		return chances{arg.yes, s.or(arg.no, arg.null), s.none}
	case *nullTest:
		return s.isNull(n.arg)
	case *guard:
		null, body := s.isNull(n.subject), s.sift(n.body)
		return chances{s.and(null.no, body.yes), s.and(null.no, body.no), s.or(null.yes, body.null)}
	case *let:
		s.values[n.name] = n.value
		return s.sift(n.body)
	case *junction:
		return s.junction(n)
	case *exists:
		return s.exists(n)
	}
	return s.member(s.selection(n, &trueSet))
}

// conjuncts yields the chances of the terms of an AND. The ranges of one column are
// taken together, since each end alone may select too much to look up.
func (s *sifter) conjuncts(terms []node) iter.Seq[chances] {
	return func(yield func(chances) bool) {
		var columns []*column
		ranges := map[*column]selection{}
		for _, term := range terms {
			m, ok := term.(*member)
			if !ok || len(m.set.spans) != 1 {
				if !yield(s.sift(term)) {
					return
				}
				continue
			}
			c, sel := s.selection(m.arg, &m.set)
			if was, seen := ranges[c]; !seen {
				columns = append(columns, c)
			} else if c != nil {
				both := Span{max(sel.in[0].From, was.in[0].From), min(sel.in[0].To, was.in[0].To)}
				sel = selection{[]Span{both}, append(was.doubtful, sel.doubtful...)}
			}
			ranges[c] = sel
		}
		for _, c := range columns {
			if !yield(s.member(c, ranges[c])) {
				return
			}
		}
	}
}

func (s *sifter) junction(j *junction) chances {
	terms := s.conjuncts(j.terms)
	if j.decider { // An OR is an AND with everything negated.
		terms = func(yield func(chances) bool) {
			for _, term := range j.terms {
				if !yield(s.sift(term).negated()) {
					return
				}
			}
		}
	}
	all, undecided := chances{s.all, s.none, s.none}, s.all
	for c := range terms {
		all, undecided = chances{s.and(all.yes, c.yes), s.or(all.no, c.no), s.or(all.null, c.null)}, s.and(undecided, s.or(c.yes, c.null))
	}
	if all.null = s.and(all.null, undecided); j.decider {
		return all.negated()
	}
	return all
}

// source strips lets and ordered conversions from n. It returns these as one, or nil for none.
func (s *sifter) source(n node) (node, conversion) {
	switch n := n.(type) {
	case *variable:
		if value := s.values[n]; value != nil {
			return s.source(value)
		}
	case *ordered:
		source, inner := s.source(n.arg)
		if inner == nil {
			return source, n.convert
		}
		return source, inner.then(n.convert)
	}
	return n, nil
}

// indexed returns n if it is a column with an index, and otherwise nil.
func (s *sifter) indexed(n node) *column {
	if c, ok := n.(*column); ok && s.indexes[c.index] != nil {
		return c
	}
	return nil
}

// test returns the chances that a row has an ordinal in a selection.
func (s *sifter) test(c *column, sel selection) chances {
	found, unknown := s.indexes[c.index].Rows(sel.in)
	if found != nil && len(sel.doubtful) > 0 {
		doubtful, more := s.indexes[c.index].Rows(sel.doubtful)
		if doubtful == nil {
			return s.unknown()
		}
		found, unknown = s.without(found, doubtful), s.or(s.or(unknown, more), doubtful)
	}
	if found == nil {
		return s.unknown()
	}
	return chances{s.or(found, unknown), s.without(s.all, found), unknown}
}

func (s *sifter) isNull(n node) chances {
	source, _ := s.source(n)
	switch source := source.(type) {
	case *constant:
		return chances{s.every(source.null), s.every(!source.null), s.none}
	case *listLiteral:
		return chances{s.none, s.all, s.none}
	}
	c := s.indexed(source)
	if c == nil {
		return chances{s.all, s.all, s.none}
	}
	if _, known := s.nulls[c.index]; !known {
		null := s.test(c, selection{in: []Span{NullSpan}})
		s.nulls[c.index] = chances{null.yes, null.no, s.none}
	}
	return s.nulls[c.index]
}

// selection returns the indexed column that arg comes from, or nil, and its values that put arg in a set.
func (s *sifter) selection(arg node, in *set) (*column, selection) {
	source, convert := s.source(arg)
	if c := s.indexed(source); c != nil {
		if sel, ok := selected(c.dt, convert, in); ok {
			return c, sel
		}
	}
	return nil, selection{}
}

func (s *sifter) member(c *column, sel selection) chances {
	if c == nil {
		return s.unknown()
	}
	has := s.test(c, sel)
	if has.null == s.all {
		return has
	}
	null := s.isNull(c)
	return chances{has.yes, s.and(has.no, null.no), s.or(has.null, s.and(has.no, null.yes))}
}

func (s *sifter) exists(n *exists) chances {
	list, _ := s.source(n.list)
	c := s.indexed(list)
	if c == nil {
		return s.unknown()
	}
	sel, onNull, ok := s.elements(n.test, n.element, compared(c.dt))
	if !ok || onNull.yes {
		return s.unknown()
	}
	has := s.test(c, sel)
	if onNull.null && has.null != s.all {
		null := s.test(c, selection{in: []Span{nullElementSpan}})
		has.no, has.null = s.and(has.no, null.no), s.or(has.null, s.and(has.no, null.yes))
	}
	return has
}

// elements returns the values of a list's element for which a test is TRUE, given that
// it is FALSE for all the others, and its outcome for a null one.
func (s *sifter) elements(test node, element *variable, dt arrow.DataType) (sel selection, onNull outcomes, ok bool) {
	in := &trueSet
	switch n := test.(type) {
	case *negation:
		sel, onNull, ok = s.elements(n.arg, element, dt)
		return sel.complement(), onNull.negated(), ok
	case *truthTest:
		sel, onNull, ok = s.elements(n.arg, element, dt)
		return sel, outcomes{yes: onNull.yes, no: !onNull.yes}, ok
	case *let:
		s.values[n.name] = n.value
		return s.elements(n.body, element, dt)
	case *guard:
		sel, onNull, ok = s.elements(n.body, element, dt)
		if subject, _ := s.source(n.subject); subject == element {
			return sel, outcomes{null: true}, ok
		}
		return sel, onNull, ok && s.isNull(n.subject).yes == s.none
	case *member:
		test, in = n.arg, &n.set
	}
	if source, convert := s.source(test); source == element {
		sel, ok = selected(dt, convert, in)
	}
	return sel, outcomes{null: true}, ok
}
