package syntax

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A TokenKind is a kind of token.
type TokenKind uint8

// The kinds.
const (
	TokenEnd TokenKind = iota
	TokenWord
	TokenQuoted
	TokenString
	TokenNumber
	TokenSymbol
	// TokenOpaque is an E'' or $$ string, of which only the extent is known.
	TokenOpaque
)

// A Token is bytes [Pos, End) of a text.
type Token struct {
	Kind     TokenKind
	Pos, End int
	Text     string // without quotes
	Key      string // a symbol, or a word in lower case; otherwise empty
}

// opaqueStart matches what opens a TokenOpaque, and escaped the rest of an E” string.
var (
	opaqueStart = regexp.MustCompile(`^([eE]'|\$([\pL_][\pL\d_]*)?\$)`)
	escaped     = regexp.MustCompile(`^(?s:[^'\\]|\\.|'')*'`)
)

// Scan returns the first token at or after pos.
func Scan(src string, pos int) (Token, *Error) {
	pos, err := skipBlanks(src, pos)
	if err != nil || pos == len(src) {
		return Token{Pos: pos, End: pos}, err
	}
	rest := src[pos:]
	t := Token{Pos: pos}
	switch c, _ := utf8.DecodeRuneInString(rest); {
	case c == '\'':
		return scanQuoted(src, pos, TokenString)
	case c == '"':
		return scanQuoted(src, pos, TokenQuoted)
	case (c == '$' || strings.HasPrefix(rest[1:], "'")) && opaqueStart.MatchString(rest):
		return scanOpaque(src, pos)
	case digits(strings.TrimPrefix(rest, ".")) > 0:
		t.Kind, t.Text = TokenNumber, rest[:numberLen(rest)]
	case c != '$' && inWord(c):
		t.Kind, t.Text = TokenWord, rest[:len(rest)-len(strings.TrimLeftFunc(rest, inWord))]
		t.Key = Fold(t.Text)
	default:
		t.Kind, t.Text = TokenSymbol, rest[:symbolLen(rest)]
		t.Key = t.Text
	}
	t.End = pos + len(t.Text)
	return t, nil
}

func skipBlanks(src string, pos int) (int, *Error) {
	for {
		rest := strings.TrimLeftFunc(src[pos:], unicode.IsSpace)
		pos = len(src) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--"):
			n := strings.IndexAny(rest, "\r\n")
			if n < 0 {
				return len(src), nil
			}
			pos += n
		case strings.HasPrefix(rest, "/*"):
			n := commentLen(rest)
			if n < 0 {
				return len(src), Errorf(pos, "unterminated comment")
			}
			pos += n
		default:
			return pos, nil
		}
	}
}

// commentLen measures a /* comment */, which may nest, or returns -1.
func commentLen(s string) int {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func scanQuoted(src string, pos int, kind TokenKind) (Token, *Error) {
	quote := src[pos : pos+1]
	for end := pos + 1; ; end++ {
		n := strings.Index(src[end:], quote)
		if n < 0 {
			return Token{Pos: pos, End: len(src)}, Errorf(pos, "unterminated %s quote", quote)
		}
		if end += n + 1; !strings.HasPrefix(src[end:], quote) {
			text := strings.ReplaceAll(src[pos+1:end-1], quote+quote, quote)
			return Token{Kind: kind, Pos: pos, End: end, Text: text}, nil
		}
	}
}

func scanOpaque(src string, pos int) (Token, *Error) {
	opener := opaqueStart.FindString(src[pos:])
	body := pos + len(opener)
	var n int
	if opener[0] != '$' {
		n = len(escaped.FindString(src[body:]))
	} else if n = strings.Index(src[body:], opener); n >= 0 {
		n += len(opener)
	}
	if n <= 0 {
		return Token{Pos: pos, End: len(src)}, Errorf(pos, "unterminated %s quote", opener)
	}
	return Token{Kind: TokenOpaque, Pos: pos, End: body + n}, nil
}

func inWord(c rune) bool {
	return c == '_' || c == '$' || unicode.IsLetter(c) || unicode.IsDigit(c) || c >= utf8.RuneSelf && !unicode.IsSpace(c)
}

// digits measures a run of digits, with single underscores allowed inside it.
func digits(s string) int {
	isDigit := func(i int) bool { return i < len(s) && '0' <= s[i] && s[i] <= '9' }
	n := 0
	for isDigit(n) || n > 0 && isDigit(n+1) && s[n] == '_' {
		n++
	}
	return n
}

func numberLen(s string) int {
	n := digits(s)
	if strings.HasPrefix(s[n:], ".") {
		n += 1 + digits(s[n+1:])
	}
	if n+1 < len(s) && (s[n] == 'e' || s[n] == 'E') {
		start := n + 1
		if s[start] == '+' || s[start] == '-' {
			start++
		}
		if exponent := digits(s[start:]); exponent > 0 {
			return start + exponent
		}
	}
	return n
}

// symbols lists those longer than a byte. Some are here only so that they are
// refused whole, and not read as two operators.
var symbols = []string{"->>", "<->", "<=>", "<=", ">=", "<>", "!=", "==", "||", "::", "//", "&&", "@>", "<@", "->", "**", "<<", ">>"}

func symbolLen(s string) int {
	for _, symbol := range symbols {
		if strings.HasPrefix(s, symbol) {
			return len(symbol)
		}
	}
	return 1
}
