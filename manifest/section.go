package manifest

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

// A Section is a list that can outgrow the root. New items go to its tail, and
// from there to parts: immutable files that later versions share. So a commit
// writes little however long the list. The order of items means nothing.
type Section[T Item] struct {
	Parts []Part `avro:"parts"`
	Tail  []T    `avro:"tail"`
}

// An Item is something that a Section lists.
type Item interface {
	extent() Extent
	refs(Visitor)
}

// A Visitor is told of each blob that something refers to, absent ones included.
type Visitor func(Blob)

// A Part is a stored run of items, and enough about them to skip it.
type Part struct {
	Blob Blob
	Extent
	Count int
	// Dated, in the log, is the latest date among the receipts.
	Dated int64
}

// Bytes encodes a part. A long history has hundreds, and as records they would
// be most of the time that it takes to open.
func (p Part) Bytes() []byte {
	var out []byte
	for _, n := range []int64{p.Start, p.End, int64(p.Version), int64(p.Count), p.Dated} {
		out = binary.AppendUvarint(out, uint64(n))
	}
	return append(out, p.Blob.Bytes()...)
}

// UnmarshalBinary reverses Bytes.
func (p *Part) UnmarshalBinary(data []byte) error {
	var n [5]int64
	data, err := readVarints(n[:], data)
	if err != nil {
		return err
	}
	p.Extent, p.Count, p.Dated = Extent{Range{n[0], n[1]}, Version(n[2])}, int(n[3]), n[4]
	return p.Blob.UnmarshalBinary(data)
}

// An Extent is the rows that items concern, and the newest version among them.
// As a query it selects items that overlap the rows and are newer than Version.
type Extent struct {
	Range
	Version Version
}

// AllRows is the range of every row ID.
var AllRows = Range{0, math.MaxInt64}

// Everything selects every item.
var Everything = Extent{Range: AllRows}

func (q Extent) selects(e Extent) bool { return e.Version > q.Version && q.Overlaps(e.Range) }

const (
	// A part is reopened to take a spilled tail until it has this many items or
	// bytes, which bounds what a small commit writes.
	maxPartItems = 1024
	maxPartBytes = 56 << 10
)

type partFile[T Item] struct {
	Items []T `avro:"items"`

	extents []Extent // of Items, side by side for quick scans
}

func (s Section[T]) load(src Source, p Part) (*partFile[T], error) {
	return Load(src, p.Blob, (*T)(nil), func(data []byte) (*partFile[T], int, error) {
		file, err := codecFor[partFile[T]]().Decode(data)
		if err != nil {
			return nil, 0, err
		}
		for _, item := range file.Items {
			file.extents = append(file.extents, item.extent())
		}
		return file, len(data) + 400*len(file.Items), nil
	})
}

func errorOf[T any](_ T, err error) error { return err }

// Each calls visit for the items that q selects. They must not be modified.
func (s Section[T]) Each(src Source, q Extent, visit func(*T) error) error {
	return s.Where(src, q.selects, visit)
}

