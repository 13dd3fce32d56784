package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// An Index says that a column is to be indexed, and how. A column has at most one
// of each type. What has been indexed so far is in its Segments.
type Index struct {
	// ID is the rank of the edit that defined it.
	ID        Rank `avro:"id"`
	IndexSpec `avro:"spec"`
	// Reserved is how long background work leaves it to the tasks of a split build.
	Reserved time.Time `avro:"reserved"`
}

// An IndexSpec is all that decides what an index holds.
type IndexSpec struct {
	Field  FieldID `avro:"field"`
	Type   string  `avro:"type"`
	Metric string  `avro:"metric"`
	// Params is a JSON object, which only the type understands.
	Params string `avro:"params"`
}

// A Segment is a file that indexes some rows as they were in version Read. It never
// changes: the write history tells which of its entries have gone out of date.
type Segment struct {
	Index Rank    `avro:"index"`
	Read  Version `avro:"read_version"`
	// Rows may include some that were deleted or unwritten then. Count leaves those out.
	Rows  RowSet `avro:"rows"`
	Count int64  `avro:"count"`
	// Tail and Checksum are as in a File.
	Tail     Blob   `avro:"tail"`
	Checksum uint32 `avro:"checksum"`
}

// Size returns the size of the segment's file.
func (g *Segment) Size() int64 { return g.Tail.Offset + g.Tail.Length }

func (g Segment) extent() Extent { return Extent{g.Rows.Range, g.Read} }

func (g Segment) refs(visit Visitor) {
	visit(g.Tail)
	visit(g.Rows.Bits)
}

// FindIndex returns a field's index of a type, or nil.
func (c *Contents) FindIndex(field FieldID, kind string) *Index {
	if i := slices.IndexFunc(c.Indexes, func(x Index) bool { return x.Field == field && x.Type == kind }); i >= 0 {
		return &c.Indexes[i]
	}
	return nil
}

// A Coverage divides the live rows in which a column is written between the
// segments of an index that are right about them, and the rest.
type Coverage struct {
	Served    []Served // for every segment, newest first
	Unindexed *Bitmap
}

// Served is a segment and the rows that it answers for. Its other entries are masked.
type Served struct {
	*Segment
	Rows *Bitmap
}

// SegmentsOf returns the segments of an index, newest first. A nil index has none.
func (s *State) SegmentsOf(src Source, x *Index) ([]*Segment, error) {
	if x == nil {
		return nil, nil
	}
	segments, err := s.Segments.Select(src, Everything)
	segments = slices.DeleteFunc(segments, func(g *Segment) bool { return g.Index != x.ID })
	slices.SortFunc(segments, func(a, b *Segment) int {
		return cmp.Or(cmp.Compare(b.Read, a.Read), cmp.Compare(b.Tail.Path, a.Tail.Path))
	})
	Prefetch(src, len(segments), func(i int) *RowSet { return &segments[i].Rows })
	return segments, err
}

// Coverage divides rows, which must be live and written.
func (s *State) Coverage(src Source, x *Index, rows *Bitmap) (Coverage, error) {
	c := Coverage{Unindexed: rows.Clone()}
	segments, err := s.SegmentsOf(src, x)
	if err != nil {
		return c, err
	}
	for _, g := range segments {
		served, err := g.Rows.Within(src, c.Unindexed)
		if err != nil {
			return c, err
		}
		outdated, err := s.outdated(src, x.Field, g.Read, served)
		if err != nil {
			return c, err
		}
		served = roaring64.AndNot(served, outdated)
		c.Unindexed.AndNot(served)
		c.Served = append(c.Served, Served{g, served})
	}
	return c, nil
}

// outdated returns those of the rows in which a field got a new value after a version.
func (s *State) outdated(src Source, field FieldID, read Version, rows *Bitmap) (*Bitmap, error) {
	var sets []*RowSet
	err := s.Writes.Each(src, Extent{HullOf(rows), read}, func(w *Write) error {
		if !w.Appended && !w.Same && slices.Contains(w.Fields, field) {
			sets = append(sets, &w.Rows)
		}
		return nil
	})
	Prefetch(src, len(sets), func(i int) *RowSet { return sets[i] })
	// The last are mostly the newest, and may settle a few rows at once.
	outdated, all := new(Bitmap), rows.GetCardinality()
	for i := len(sets) - 1; i >= 0 && err == nil && outdated.GetCardinality() < all; i-- {
		var some *Bitmap
		if some, err = sets[i].Within(src, rows); err == nil {
			outdated.Or(some)
		}
	}
	return outdated, err
}

