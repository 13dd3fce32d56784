package quant

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/distance/isa"
)

// BlockRows is how many vectors' signs are scanned together.
//
// A block has 16 bytes for each four dimensions, which hold those four signs of
// every row: byte 2i has rows i and 16+i in its low and high half, and byte 2i+1
// rows 8+i and 24+i. Then come each row's scale, and each row's offset.
const BlockRows = 32

// BlockSize returns the bytes of a block.
func BlockSize(dim int) int { return BlockRows * (dim/8 + 8) }

// ToSigns sets a bit of dst for each negative element of src. With s as src's
// signs, ±1, it returns s·src and s·other.
func ToSigns(dst []byte, src, other []float32) (own, cross float32) {
	n := length(src)
	dst, other = dst[:n/8], other[:n]
	if isa.Current >= isa.AVX2 {
		return toSignsAVX2(&dst[0], &src[0], &other[0], n)
	}
	clear(dst)
	for i, x := range src {
		negative := math.Float32bits(x) >> 31
		dst[i/8] |= byte(negative << (i % 8))
		sign := 1 - 2*float32(negative)
		own, cross = own+sign*x, cross+sign*other[i]
	}
	return own, cross
}

// PutSigns stores a row's signs, scale and offset in a block that has no signs for it yet.
func PutSigns(block []byte, row int, signs []byte, scale, offset float32) {
	at, shift := row%8*2+row/8%2, row/16*4
	for i, eight := range signs {
		block[32*i+at] |= eight & 15 << shift
		block[32*i+16+at] |= eight >> 4 << shift
	}
	factors := arrow.GetData[float32](block[BlockRows*len(signs):])
	factors[row], factors[BlockRows+row] = scale, offset
}

// A Table is a query prepared for scanning signs: for each four dimensions, its
// rounded dot product with each of the 16 patterns of signs.
type Table struct {
	// Step is the unit that the query's elements were rounded to.
	Step    float32
	entries []uint64
	rounded []int8
	total   int // of the rounded elements' magnitudes
}

// Set prepares the table for a query with a squared length and largest magnitude.
func (t *Table) Set(query []float32, squares, peak float32) {
	dim := length(query)
	if len(t.rounded) != dim {
		t.entries, t.rounded = make([]uint64, dim/2), make([]int8, dim)
	}
	// Four elements must fit a byte, and all of them 16 bits.
	t.Step = max(peak/63, float32(math.Sqrt(float64(squares)*float64(dim)))/float32(math.MaxUint16-dim))
	ToBytes(t.rounded, query, Stretch(1, t.Step))
	// An entry sums the magnitudes of the elements whose sign the pattern opposes.
	// Eight entries are made at once: carries between them cancel out.
	const every = 0x0101010101010101
	total := int64(0)
	for i := range dim / 4 {
		four := t.rounded[4*i:][:4]
		a, b, c, d := int64(four[0]), int64(four[1]), int64(four[2]), int64(four[3])
		negative := -(a&(a>>63) + b&(b>>63) + c&(c>>63) + d&(d>>63))
		low := negative*every + a*0x0100010001000100 + b*0x0101000001010000 + c*0x0101010100000000
		t.entries[2*i], t.entries[2*i+1] = uint64(low), uint64(low+d*every)
		total += a + b + c + d + 2*negative
	}
	t.total = int(total)
}

// Scan sets dst[i] to offset + scale×(shift − signs·query) for each row of some
// blocks, and sets a row's bit in masks if that is at most bound.
func (t *Table) Scan(dst []float32, masks []uint32, blocks []byte, shift, bound float32) {
	dim := len(t.rounded)
	n := len(blocks) / BlockSize(dim)
	if n == 0 {
		return
	}
	dst, masks = dst[:n*BlockRows], masks[:n]
	entries, slope, shift := arrow.GetBytes(t.entries), 2*t.Step, shift-t.Step*float32(t.total)
	switch isa.Current {
	case isa.AVX512:
		scanSignsAVX512(&dst[0], &masks[0], &blocks[0], &entries[0], n, dim, slope, shift, bound)
		return
	case isa.AVX2:
		scanSignsAVX2(&dst[0], &masks[0], &blocks[0], &entries[0], n, dim, slope, shift, bound)
		return
	}
	for b := range n {
		block := blocks[b*BlockSize(dim):][:BlockSize(dim)]
		var sums [2][16]uint16
		for at := 0; at < len(entries); at += 16 {
			table := (*[16]byte)(entries[at:])
			for i, x := range (*[16]byte)(block[at:]) {
				sums[0][i] += uint16(table[x&15])
				sums[1][i] += uint16(table[x>>4])
			}
		}
		factors := arrow.GetData[float32](block[len(entries):])
		masks[b] = 0
		for row := range BlockRows {
			x := (float32(sums[row/16][row%8*2+row/8%2])*slope+shift)*factors[row] + factors[BlockRows+row]
			if dst[b*BlockRows+row] = x; x <= bound {
				masks[b] |= 1 << row
			}
		}
	}
}
