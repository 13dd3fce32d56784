package packed

import (
	"context"
	"math/bits"
	"slices"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/manifest"
)

// A plan says which file supplies each row of the columns of one group.
type plan struct {
	pieces []piece
	// runs assemble the result from the pieces. They are nil if the one piece is it.
	runs []arrays.Run
}

// A piece is what one file supplies.
type piece struct {
	file   *layer
	reader codecs.Reader
	shape  *manifest.Shape
	rows   codecs.Rows
}

func (w *window) plan(ctx context.Context, field manifest.FieldID) (*plan, error) {
	signature := w.signature(field)
	w.planning.Lock()
	defer w.planning.Unlock()
	if p := w.plans[signature]; p != nil {
		return p, nil
	}
	p := new(plan)
	files, covered := w.holders(signature, w.rows.Range)
	if len(files) == 1 && covered && files[0].Order.IsZero() && w.hidden == nil && len(w.holes) == 0 {
		w.planWhole(p, files[0])
	} else if err := w.planLayers(ctx, p, files); err != nil {
		return nil, err
	}
	if err := w.open(ctx, p); err != nil {
		return nil, err
	}
	if w.order != nil {
		p.runs = permuted(p.runs, w.rows.Len(), w.order)
	}
	w.plans[signature] = p
	return p, nil
}

func (w *window) addPiece(p *plan, f *layer, rows codecs.Rows) {
	p.pieces = append(p.pieces, piece{file: f, shape: w.shapes[f.shape], rows: rows})
}

// open gives each piece its reader.
func (w *window) open(ctx context.Context, p *plan) error {
	return w.Table.Wave(len(p.pieces), func(i int) (err error) {
		p.pieces[i].reader, err = p.pieces[i].file.open(ctx, w.View)
		return err
	})
}

// planWhole is the common case: one file holds all the rows, in order.
func (w *window) planWhole(p *plan, f *layer) {
	rows := codecs.Rows{Start: int(w.rows.Start - f.Rows.Start), End: int(w.rows.End - f.Rows.Start)}
	if w.rows.IDs != nil {
		rows.Picks = make([]int, len(w.rows.IDs))
		for i, id := range w.rows.IDs {
			rows.Picks[i] = int(id - f.Rows.Start)
		}
	}
	w.addPiece(p, f, rows)
}

// planLayers lets each file, newest first, claim the slots that are still free.
func (w *window) planLayers(ctx context.Context, p *plan, files []*layer) error {
	n, src := w.rows.Len(), w.Table.Source(ctx)
	free := newSlots(n)
	if w.hidden != nil {
		for slot := range n {
			if w.hidden.Contains(uint64(w.rows.At(slot))) {
				free.claim(hit{slot: slot, n: 1}, nil)
			}
		}
	}
	var sieve *sieve
	if len(files) > 4 && w.rows.IDs != nil && int64(n) < w.rows.Range.Len()/64 {
		sieve = newSieve(w.rows.IDs)
	}
	room := min(len(w.rows.IDs), 1024) + 4*len(w.holes) // A take has a run for each row.
	starts, runs := make([]int64, 0, room), make([]arrays.Run, 0, room)
	var hits, won []hit
	for _, id := range w.holes {
		slot := w.rows.Slot(id)
		won = free.claim(hit{slot: slot, n: 1}, won[:0])
		starts, runs = append(starts, int64(slot)), append(runs, arrays.Run{Source: omitted, Len: 1})
	}
	for _, f := range files {
		if free.left == 0 {
			break
		}
		b, err := f.bound(src)
		if err != nil {
			return err
		}
		hits, won = b.hits(w.rows, sieve, hits[:0]), won[:0]
		for _, h := range hits {
			won = free.claim(h, won)
		}
		if first, end := w.rows.Slot(f.Covers.Start), w.rows.Slot(f.Covers.End); first < end {
			free.claim(hit{slot: first, n: end - first}, nil)
		}
		if len(won) == 0 {
			continue
		}
		rows := positionsOf(won)
		for _, h := range won {
			starts = append(starts, int64(h.slot))
			runs = append(runs, arrays.Run{Source: int32(len(p.pieces)), Start: int32(h.position), Len: int32(h.n)})
		}
		w.addPiece(p, f, rows)
	}
	p.runs = inSlotOrder(starts, runs, n)
	if len(p.pieces) == 1 && len(p.runs) == 1 && len(w.holes) == 0 {
		p.runs = nil
	}
	return nil
}

