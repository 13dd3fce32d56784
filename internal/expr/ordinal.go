package expr

import (
	wire "encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/expr/i128"
)

// An ordinal is a stored value as bytes that sort as filters compare. Widening a
// type changes none. It starts with one of these, and a value goes on with its key.
const (
	nullOrdinal        = "\x00"
	nullElementOrdinal = "\x01"
	valueOrdinal       = "\x02"
	endOrdinal         = "\x03"
)

// MaxOrdinal is the most bytes that an ordinal has. Those of longer strings are cut short.
const MaxOrdinal = 256

// HasOrdinals reports whether a plain type is of values that compare, or lists of them.
func HasOrdinals(dt arrow.DataType) bool { return measureOf(compared(dt)).form != noForm }

// compared returns the type of a list's elements, and any other type as it is.
func compared(dt arrow.DataType) arrow.DataType {
	if t := typeOf(dt); t.kind == listKind {
		return t.elementType()
	}
	return dt
}

// EachOrdinal yields, row by row, the ordinal of a value or of each element of a
// list. It is valid during the call.
func EachOrdinal(arr arrow.Array, yield func(row int, ordinal []byte)) {
	list, ok := arr.(array.ListLike)
	if !ok {
		eachOrdinal(arr, nullOrdinal, yield)
		return
	} else if arr.Len() == 0 {
		return
	}
	first, _ := list.ValueOffsets(0)
	_, last := list.ValueOffsets(arr.Len() - 1)
	elements := array.NewSlice(list.ListValues(), first, last)
	defer elements.Release()
	row, end := -1, first
	// reach moves to the row that an element is in, and yields the null ones on the way.
	reach := func(element int64) {
		for end <= element && row+1 < arr.Len() {
			row++
			if _, end = list.ValueOffsets(row); arr.IsNull(row) {
				yield(row, []byte(nullOrdinal))
			}
		}
	}
	eachOrdinal(elements, nullElementOrdinal, func(i int, ordinal []byte) {
		if reach(first + int64(i)); arr.IsValid(row) {
			yield(row, ordinal)
		}
	})
	reach(last)
}

func eachOrdinal(arr arrow.Array, null string, yield func(int, []byte)) {
	c, f, room := newChunk([]arrow.Array{arr}), measureOf(arr.DataType()).form, make([]byte, 0, MaxOrdinal)
	defer c.close()
	for rows := range c.split(arr.Len()) {
		v := (&column{}).eval(c, rows)
		keyAt := keysOf(c, &v, f)
		for i := range c.n {
			if v.valid.has(i) {
				yield(c.start+i, appendOrdinal(room, f, keyAt(i), MaxOrdinal))
			} else {
				yield(c.start+i, append(room, null...))
			}
		}
	}
}

func keysOf(c *chunk, v *vector, f form) func(row int) key {
	switch f {
	case intForm:
		return keyed(read[i128.Int](c, v), intKey)
	case floatForm:
		return keyed(read[float64](c, v), floatKey)
	}
	return keyed(read[string](c, v), textKey)
}

func keyed[T scalar](values reader[T], keyOf func(T) key) func(int) key {
	return func(row int) key { return keyOf(values.at(row)) }
}

// appendOrdinal encodes any key, so also the ends of a span, in at most so many bytes.
// A number is a byte that gives its sign and length, and then its bytes from the highest.
func appendOrdinal(dst []byte, f form, k key, most int) []byte {
	switch {
	case k == topKey:
		return append(dst, endOrdinal...)
	case f == textForm:
		return append(append(dst, valueOrdinal...), k.s[:min(len(k.s), most-1)]...)
	}
	var all [16]byte
	wire.BigEndian.PutUint64(all[:], uint64(k.n.Hi))
	wire.BigEndian.PutUint64(all[8:], k.n.Lo)
	sign := uint64(k.n.Hi >> 63)
	length := bits.Len64(k.n.Lo ^ sign)
	if hi := uint64(k.n.Hi) ^ sign; hi != 0 {
		length = 64 + bits.Len64(hi)
	}
	length = (length + 7) / 8
	dst = append(append(dst, valueOrdinal...), (0x80+byte(length))^byte(sign))
	return append(append(dst, all[len(all)-length:]...), k.s...)
}

// A Span is the ordinals from one up to, but not including, another.
type Span = struct{ From, To string }

// NullSpan has the ordinal of a null value or list.
var NullSpan = Span{nullOrdinal, nullElementOrdinal}

var nullElementSpan = Span{nullElementOrdinal, valueOrdinal}

// A selection is the stored values that pass a test, as spans that ascend.
type selection struct {
	in []Span
	// doubtful values may or may not pass, or may fail to convert.
	doubtful []Span
}

// selected returns the values of a stored type that convert, if not nil, takes into a set.
func selected(dt arrow.DataType, convert conversion, s *set) (sel selection, ok bool) {
	const mostBisections = 4096
	f, spans := measureOf(dt).form, s.spans
	ordinal := func(k key) string {
		o := string(appendOrdinal(nil, f, k, MaxOrdinal+1))
		if len(o) > MaxOrdinal { // Values on both sides of it share an ordinal.
			sel.doubtful = append(sel.doubtful, Span{o[:MaxOrdinal], o[:MaxOrdinal] + "\x00"})
		}
		return o
	}
	if convert != nil {
		fails := func(x i128.Int) bool { return errorOf(convert(x)) != nil }
		if len(spans) > mostBisections || fails(i128.Int{}) {
			return sel, false
		}
		stored := typeOf(dt).limits()
		if tickOf(dt) != 0 {
			stored = bigintType.limits()
		}
		if fails(stored.lo) {
			stored.lo = limits{lo: stored.lo}.first(func(x i128.Int) bool { return !fails(x) })
			sel.doubtful = append(sel.doubtful, Span{valueOrdinal, ordinal(intKey(stored.lo))})
		}
		if fails(stored.hi) {
			beyond := limits{hi: stored.hi}.first(fails)
			sel.doubtful = append(sel.doubtful, Span{ordinal(intKey(beyond)), endOrdinal})
			stored.hi, _ = beyond.Sub(i128.From(1))
		}
		spans = make([]span, len(s.spans))
		for i, sp := range s.spans {
			spans[i] = span{intKey(stored.reaching(sp.from, convert)), intKey(stored.reaching(sp.to, convert))}
		}
	}
	for _, sp := range spans {
		sel.in = append(sel.in, Span{ordinal(sp.from), ordinal(sp.to)})
	}
	return sel, true
}

func errorOf[T any](_ T, err error) error { return err }

// complement selects the other values.
func (s selection) complement() selection {
	others, from := selection{doubtful: s.doubtful}, valueOrdinal
	for _, sp := range s.in {
		others.in, from = append(others.in, Span{from, sp.From}), sp.To
	}
	others.in = append(others.in, Span{from, endOrdinal})
	return others
}
