package distance

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
)

// sums are what a kernel adds up over one row.
type sums struct {
	main    float64 // squared differences, products or differing bits
	squares float64 // of the row's own elements; only beside products
}

// accumulate fills dst for as many rows. Vector instructions take each row's
// first elements, and plain Go the few that are left.
func (s Space) accumulate(dst []sums, v *vector, rows []byte) {
	done := s.accumulateVector(dst, v, rows)
	if done == 0 {
		clear(dst)
	}
	if done == s.Dim {
		return
	}
	size, l2 := s.RowSize(), s.Metric == L2
	for i := range dst {
		row := rows[i*size : (i+1)*size][done*s.Element.Size():]
		switch {
		case s.Metric == Hamming:
			dst[i].main += float64(differingBits(v.bits[done:], row))
		case s.Element == Float32:
			add(&dst[i], l2, v.narrow[done:], arrow.GetData[float32](row))
		case s.Element == Float64:
			add(&dst[i], l2, v.wide[done:], arrow.GetData[float64](row))
		case s.Element == Int8:
			add(&dst[i], l2, v.narrow[done:], arrow.GetData[int8](row))
		case s.Element == Uint8:
			add(&dst[i], l2, v.narrow[done:], row)
		default:
			var buffer [64]float32
			for query := v.narrow[done:]; len(query) > 0; {
				part := buffer[:min(len(buffer), len(query))]
				Float16.Widen(part, row)
				add(&dst[i], l2, query[:len(part)], part)
				query, row = query[len(part):], row[2*len(part):]
			}
		}
	}
}

func add[Q float32 | float64, T float32 | float64 | int8 | uint8](dst *sums, l2 bool, query []Q, row []T) {
	var main, squares Q
	row = row[:len(query)]
	if l2 {
		for i, q := range query {
			d := q - Q(row[i])
			main += d * d
		}
	} else {
		for i, q := range query {
			x := Q(row[i])
			main += q * x
			squares += x * x
		}
	}
	dst.main += float64(main)
	dst.squares += float64(squares)
}

func differingBits(a, b []byte) (n int) {
	for ; len(a) >= 8; a, b = a[8:], b[8:] {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(a) ^ binary.LittleEndian.Uint64(b))
	}
	for i := range a {
		n += bits.OnesCount8(a[i] ^ b[i])
	}
	return n
}

// Widen converts the first len(dst) elements of src to float32.
func (e Element) Widen(dst []float32, src []byte) {
	src = src[:len(dst)*e.Size()]
	switch e {
	case Float16:
		for i, h := range arrow.GetData[uint16](src) {
			dst[i] = fromHalf(h)
		}
	case Float32:
		copy(dst, arrow.GetData[float32](src))
	case Float64:
		convert(dst, arrow.GetData[float64](src))
	case Int8:
		convert(dst, arrow.GetData[int8](src))
	case Uint8:
		convert(dst, src)
	}
}

func convert[T float64 | int8 | uint8](dst []float32, src []T) {
	for i, x := range src {
		dst[i] = float32(x)
	}
}

func fromHalf(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 {
		return math.Float32frombits(sign | 0x7f800000 | rest)
	}
	// Multiplying moves the exponent's bias, and is right for subnormals too.
	return math.Float32frombits(sign|rest) * 0x1p112
}
