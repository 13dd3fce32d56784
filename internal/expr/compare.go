package expr

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/expr/i128"
)

// maxKernels is the most points for which a pass each beats one hash lookup.
const maxKernels = 16

// A member tests whether a value is in a set. Every comparison with constants
// is one, and so these alone need to be fast and to prune.
type member struct {
	arg  node
	form form
	set  set

	// Kernels, if any, test the values of source. That is a stored number, width
	// bytes wide, of which arg may be a conversion. Or it is a computed float, and
	// width is zero.
	kernels []kernel
	source  node
	width   int
}

func (m *member) eval(c *chunk, rows bitmap) vector {
	if m.kernels != nil {
		return m.runKernels(c, rows)
	}
	v, bits := m.arg.eval(c, rows), c.zeros()
	switch m.form {
	case intForm:
		lookUp(bits, v.valid, read[i128.Int](c, &v), intKey, &m.set)
	case floatForm:
		lookUp(bits, v.valid, read[float64](c, &v), floatKey, &m.set)
	default:
		lookUp(bits, v.valid, read[string](c, &v), textKey, &m.set)
	}
	return vector{valid: v.valid, bits: bits}
}

func (m *member) runKernels(c *chunk, rows bitmap) vector {
	v, bits, more := m.source.eval(c, rows), c.bitmap(), c.bitmap()
	var values []byte
	if m.width == 0 {
		values = arrow.GetBytes(read[float64](c, &v).values)
	} else {
		values = arrays.Bytes(v.view.data, 1)[v.view.start*m.width:][:c.n*m.width]
	}
	m.kernels[0](bits, values)
	for _, kernel := range m.kernels[1:] {
		kernel(more, values)
		bits.or(bits, more)
	}
	return vector{valid: v.valid, bits: bits}
}

func lookUp[T scalar](dst, rows bitmap, values reader[T], keyOf func(T) key, s *set) {
	for i := range rows.ones() {
		dst.put(i, s.has(keyOf(values.at(i))))
	}
}

func (b *binder) member(e expr, s set) expr {
	if e.kind == booleanKind && s.has(intKey(boolean(true))) != s.has(intKey(boolean(false))) {
		if s.has(intKey(boolean(true))) {
			return e
		}
		return b.not(e)
	}
	m := &member{arg: e.node, form: e.form(), set: s}
	m.chooseKernels()
	return b.build(m, booleanType, e)
}

func (m *member) chooseKernels() {
	source, convert := lookThrough(m.arg)
	var layout layout
	switch dt := storedType(source); {
	case len(m.set.spans) > maxKernels:
		return
	case dt != nil && layoutOf(dt) != nil:
		layout, m.source, m.width = layoutOf(dt), source, arrays.Width(dt)
	case m.form == floatForm:
		layout, m.source = floatLayout[float64]{}, m.arg
	default:
		return
	}
	m.kernels = layout.kernels(m.set.spans, convert)
}

// lookThrough strips the ordered conversions from n, and returns them as one.
func lookThrough(n node) (source node, _ conversion) {
	o, ok := n.(*ordered)
	if !ok {
		return n, func(x i128.Int) (key, error) { return intKey(x), nil }
	}
	source, inner := lookThrough(o.arg)
	return source, inner.then(o.convert)
}

// A comparison says which of less, equal and greater make it TRUE.
type comparison struct{ less, equal, greater bool }

var comparisons = map[string]comparison{
	"<": {true, false, false}, "=": {false, true, false}, ">": {false, false, true},
	">=": {false, true, true}, "<>": {true, false, true}, "<=": {true, true, false},
}

func (op comparison) mirrored() comparison { return comparison{op.greater, op.equal, op.less} }
func (op comparison) negated() comparison  { return comparison{!op.less, !op.equal, !op.greater} }

func (b *binder) compare(op comparison, left, right expr) expr {
	pair := b.comparable(left, right)
	left, right = pair[0], pair[1]
	switch {
	case left.isNull() || right.isNull():
		return nullOf(booleanType)
	case right.constant() != nil:
		return b.compareWith(op, left, right.key())
	case left.constant() != nil:
		return b.compareWith(op.mirrored(), right, left.key())
	case left.form() == intForm:
		return compareRows(b, op, left, right, i128.Int.Cmp)
	case left.form() == floatForm:
		return compareRows(b, op, left, right, func(x, y float64) int { return floatKey(x).n.Cmp(floatKey(y).n) })
	}
	return compareRows(b, op, left, right, strings.Compare)
}

func (b *binder) compareWith(op comparison, e expr, k key) expr {
	if op.less && op.greater {
		return b.not(b.compareWith(op.negated(), e, k))
	}
	from, to := k, k.after()
	if !op.equal {
		from, to = to, from
	}
	if op.less {
		from = bottomKey
	}
	if op.greater {
		to = topKey
	}
	return b.member(e, spanSet(from, to))
}

func compareRows[T scalar](b *binder, op comparison, left, right expr, sign func(T, T) int) expr {
	results := [3]i128.Int{boolean(op.less), boolean(op.equal), boolean(op.greater)}
	return apply2(b, booleanType, left, right, func(x, y T) (i128.Int, error) { return results[sign(x, y)+1], nil })
}

func (b *binder) notDistinct(left, right expr) expr {
	return b.share(left, func(left expr) expr {
		return b.share(right, func(right expr) expr {
			return b.or(b.isTrue(b.compare(comparisons["="], left, right)), b.and(b.isNull(left), b.isNull(right)))
		})
	})
}

func (b *binder) between(e, lo, hi expr) expr {
	return b.share(e, func(e expr) expr {
		all := b.comparable(e, lo, hi)
		return b.and(b.compare(comparisons[">="], all[0], all[1]), b.compare(comparisons["<="], all[0], all[2]))
	})
}

// in is e IN (items...). The constants among them make one set.
func (b *binder) in(e expr, items []expr) expr {
	return b.share(e, func(e expr) expr {
		all := b.comparable(append([]expr{e}, items...)...)
		var terms []expr
		var keys []key
		for _, item := range all[1:] {
			if item.constant() != nil && !item.isNull() {
				keys = append(keys, item.key())
			} else {
				terms = append(terms, b.compare(comparisons["="], all[0], item))
			}
		}
		if keys != nil || terms == nil {
			terms = append(terms, b.member(all[0], pointSet(keys...)))
		}
		return b.or(terms...)
	})
}
