package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
)

// A listLiteral is taken apart by the binder. As a node it only shows that it
// is not NULL.
type listLiteral struct{ items []expr }

func (*listLiteral) eval(_ *chunk, rows bitmap) vector { return vector{valid: rows} }

// items returns nil unless e is a list literal.
func (e expr) items() []expr {
	if l, ok := e.node.(*listLiteral); ok {
		return l.items
	}
	return nil
}

func (t sqlType) elementType() arrow.DataType { return t.arrow.(arrow.ListLikeType).Elem() }

// lists finds the elements of the lists in a view.
type lists struct {
	view
	offsets      []int32
	largeOffsets []int64
	size         int // used if there are no offsets
}

func listsOf(v view) lists {
	switch t := v.data.DataType().(type) {
	case *arrow.FixedSizeListType:
		return lists{view: v, size: int(t.Len())}
	case *arrow.LargeListType:
		return lists{view: v, largeOffsets: buffer[int64](v.data)}
	}
	return lists{view: v, offsets: buffer[int32](v.data)}
}

func (l *lists) at(row int) (first, length int) {
	switch i := l.position(row); {
	case l.offsets != nil:
		return int(l.offsets[i]), int(l.offsets[i+1] - l.offsets[i])
	case l.largeOffsets != nil:
		return int(l.largeOffsets[i]), int(l.largeOffsets[i+1] - l.largeOffsets[i])
	default:
		return i * l.size, l.size
	}
}

// pick returns one element of each list, counting from 1, or from the end if
// the index is negative. Rows that have no such element are removed from rows.
func (l *lists) pick(c *chunk, rows bitmap, indexes reader[i128.Int]) vector {
	positions := c.positions.take(c.n, chunkRows)
	for row := range rows.ones() {
		first, length := l.at(row)
		i := int(indexes.at(row).Int64())
		if i < 0 {
			i += length + 1
		}
		if i < 1 || i > length {
			rows.unset(row)
		}
		positions[row] = first + i - 1
	}
	elements := l.data.Children()[0]
	return view{elements, elements.Offset(), positions}.vector(c, rows)
}

type listLength struct{ list node }

func (n *listLength) eval(c *chunk, rows bitmap) vector {
	list := n.list.eval(c, rows)
	out, lists := vector{valid: list.valid}, listsOf(list.view)
	lengths := allocate[i128.Int](c, &out)
	for row := range out.valid.ones() {
		_, length := lists.at(row)
		lengths[row] = i128.From(length)
	}
	return out
}

type listElement struct{ list, index node }

func (n *listElement) eval(c *chunk, rows bitmap) vector {
	list, index := n.list.eval(c, rows), n.index.eval(c, rows)
	lists := listsOf(list.view)
	return lists.pick(c, c.bitmap().and(list.valid, index.valid), read[i128.Int](c, &index))
}

// An exists is the OR of a test over a list's elements, and FALSE for a NULL
// list. It tests the first element of every row, then the second, and so on,
// which keeps elements in line with the other values that the test uses.
type exists struct {
	list, test node
	element    *variable
}

func (n *exists) eval(c *chunk, rows bitmap) vector {
	vote, list := newVote(c, rows, true), n.list.eval(c, rows)
	lists, left := listsOf(list.view), c.clone(list.valid)
	index := reader[i128.Int]{values: c.ints.take(1, chunkRows)}
	for i := 1; !left.empty(); i++ {
		frame := c.mark()
		index.values[0] = i128.From(i)
		element := lists.pick(c, left, index)
		vote.count(c, left, c.evalWith(binding{n.element, element}, n.test, left))
		left.and(left, vote.open)
		c.release(frame)
	}
	return vote.result(c, rows)
}

func (b *binder) exists(list expr, test func(element expr) expr) expr {
	switch items := list.items(); {
	case items != nil || list.kind == nullKind:
		terms := make([]expr, len(items))
		for i, item := range items {
			terms[i] = test(item)
		}
		return b.or(terms...)
	case list.kind != listKind:
		return b.fail("expected a list, found %s", list.sqlType)
	}
	element := new(variable)
	body := test(b.fromArrow(element, list.elementType()))
	return expr{node: &exists{list.node, body.node, element}, sqlType: booleanType}
}

func (b *binder) subscript(e, index expr) expr {
	switch {
	case e.kind == structKind && index.kind == textKind && index.literal:
		return b.field(e, index.constant().text[0])
	case e.kind != listKind || e.items() != nil:
		return b.fail("a subscript is supported on a list column, or with a quoted name on a struct")
	case index.kind != nullKind && (index.kind != integerKind || !bigintType.limits().covers(index.limits())):
		return b.fail("a list index must be a BIGINT or narrower, not %s", index.sqlType)
	}
	return b.fromArrow(&listElement{e.node, index.node}, e.elementType())
}

// compareAny is e op ANY(list).
func (b *binder) compareAny(op comparison, e, list expr) expr {
	if items := list.items(); len(items) > 0 && op == comparisons["="] {
		return b.in(e, items)
	}
	return b.share(e, func(e expr) expr {
		return b.exists(list, func(element expr) expr { return b.compare(op, e, element) })
	})
}

// listContains differs from = ANY in that a NULL element does not make it NULL,
// and a NULL list does.
func (b *binder) listContains(list, e expr) expr {
	items := slices.DeleteFunc(slices.Clone(list.items()), expr.isNull)
	if len(items) > 0 && !slices.ContainsFunc(items, func(item expr) bool { return item.constant() == nil }) {
		return b.in(e, items)
	}
	return b.unlessNull(list, func(list expr) expr {
		return b.share(e, func(e expr) expr {
			return b.exists(list, func(element expr) expr {
				return b.unlessNull(e, func(e expr) expr { return b.isTrue(b.compare(comparisons["="], e, element)) })
			})
		})
	})
}

func (b *binder) hasAny(left, right expr) expr {
	if left.items() != nil {
		left, right = right, left // so that the literal becomes one set
	}
	return b.anyElement(left, right, func(found expr) expr { return found })
}

func (b *binder) hasAll(whole, part expr) expr { return b.not(b.anyElement(part, whole, b.not)) }

// anyElement looks up each element of list in other, and reports whether any
// answer passes the test. It skips NULL elements, and is NULL if either list is.
func (b *binder) anyElement(list, other expr, test func(found expr) expr) expr {
	switch {
	case list.items() != nil && other.items() != nil:
		return b.fail("comparing two list literals is not supported")
	case other.kind != listKind && other.kind != nullKind:
		return b.fail("expected a list, found %s", other.sqlType)
	}
	return b.unlessNull(list, func(list expr) expr {
		return b.unlessNull(other, func(other expr) expr {
			return b.isTrue(b.exists(list, func(element expr) expr {
				return b.unlessNull(element, func(element expr) expr { return test(b.listContains(other, element)) })
			}))
		})
	})
}
