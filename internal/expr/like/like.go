// Package like matches SQL LIKE patterns in time linear in the text.
//
// The % signs cut a pattern into pieces of a fixed number of characters. The
// first and last are anchored, and taking the leftmost match of each other
// piece never loses a match, so nothing backtracks.
package like

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// NoEscape is the escape character of a pattern that has none.
	NoEscape rune = -1
	// MaxWildPiece bounds a piece that holds _ and lies between two % signs.
	MaxWildPiece = 64

	anyChar rune = -2
)

// A Pattern is safe for concurrent use.
type Pattern struct{ pieces []piece }

type piece struct {
	chars []rune
	text  string // the characters before the first _
	wild  bool   // there is a _

	// For searching a wild piece: the places that accept a given character, and
	// those that accept any.
	places    map[rune]uint64
	anyPlaces uint64
}

// Compile parses a pattern. With lower, it is made to match lower-cased text.
func Compile(pattern string, escape rune, lower bool) (*Pattern, error) {
	var p Pattern
	var chars []rune
	escaped := false
	for _, c := range pattern {
		switch {
		case !escaped && c == escape:
			escaped = true
			continue
		case !escaped && c == '%':
			if len(chars) > 0 || len(p.pieces) == 0 {
				p.pieces, chars = append(p.pieces, newPiece(chars)), nil
			}
			continue
		case !escaped && c == '_':
			c = anyChar
		case lower:
			c = unicode.ToLower(c)
		}
		chars, escaped = append(chars, c), false
	}
	if escaped {
		return nil, errors.New("a LIKE pattern must not end with its escape character")
	}
	p.pieces = append(p.pieces, newPiece(chars))
	for i := 1; i < len(p.pieces)-1; i++ {
		if err := p.pieces[i].prepareSearch(); err != nil {
			return nil, err
		}
	}
	return &p, nil
}

func newPiece(chars []rune) piece {
	if i := slices.Index(chars, anyChar); i >= 0 {
		return piece{chars: chars, text: string(chars[:i]), wild: true}
	}
	return piece{chars: chars, text: string(chars)}
}

func (p *piece) prepareSearch() error {
	if !p.wild {
		return nil
	}
	if len(p.chars) > MaxWildPiece {
		return fmt.Errorf("a LIKE pattern with _ may have at most %d characters between two %% signs", MaxWildPiece)
	}
	p.places = map[rune]uint64{}
	for i, c := range p.chars {
		p.places[c] |= 1 << i
	}
	p.anyPlaces = p.places[anyChar]
	return nil
}

// Prefix returns the text that every match starts with, and whether all text
// that starts so is a match.
func (p *Pattern) Prefix() (prefix string, enough bool) {
	first := p.pieces[0]
	return first.text, !first.wild && len(p.pieces) == 2 && len(p.pieces[1].chars) == 0
}

// Match reports whether the whole of s matches.
func (p *Pattern) Match(s string) bool {
	s, ok := p.pieces[0].cutPrefix(s)
	last := len(p.pieces) - 1
	if last == 0 {
		return ok && s == ""
	}
	for i := 1; ok && i < last; i++ {
		s, ok = p.pieces[i].cutFirst(s)
	}
	return ok && p.pieces[last].isSuffix(s)
}

func (p *piece) cutPrefix(s string) (rest string, ok bool) {
	if !p.wild {
		return strings.CutPrefix(s, p.text)
	}
	for _, want := range p.chars {
		c, size := utf8.DecodeRuneInString(s)
		if size == 0 || want != anyChar && want != c {
			return "", false
		}
		s = s[size:]
	}
	return s, true
}

func (p *piece) isSuffix(s string) bool {
	if !p.wild {
		return strings.HasSuffix(s, p.text)
	}
	start := len(s)
	for range p.chars {
		_, size := utf8.DecodeLastRuneInString(s[:start])
		start -= size
	}
	_, ok := p.cutPrefix(s[start:])
	return ok
}

// cutFirst returns what follows the leftmost match.
func (p *piece) cutFirst(s string) (rest string, ok bool) {
	if !p.wild {
		_, rest, ok = strings.Cut(s, p.text)
		return rest, ok
	}
	// Shift-and: bit i says that the last i+1 characters began a match.
	var begun uint64
	for s != "" {
		c, size := utf8.DecodeRuneInString(s)
		s = s[size:]
		begun = (begun<<1 | 1) & (p.places[c] | p.anyPlaces)
		if begun>>(len(p.chars)-1) != 0 {
			return s, true
		}
	}
	return "", false
}
