package expr

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
)

// maxBoundBytes is how much of a string its bounds keep.
const maxBoundBytes = 64

// Bounds summarise some values of one column. They never change once made.
type Bounds struct {
	measure
	hasNull, hasValue, hasNaN bool

	// If hasRange, every value other than NaN lies from least to greatest.
	hasRange        bool
	least, greatest key

	fields []*Bounds // of a struct; a field counts as null where the struct is
}

// A measure says what the keys of bounds mean. Widening an integer or a float
// leaves it alone. After any other change of type, old bounds prove nothing.
type measure struct {
	form  form
	scale uint8 // a stored 1 is 10^-scale units or seconds, or else one day
}

const dayScale = 255

func measureOf(dt arrow.DataType) measure {
	t := typeOf(dt)
	m := measure{t.form(), uint8(t.scale)}
	switch tick := tickOf(dt); {
	case t.kind == nullKind:
		m.form = noForm
	case tick == day:
		m.scale = dayScale
	case tick != 0:
		for ; tick < 1e9; tick *= 10 {
			m.scale++
		}
	}
	return m
}

// HasBounds reports whether bounds on a plain type can say more than whether
// there are nulls.
func HasBounds(dt arrow.DataType) bool {
	if t, ok := dt.(*arrow.StructType); ok {
		return slices.ContainsFunc(t.Fields(), func(f arrow.Field) bool { return HasBounds(f.Type) })
	}
	return measureOf(dt).form != noForm
}

// BoundsOf summarises an array of any plain type, and keeps no reference to it.
func BoundsOf(arr arrow.Array) *Bounds {
	b, c := emptyBounds(arr.DataType()), newChunk([]arrow.Array{arr})
	defer c.close()
	for rows := range c.split(arr.Len()) {
		b.add(c, rows, (&column{}).eval(c, rows))
	}
	return b
}

func emptyBounds(dt arrow.DataType) *Bounds {
	b := &Bounds{measure: measureOf(dt)}
	if t, ok := dt.(*arrow.StructType); ok {
		for _, f := range t.Fields() {
			b.fields = append(b.fields, emptyBounds(f.Type))
		}
	}
	return b
}

func (b *Bounds) add(c *chunk, rows bitmap, v vector) {
	defer c.release(c.mark())
	b.hasNull = b.hasNull || !slices.Equal(rows, v.valid)
	for i, f := range b.fields {
		f.add(c, rows, v.field(c, i))
	}
	if v.valid.empty() {
		return
	}
	b.hasValue = true
	switch layout := layoutOf(v.view.data.DataType()); {
	case b.form == noForm:
	case layout != nil:
		least, greatest, nan := layout.extremes(&v)
		b.hasNaN = b.hasNaN || nan
		if !greatest.less(least) {
			b.include(least, greatest)
		}
	case b.form == textForm:
		b.addTexts(v.valid, read[string](c, &v))
	case b.form == floatForm:
		addEach(b, v.valid, read[float64](c, &v), floatKey)
	default:
		addEach(b, v.valid, read[i128.Int](c, &v), intKey)
	}
}

func addEach[T scalar](b *Bounds, rows bitmap, values reader[T], keyOf func(T) key) {
	for i := range rows.ones() {
		if k := keyOf(values.at(i)); b.form == floatForm && k == nanKey {
			b.hasNaN = true
		} else {
			b.include(k, k)
		}
	}
}

func (b *Bounds) addTexts(rows bitmap, values reader[string]) {
	var least, greatest string
	first := true
	for i := range rows.ones() {
		switch s := values.at(i); {
		case first:
			least, greatest, first = s, s, false
		case s > greatest:
			greatest = s
		case s < least:
			least = s
		}
	}
	above := afterPrefix(greatest[:min(len(greatest), maxBoundBytes)])
	if len(greatest) <= maxBoundBytes {
		above = textKey(strings.Clone(greatest))
	}
	b.include(textKey(strings.Clone(least[:min(len(least), maxBoundBytes)])), above)
}

func (b *Bounds) include(least, greatest key) {
	if !b.hasRange || least.less(b.least) {
		b.least = least
	}
	if !b.hasRange || b.greatest.less(greatest) {
		b.greatest = greatest
	}
	b.hasRange = true
}

// Union returns bounds on the values of both. It returns nil, for unknown, if
// either is nil or they are of unrelated types.
func (b *Bounds) Union(o *Bounds) *Bounds {
	if b == nil || o == nil || b.measure != o.measure || len(b.fields) != len(o.fields) {
		return nil
	}
	u := *b
	u.hasNull, u.hasValue, u.hasNaN = b.hasNull || o.hasNull, b.hasValue || o.hasValue, b.hasNaN || o.hasNaN
	if o.hasRange {
		u.include(o.least, o.greatest)
	}
	u.fields = slices.Clone(b.fields)
	for i, f := range u.fields {
		if u.fields[i] = f.Union(o.fields[i]); u.fields[i] == nil {
			return nil
		}
	}
	return &u
}
