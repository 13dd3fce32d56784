package packed

import (
	"context"
	"math/bits"
	"slices"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/manifest"
)

// A window is some rows and the files that may hold cells of them.
type window struct {
	View
	rows Rows
	// order, if set, gives the slot of each row of the result.
	order []int32
	// hidden rows read as null.
	hidden *manifest.Bitmap

	files  []*manifest.File // newest first
	shapes []*manifest.Shape
	plans  map[string]*plan // by the shapes that hold a field; a group shares one
}

func (v View) newWindow(ctx context.Context, rows Rows, order []int32) (*window, error) {
	w := &window{View: v, rows: rows, order: order, plans: map[string]*plan{}}
	err := v.State.Files.Where(v.Table.Source(ctx), rows.touches, func(f *manifest.File) error {
		w.files = append(w.files, f)
		if shape := v.State.Shape(f); !slices.Contains(w.shapes, shape) {
			w.shapes = append(w.shapes, shape)
		}
		return nil
	})
	slices.SortFunc(w.files, manifest.Newest)
	return w, err
}

// narrowed returns a window on some of the rows.
func (w *window) narrowed(rows Rows) *window {
	return &window{View: w.View, rows: rows, hidden: w.hidden, files: w.files, shapes: w.shapes, plans: map[string]*plan{}}
}

func (w *window) length() int {
	if w.order != nil {
		return len(w.order)
	}
	return w.rows.Len()
}

// holders returns the files that hold a field within a range, newest first, and
// whether together they leave no row of it without a cell.
func (w *window) holders(field manifest.FieldID, in manifest.Range) (files []*manifest.File, covered bool) {
	for _, f := range w.files {
		if !f.Rows.Hull(f.Covers).Overlaps(in) || !slices.Contains(w.State.Shape(f).Fields, field) {
			continue
		}
		files = append(files, f)
		if f.Solid().Intersect(in) == in {
			return files, f.Rows.Bits.IsZero() && f.Rows.Intersect(in) == in
		}
	}
	return files, false
}

// A plan says which file supplies each row of the columns of one group.
type plan struct {
	pieces []piece
	// runs assemble the result from the pieces. They are nil if the one piece is it.
	runs []arrays.Run
}

// A piece is what one file supplies.
type piece struct {
	reader codecs.Reader
	shape  *manifest.Shape
	rows   codecs.Rows
}

func (w *window) plan(ctx context.Context, field manifest.FieldID) (*plan, error) {
	signature := make([]byte, len(w.shapes))
	for i, shape := range w.shapes {
		if slices.Contains(shape.Fields, field) {
			signature[i] = 1
		}
	}
	if p := w.plans[string(signature)]; p != nil {
		return p, nil
	}
	p := new(plan)
	var err error
	files, covered := w.holders(field, w.rows.Range)
	if len(files) == 1 && covered && files[0].Order.IsZero() && w.hidden == nil {
		err = w.planWhole(ctx, p, files[0])
	} else {
		err = w.planLayers(ctx, p, files)
	}
	if err != nil {
		return nil, err
	}
	if w.order != nil {
		p.runs = permuted(p.runs, w.rows.Len(), w.order)
	}
	w.plans[string(signature)] = p
	return p, nil
}

func (w *window) addPiece(ctx context.Context, p *plan, f *manifest.File, rows codecs.Rows) error {
	reader, err := w.Open(ctx, f)
	p.pieces = append(p.pieces, piece{reader, w.State.Shape(f), rows})
	return err
}

// planWhole is the common case: one file holds all the rows, in order.
func (w *window) planWhole(ctx context.Context, p *plan, f *manifest.File) error {
	rows := codecs.Rows{Start: int(w.rows.Start - f.Rows.Start), End: int(w.rows.End - f.Rows.Start)}
	if w.rows.IDs != nil {
		rows.Picks = make([]int, len(w.rows.IDs))
		for i, id := range w.rows.IDs {
			rows.Picks[i] = int(id - f.Rows.Start)
		}
	}
	return w.addPiece(ctx, p, f, rows)
}

// planLayers lets each file, newest first, claim the slots that are still free.
func (w *window) planLayers(ctx context.Context, p *plan, files []*manifest.File) error {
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
	var starts []int64
	var runs []arrays.Run
	for _, f := range files {
		if free.left == 0 {
			break
		}
		b, err := loadBinding(src, f)
		if err != nil {
			return err
		}
		var won []hit
		for _, h := range b.hits(w.rows, sieve) {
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
		if err := w.addPiece(ctx, p, f, rows); err != nil {
			return err
		}
	}
	p.runs = inSlotOrder(starts, runs, n)
	if len(p.pieces) == 1 && len(p.runs) == 1 {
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
		ordered, at = arrays.AppendRun(ordered, runs[i]), int32(starts[i])+runs[i].Len
	}
	fillTo(int32(n))
	return ordered
}

// permuted rearranges runs over n slots; nil runs are one source, as it is.
func permuted(runs []arrays.Run, n int, order []int32) []arrays.Run {
	if runs == nil {
		runs = []arrays.Run{{Len: int32(n)}}
	}
	bySlot := make([]arrays.Run, 0, n)
	for _, r := range runs {
		for i := range r.Len {
			bySlot = append(bySlot, arrays.Run{Source: r.Source, Start: r.Start + i, Len: 1})
		}
	}
	out := make([]arrays.Run, 0, len(order))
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
