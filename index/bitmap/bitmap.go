// Package bitmap finds the rows that have some values, or whose lists do.
//
// A segment is the column's distinct values in order, each with its rows. So it is a
// sorted index where values are rare, and a bitmap index where they are common: the
// cache holds a common value's rows as a Roaring bitmap. What values mean is left to
// package expr, which gives each its ordinal.
package bitmap

import (
	"context"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/terms"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr"
)

var format = index.Format{Kind: "bitmap", Version: 1}

// Every ordinal must be a key.
const _ = uint(terms.MaxKey - expr.MaxOrdinal)

type header struct {
	// The rows lie from First up to End.
	First int64 `json:"first_row"`
	End   int64 `json:"end_row"`
}

// Check refuses a plain type that filters cannot compare.
func Check(dt arrow.DataType) error {
	if !expr.HasOrdinals(dt) {
		return errs.Invalid("it is %s, but this index needs numbers, booleans, times, strings or blobs, or lists of them", dt)
	}
	return nil
}

// NewSplit returns what gives each row the ordinals of its value.
func NewSplit() terms.Split {
	return func(values arrow.Array, to *terms.Sink) {
		begun := -1
		expr.EachOrdinal(values, func(row int, ordinal []byte) {
			if row != begun {
				begun = row
				to.Begin(row)
			}
			to.Add(ordinal, 0)
		})
	}
}

// Build writes a segment of a source's rows.
func Build(ctx context.Context, w io.Writer, src index.Source, o terms.Options) (codecs.Seal, error) {
	file := index.NewWriter(w, format)
	docs, err := terms.Inversion{
		NewSplit: NewSplit,
		Number:   func(d terms.Docs) []uint32 { return d.Rows },
		Encode: func(rows, _ []uint32, parts *[terms.Parts][]byte) int {
			rows = slices.Compact(rows)
			parts[0] = terms.PackAscending(parts[0], rows)
			return len(rows)
		},
	}.Write(ctx, file, src, o)
	if err != nil {
		return codecs.Seal{}, err
	}
	h := header{docs.First, docs.First}
	if n := len(docs.Rows); n > 0 {
		h.End += int64(docs.Rows[n-1]) + 1
	}
	return file.Close(h)
}

// A Segment is an open file. It is safe for concurrent use, and holds nothing but memory.
type Segment struct {
	header
	file       *index.Reader
	dictionary *terms.Dictionary
	common     *terms.Lists[roaring64.Bitmap]
}

// Open opens a segment in one request.
func Open(ctx context.Context, file codecs.File) (_ *Segment, err error) {
	s := new(Segment)
	if s.file, err = index.Open(ctx, file, format, &s.header); err != nil {
		return nil, err
	}
	if s.First < 0 || s.End < s.First || s.End-s.First > math.MaxUint32+1 {
		return nil, s.file.Damaged("its header is out of range")
	}
	if s.dictionary, err = terms.Open(s.file); err != nil {
		return nil, err
	}
	s.common = terms.NewLists(s.dictionary, 0, func(d *terms.Decoder) (*roaring64.Bitmap, int) {
		rows := roaring64.New()
		terms.AddRows(rows, s.First, d.UnpackAscending(nil, s.End-s.First))
		return rows, 2 * int(rows.GetSizeInBytes())
	})
	return s, nil
}

// Footprint is the memory that the segment holds outside the cache.
func (s *Segment) Footprint() int { return s.dictionary.Footprint() }

// Rows returns the rows that have an ordinal in some spans, or nil if finding them
// would cost more than going through a budget of rows. Callers must not change them.
func (s *Segment) Rows(ctx context.Context, spans []terms.Span, budget int) (*roaring64.Bitmap, error) {
	entries, ok, err := s.dictionary.Within(ctx, spans, budget)
	if err != nil || !ok {
		return nil, err
	}
	var rare, room []uint32
	var common []terms.Entry
	for _, e := range entries {
		data, inline := e.Inline(0)
		if !inline {
			common = append(common, e)
			continue
		}
		d := terms.NewDecoder(data)
		if room = d.UnpackAscending(room, s.End-s.First); !d.Done() || len(room) != e.Count() {
			return nil, s.file.Damaged("a list of rows is malformed")
		}
		rare = append(rare, room...)
	}
	sets, err := s.common.Load(ctx, common)
	if err != nil {
		return nil, err
	} else if len(sets) == 1 && len(rare) == 0 {
		return sets[0], nil
	}
	rows := roaring64.New()
	terms.AddRows(rows, s.First, s.distinct(rare))
	for _, set := range sets {
		rows.Or(set)
	}
	return rows, nil
}

// distinct sorts rows and drops repeats, by way of a bit for each row if they are many.
func (s *Segment) distinct(rows []uint32) []uint32 {
	words := (s.End - s.First + 63) / 64
	if int64(len(rows)) < words/32+1 {
		slices.Sort(rows)
		return slices.Compact(rows)
	}
	set := make([]uint64, words)
	for _, row := range rows {
		set[row>>6] |= 1 << (row & 63)
	}
	rows = rows[:0]
	for i, word := range set {
		for ; word != 0; word &= word - 1 {
			rows = append(rows, uint32(i<<6+bits.TrailingZeros64(word)))
		}
	}
	return rows
}
