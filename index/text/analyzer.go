package text

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/arabic"
	"github.com/blevesearch/snowballstem/danish"
	"github.com/blevesearch/snowballstem/dutch"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/finnish"
	"github.com/blevesearch/snowballstem/french"
	"github.com/blevesearch/snowballstem/german"
	"github.com/blevesearch/snowballstem/hungarian"
	"github.com/blevesearch/snowballstem/italian"
	"github.com/blevesearch/snowballstem/norwegian"
	"github.com/blevesearch/snowballstem/portuguese"
	"github.com/blevesearch/snowballstem/romanian"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/blevesearch/snowballstem/spanish"
	"github.com/blevesearch/snowballstem/swedish"
	"github.com/blevesearch/snowballstem/turkish"
	"github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"example.com/grebe/index/terms"
	"example.com/grebe/internal/errs"
)

// A Language chooses a Snowball stemmer.
type Language string

// None is the Language in which words stay whole.
const None Language = "none"

var stemmers = map[Language]func(*snowballstem.Env) bool{
	None: nil, "arabic": arabic.Stem, "danish": danish.Stem, "dutch": dutch.Stem, "english": english.Stem,
	"finnish": finnish.Stem, "french": french.Stem, "german": german.Stem, "hungarian": hungarian.Stem,
	"italian": italian.Stem, "norwegian": norwegian.Stem, "portuguese": portuguese.Stem, "romanian": romanian.Stem,
	"russian": russian.Stem, "spanish": spanish.Stem, "swedish": swedish.Stem, "turkish": turkish.Stem,
}

// Check refuses a language that has no stemmer.
func (l Language) Check() error {
	if _, ok := stemmers[l]; !ok {
		return errs.Invalid("language is %.50q, but must be one of %v", l, slices.Sorted(maps.Keys(stemmers)))
	}
	return nil
}

// An analyzer turns text into terms. It is for one goroutine.
type analyzer struct {
	stem   func(*snowballstem.Env) bool
	stems  map[string][]byte
	fold   *cases.Caser
	folded []byte

	// The text so far has had position words and characters. If the last was a
	// character, it lies from start to end.
	position   uint32
	start, end int
}

func (l Language) analyzer() *analyzer { return &analyzer{stem: stemmers[l]} }

// each yields the terms of a text, which are valid during the call, and their positions.
func (a *analyzer) each(text string, yield func(term []byte, position uint32)) {
	ascii := a.normalize(text)
	a.position, a.end = 0, -1
	for segments := words.FromBytes(a.folded); segments.Next(); {
		switch word := segments.Value(); {
		case !ascii:
			a.divide(segments.Start(), segments.End(), yield)
		case word[0] >= 'a' && word[0] <= 'z' || word[0] != ' ' && bytes.ContainsFunc(word, meaningful):
			a.word(word, yield)
		}
	}
}

// normalize sets folded, and reports whether the text is ASCII.
func (a *analyzer) normalize(text string) bool {
	a.folded = append(a.folded[:0], text...)
	var all byte
	for i, b := range a.folded {
		if all |= b; b-'A' <= 'Z'-'A' {
			a.folded[i] = b + 'a' - 'A'
		}
	}
	if all < utf8.RuneSelf {
		return true
	}
	if a.fold == nil {
		a.fold = new(cases.Fold())
	}
	// Folding can undo a normal form, and normalizing can bring out capitals.
	text = a.fold.String(norm.NFKC.String(strings.Map(plain, text)))
	a.folded = norm.NFKC.AppendString(a.folded[:0], text)
	return false
}

// plain drops the characters that only guide layout, and straightens the apostrophe.
// It also keeps a trademark sign, a skin tone or the dot of İ from making another word.
func plain(r rune) rune {
	switch {
	case r == '’':
		return '\''
	case r == 'İ':
		return 'i'
	case r >= '🏻' && r <= '🏿':
		return -1
	case r == '™' || r == '℠' || r == '\u200b' || r == utf8.RuneError:
		return ' '
	case r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Variation_Selector):
		return -1
	}
	return r
}

func meaningful(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsNumber(r) || r >= utf8.RuneSelf && unicode.Is(unicode.So, r)
}

// unspaced reports whether a letter is of a script whose words spaces do not show.
func unspaced(r rune) bool {
	return r >= 0x0E00 && (r == 'ー' || meaningful(r) &&
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// divide yields the terms of one segment. An unspaced character is a term, with its
// marks, and so is each pair of neighbours, which needs no dictionary of words.
func (a *analyzer) divide(start, end int, yield func([]byte, uint32)) {
	for start < end {
		rest := a.folded[start:end]
		n := bytes.IndexFunc(rest, unspaced)
		if n != 0 {
			if n < 0 {
				n = len(rest)
			}
			if start += n; bytes.ContainsFunc(rest[:n], meaningful) {
				a.word(rest[:n], yield)
			}
			continue
		}
		_, n = utf8.DecodeRune(rest)
		n = len(rest) - len(bytes.TrimLeftFunc(rest[n:], unicode.IsMark))
		if a.end == start {
			yield(cut(a.folded[a.start:start+n]), a.position-1)
		}
		yield(cut(rest[:n]), a.position)
		a.position, a.start, a.end, start = a.position+1, start, start+n, start+n
	}
}

func cut(term []byte) []byte { return term[:min(len(term), terms.MaxKey)] }

func (a *analyzer) word(word []byte, yield func([]byte, uint32)) {
	if word = cut(word); a.stem != nil && len(word) < terms.MaxKey {
		word = a.stemmed(word)
	}
	yield(word, a.position)
	a.position++
}

func (a *analyzer) stemmed(word []byte) []byte {
	const remembered = 1 << 16
	stem, known := a.stems[string(word)]
	if !known {
		if a.stems == nil || len(a.stems) == remembered {
			a.stems = map[string][]byte{}
		}
		env := snowballstem.NewEnv(string(word))
		a.stem(env)
		if stem = cut([]byte(env.Current())); len(stem) == 0 {
			stem = bytes.Clone(word)
		}
		a.stems[string(word)] = stem
	}
	return stem
}