// Indexing defines an index or adds to one. It conflicts with no writer, since
// whatever was written after a segment's Read masks its entries.
type Indexing struct {
	Base Version // what the work read
	// Index has no ID if it is new. It then replaces the field's index of its type.
	Index       Index
	Add, Retire []Segment
	// Reserve sets Index.Reserved.
	Reserve bool
}

func (x Indexing) apply(s *State, src Source, e *Entry) error {
	if err := s.checkBase(x.Base); err != nil {
		return err
	}
	at := s.Index(x.Index.Field)
	if at < 0 {
		return errs.Conflict("the column to index was dropped after version %d", x.Base)
	}
	name, index, verb := s.Schema.Field(at).Name, x.Index, "update"
	switch have := s.FindIndex(index.Field, index.Type); {
	case have != nil && have.IndexSpec == index.IndexSpec && (index.ID == Rank{} || index.ID == have.ID):
		if index.ID = have.ID; !x.Reserve {
			index.Reserved = have.Reserved
		}
		if len(x.Add)+len(x.Retire) == 0 && index.Reserved.Equal(have.Reserved) {
			return ErrNoChange
		}
	case index.ID != Rank{} || have != nil && have.ID.Version > x.Base:
		return errs.Conflict("the %s index of column %q was dropped or replaced after version %d", index.Type, name, x.Base)
	default:
		index.ID, verb = e.Rank, "create"
	}
	// A rebuilt index keeps its place, since a column's first gives its default metric.
	s.Indexes = slices.Clone(s.Indexes)
	if have := s.FindIndex(index.Field, index.Type); have != nil {
		*have = index
	} else {
		s.Indexes = append(s.Indexes, index)
	}
	if err := retire(src, &s.Segments, x.Retire); err != nil {
		return err
	}
	for _, g := range x.Add {
		g.Index = index.ID
		s.Segments.add(g)
		e.Rows, e.Bytes = e.Rows+g.Count, e.Bytes+g.Size()
	}
	e.Operation, e.Columns = "index", []string{name}
	e.Detail = fmt.Sprintf("%s %s on %s: wrote %d segments, retired %d", verb, index.Type, name, len(x.Add), len(x.Retire))
	return s.dropOrphans(src)
}

// DropIndex removes an index.
type DropIndex struct{ Column, Type string }

func (d DropIndex) apply(s *State, src Source, e *Entry) error {
	if err := s.checkExists(); err != nil {
		return err
	}
	at, err := s.Lookup(d.Column)
	if err != nil {
		return err
	}
	have := s.FindIndex(s.Columns[at].ID, d.Type)
	if have == nil {
		return errs.NotFound("column %q has no %s index", d.Column, d.Type)
	}
	s.Indexes = without(s.Indexes, func(x Index) bool { return x.ID == have.ID })
	e.Operation, e.Columns, e.Detail = "index", []string{d.Column}, fmt.Sprintf("drop %s on %s", d.Type, d.Column)
	return s.dropOrphans(src)
}

// fitIndexes follows a change of columns. Widening keeps every value, and so every
// segment, but a list of wider integers is no longer a vector.
func (s *State) fitIndexes(src Source, before *Contents) error {
	typeIn := func(c *Contents, x Index) arrow.DataType { return c.Schema.Field(c.Index(x.Field)).Type }
	n := len(s.Indexes)
	s.Indexes = without(s.Indexes, func(x Index) bool {
		return s.Index(x.Field) < 0 || IsVector(typeIn(before, x)) && !IsVector(typeIn(&s.Contents, x))
	})
	if len(s.Indexes) == n {
		return nil
	}
	return s.dropOrphans(src)
}

// dropOrphans removes the segments of indexes that are gone.
func (s *State) dropOrphans(src Source) error {
	return s.Segments.remove(src, AllRows, func(g Segment) bool {
		return !slices.ContainsFunc(s.Indexes, func(x Index) bool { return x.ID == g.Index })
	})
}
