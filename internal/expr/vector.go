package expr

import (
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/expr/i128"
)

// A scalar is one of the three forms in which all values are computed.
//
//   - i128.Int: integers, booleans (0 or 1), decimals (unscaled), and dates,
//     times and intervals (all in nanoseconds)
//   - float64: DOUBLE, and FLOAT, which is rounded after each step
//   - string: text and blobs, which may point into an Arrow buffer
type scalar interface{ i128.Int | float64 | string }

func boolean(b bool) (x i128.Int) {
	if b {
		x.Lo = 1
	}
	return x
}

// A vector is the value of a node in each row of a chunk, held in whichever one
// form was cheapest to produce. Read it through [read] or [chunk.truth]. Rows
// outside valid hold rubbish, and nobody may change a vector they were given.
type vector struct {
	valid bitmap

	view     view
	bits     bitmap
	ints     []i128.Int
	floats   []float64
	texts    []string
	constant bool // the slice has one element, for every row
}

func stored[T scalar](v *vector) []T {
	if p, ok := any(&v.ints).(*[]T); ok {
		return *p
	}
	if p, ok := any(&v.floats).(*[]T); ok {
		return *p
	}
	return *any(&v.texts).(*[]T)
}

// A reader gives a vector's value in each valid row.
type reader[T scalar] struct {
	values []T
	mask   int // zero for a constant
}

func (r reader[T]) at(i int) T { return r.values[i&r.mask] }

func read[T scalar](c *chunk, v *vector) reader[T] {
	if v.constant {
		return reader[T]{stored[T](v), 0}
	}
	if stored[T](v) == nil {
		allocate[T](c, v)
		v.load(c)
	}
	return reader[T]{stored[T](v), -1}
}

// truth returns a boolean vector as bits.
func (c *chunk) truth(v *vector) bitmap {
	switch {
	case v.bits != nil:
		return v.bits
	case v.view.data != nil:
		return v.view.bits(c, 1, v.valid)
	}
	bits, values := c.zeros(), read[i128.Int](c, v)
	for i := range v.valid.ones() {
		bits.put(i, values.at(i).Lo != 0)
	}
	return bits
}

// A view locates a chunk's values in an Arrow array.
type view struct {
	data      arrow.ArrayData
	start     int   // counts from the start of the buffers, not of the array
	positions []int // each row's distance from start; nil if they are consecutive
}

func (v *view) position(row int) int {
	if v.positions != nil {
		row = v.positions[row]
	}
	return v.start + row
}

// vector returns the view's values in the given rows.
func (v view) vector(c *chunk, rows bitmap) vector {
	switch {
	case v.data.DataType().ID() == arrow.NULL:
		rows = c.zeros()
	case v.data.NullN() != 0 && len(arrays.Bytes(v.data, 0)) > 0:
		rows = v.bits(c, 0, rows)
	}
	return vector{valid: rows, view: v}
}

// bits returns the rows whose bit is set in one of the array's buffers.
func (v *view) bits(c *chunk, buffer int, rows bitmap) bitmap {
	src, dst := arrays.Bytes(v.data, buffer), c.zeros()
	if v.positions == nil {
		bitutil.CopyBitmap(src, v.start, c.n, arrow.GetBytes([]uint64(dst)), 0)
		return dst.and(dst, rows)
	}
	for i := range rows.ones() {
		dst.put(i, bitutil.BitIsSet(src, v.position(i)))
	}
	return dst
}

// buffer returns an array's values or offsets.
func buffer[T any](data arrow.ArrayData) []T {
	b := arrays.Bytes(data, 1)
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(*new(T))))
}

// load fills the slice that v was just given, from its bits or its view.
func (v *vector) load(c *chunk) {
	if v.bits != nil || v.view.data.DataType().ID() == arrow.BOOL {
		bits := c.truth(v)
		for i := range v.valid.ones() {
			v.ints[i] = boolean(bits.has(i))
		}
		return
	}
	dt := v.view.data.DataType()
	if layout := layoutOf(dt); layout != nil {
		layout.load(*v) // a pointer would move every vector to the heap
		return
	}
	switch dt.ID() {
	case arrow.FLOAT16:
		loadEach(v, v.floats, fromFloat16)
	case arrow.DECIMAL128:
		loadEach(v, v.ints, func(x i128.Int) i128.Int { return x })
	case arrow.STRING, arrow.BINARY:
		loadTexts[int32](v)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		loadTexts[int64](v)
	case arrow.FIXED_SIZE_BINARY:
		all, width := asString(arrays.Bytes(v.view.data, 1)), arrays.Width(dt)
		for i := range v.valid.ones() {
			v.texts[i] = all[v.view.position(i)*width:][:width]
		}
	}
}

func loadEach[S, T any](v *vector, dst []T, convert func(S) T) {
	src := buffer[S](v.view.data)
	for i := range v.valid.ones() {
		dst[i] = convert(src[v.view.position(i)])
	}
}

func loadTexts[O arrays.Offset](v *vector) {
	offsets, all := buffer[O](v.view.data), asString(arrays.Bytes(v.view.data, 2))
	for i := range v.valid.ones() {
		at := v.view.position(i)
		v.texts[i] = all[offsets[at]:offsets[at+1]]
	}
}

func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// fromFloat16 stands in for Arrow's conversion, which gets subnormals wrong.
func fromFloat16(h uint16) float64 {
	bits := uint32(h&0x8000)<<16 | uint32(h&0x7FFF)<<13
	if h&0x7C00 == 0x7C00 {
		bits |= 0x7F800000
	}
	return float64(math.Float32frombits(bits)) * 0x1p112 // the gap between the exponent biases
}
