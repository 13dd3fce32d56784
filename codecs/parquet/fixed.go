package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

// valueBytes returns values [start, end) of a fixed-width array.
func valueBytes(d arrow.ArrayData, start, end int) []byte {
	width := arrays.Width(d.DataType())
	return arrays.Bytes(d, 1)[(d.Offset()+start)*width : (d.Offset()+end)*width]
}

// trim trades a reference to buf for one to its first n bytes, which leaves out
// dirty memory that was set aside and not needed.
func trim(buf *memory.Buffer, n int) *memory.Buffer {
	if n == buf.Len() {
		return buf
	}
	defer buf.Release()
	return memory.SliceBuffer(buf, 0, n)
}

// verbatim keeps fixed-width values as Arrow lays them out.
type verbatim struct{}

func (verbatim) encode(page []byte, d arrow.ArrayData, start, end int) ([]byte, parquet.Encoding) {
	return append(page, valueBytes(d, start, end)...), parquet.Encodings.Plain
}

func (verbatim) decoder(dt arrow.DataType, n, _ int) decoder { return newFixedDecoder(dt, n) }

type fixedDecoder struct {
	dt    arrow.DataType
	width int
	buf   *memory.Buffer
}

func newFixedDecoder(dt arrow.DataType, n int) fixedDecoder {
	return fixedDecoder{dt, arrays.Width(dt), buffers.Dirty(n * arrays.Width(dt))}
}

func (f fixedDecoder) room(at, n int) []byte { return f.buf.Bytes()[at*f.width:][:n*f.width] }

func (f fixedDecoder) add(page []byte, _ parquet.Encoding, at, n int) {
	copy(f.room(at, n), page[:n*f.width])
}

func (f fixedDecoder) finish(n int) arrow.Array {
	return arrays.Make(f.dt, n, 0, []*memory.Buffer{nil, trim(f.buf, n*f.width)})
}

type floats[T float32 | float64] struct{ verbatim }

// bounds gives none where there is a NaN, since readers disagree on its order.
func (floats[T]) bounds(d arrow.ArrayData, start, end int) (low, high []byte) {
	values := arrow.GetData[T](valueBytes(d, start, end))
	lo, hi := values[0], values[0]
	for _, v := range values {
		switch {
		case v >= lo && v <= hi:
		case v < lo:
			lo = v
		case v > hi:
			hi = v
		default:
			return nil, nil
		}
	}
	// A bound of either zero must admit both: low becomes -0, and high +0.
	if lo == 0 {
		lo = T(math.Copysign(0, -1))
	}
	if hi == 0 {
		hi = 0
	}
	return arrow.GetBytes([]T{lo}), arrow.GetBytes([]T{hi})
}

func (floats[T]) compare(a, b []byte) int {
	return cmp.Compare(arrow.GetData[T](a)[0], arrow.GetData[T](b)[0])
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// physicalWidth returns the bytes in the Parquet integer that holds a T.
func physicalWidth[T integer]() int { return max(4, int(unsafe.Sizeof(T(0)))) }

// integers packs the differences between values, unless that saves too little
// to pay for unpacking them.
type integers[T integer] struct{}

func (integers[T]) encode(page []byte, d arrow.ArrayData, start, end int) ([]byte, parquet.Encoding) {
	plain := valueBytes(d, start, end)
	packed, ok := appendDeltas(page, arrow.GetData[T](plain))
	widened := len(plain) < (end-start)*physicalWidth[T]()
	if widened || ok && len(packed)-len(page) <= len(plain)*3/4 {
		return packed, parquet.Encodings.DeltaBinaryPacked
	}
	return verbatim{}.encode(page, d, start, end)
}

func (integers[T]) bounds(d arrow.ArrayData, start, end int) (low, high []byte) {
	values := arrow.GetData[T](valueBytes(d, start, end))
	lo, hi := values[0], values[0]
	for _, v := range values {
		lo, hi = min(lo, v), max(hi, v)
	}
	spell := func(v T) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(v))[:physicalWidth[T]()] }
	return spell(lo), spell(hi)
}

