package cast

import (
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

// convert changes d from one plain type to a compatible one.
func convert(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	if arrow.TypeEqual(d.DataType(), to) {
		return relabel(d, to), nil
	}
	if d.DataType().ID() == arrow.NULL {
		return arrays.Nulls(to, d.Len()), nil
	}
	at = at.valid(d)
	if d.DataType().ID() == arrow.INTERVAL_MONTH_DAY_NANO {
		return convertIntervals(d, to, at)
	}
	switch familyOf(to) {
	case numbers:
		return convertNumbers(d, to, at)
	case decimals:
		return convertDecimals(d, to.(arrow.DecimalType), at)
	case texts, binaries:
		return convertBytes(d, to, at)
	case lists:
		if fixedLen(to) != varying {
			return convertToVectors(d, to, at)
		}
		return convertChildren(d, to, []int{0}, at)
	case maps:
		return convertMap(d, to, at)
	case structs:
		return convertChildren(d, to, matchFields(d.DataType().(*arrow.StructType), to.(*arrow.StructType)), at)
	}
	return convertTicks(d, to, at)
}

// within turns the place of a nested array's values into that of its children's.
func (p place) within(d arrow.ArrayData) place {
	start := starts(d)
	return func(i int) int {
		return p(sort.Search(d.Len(), func(row int) bool { return start(row+1) > start(0)+i }))
	}
}

// convertChildren converts a list or struct whose child sources[c] is to become
// child c.
func convertChildren(d arrow.ArrayData, to arrow.DataType, sources []int, at place) (arrow.Array, error) {
	return rebuild(d, to, func(c int, f arrow.Field) (arrow.Array, error) {
		if sources[c] == missing {
			return arrays.Nulls(f.Type, d.Len()), nil
		}
		return convertChild(d, sources[c], f, at)
	})
}

func convertChild(d arrow.ArrayData, c int, to arrow.Field, at place) (arrow.Array, error) {
	part := child(d, c)
	defer part.Release()
	at = at.within(d)
	if !to.Nullable && part.NullN() != 0 {
		for i := range part.Len() {
			if isNull(part, i) && at(i) != hidden {
				return nil, at.refuse(i, "%q holds a null but is not nullable", to.Name)
			}
		}
	}
	return convert(part, to.Type, at)
}

// convertMap pairs keys and items by position, since producers name them freely.
func convertMap(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	return rebuild(d, to, func(_ int, f arrow.Field) (arrow.Array, error) {
		entries := child(d, 0)
		defer entries.Release()
		return convertChildren(entries, f.Type, []int{0, 1}, at.within(d))
	})
}

// fitting returns the runs of d's bytes or elements, counted from the first, that
// make up rows of the fixed-size type to. A hidden row of another length becomes
// a Null run, one row long.
func fitting(d arrow.ArrayData, to arrow.DataType, at place) (runs []arrays.Run, gaps bool, err error) {
	start, want := starts(d), fixedLen(to)
	first := start(0)
	if total := max(start(d.Len())-first, d.Len()*want); total > largest(arrow.PrimitiveTypes.Int32) {
		return nil, false, overflow(total, "bytes or elements", to)
	}
	for i := range d.Len() {
		n := start(i+1) - start(i)
		switch {
		case n == want:
			runs = arrays.AppendRun(runs, arrays.Run{Start: int32(start(i) - first), Len: int32(n)})
		case at(i) != hidden:
			return nil, false, at.refuse(i, "%s", wrongLength(to, n))
		default:
			runs, gaps = append(runs, arrays.Run{Source: arrays.Null, Len: int32(want)}), true
		}
	}
	return runs, gaps, nil
}

func convertToVectors(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	runs, gaps, err := fitting(d, to, at)
	if err != nil {
		return nil, err
	}
	elements, err := convertChild(d, 0, elemField(to), at)
	if err != nil {
		return nil, err
	}
	if !gaps {
		return like(d, to, nil, elements), nil
	}
	defer elements.Release()
	// Filling the gaps with a null row's zeros keeps a bitmap off the elements.
	filler := arrays.Nulls(to, 1)
	defer filler.Release()
	for i, r := range runs {
		if r.Source == arrays.Null {
			runs[i].Source = 1
		}
	}
	sources := []arrow.ArrayData{elements.Data(), filler.Data().Children()[0]}
	return like(d, to, nil, arrays.Gather(elements.DataType(), sources, runs)), nil
}

func convertBytes(d arrow.ArrayData, to arrow.DataType, at place) (arrow.Array, error) {
	start := starts(d)
	first, end := start(0), start(d.Len())
	if fixedLen(to) == varying {
		offsets, err := rebased(d, to)
		if err != nil {
			return nil, err
		}
		return like(d, to, append(offsets, share(d.Buffers()[len(d.Buffers())-1], first, end))), nil
	}
	runs, _, err := fitting(d, to, at)
	if err != nil {
		return nil, err
	}
	out := buffers.Zeroed(d.Len() * fixedLen(to))
	dst := out.Bytes()
	for _, r := range runs {
		if r.Source != arrays.Null {
			copy(dst, content(d)[first+int(r.Start):][:r.Len])
		}
		dst = dst[r.Len:]
	}
	return like(d, to, []*memory.Buffer{out}), nil
}

// show renders value i of d for a message.
func show(d arrow.ArrayData, i int) string {
	arr := array.MakeFromData(d)
	defer arr.Release()
	return arr.ValueStr(i)
}