// Where calls visit for the items whose extent passes a test. The test must
// also pass every extent that encloses one that passes.
func (s Section[T]) Where(src Source, test func(Extent) bool, visit func(*T) error) error {
	var parts []*Part
	for i := range s.Parts {
		if test(s.Parts[i].Extent) {
			parts = append(parts, &s.Parts[i])
		}
	}
	if len(parts) > 1 {
		src.Prefetch(len(parts), func(i int) error { return errorOf(s.load(src, *parts[i])) })
	}
	for _, p := range parts {
		file, err := s.load(src, *p)
		if err != nil {
			return err
		}
		for i, e := range file.extents {
			if test(e) {
				if err := visit(&file.Items[i]); err != nil {
					return err
				}
			}
		}
	}
	for i := range s.Tail {
		if test(s.Tail[i].extent()) {
			if err := visit(&s.Tail[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Select returns the items that q selects.
func (s Section[T]) Select(src Source, q Extent) ([]*T, error) {
	var items []*T
	err := s.Each(src, q, func(item *T) error {
		items = append(items, item)
		return nil
	})
	return items, err
}

// Len returns the number of items.
func (s Section[T]) Len() int {
	n := len(s.Tail)
	for _, p := range s.Parts {
		n += p.Count
	}
	return n
}

func (s *Section[T]) add(items ...T) { s.Tail = appended(s.Tail, items...) }

// remove drops items within a range. It asks drop about each just once, and
// reopens only the parts that lose one.
func (s *Section[T]) remove(src Source, in Range, drop func(T) bool) error {
	next := Section[T]{Tail: without(s.Tail, drop)}
	for _, p := range s.Parts {
		if p.Overlaps(in) {
			file, err := s.load(src, p)
			if err != nil {
				return err
			}
			if left := without(file.Items, drop); len(left) < len(file.Items) {
				next.Tail = append(next.Tail, left...)
				continue
			}
		}
		next.Parts = append(next.Parts, p)
	}
	*s = next
	return nil
}

// chunks cuts items into runs that each fill a part.
func chunks[T Item](items []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for n, inline := 0, 0; len(items) > 0; {
			items[n].refs(func(b Blob) { inline += len(b.Inline) })
			if n++; n == min(len(items), maxPartItems) || inline > 2*maxPartBytes {
				if !yield(items[:n]) {
					return
				}
				items, n, inline = items[n:], 0, 0
			}
		}
	}
}

func receiptsOf(item any) []string {
	entry, _ := item.(Entry)
	return entry.Receipts
}

func (s *Section[T]) spill(src Source, sink Sink, maxTail int) error {
	weight := 0
	for _, item := range s.Tail {
		weight += 1 + len(receiptsOf(item))/4
		item.refs(func(b Blob) { weight += len(b.Inline) / 512 })
	}
	if weight <= maxTail {
		return nil
	}
	parts, items := s.Parts, s.Tail
	if n := len(parts) - 1; n >= 0 && parts[n].Count+len(items) <= maxPartItems && parts[n].Blob.Length < maxPartBytes {
		file, err := s.load(src, parts[n])
		if err != nil {
			return err
		}
		parts, items = parts[:n], slices.Concat(file.Items, items)
	}
	for chunk := range chunks(items) {
		part := Part{Count: len(chunk)}
		for _, item := range chunk {
			e := item.extent()
			part.Extent = Extent{part.Hull(e.Range), max(part.Version, e.Version)}
			for _, receipt := range receiptsOf(item) {
				part.Dated = max(part.Dated, dateOf(receipt))
			}
		}
		data, err := codecFor[partFile[T]]().Encode(&partFile[T]{Items: chunk})
		if err != nil {
			return err
		}
		if part.Blob, err = sink.Add(data); err != nil {
			return err
		}
		parts = appended(parts, part)
	}
	*s = Section[T]{Parts: parts}
	return nil
}

func (s *Section[T]) walk(src Source, seen func(Blob) bool, visit Visitor) error {
	fresh := Section[T]{Parts: without(s.Parts, func(p Part) bool { return seen(p.Blob) }), Tail: s.Tail}
	for _, p := range fresh.Parts {
		visit(p.Blob)
	}
	return fresh.Where(src, func(Extent) bool { return true }, func(item *T) error {
		(*item).refs(visit)
		return nil
	})
}

type section interface {
	spill(Source, Sink, int) error
	walk(Source, func(Blob) bool, Visitor) error
	footprint() int
}

func (s *State) sections() []section {
	return []section{&s.Files, &s.Writes, &s.Deletes, &s.Keys, &s.Segments, &s.Log}
}

// Spill moves a draft's tails into parts, if they have more than so many items. A
// few receipts count as one, as do 512 inline bytes.
func (s *State) Spill(src Source, sink Sink, maxTail int) error {
	for _, section := range s.sections() {
		if err := section.spill(src, sink, maxTail); err != nil {
			return err
		}
	}
	return nil
}

// Walk visits everything that the state refers to; cleanup and verification both
// rest on it. A data or index file appears as the blob of its tail. Parts for which seen
// is true are passed over, with all that they refer to.
func (s *State) Walk(src Source, seen func(Blob) bool, visit Visitor) error {
	stored := func(b Blob) {
		if b.Path != "" {
			visit(b)
		}
	}
	for _, c := range s.Columns {
		stored(c.Categories)
	}
	for _, section := range s.sections() {
		if err := section.walk(src, seen, stored); err != nil {
			return err
		}
	}
	return nil
}

// Footprint estimates the memory that a decoded state holds.
func (s *State) Footprint() int {
	bytes := 4<<10 + 20*len(s.Schema.Bytes()) + 8*len(s.Shapes)*len(s.Schema.Bytes())
	for _, section := range s.sections() {
		bytes += section.footprint()
	}
	return bytes
}

func (s *Section[T]) footprint() int {
	bytes := 200*len(s.Parts) + 500*len(s.Tail)
	for _, item := range s.Tail {
		item.refs(func(b Blob) { bytes += len(b.Inline) })
	}
	return bytes
}
