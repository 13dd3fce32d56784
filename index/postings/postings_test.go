package postings_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/index"
	"example.com/grebe/index/internal/densetest"
	"example.com/grebe/index/postings"
	"example.com/grebe/index/sparse"
	"example.com/grebe/index/terms"
	"example.com/grebe/index/text"
)

// A source of random data draws numbers as often as a language has its words.
type source struct {
	*rand.Rand
	zipf *rand.Zipf
}

func newSource(vocabulary uint64) source {
	rng := rand.New(rand.NewPCG(1, vocabulary))
	return source{rng, rand.NewZipf(rng, 1.1, 1.5, vocabulary)}
}

func (s source) words(n int) []string {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprint("w", s.zipf.Uint64())
	}
	return words
}

func (s source) vector(n int, signed bool) (v sparse.Vector) {
	for range n {
		x := s.ExpFloat64()
		if signed {
			x = math.Round(4*s.NormFloat64()) / 4 // for ties and zeros
		}
		v.Indices, v.Values = append(v.Indices, int64(s.zipf.Uint64())), append(v.Values, x)
	}
	return v
}

func (s source) table(values array.Builder) *densetest.Table {
	table, row := &densetest.Table{Values: values.NewArray()}, int64(1<<32-5000)
	for range table.Values.Len() {
		row += 1 + int64(s.IntN(10)/9*s.IntN(5))
		table.Rows = append(table.Rows, row)
	}
	return table
}

func (s source) texts(n int, length func() int) (*densetest.Table, [][]string) {
	b, docs := array.NewStringBuilder(memory.DefaultAllocator), make([][]string, n)
	for i := range docs {
		docs[i] = s.words(length())
		b.Append(strings.Join(docs[i], " "))
	}
	return s.table(b), docs
}

func (s source) vectors(n, length int, signed bool) *densetest.Table {
	b := array.NewMapBuilder(memory.DefaultAllocator, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float64, false)
	for range n {
		v := s.vector(s.IntN(2*length), signed)
		b.Append(true)
		b.KeyBuilder().(*array.Int64Builder).AppendValues(v.Indices, nil)
		b.ItemBuilder().(*array.Float64Builder).AppendValues(v.Values, nil)
	}
	return s.table(b)
}

func open(t testing.TB, kind postings.Kind, table *densetest.Table, split func() terms.Split) *postings.Segment {
	var data bytes.Buffer
	seal, err := postings.Build(t.Context(), &data, kind, table, split, terms.Options{})
	require.NoError(t, err)
	segment, err := postings.Open(t.Context(), densetest.Put(t, data.Bytes(), seal), kind)
	require.NoError(t, err)
	return segment
}

// some returns a random share of the rows, and its mask.
func (s source) some(t testing.TB, table *densetest.Table, segment *postings.Segment, share float64) (*roaring64.Bitmap, *postings.Mask) {
	rows := table.Where(func(int) bool { return s.Float64() < share })
	mask, err := segment.Mask(t.Context(), rows)
	require.NoError(t, err)
	return rows, mask
}

func weighed(t testing.TB, segment *postings.Segment, mask *postings.Mask, query string, all bool) *postings.Query {
	q, err := text.None.Parse(query, all)
	require.NoError(t, err)
	var keys []string
	for _, term := range q.Terms {
		keys = append(keys, term.Key)
	}
	corpus, counts := postings.Corpus{}, make([]int64, len(keys))
	require.NoError(t, segment.Count(t.Context(), mask, keys, &corpus, counts))
	return text.BM25{}.Weigh(q, corpus, func(key string) int64 { return counts[slices.Index(keys, key)] })
}

func search(t testing.TB, segment *postings.Segment, q *postings.Query, mask *postings.Mask, k int) []index.Hit {
	top := index.NewTopK(k)
	require.NoError(t, segment.Search(t.Context(), q, mask, top))
	return top.Hits()
}

func bothWays(t *testing.T, test func(*testing.T)) {
	t.Run("assembly", test)
	t.Run("portable", func(t *testing.T) {
		postings.Portably(t)
		test(t)
	})
}

// naiveBM25 is the textbook's, with no index. It scores the documents that have a phrase, and some or all words.
func naiveBM25(docs map[int64][]string, phrase, words []string, all bool) map[int64]float64 {
	query, length, having, scores := slices.Concat(phrase, words), 0.0, map[string]float64{}, map[int64]float64{}
	distinct := slices.Compact(slices.Sorted(slices.Values(query)))
	for _, doc := range docs {
		length += float64(len(doc))
		for _, word := range distinct {
			if slices.Contains(doc, word) {
				having[word]++
			}
		}
	}
	n := float64(len(docs))
	for row, doc := range docs {
		score, matched, phrased := 0.0, 0, len(phrase) == 0
		for i := range doc {
			phrased = phrased || slices.Equal(doc[i:min(i+len(phrase), len(doc))], phrase)
		}
		for _, word := range query {
			count := 0.0
			for _, w := range doc {
				if w == word {
					count++
				}
			}
			if count > 0 {
				idf := math.Log(1 + (n-having[word]+0.5)/(having[word]+0.5))
				score, matched = score+idf*count/(count+1.2*(0.25+0.75*float64(len(doc))/(length/n))), matched+1
			}
		}
		if phrased && matched > 0 && (!all || matched == len(query)) {
			scores[row] = score
		}
	}
	return scores
}

