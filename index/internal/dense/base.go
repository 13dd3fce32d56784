// Package dense holds what the indexes of dense vectors share: how vectors are
// prepared, which rows a segment has, how a build measures itself, and how a
// search picks the rows worth ranking exactly.
package dense

import (
	"cmp"
	"context"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
)

const (
	// MaxDim is the most dimensions, or for Hamming bits, that an index takes.
	MaxDim = 8192
	// MaxRows is the most rows in a segment, so that a place in it fits 32 bits with room for padding.
	MaxRows = 1 << 30
)

// Check returns an error naming the cause if no index can hold vectors of the
// space. A Dim of zero, which is not known yet, passes.
func Check(space distance.Space) error {
	if err := space.Check(); err != nil {
		return err
	}
	if space.Multi {
		return errs.Invalid("multi-vectors cannot be indexed: they are searched exactly, with no index")
	}
	if space.Dim > MaxDim || dimensions(space) > MaxDim {
		return errs.Invalid("vectors of %d dimensions cannot be indexed: the most is %d", dimensions(space), MaxDim)
	}
	return nil
}

// Settle checks options and fills in their defaults.
func Settle(o index.VectorOptions, src index.Source) (index.VectorOptions, error) {
	o.Recall, o.Memory = cmp.Or(o.Recall, 0.95), cmp.Or(o.Memory, 1<<30)
	switch {
	case !(o.Recall > 0 && o.Recall < 1):
		return o, errs.Invalid("an index's recall must lie between 0 and 1, not at %v", o.Recall)
	case o.Memory < 0:
		return o, errs.Invalid("an index cannot be built in %d bytes", o.Memory)
	case o.Space.Dim == 0:
		return o, errs.Invalid("an index needs the dimension of its vectors")
	case src.Len() > MaxRows:
		return o, errs.Invalid("a segment cannot have %d rows: the most is %d", src.Len(), MaxRows)
	}
	return o, Check(o.Space)
}

// A Header is what every segment of dense vectors says about itself.
type Header struct {
	Space  distance.Space `json:"space"`
	Recall float64        `json:"recall"`
	// First is the ID that the segment's rows are counted from.
	First int64 `json:"first"`
	// Length is that of a typical vector.
	Length float32 `json:"length"`
	Ladder Ladder  `json:"ladder"`
}

// A Base is the part of a segment that does not depend on its kind.
//
// The segment's members are the rows that had a whole vector, and a member's
// ordinal is its place among them.
type Base struct {
	Header
	*Projection
	members roaring.Bitmap // less First, as are strays
	strays  roaring.Bitmap // members that have distances, but are too long or short to encode
	count   int
	end     int64
}

// Len returns the number of members.
func (b *Base) Len() int { return b.count }

func (b *Base) counted() {
	if b.count, b.end = int(b.members.GetCardinality()), b.First; b.count > 0 {
		b.end += int64(b.members.Maximum()) + 1
	}
}

// Close writes the base's notes and ends the file. The header must embed b.Header.
func (b *Base) Close(w *index.Writer, header any) (codecs.Seal, error) {
	w.Note("centre", arrow.GetBytes(b.centre))
	for _, n := range b.bitmaps() {
		n.rows.RunOptimize()
		data, err := n.rows.ToBytes()
		if err != nil {
			return codecs.Seal{}, err
		}
		w.Note(n.name, data)
	}
	return w.Close(header)
}

type namedBitmap struct {
	name string
	rows *roaring.Bitmap
}

func (b *Base) bitmaps() []namedBitmap {
	return []namedBitmap{{"members", &b.members}, {"strays", &b.strays}}
}

// Open reads a segment's footer, and its header into whole, which embeds h.
func Open(ctx context.Context, file codecs.File, format index.Format, whole any, h *Header) (_ *Base, _ *index.Reader, err error) {
	r, err := index.Open(ctx, file, format, whole)
	if err != nil {
		return nil, nil, err
	}
	if Check(h.Space) != nil || h.Space.Dim == 0 || !(h.Recall > 0 && h.Recall < 1) ||
		h.First < 0 || h.First > math.MaxInt64-1<<32 || !h.Ladder.valid() {
		return nil, nil, r.Damaged("its header makes no sense")
	}
	b := &Base{Header: *h, Projection: newProjection(h.Space)}
	if len(r.Note("centre")) != 4*b.Dim {
		return nil, nil, r.Damaged("its centre has the wrong size")
	}
	b.setCentre(arrow.GetData[float32](r.Note("centre")))
	defer errs.Recover(&err, r.Damaged, "reading its rows")
	for _, n := range b.bitmaps() {
		if err := n.rows.UnmarshalBinary(r.Note(n.name)); err != nil || n.rows.Validate() != nil {
			return nil, nil, r.Damaged("its %s do not parse", n.name)
		}
	}
	b.counted()
	if b.count > MaxRows || b.strays.AndCardinality(&b.members) != b.strays.GetCardinality() {
		return nil, nil, r.Damaged("its rows make no sense")
	}
	return b, r, nil
}

// Footprint is the memory that the base holds.
func (b *Base) Footprint() int {
	return int(b.members.GetSizeInBytes()+b.strays.GetSizeInBytes()) + 16*b.Dim
}

// Allowed calls f with the ID and ordinal of each allowed member, in ascending order.
func (b *Base) Allowed(allowed *index.Allowed, f func(row int64, ordinal int)) {
	gapless := int64(b.count) == b.end-b.First
	if !gapless && allowed.Count(b.First, b.end) > int64(b.count/16) {
		ordinal := 0
		for offset := range roaring.Values(&b.members) {
			if row := b.First + int64(offset); allowed.Has(row) {
				f(row, ordinal)
			}
			ordinal++
		}
		return
	}
	for row := range allowed.Within(b.First, b.end) {
		if offset := uint32(row - b.First); gapless {
			f(row, int(offset))
		} else if b.members.Contains(offset) {
			f(row, int(b.members.Rank(offset))-1)
		}
	}
}

// Every returns all allowed members.
func (b *Base) Every(allowed *index.Allowed) (rows []int64) {
	b.Allowed(allowed, func(row int64, _ int) { rows = append(rows, row) })
	return rows
}
