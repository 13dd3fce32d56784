package search

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/index"
	"example.com/grebe/index/postings"
	"example.com/grebe/index/terms"
	"example.com/grebe/index/text"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
	"example.com/grebe/store/memory"
)

// A Text ranks strings by BM25. A query is words, and phrases between double quotes,
// which must occur.
type Text struct {
	Column  string
	Queries []string
	// All says that every word must occur, and not just one.
	All bool
	// Language chooses a stemmer, such as "english", or "none". The default is that
	// of the column's index, or else "none". An index serves only its own.
	Language string
	// K1 is how slowly the repeats of a word stop counting: 1.2. B is how far
	// length counts against a row: 0.75.
	K1, B *float64
	// Weight is its part in a fusion: 1.
	Weight float64
}

// Len implements [Ranking].
func (r Text) Len() int { return len(r.Queries) }

func (r Text) bind(ctx context.Context, v packed.View) (ranker, error) {
	at, err := v.State.Lookup(r.Column)
	if err != nil {
		return ranker{}, err
	}
	x := v.State.FindIndex(v.State.Columns[at].ID, "text")
	indexed, err := languageOf(x)
	b := &bm25{params: text.BM25{K1: r.K1, B: r.B}, language: cmp.Or(text.Language(r.Language), indexed)}
	if err := cmp.Or(err, text.Check(v.Column(at).Plain), b.language.Check(), b.params.Check()); err != nil {
		return ranker{}, fmt.Errorf("column %q: %w", r.Column, err)
	} else if b.language != indexed {
		x = nil
	}
	b.queries, err = parseAll(r.Column, r.Queries, func(query string) (*postings.Query, error) { return b.language.Parse(query, r.All) })
	if err != nil {
		return ranker{}, err
	}
	b.Column, err = Cover(ctx, v, at, x)
	return ranker{column: b.Column, weight: r.Weight, scored: true, rank: b.rank, language: string(b.language)}, err
}

// bm25 is a Text's ranker. It indexes in memory the rows that no segment serves, so
// every row is counted and scored by the same code.
type bm25 struct {
	*Column
	params   text.BM25
	language text.Language
	queries  []*postings.Query
}

