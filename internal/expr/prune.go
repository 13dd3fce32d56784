package expr

import "github.com/apache/arrow-go/v18/arrow"

// Outcomes are the values that a condition may take within some bounds. They
// may include one that it never takes, and never lack one that it does.
type outcomes struct{ yes, no, null bool }

var anyOutcome = outcomes{true, true, true}

func (o outcomes) negated() outcomes { return outcomes{o.no, o.yes, o.null} }

func (o outcomes) and(p outcomes) outcomes {
	return outcomes{o.yes && p.yes, o.no || p.no, o.null || p.null}
}

var trueSet = pointSet(intKey(boolean(true)))

func foresee(n node, columns []*Bounds) outcomes {
	switch n := n.(type) {
	case *constant:
		yes := !n.int[0].IsZero()
		return outcomes{!n.null && yes, !n.null && !yes, n.null}
	case *member:
		return boundsOn(n.arg, columns).outcomes(&n.set)
	case *negation:
		return foresee(n.arg, columns).negated()
	case *truthTest:
		arg := foresee(n.arg, columns)
		return outcomes{yes: arg.yes, no: arg.no || arg.null}
	case *nullTest:
		if b := boundsOn(n.arg, columns); b != nil {
			return outcomes{yes: b.hasNull, no: b.hasValue}
		}
	case *junction:
		return n.foresee(columns)
	}
	return boundsOn(n, columns).outcomes(&trueSet)
}

func (j *junction) foresee(columns []*Bounds) outcomes {
	// An OR is an AND with everything negated.
	flip := func(o outcomes) outcomes {
		if j.decider {
			return o.negated()
		}
		return o
	}
	all := outcomes{yes: true}
	for _, term := range j.terms {
		all = all.and(flip(foresee(term, columns)))
	}
	return flip(all)
}

// outcomes are those of testing whether the values are in a set.
func (b *Bounds) outcomes(s *set) outcomes {
	if b == nil {
		return anyOutcome
	}
	o := outcomes{null: b.hasNull}
	if b.hasRange {
		o.yes, o.no = s.meets(b.least, b.greatest)
	}
	if b.hasNaN {
		o.yes, o.no = o.yes || s.has(nanKey), o.no || !s.has(nanKey)
	}
	return o
}

// boundsOn returns bounds on the values of a node, or nil.
func boundsOn(n node, columns []*Bounds) *Bounds {
	switch n := n.(type) {
	case *column:
		return columns[n.index].ifFor(n.dt)
	case *field:
		if parent := boundsOn(n.parent, columns); parent != nil {
			return parent.fields[n.index].ifFor(n.dt)
		}
	case *ordered:
		return boundsOn(n.arg, columns).converted(n.convert)
	}
	return nil
}

// ifFor returns b if it can describe values of the given type.
func (b *Bounds) ifFor(dt arrow.DataType) *Bounds {
	if b == nil || b.measure != measureOf(dt) {
		return nil
	}
	if t, ok := dt.(*arrow.StructType); ok && t.NumFields() != len(b.fields) {
		return nil
	}
	return b
}

func (b *Bounds) converted(convert conversion) *Bounds {
	if b == nil || !b.hasRange {
		return b
	}
	least, errLeast := convert(b.least.n)
	greatest, errGreatest := convert(b.greatest.n)
	if errLeast != nil || errGreatest != nil {
		return nil
	}
	out := *b
	out.least, out.greatest = least, greatest
	return &out
}