// positionsOf returns the rows to read for some hits, and changes each hit's
// position to its index among those.
func positionsOf(hits []hit) codecs.Rows {
	byPosition := func(a, b hit) int { return a.position - b.position }
	if !slices.IsSortedFunc(hits, byPosition) {
		slices.SortFunc(hits, byPosition)
	}
	last, needed := hits[len(hits)-1], 0
	rows := codecs.Rows{Start: hits[0].position, End: last.position + last.n}
	for _, h := range hits {
		needed += h.n
	}
	// Reading through a few small holes is quicker than reading around them.
	if holes := rows.Len() - needed; holes <= needed/16 {
		for i := range hits {
			hits[i].position -= rows.Start
		}
		return rows
	}
	rows.Picks = make([]int, 0, needed)
	for i, h := range hits {
		hits[i].position = len(rows.Picks)
		for k := range h.n {
			rows.Picks = append(rows.Picks, h.position+k)
		}
	}
	return rows
}

// omitted is the Source of a run of holes.
const omitted = arrays.Null - 1

// inSlotOrder sorts runs by their first slots, and fills the gaps with nulls.
func inSlotOrder(starts []int64, runs []arrays.Run, n int) []arrays.Run {
	ordered, at := make([]arrays.Run, 0, len(runs)+1), int32(0)
	fillTo := func(slot int32) {
		if slot > at {
			ordered = append(ordered, arrays.Run{Source: arrays.Null, Len: slot - at})
		}
	}
	for _, i := range argsort(starts) {
		fillTo(int32(starts[i]))
		if at = int32(starts[i]) + runs[i].Len; runs[i].Source != omitted {
			ordered = arrays.AppendRun(ordered, runs[i])
		}
	}
	fillTo(int32(n))
	return ordered
}

// permuted rearranges runs over n slots; nil runs are one source, as it is.
func permuted(runs []arrays.Run, n int, order []int32) []arrays.Run {
	out := make([]arrays.Run, 0, len(order))
	if runs == nil {
		for _, slot := range order {
			out = arrays.AppendRun(out, arrays.Run{Start: slot, Len: 1})
		}
		return out
	}
	bySlot := make([]arrays.Run, 0, n)
	for _, r := range runs {
		for i := range r.Len {
			bySlot = append(bySlot, arrays.Run{Source: r.Source, Start: r.Start + i, Len: 1})
		}
	}
	for _, slot := range order {
		out = arrays.AppendRun(out, bySlot[slot])
	}
	return out
}

// slots tracks which of a window's slots no file has claimed yet.
type slots struct {
	taken []uint64
	left  int
}

func newSlots(n int) *slots { return &slots{make([]uint64, (n+63)/64), n} }

// claim takes the free slots within h, and appends them to won.
func (s *slots) claim(h hit, won []hit) []hit {
	for slot, end := h.slot, h.slot+h.n; slot < end; {
		word, bit := &s.taken[slot>>6], slot&63
		if skip := bits.TrailingZeros64(^(*word >> bit)); skip > 0 {
			slot += skip
			continue
		}
		n := min(bits.TrailingZeros64(*word>>bit), 64-bit, end-slot)
		*word |= ^uint64(0) >> (64 - n) << bit
		if last := len(won) - 1; slot > h.slot && last >= 0 && won[last].slot+won[last].n == slot {
			won[last].n += n
		} else {
			won = append(won, hit{slot, h.position + slot - h.slot, n})
		}
		slot, s.left = slot+n, s.left-n
	}
	return won
}
