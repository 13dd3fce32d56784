// Package postings ranks documents by a weighted sum over their terms, exactly. It
// serves both BM25 and the dot product of sparse vectors.
//
// A segment numbers its documents by their length, and a search goes
// through them in windows. Within one, lengths hardly differ, so the most that a term
// can add is known closely. Windows that cannot reach the top are skipped. In the
// others, rounded-up scores are added in bytes, 32 at a time for common terms, and
// only the documents whose byte overflows are scored exactly.
package postings

import (
	"context"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/terms"
)

// A Kind says what the payloads of a segment's keys are.
type Kind string

// The kinds.
const (
	// Text has the position of each occurrence. A term's value is how often it occurs.
	Text Kind = "text"
	// Sparse has the bits of a finite float32, which is the value. No key repeats in a document.
	Sparse Kind = "sparse"
)

func (k Kind) format() index.Format { return index.Format{Kind: string(k), Version: 1} }

// A Corpus sums up some documents.
type Corpus struct {
	Docs   int64 `json:"docs"`
	Length int64 `json:"length"`
}

type header struct {
	Corpus
	First int64 `json:"first_row"`
}

const docsSection = "docs"

// The parts of a term's entry.
const (
	listPart = iota
	positionsPart
)

// Build writes a segment of the documents that a source's values are split into.
func Build(ctx context.Context, w io.Writer, kind Kind, src index.Source, newSplit func() terms.Split, o terms.Options) (codecs.Seal, error) {
	in := terms.Inversion{NewSplit: newSplit, Encode: encodeWeights, Number: func(d terms.Docs) []uint32 { return kind.number(d.Lengths) }}
	if kind == Text {
		in.Encode = encodeOccurrences
	}
	file := index.NewWriter(w, kind.format())
	docs, err := in.Write(ctx, file, src, o)
	if err != nil {
		return codecs.Seal{}, err
	}
	h := header{Corpus{Docs: int64(len(docs.Rows))}, docs.First}
	for _, length := range docs.Lengths {
		h.Length += int64(length)
	}
	file.Section(docsSection)
	if err := file.Block(terms.Pack(terms.PackAscending(nil, docs.Rows), docs.Lengths)); err != nil {
		return codecs.Seal{}, err
	}
	return file.Close(h)
}

func encodeWeights(docs, weights []uint32, parts *[terms.Parts][]byte) int {
	parts[listPart] = append(terms.PackAscending(parts[listPart], docs), arrow.GetBytes(weights)...)
	return len(docs)
}

func encodeOccurrences(docs, positions []uint32, parts *[terms.Parts][]byte) int {
	for i := len(docs) - 1; i > 0; i-- {
		if docs[i] == docs[i-1] {
			positions[i] -= positions[i-1]
		}
	}
	parts[positionsPart] = terms.PackCounted(parts[positionsPart], positions)
	repeats, n := positions, 0 // The positions are done with.
	for i, doc := range docs {
		if i > 0 && doc == docs[n-1] {
			repeats[n-1]++
		} else {
			docs[n], repeats[n], n = doc, 0, n+1
		}
	}
	parts[listPart] = terms.Pack(terms.PackAscending(parts[listPart], docs[:n]), repeats[:n])
	return n
}

// A Segment is an open file. It is safe for concurrent use, and holds nothing but memory.
type Segment struct {
	header
	kind       Kind
	file       *index.Reader
	dictionary *terms.Dictionary
	docs       *index.Blocks[docs]
	lists      *terms.Lists[list]
	positions  *terms.Lists[positions]
}

// Open opens a segment in one request.
func Open(ctx context.Context, file codecs.File, kind Kind) (_ *Segment, err error) {
	s := &Segment{kind: kind}
	if s.file, err = index.Open(ctx, file, kind.format(), &s.header); err != nil {
		return nil, err
	}
	if s.Docs < 0 || s.Docs > terms.MaxRows || s.Length < 0 || s.Length > s.Docs<<32 || s.First < 0 || s.First > math.MaxInt64-1<<32 {
		return nil, s.file.Damaged("its header is out of range")
	}
	if s.dictionary, err = terms.Open(s.file); err != nil {
		return nil, err
	}
	s.docs = index.NewBlocks(s.file, docsSection, s.decodeDocs)
	s.lists = terms.NewLists(s.dictionary, listPart, s.decodeList)
	s.positions = terms.NewLists(s.dictionary, positionsPart, decodePositions)
	return s, nil
}

// Footprint is the memory that the segment holds outside the cache.
func (s *Segment) Footprint() int { return s.dictionary.Footprint() }

// Count adds the documents within a mask to a corpus, and to each of counts those that have a key.
func (s *Segment) Count(ctx context.Context, within *Mask, keys []string, corpus *Corpus, counts []int64) error {
	own := s.Corpus
	if within != nil {
		own = within.Corpus
	}
	corpus.Docs, corpus.Length = corpus.Docs+own.Docs, corpus.Length+own.Length
	const wave = 256 // keys, whose lists are held at once
	for part := range slices.Chunk(keys, wave) {
		entries, err := s.dictionary.Find(ctx, part)
		var lists []*list
		if err == nil && within != nil {
			lists, err = s.lists.Load(ctx, entries)
		}
		if err != nil {
			return err
		}
		for i, e := range entries {
			if within == nil || lists[i] == nil {
				counts[i] += int64(e.Count())
			} else {
				counts[i] += within.count(part[i], lists[i])
			}
		}
		counts = counts[len(part):]
	}
	return nil
}

// Prefetch loads all that some queries need, at once. It is worth it on a remote store.
func (s *Segment) Prefetch(ctx context.Context, queries ...*Query) error {
	var keys, placed []string
	for _, q := range queries {
		keys, placed = append(keys, q.keys()...), append(placed, q.placedKeys()...)
	}
	entries, err := s.dictionary.Find(ctx, append(keys, placed...))
	if err != nil {
		return err
	}
	var reads errgroup.Group
	reads.Go(func() error { return errorOf(s.loadDocs(ctx)) })
	reads.Go(func() error { return errorOf(s.lists.Load(ctx, entries[:len(keys)])) })
	reads.Go(func() error { return errorOf(s.positions.Load(ctx, entries[len(keys):])) })
	return reads.Wait()
}

func errorOf[T any](_ T, err error) error { return err }
