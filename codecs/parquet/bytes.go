package parquet

import (
	"bytes"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

// byteArrays keeps strings and binaries as all their lengths and then all their
// bytes, so that a page moves to or from Arrow in one copy.
type byteArrays[O int32 | int64] struct{}

func (byteArrays[O]) encode(page []byte, d arrow.ArrayData, start, end int) ([]byte, parquet.Encoding) {
	offsets := arrays.Offsets[O](d)[start : end+1]
	lengths := make([]int32, end-start)
	for i := range lengths {
		lengths[i] = int32(offsets[i+1] - offsets[i])
	}
	page, _ = appendDeltas(page, lengths)
	return append(page, arrays.Bytes(d, 2)[offsets[0]:offsets[end-start]]...), parquet.Encodings.DeltaLengthByteArray
}

// boundBytes keeps long values from swelling the page index and the footer.
const boundBytes = 24

func (byteArrays[O]) bounds(d arrow.ArrayData, start, end int) (low, high []byte) {
	offsets, data := arrays.Offsets[O](d), arrays.Bytes(d, 2)
	low = data[offsets[start]:offsets[start+1]]
	high = low
	for i := start + 1; i < end; i++ {
		if v := data[offsets[i]:offsets[i+1]]; bytes.Compare(v, low) < 0 {
			low = v
		} else if bytes.Compare(v, high) > 0 {
			high = v
		}
	}
	if len(high) <= boundBytes {
		return prefix(low), prefix(high)
	}
	return prefix(low), successor(prefix(high))
}

func (byteArrays[O]) compare(a, b []byte) int { return bytes.Compare(a, b) }

// prefix returns a copy of b cut to at most boundBytes, between characters.
func prefix(b []byte) []byte {
	n := min(len(b), boundBytes)
	for n > 0 && n < len(b) && !utf8.RuneStart(b[n]) {
		n--
	}
	return append([]byte{}, b[:n]...)
}

// successor changes b into a string above all that start with b, or returns nil
// if it finds none. Valid UTF-8 stays valid.
func successor(b []byte) []byte {
	for len(b) > 0 {
		last, size := utf8.DecodeLastRune(b)
		if b = b[:len(b)-size]; last != utf8.RuneError && utf8.ValidRune(last+1) {
			return utf8.AppendRune(b, last+1)
		}
	}
	return nil
}

func (byteArrays[O]) decoder(dt arrow.DataType, n, size int) decoder {
	buf, offsets := newOffsets[O](n)
	return bytesDecoder[O]{dt, offsets, buf, buffers.Dirty(size)}
}

// newOffsets returns room for the offsets of n values, with the first one set.
func newOffsets[O arrays.Offset](n int) (*memory.Buffer, []O) {
	buf := buffers.Dirty((n + 1) * int(unsafe.Sizeof(O(0))))
	offsets := arrow.GetData[O](buf.Bytes())
	offsets[0] = 0
	return buf, offsets
}

type bytesDecoder[O int32 | int64] struct {
	dt              arrow.DataType
	offsets         []O
	offsetBuf, data *memory.Buffer
}

func (b bytesDecoder[O]) add(page []byte, _ parquet.Encoding, at, n int) {
	ends := b.offsets[at+1:][:n]
	content := readDeltas(ends, page)
	first := b.offsets[at]
	end := first
	for i, length := range ends {
		end += O(int32(length))
		ends[i] = end
	}
	copy(b.data.Bytes()[first:end], content[:end-first])
}

func (b bytesDecoder[O]) finish(n int) arrow.Array {
	offsets := trim(b.offsetBuf, len(arrow.GetBytes(b.offsets[:n+1])))
	return arrays.Make(b.dt, n, 0, []*memory.Buffer{nil, offsets, trim(b.data, int(b.offsets[n]))})
}