func TestTextRanksAsTheTextbookDoes(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		s := newSource(3000)
		table, docs := s.texts(14_000, func() int { return s.IntN(12) + s.IntN(100)/99*s.IntN(300) })
		segment := open(t, postings.Text, table, text.None.NewSplit)
		for _, share := range []float64{1, 0.9, 0.3, 0.01} {
			rows, mask := s.some(t, table, segment, share)
			live := map[int64][]string{}
			for i, row := range table.Rows {
				if rows.Contains(uint64(row)) {
					live[row] = docs[i]
				}
			}
			for range 25 {
				phrase, words, all, k := s.words(s.IntN(3)/2*(1+s.IntN(3))), s.words(s.IntN(5)), s.IntN(3) == 0, 1<<s.IntN(10)
				query := fmt.Sprintf(`"%s" %s`, strings.Join(phrase, " "), strings.Join(words, " "))
				q, want := weighed(t, segment, mask, query, all), naiveBM25(live, phrase, words, all)
				every := search(t, segment, q, mask, len(docs))
				require.Len(t, every, len(want), query)
				for _, hit := range every {
					if math.Abs(want[hit.Row]/float64(-hit.Distance)-1) > 1e-6 {
						t.Fatalf("%s: row %d scores %v, not %v", query, hit.Row, -hit.Distance, want[hit.Row])
					}
				}
				require.Equal(t, every[:min(k, len(every))], search(t, segment, q, mask, k), query)
			}
		}
	})
}

func TestSparseVectorsRankAsAScanDoes(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		for _, signed := range []bool{false, true} {
			s := newSource(2000)
			table := s.vectors(14_000, 8, signed)
			segment := open(t, postings.Sparse, table, sparse.NewSplit)
			for range 20 {
				rows, mask := s.some(t, table, segment, []float64{1, 0.5, 0.01}[s.IntN(3)])
				q, err := sparse.NewQuery(s.vector(1<<s.IntN(7), s.IntN(2) == 0))
				require.NoError(t, err)
				scan, k := index.NewTopK(len(table.Rows)), 1<<s.IntN(13)
				sparse.Rank(index.Batch{Rows: table.Rows, Values: table.Values}, []*sparse.Query{q}, []*index.TopK{scan})
				want := slices.DeleteFunc(scan.Hits(), func(h index.Hit) bool { return !rows.Contains(uint64(h.Row)) })
				require.True(t, slices.Equal(want[:min(k, len(want))], search(t, segment, &q.Query, mask, k)))
			}
		}
	})
}

func BenchmarkText(b *testing.B) {
	s := newSource(100_000)
	table, _ := s.texts(1_000_000, func() int { return 5 + s.IntN(8) + s.IntN(8) })
	b.Run("build", func(b *testing.B) {
		for b.Loop() {
			open(b, postings.Text, table, text.None.NewSplit)
		}
	})
	segment := open(b, postings.Text, table, text.None.NewSplit)
	for _, c := range []struct {
		name, form string
		words      int
		all        bool
		share      float64
	}{
		{"1 word", "%s", 1, false, 1}, {"3 words", "%s", 3, false, 1}, {"8 words", "%s", 8, false, 1}, {"the 3 commonest", "w0 w1 w2%s", 0, false, 1},
		{"all of 3", "%s", 3, true, 1}, {"phrase of 2", `"%s"`, 2, false, 1}, {"3 words in 1%", "%s", 3, false, 0.01},
	} {
		_, mask := s.some(b, table, segment, c.share)
		queries := make([]*postings.Query, 200)
		for i := range queries {
			queries[i] = weighed(b, segment, nil, fmt.Sprintf(c.form, strings.Join(s.words(c.words), " ")), c.all)
		}
		b.Run(c.name, func(b *testing.B) { timeSearches(b, segment, mask, queries) })
	}
}

func BenchmarkSparse(b *testing.B) {
	s := newSource(30_000)
	table := s.vectors(200_000, 100, false)
	segment, queries := open(b, postings.Sparse, table, sparse.NewSplit), make([]*postings.Query, 200)
	var q *sparse.Query
	for i := range queries {
		q, _ = sparse.NewQuery(s.vector(30, false))
		queries[i] = &q.Query
	}
	b.Run("index", func(b *testing.B) { timeSearches(b, segment, nil, queries) })
	b.Run("scan", func(b *testing.B) {
		for b.Loop() {
			sparse.Rank(index.Batch{Rows: table.Rows, Values: table.Values}, []*sparse.Query{q}, []*index.TopK{index.NewTopK(10)})
		}
	})
}

func timeSearches(b *testing.B, segment *postings.Segment, mask *postings.Mask, queries []*postings.Query) {
	require.NoError(b, segment.Prefetch(b.Context(), queries...))
	for i := 0; b.Loop(); i++ {
		search(b, segment, queries[i%len(queries)], mask, 10)
	}
}