func (b *bm25) rank(ctx context.Context, in *Scope, k int) ([][]index.Hit, error) {
	stored := make([]part, len(b.Served))
	for i, s := range b.Served {
		stored[i] = b.storedPart(s, postings.Text)
	}
	stored = slices.DeleteFunc(stored, func(p part) bool { return p.rows.IsEmpty() })
	var pieces []part
	err := b.Table.Wave(2, func(step int) (err error) {
		if step == 0 {
			b.prefetch(ctx, stored, b.queries)
		} else if pieces, err = b.pieces(ctx); len(pieces) > 0 {
			_, err = pieces[0].open(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	queries, err := b.weigh(ctx, append(stored, pieces...))
	if err != nil {
		return nil, err
	}
	parts := b.storedParts(in, postings.Text)
	for _, p := range pieces {
		if in.Unindexed != b.Unindexed {
			p.rows, p.whole, p.within = roaring64.And(p.rows, in.Unindexed), false, in.Unindexed
		}
		if !p.rows.IsEmpty() {
			parts = append(parts, p)
		}
	}
	tops := newTops(len(queries), k)
	err = b.searchParts(ctx, parts, queries, tops)
	return hitsOf(tops), err
}

// weigh returns the queries with the statistics of the parts, which are the whole column.
func (b *bm25) weigh(ctx context.Context, parts []part) ([]*postings.Query, error) {
	var keys []string
	for _, q := range b.queries {
		for _, t := range q.Terms {
			keys = append(keys, t.Key)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	corpus, counts := postings.Corpus{}, make([]int64, len(keys))
	for _, p := range parts {
		segment, mask, err := b.openPart(ctx, p)
		if err == nil {
			err = segment.Count(ctx, mask, keys, &corpus, counts)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	weighed := make([]*postings.Query, len(b.queries))
	for i, q := range b.queries {
		weighed[i] = b.params.Weigh(q, corpus, func(key string) int64 {
			at, _ := slices.BinarySearch(keys, key)
			return counts[at]
		})
	}
	return weighed, nil
}

// pieceBytes bounds the build of a segment in memory.
const pieceBytes = 64 << 20

// pieces cuts the unindexed rows into parts, each of which is built when it is opened.
func (b *bm25) pieces(ctx context.Context) ([]part, error) {
	if b.Unindexed.IsEmpty() {
		return nil, nil
	}
	type piecesIn text.Language
	type piece struct {
		text.Language
		rows manifest.Range
	}
	cut, err := remember(ctx, b.Column, piecesIn(b.language), func(ctx context.Context) (_ []*manifest.Bitmap, _ int, err error) {
		j := job{rows: b.Unindexed, most: 1024}
		if size(j.rows) > j.most {
			end, err := b.beginSweep(ctx, j.rows)
			if err != nil {
				return nil, 0, err
			}
			defer end()
			if j.most, err = terms.RowsIn(ctx, b.Source(j.rows), b.language.NewSplit, pieceBytes/4*3); err != nil {
				return nil, 0, err
			}
		}
		cut := j.pieces()
		return cut, footprint(cut...), nil
	})
	parts := make([]part, len(cut))
	for i, rows := range cut {
		id := piece{b.language, manifest.HullOf(rows)}
		parts[i] = part{rows: rows, whole: true, id: id, open: func(ctx context.Context) (*postings.Segment, error) {
			return remember(ctx, b.Column, id, func(ctx context.Context) (*postings.Segment, int, error) { return b.inMemory(ctx, rows) })
		}}
	}
	return parts, err
}

func (b *bm25) inMemory(ctx context.Context, rows *manifest.Bitmap) (*postings.Segment, int, error) {
	end, err := b.beginSweep(ctx, rows)
	if err != nil {
		return nil, 0, err
	}
	defer end()
	var data bytes.Buffer
	file := codecs.File{Store: new(memory.Store), Name: "unindexed", Cache: b.Table.Data}
	if file.Seal, err = postings.Build(ctx, &data, postings.Text, b.Source(rows), b.language.NewSplit, terms.Options{Memory: pieceBytes}); err == nil {
		err = store.Put(ctx, file.Store, file.Name, data.Bytes())
	}
	if err != nil {
		return nil, 0, err
	}
	segment, err := postings.Open(ctx, file, postings.Text)
	if err != nil {
		return nil, 0, err
	}
	return segment, data.Len() + segment.Footprint(), nil
}

type textKind struct{}

type textParams struct {
	Language text.Language `json:"language"`
}

// languageOf returns the language of a text index, or of no index.
func languageOf(x *manifest.Index) (text.Language, error) {
	params := textParams{text.None}
	if x == nil {
		return params.Language, nil
	}
	spec := x.IndexSpec
	err := settleParams(&spec, &params)
	return params.Language, err
}

func (textKind) configure(dt arrow.DataType, spec *manifest.IndexSpec) error {
	params := textParams{text.None}
	if err := configureInverted(spec, text.Check(dt), &params); err != nil {
		return err
	}
	return params.Language.Check()
}

func (textKind) segmentRows(ctx context.Context, c *Column) (int64, error) {
	language, err := languageOf(c.Index)
	if err != nil {
		return 0, err
	}
	return c.invertedRows(ctx, language.NewSplit)
}

func (textKind) build(ctx context.Context, c *Column, w io.Writer, rows index.Source, progress index.Progress) (codecs.Seal, error) {
	language, err := languageOf(c.Index)
	if err != nil {
		return codecs.Seal{}, err
	}
	return postings.Build(ctx, w, postings.Text, rows, language.NewSplit, c.invertedOptions(progress))
}
