// Package text ranks strings by BM25.
//
// A segment holds counts and lengths, never scores. So a query can be weighed by the
// statistics of whatever documents a version has, and all segments score alike.
package text

import (
	"cmp"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/index/postings"
	"example.com/grebe/index/terms"
	"example.com/grebe/internal/errs"
)

// The limits of a query.
const (
	MaxQueryBytes = 64 << 10
	MaxQueryTerms = 1024
)

// Check refuses a plain type that is not text.
func Check(dt arrow.DataType) error {
	if dt.ID() != arrow.STRING && dt.ID() != arrow.LARGE_STRING {
		return errs.Invalid("it is %s, but text search needs strings", dt)
	}
	return nil
}

// NewSplit returns what makes a [postings.Text] document of each string that is not null.
func (l Language) NewSplit() terms.Split {
	a := l.analyzer()
	return func(values arrow.Array, to *terms.Sink) {
		length := 0
		add := func(term []byte, position uint32) {
			if length++; length <= postings.MaxLength {
				to.Add(term, position)
			}
		}
		texts := values.(array.StringLike)
		for i := range texts.Len() {
			if length = 0; texts.IsValid(i) {
				to.Begin(i)
				a.each(texts.Value(i), add)
			}
		}
	}
}

var straightQuotes = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`)

// Parse reads a query: words, and phrases between double quotes. A phrase is required,
// and with all, so is every word. Each term weighs as often as it occurs.
func (l Language) Parse(text string, all bool) (*postings.Query, error) {
	if len(text) > MaxQueryBytes {
		return nil, errs.Invalid("the query has %d bytes, more than the limit of %d", len(text), MaxQueryBytes)
	}
	q, a, places, count := new(postings.Query), l.analyzer(), map[string]int{}, 0
	parts := strings.Split(straightQuotes.Replace(text), `"`)
	for i, part := range parts {
		quoted := i%2 == 1 && i < len(parts)-1 // A quote with no partner is punctuation.
		var phrase postings.Phrase
		next := uint32(0)
		a.each(part, func(term []byte, position uint32) {
			place, known := places[string(term)]
			if count++; !known {
				place, q.Terms = len(q.Terms), append(q.Terms, postings.Term{Key: string(term)})
				places[q.Terms[place].Key] = place
			}
			// A pair of characters shares the position of its first, and may bridge two words.
			t, pair := &q.Terms[place], position < next
			next = position + 1
			if t.Weight, t.Required = t.Weight+1, t.Required || all && !pair || quoted; quoted {
				phrase = append(phrase, postings.Place{Term: place, Position: position})
			}
		})
		if len(phrase) > 1 {
			q.Phrases = append(q.Phrases, phrase)
		}
	}
	if count > MaxQueryTerms {
		return nil, errs.Invalid("the query has %d terms, more than the limit of %d", count, MaxQueryTerms)
	}
	return q, nil
}

// BM25 has the parameters of the score. Nil ones are 1.2 and 0.75.
type BM25 struct {
	// K1 is how slowly the repeats of a term stop counting.
	K1 *float64
	// B is how far length counts against a document, from 0 to 1.
	B *float64
}

func (p BM25) values() (k1, b float64) { return *cmp.Or(p.K1, new(1.2)), *cmp.Or(p.B, new(0.75)) }

// Check refuses parameters that are out of range.
func (p BM25) Check() error {
	if k1, b := p.values(); !(k1 >= 0 && k1 <= 1000 && b >= 0 && b <= 1) {
		return errs.Invalid("k1 is %v and b is %v, but they must be from 0 to 1000 and from 0 to 1", k1, b)
	}
	return nil
}

// Weigh returns a parsed query for a corpus, in which so many documents have each key.
func (p BM25) Weigh(parsed *postings.Query, corpus postings.Corpus, having func(key string) int64) *postings.Query {
	k1, b := p.values()
	q := &postings.Query{Phrases: parsed.Phrases, Base: k1 * (1 - b), PerKey: k1 * b * float64(corpus.Docs) / float64(max(corpus.Length, 1))}
	for _, t := range parsed.Terms {
		n := float64(min(having(t.Key), corpus.Docs))
		t.Weight *= math.Log1p((float64(corpus.Docs) - n + 0.5) / (n + 0.5))
		q.Terms = append(q.Terms, t)
	}
	return q
}
