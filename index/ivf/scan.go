package ivf

import (
	"math"
	"math/bits"

	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

// signDoubt is the part of a search's doubt that signs get. They are held against
// the nibbles' bound, which errs little itself, so they need less.
const signDoubt = 0.8

// picks are rows of one list whose signs say that they may rank. They wait while
// their nibbles come from memory, but only a few at a time, so that each row is
// judged by a recent bound.
type picks struct {
	list *list
	base float32 // the squared distance from the query to the list's centroid
	step int
	rows [16]uint32
	n    int
}

// scan estimates each row of a list by its signs, and picks those that may rank.
func (q *search) scan(l *list, step int) {
	base, _ := quant.AddScaled(q.Scratch, l.centroid, -1, q.Projected)
	blocks := blocksOf(len(l.entries))
	q.lows, q.masks = dense.Sized(q.lows, blocks*quant.BlockRows), dense.Sized(q.masks, blocks)
	narrow, first := len(q.chosen) > 0, q.segment.base.First
	if narrow {
		copy(q.masks, q.chosenIn(q.order[step]))
		for _, mask := range q.masks {
			q.allowed[step] += bits.OnesCount32(mask)
		}
	} else {
		rounding := float32(len(l.centroid)) * q.table.Step * q.table.Step / 12
		deviation := float32(math.Sqrt(float64(signError*signError*base + rounding)))
		q.table.Scan(q.lows, q.masks, l.signs, -signDoubt*q.Doubt*deviation, q.Bound()-base)
		for i, stride := 0, len(l.entries)/16+1; q.Allowed != nil && i < len(l.entries); i += stride {
			if q.Allowed.Has(first + int64(l.entries[i].row)) {
				q.allowed[step] += stride
			}
		}
	}
	q.refine()
	p := &q.picked
	p.list, p.base, p.step = l, base, step
	for block, mask := range q.masks {
		for ; mask != 0; mask &= mask - 1 {
			i := block*quant.BlockRows + bits.TrailingZeros32(mask)
			switch {
			case i >= len(l.entries) || !narrow && q.lows[i] > q.Bound()-base:
			case !narrow && q.Allowed != nil && !q.Allowed.Has(first+int64(l.entries[i].row)):
				q.refused++
			default:
				l.prefetchRow(i)
				if p.rows[p.n], p.n = uint32(i), p.n+1; p.n == len(p.rows) {
					q.refine()
				}
			}
		}
	}
}

// refine estimates the picked rows by their nibbles.
func (q *search) refine() {
	p := &q.picked
	if p.n == 0 {
		return
	}
	var dots [len(p.rows)]float32
	quant.DotNibbles(dots[:], q.Projected, p.list.nibbles, len(q.Projected)/2, p.rows[:p.n])
	reach, first := float32(math.Sqrt(float64(p.base))), q.segment.base.First
	for i, row := range p.rows[:p.n] {
		e := &p.list.entries[row]
		q.Add(first+int64(e.row), p.base+e.offset-e.scale*dots[i], e.deviation*reach, p.step)
	}
	p.n = 0
}
