package manifest

import (
	"fmt"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// A Bitmap is a set of row IDs in memory.
type Bitmap = roaring64.Bitmap

// A Range is the row IDs [Start, End).
type Range struct {
	Start int64 `avro:"start_index"`
	End   int64 `avro:"end_index"`
}

// Len returns the number of IDs in the range.
func (r Range) Len() int64 { return max(r.End-r.Start, 0) }

// Overlaps reports whether the ranges share an ID.
func (r Range) Overlaps(o Range) bool { return r.Start < o.End && o.Start < r.End }

// Intersect returns the IDs that the ranges share.
func (r Range) Intersect(o Range) Range { return Range{max(r.Start, o.Start), min(r.End, o.End)} }

// Hull returns the smallest range that holds both.
func (r Range) Hull(o Range) Range {
	if r.Len() == 0 {
		return o
	}
	if o.Len() == 0 {
		return r
	}
	return Range{min(r.Start, o.Start), max(r.End, o.End)}
}

// Bitmap returns a new bitmap of the range.
func (r Range) Bitmap() *Bitmap {
	b := new(Bitmap)
	if r.Len() > 0 {
		b.AddRange(uint64(r.Start), uint64(r.End))
	}
	return b
}

// HullOf returns the smallest range that holds rows.
func HullOf(rows *Bitmap) Range {
	if rows.IsEmpty() {
		return Range{}
	}
	return Range{int64(rows.Minimum()), int64(rows.Maximum()) + 1}
}

// A RowSet is a stored set of row IDs: all of its Range, or those listed in Bits.
type RowSet struct {
	Range `avro:"range"`
	Count int64 `avro:"count"`
	// Bits is a portable 64-bit Roaring bitmap of each ID less Base. New rows are
	// staged from zero, and Base lets a commit place them without a rewrite.
	Bits Blob  `avro:"bits"`
	Base int64 `avro:"base"`
}

// Span returns the set of all IDs in [start, end).
func Span(start, end int64) RowSet { return RowSet{Range: Range{start, end}, Count: end - start} }

// NewRowSet stores rows.
func NewRowSet(sink Sink, rows *Bitmap) (RowSet, error) { return newRowSet(sink, rows, MaxInline) }

// NewDeletion stores the rows of a delete. Up to about 2,000 scattered ones go in the
// manifest itself: a file would be as slow to write as the manifest, and nearly all of the work.
func NewDeletion(sink Sink, rows *Bitmap) (RowSet, error) { return newRowSet(sink, rows, 4<<10) }

func newRowSet(sink Sink, rows *Bitmap, maxInline int) (RowSet, error) {
	set := RowSet{Range: HullOf(rows), Count: int64(rows.GetCardinality())}
	if set.Count == set.Len() {
		return set, nil
	}
	rows = rows.Clone()
	rows.RunOptimize()
	data, err := rows.ToBytes()
	if err == nil && len(data) <= maxInline {
		set.Bits.Inline = string(data)
	} else if err == nil {
		set.Bits, err = sink.Add(data)
	}
	return set, err
}

func (r RowSet) shifted(by int64) RowSet {
	r.Start, r.End = r.Start+by, r.End+by
	if !r.Bits.IsZero() {
		r.Base += by
	}
	return r
}

// Load returns the set's IDs. The caller must not modify them.
func (r RowSet) Load(src Source) (*Bitmap, error) {
	if r.Bits.IsZero() {
		return r.Bitmap(), nil
	}
	type bitmapAt int64
	return Load(src, r.Bits, bitmapAt(r.Base), func(data []byte) (*Bitmap, int, error) {
		rows := new(Bitmap)
		if err := rows.UnmarshalBinary(data); err != nil {
			return nil, 0, err
		}
		if r.Base != 0 {
			ids := rows.ToArray()
			for i := range ids {
				ids[i] += uint64(r.Base)
			}
			rows = roaring64.BitmapOf(ids...)
		}
		return rows, int(rows.GetSizeInBytes()), nil
	})
}

// Prefetch readies some sets for loading.
func Prefetch(src Source, n int, set func(i int) *RowSet) {
	var stored []*RowSet
	for i := range n {
		if r := set(i); r.Bits.Path != "" {
			stored = append(stored, r)
		}
	}
	src.Prefetch(len(stored), func(i int) error { return errorOf(stored[i].Load(src)) })
}

func unionOf(src Source, sets []*RowSet) (*Bitmap, error) {
	Prefetch(src, len(sets), func(i int) *RowSet { return sets[i] })
	all := new(Bitmap)
	for _, set := range sets {
		rows, err := set.Load(src)
		if err != nil {
			return nil, err
		}
		all.Or(rows)
	}
	return all, nil
}

// Within returns a new bitmap of the set's IDs that are also in rows.
func (r RowSet) Within(src Source, rows *Bitmap) (*Bitmap, error) {
	shared := r.Intersect(HullOf(rows))
	if shared.Len() == 0 || r.Bits.IsZero() {
		return roaring64.And(shared.Bitmap(), rows), nil
	}
	all, err := r.Load(src)
	if err != nil {
		return nil, err
	}
	return roaring64.And(all, rows), nil
}

// describeRows names the first few rows, for an error message.
func describeRows(rows *Bitmap) string {
	var ids []string
	for it := rows.Iterator(); it.HasNext() && len(ids) < 5; {
		ids = append(ids, fmt.Sprint(it.Next()))
	}
	text := strings.Join(ids, ", ")
	switch more := int(rows.GetCardinality()) - len(ids); {
	case more > 0:
		return fmt.Sprintf("rows %s and %d more", text, more)
	case len(ids) > 1:
		return "rows " + text
	}
	return "row " + text
}

// A Delta is a delta log: rows that a version deleted. Deltas may overlap.
type Delta struct {
	Version Version `avro:"version"`
	Rows    RowSet  `avro:"rows"`
}

func (d Delta) extent() Extent     { return Extent{d.Rows.Range, d.Version} }
func (d Delta) refs(visit Visitor) { visit(d.Rows.Bits) }

// Deleted returns the rows in an extent that were deleted after its version.
func (s *State) Deleted(src Source, in Extent) (*Bitmap, error) {
	var sets []*RowSet
	err := s.Deletes.Each(src, in, func(d *Delta) error {
		sets = append(sets, &d.Rows)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return unionOf(src, sets)
}

// Live returns the live rows in a range.
func (s *State) Live(src Source, in Range) (*Bitmap, error) {
	deleted, err := s.Deleted(src, Extent{Range: in})
	if err != nil {
		return nil, err
	}
	live := in.Intersect(Range{0, s.NextRow}).Bitmap()
	live.AndNot(deleted)
	return live, nil
}
