package quant

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/distance/isa"
)

// ToBytes sets dst to src×scale, rounded, which must lie within ±127. It returns dst's sum.
func ToBytes(dst []int8, src []float32, scale float32) (sum int32) {
	n := length(src)
	dst = dst[:n]
	switch isa.Current {
	case isa.AVX512:
		return toBytesAVX512(&dst[0], &src[0], scale, n)
	case isa.AVX2:
		return toBytesAVX2(&dst[0], &src[0], scale, n)
	}
	for i, x := range src {
		dst[i] = int8(math.RoundToEven(float64(x * scale)))
		sum += int32(dst[i])
	}
	return sum
}

// Prefetch starts loading all of data into the CPU's cache, and returns at once.
func Prefetch(data []byte) {
	if isa.Current >= isa.AVX2 && len(data) > 0 {
		prefetchAVX2(&data[0], len(data)+63)
	}
}

// checkPicks panics unless the first size bytes of each picked row lie in rows.
func checkPicks(rows []byte, stride, size int, picks []uint32) {
	last := uint32(0)
	for _, pick := range picks {
		last = max(last, pick)
	}
	_ = rows[int(last)*stride:][size-1]
}

// DotBytes sets dst[i] to the dot product of query and the signed bytes that
// start at rows[picks[i]×stride].
func DotBytes(dst []int32, query []int8, rows []byte, stride int, picks []uint32) {
	if len(picks) == 0 {
		return
	}
	dim, dst := length(query), dst[:len(picks)]
	checkPicks(rows, stride, dim, picks)
	switch isa.Current {
	case isa.AVX512:
		dotBytesAVX512(&dst[0], &query[0], &rows[0], &picks[0], len(picks), dim, stride)
	case isa.AVX2:
		dotBytesAVX2(&dst[0], &query[0], &rows[0], &picks[0], len(picks), dim, stride)
	default:
		for i, pick := range picks {
			sum := int32(0)
			for j, x := range rows[int(pick)*stride:][:dim] {
				sum += int32(int8(x)) * int32(query[j])
			}
			dst[i] = sum
		}
	}
}

// A Panel holds vectors, its columns, at a byte a dimension, laid out to be
// compared all at once with a few others, its rows. For a row x and a column c,
// it estimates offset(c) − 2·x·c.
//
// Columns come in strips of 64: for each four dimensions, those bytes of every
// column, plus 128; then the columns' scales; then their offsets.
type Panel struct {
	Dim  int
	Data []byte
}

const (
	// Rows have seven bits, so that AVX2 can add two products in 16.
	rowLimit    = 63
	columnLimit = 127
)

// PanelSize returns the bytes of a panel's Data.
func PanelSize(dim, columns int) int { return Pad(columns) * (dim + 8) }

// NewPanel returns a panel whose columns all have an infinite offset.
func NewPanel(dim, columns int) Panel {
	p := Panel{dim, make([]byte, PanelSize(dim, columns))}
	for column := range p.Width() {
		p.SetOffset(column, float32(math.Inf(1)))
	}
	return p
}

// Width returns the number of columns, padding included.
func (p Panel) Width() int { return len(p.Data) / (p.Dim + 8) }

func (p Panel) strip(column int) []byte {
	size := Align * (p.Dim + 8)
	return p.Data[column/Align*size:][:size]
}

// factors returns the scales and then the offsets of a column's strip.
func (p Panel) factors(column int) []float32 {
	return arrow.GetData[float32](p.strip(column)[Align*p.Dim:])
}

// SetOffset sets a column's offset.
func (p Panel) SetOffset(column int, offset float32) { p.factors(column)[Align+column%Align] = offset }

// Set sets a column, and makes its offset its squared length.
func (p Panel) Set(column int, v []float32) {
	squares, peak := Measure(v[:p.Dim])
	codes := make([]int8, p.Dim)
	ToBytes(codes, v[:p.Dim], Stretch(columnLimit, peak))
	words := arrow.GetData[uint32](p.strip(column))
	for i, word := range arrow.GetData[uint32](arrow.GetBytes(codes)) {
		words[i*Align+column%Align] = word ^ 0x80808080
	}
	p.factors(column)[column%Align] = -2 * peak / columnLimit
	p.SetOffset(column, squares)
}

// RowSize returns the bytes of a row: its codes, where its sums start, and its scale.
func (p Panel) RowSize() int { return p.Dim + 8 }

// Row encodes v, whose largest magnitude is peak, as a row.
func (p Panel) Row(dst []byte, v []float32, peak float32) {
	sum := ToBytes(arrow.GetData[int8](dst), v[:p.Dim], Stretch(rowLimit, peak))
	binary.LittleEndian.PutUint32(dst[p.Dim:], uint32(-128*sum))
	binary.LittleEndian.PutUint32(dst[p.Dim+4:], math.Float32bits(peak/rowLimit))
}

// Compare sets dst[r×Width+c] to the estimate for the r-th of rows and column c.
func (p Panel) Compare(dst []float32, rows []byte) {
	size, width := p.RowSize(), p.Width()
	n := len(rows) / size
	dst = dst[:n*width]
	// One strip stays in the CPU's cache while all rows pass.
	for column := 0; column < width; column += Align {
		strip := p.strip(column)
		for r := 0; r < n; {
			out, in, step := dst[r*width+column:], rows[r*size:], 1
			switch {
			case isa.Current == isa.Portable:
				p.compare(out[:Align], in[:size], column)
			case n-r >= 4 && isa.Current == isa.AVX512:
				panel4AVX512(&out[0], width, &in[0], &strip[0], p.Dim, size)
				step = 4
			case n-r >= 4:
				panel4AVX2(&out[0], width, &in[0], &strip[0], p.Dim, size)
				step = 4
			case isa.Current == isa.AVX512:
				panel1AVX512(&out[0], width, &in[0], &strip[0], p.Dim, size)
			default:
				panel1AVX2(&out[0], width, &in[0], &strip[0], p.Dim, size)
			}
			r += step
		}
	}
}

func (p Panel) compare(dst []float32, row []byte, column int) {
	var sums [Align]int32
	strip := p.strip(column)
	for at := 0; at < p.Dim; at += 4 {
		a, b, c, d := int32(int8(row[at])), int32(int8(row[at+1])), int32(int8(row[at+2])), int32(int8(row[at+3]))
		codes := (*[4 * Align]byte)(strip[at*Align:])
		for i := range sums {
			sums[i] += a*int32(codes[4*i]) + b*int32(codes[4*i+1]) + c*int32(codes[4*i+2]) + d*int32(codes[4*i+3])
		}
	}
	start := int32(binary.LittleEndian.Uint32(row[p.Dim:]))
	scale, factors := math.Float32frombits(binary.LittleEndian.Uint32(row[p.Dim+4:])), p.factors(column)
	for i, sum := range sums {
		dst[i] = float32(float32(start+sum)*scale*factors[i]) + factors[Align+i]
	}
}
