package ivf

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

// A list is the rows nearest to one centroid, as views of one block of the file.
//
// Each row's residual r, its vector less the centroid c, is stored twice: as
// signs, to scan, and as nibbles, to look closer at the few rows that pass.
// A code u gives r·v ≈ |r|²·(u·v)/(u·r) for any v, without bias (Gao and Long's
// RaBitQ). So the distance to a query q is about
//
//	|q−c|² + offset − scale×(u·q)
//
// with a scale and an offset for each code, and an error that grows with |r|·|q−c|.
type list struct {
	centroid []float32
	signs    []byte
	nibbles  []byte
	entries  []entry
}

// An entry is a row's ID, less the segment's first, and the factors of its nibbles.
type entry struct {
	row           uint32
	scale, offset float32
	deviation     float32 // of the estimate, for each unit of |q−c|
}

const (
	entrySize = 16
	// The step between nibbles that errs least for a normal variable of unit
	// deviation, and what error is left.
	nibbleStep  = 0.335
	nibbleError = 0.108
	// The sine of the angle between a normal vector and its signs.
	signError = 0.603
)

func blocksOf(rows int) int { return (rows + quant.BlockRows - 1) / quant.BlockRows }

func listSize(dim, rows int) int {
	return 4*dim + blocksOf(rows)*quant.BlockSize(dim) + rows*(dim/2+entrySize)
}

// viewList takes data of listSize.
func viewList(data []byte, dim, rows int) *list {
	cut := func(n int) (part []byte) {
		part, data = data[:n:n], data[n:]
		return part
	}
	return &list{
		centroid: arrow.GetData[float32](cut(4 * dim)),
		signs:    cut(blocksOf(rows) * quant.BlockSize(dim)),
		nibbles:  cut(rows * dim / 2),
		entries:  dense.View[entry](data),
	}
}

// prefetch asks for the centroid, and for the signs up to where a scan starts asking itself.
func (l *list) prefetch(signs bool) {
	quant.Prefetch(arrow.GetBytes(l.centroid))
	if signs {
		quant.Prefetch(l.signs[:min(len(l.signs), 2<<10)])
	}
}

func (l *list) prefetchRow(i int) {
	size := len(l.centroid) / 2
	quant.Prefetch(l.nibbles[i*size:][:size])
	quant.Prefetch(dense.Bytes(l.entries[i:][:1]))
}

// A record is a row's codes while a build holds them: nibbles, signs, and then factors.
type record []byte

type factors struct {
	entry
	signScale, signOffset float32
}

func recordSize(dim int) int { return dim/2 + dim/8 + entrySize + 8 }

func (r record) parts(dim int) (nibbles, signs []byte, f *factors) {
	return r[:dim/2], r[dim/2:][:dim/8], &dense.View[factors](r[dim/2+dim/8:])[0]
}

// encode fills the record from a vector, and overwrites residual.
func (r record) encode(row uint32, v []float32, lift float32, centroid, residual []float32) {
	nibbles, signs, f := r.parts(len(v))
	squares, _ := quant.AddScaled(residual, centroid, -1, v)
	spread := float32(math.Sqrt(float64(squares) / float64(len(v))))
	// The factors of a code u, given u·r and u·c.
	fit := func(own, cross float32) (scale, offset float32) {
		scale = quant.Stretch(2*squares, own)
		return scale, squares + lift + scale*cross
	}
	f.row, f.deviation = row, 2*nibbleError*spread
	f.signScale, f.signOffset = fit(quant.ToSigns(signs, residual, centroid))
	quant.ToNibbles(nibbles, residual, quant.Stretch(1/nibbleStep, spread))
	var dots [2]float32
	quant.DotNibbles(dots[:1], residual, nibbles, 0, []uint32{0})
	quant.DotNibbles(dots[1:], centroid, nibbles, 0, []uint32{0})
	f.scale, f.offset = fit(dots[0], dots[1])
}

// layOut returns the block of a list, given the record of each of its rows. It reuses data.
func layOut(data []byte, centroid []float32, rows int, recordOf func(i int) record) []byte {
	dim := len(centroid)
	data = dense.Sized(data, listSize(dim, rows))
	l := viewList(data, dim, rows)
	copy(l.centroid, centroid)
	clear(l.signs)
	for i := range rows {
		nibbles, signs, f := recordOf(i).parts(dim)
		quant.PutSigns(l.signs[i/quant.BlockRows*quant.BlockSize(dim):], i%quant.BlockRows, signs, f.signScale, f.signOffset)
		copy(l.nibbles[i*dim/2:], nibbles)
		l.entries[i] = f.entry
	}
	return data
}