func (integers[T]) compare(a, b []byte) int {
	return cmp.Compare(arrow.GetData[T](a)[0], arrow.GetData[T](b)[0])
}

func (integers[T]) decoder(dt arrow.DataType, n, _ int) decoder {
	return integerDecoder[T]{newFixedDecoder(dt, n)}
}

type integerDecoder[T integer] struct{ fixedDecoder }

func (f integerDecoder[T]) add(page []byte, encoding parquet.Encoding, at, n int) {
	if encoding == parquet.Encodings.Plain {
		f.fixedDecoder.add(page, encoding, at, n)
	} else {
		readDeltas(arrow.GetData[T](f.room(at, n)), page)
	}
}

// decimals keeps wide decimals, which Parquet wants big-endian.
type decimals struct{}

func reverseEach(b []byte, width int) {
	for value := range slices.Chunk(b, width) {
		slices.Reverse(value)
	}
}

func (decimals) encode(page []byte, d arrow.ArrayData, start, end int) ([]byte, parquet.Encoding) {
	out, encoding := verbatim{}.encode(page, d, start, end)
	reverseEach(out[len(page):], arrays.Width(d.DataType()))
	return out, encoding
}

func (c decimals) bounds(d arrow.ArrayData, start, end int) (low, high []byte) {
	page, _ := c.encode(nil, d, start, end)
	values := slices.Collect(slices.Chunk(page, arrays.Width(d.DataType())))
	return bytes.Clone(slices.MinFunc(values, c.compare)), bytes.Clone(slices.MaxFunc(values, c.compare))
}

func (decimals) compare(a, b []byte) int {
	return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
}

func (decimals) decoder(dt arrow.DataType, n, _ int) decoder {
	return decimalDecoder{newFixedDecoder(dt, n)}
}

type decimalDecoder struct{ fixedDecoder }

func (f decimalDecoder) finish(n int) arrow.Array {
	reverseEach(f.room(0, n), f.width)
	return f.fixedDecoder.finish(n)
}

type booleans struct{}

func (booleans) encode(page []byte, d arrow.ArrayData, start, end int) ([]byte, parquet.Encoding) {
	out, encoding := blanks{}.encode(page, d, start, end)
	bitutil.CopyBitmap(arrays.Bytes(d, 1), d.Offset()+start, end-start, out[len(page):], 0)
	return out, encoding
}

func (booleans) bounds(d arrow.ArrayData, start, end int) (low, high []byte) {
	set := bitutil.CountSetBits(arrays.Bytes(d, 1), d.Offset()+start, end-start)
	return []byte{byte(set / (end - start))}, []byte{byte(min(set, 1))}
}

func (booleans) compare(a, b []byte) int { return bytes.Compare(a, b) }

func (booleans) decoder(_ arrow.DataType, n, _ int) decoder {
	return booleanDecoder{buffers.Zeroed((n + 7) / 8)}
}

type booleanDecoder struct{ bits *memory.Buffer }

func (b booleanDecoder) add(page []byte, _ parquet.Encoding, at, n int) {
	bitutil.CopyBitmap(page, 0, n, b.bits.Bytes(), at)
}

func (b booleanDecoder) finish(n int) arrow.Array {
	return arrays.Make(arrow.FixedWidthTypes.Boolean, n, 0, []*memory.Buffer{nil, b.bits})
}

// blanks keeps the types that carry no bytes. A struct without fields becomes a
// false; type null has no values at all.
type blanks struct{}

func (blanks) encode(page []byte, _ arrow.ArrayData, start, end int) ([]byte, parquet.Encoding) {
	return append(page, make([]byte, (end-start+7)/8)...), parquet.Encodings.Plain
}

func (blanks) decoder(dt arrow.DataType, _, _ int) decoder { return blankDecoder{dt} }

type blankDecoder struct{ dt arrow.DataType }

func (blankDecoder) add([]byte, parquet.Encoding, int, int) {}

func (b blankDecoder) finish(n int) arrow.Array {
	if b.dt.ID() == arrow.NULL {
		return array.NewNull(n)
	}
	return arrays.Make(b.dt, n, 0, []*memory.Buffer{nil})
}
