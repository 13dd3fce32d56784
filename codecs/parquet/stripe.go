package parquet

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
)

// A stripe is one leaf's share of some rows.
type stripe struct {
	levels
	values arrow.Array // those that are not null
}

// shred passes the stripes of arr to emit, leaf by leaf.
func (s shape) shred(arr arrow.Array, emit func(leaf *node, s stripe) error) error {
	return s.root.shred(arr, levels{def: make([]byte, arr.Len())}, emit)
}

// shred works a level at a time rather than a value at a time. It owns l, in
// which the entries defined up to n.slot stand for the values of arr, in order.
func (n *node) shred(arr arrow.Array, l levels, emit func(*node, stripe) error) error {
	valid := n.dropNulls(arr, l.def)
	defer valid.Release()
	if n.isLeaf() {
		return emit(n, stripe{l, valid})
	}
	if list, ok := valid.(array.ListLike); ok {
		var start, end int64
		if list.Len() > 0 {
			start, _ = list.ValueOffsets(0)
			_, end = list.ValueOffsets(list.Len() - 1)
		}
		elements := array.NewSlice(list.ListValues(), start, end)
		defer elements.Release()
		return n.children[0].shred(elements, n.repeat(list, l, elements.Len()), emit)
	}
	for i, child := range n.children {
		if err := child.shred(valid.(*array.Struct).Field(i), l.clone(), emit); err != nil {
			return err
		}
	}
	return nil
}

// dropNulls returns the values of arr that are not null, and raises their levels.
func (n *node) dropNulls(arr arrow.Array, def []byte) arrow.Array {
	if arr.DataType().ID() == arrow.NULL {
		return array.NewNull(0)
	}
	if arr.NullN() == 0 && arr.Len() == len(def) {
		fill(def, n.def)
		arr.Retain()
		return arr
	}
	var runs []arrays.Run
	validity, offset, i := arr.NullBitmapBytes(), arr.Data().Offset(), 0
	for entry, level := range def {
		if level != n.slot {
			continue
		}
		if len(validity) == 0 || bitutil.BitIsSet(validity, offset+i) {
			def[entry] = n.def
			runs = arrays.AppendRun(runs, arrays.Run{Start: int32(i), Len: 1})
		}
		i++
	}
	if arr.NullN() == 0 {
		arr.Retain()
		return arr
	}
	return arrays.Gather(n.dt, []arrow.ArrayData{arr.Data()}, runs)
}

// repeat returns l with the entry of each list replaced by one for each element.
func (n *node) repeat(list array.ListLike, l levels, elements int) levels {
	room := len(l.def) + elements
	out, row := levels{make([]byte, 0, room), make([]byte, 0, room)}, 0
	for entry, level := range l.def {
		length := 0
		if level == n.def {
			start, end := list.ValueOffsets(row)
			length = int(end - start)
			row++
		}
		if out.rep = append(out.rep, l.repeats(entry)); length == 0 {
			out.def = append(out.def, level)
		} else {
			out.def = appendFilled(out.def, n.def+1, length)
			out.rep = appendFilled(out.rep, n.rep+1, length-1)
		}
	}
	return out
}

// assemble undoes shred, given the stripes of all the column's leaves. It takes
// over the references to the values of those at or below n.
func (n *node) assemble(stripes []stripe) arrow.Array {
	first := stripes[n.leaf]
	length, runs := n.slots(first)
	valid := first.values
	if !n.isLeaf() {
		bufs := []*memory.Buffer{nil}
		switch n.dt.ID() {
		case arrow.LIST, arrow.MAP:
			bufs = append(bufs, listOffsets[int32](n, first.levels, length))
		case arrow.LARGE_LIST:
			bufs = append(bufs, listOffsets[int64](n, first.levels, length))
		}
		children := make([]arrow.Array, len(n.children))
		for i, child := range n.children {
			children[i] = child.assemble(stripes)
		}
		valid = arrays.Make(n.dt, length, 0, bufs, children...)
	}
	if runs == nil {
		return valid
	}
	defer valid.Release()
	return arrays.Gather(n.dt, []arrow.ArrayData{valid.Data()}, runs)
}

// slots returns how many of n's values are not null and, if any are, the runs
// that put the nulls back among them.
func (n *node) slots(s stripe) (valid int, runs []arrays.Run) {
	if s.values.Len() == len(s.def) { // Nothing is null or empty, at any level.
		if s.rep == nil {
			return len(s.def), nil
		}
		for level := range n.rep + 1 {
			valid += count(s.rep, level)
		}
		return valid, nil
	}
	nulls := false
	for entry, level := range s.def {
		switch {
		case level < n.slot || s.repeats(entry) > n.rep:
		case level < n.def:
			runs, nulls = arrays.AppendRun(runs, arrays.Run{Source: arrays.Null, Len: 1}), true
		default:
			runs = arrays.AppendRun(runs, arrays.Run{Start: int32(valid), Len: 1})
			valid++
		}
	}
	if !nulls {
		return valid, nil
	}
	return valid, runs
}

// listOffsets returns the offsets of the lists of n that are not null.
func listOffsets[O arrays.Offset](n *node, l levels, lists int) *memory.Buffer {
	buf, offsets := newOffsets[O](lists)
	list, elements := 0, O(0)
	for entry, rep := range l.rep {
		def := l.def[entry]
		if rep <= n.rep && def >= n.def {
			offsets[list] = elements
			list++
		}
		if rep <= n.rep+1 && def > n.def {
			elements++
		}
	}
	offsets[lists] = elements
	return buf
}
