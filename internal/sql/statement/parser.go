package statement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
)

// Parse parses one statement.
func Parse(text string) (*Statement, error) {
	if len(text) > MaxBytes {
		return nil, errs.Invalid("the statement has %d bytes, more than the limit of %d: send values as parameters or by bulk ingest", len(text), MaxBytes)
	} else if !utf8.ValidString(text) {
		return nil, errs.Invalid("the statement is not valid UTF-8")
	}
	s, p := &Statement{Text: text}, &parser{source: text}
	if s.Parameters = p.tokenize(); p.err == nil && len(p.tokens) == 0 {
		return nil, errs.Invalid("the statement is empty")
	}
	s.Tokens = p.tokens
	s.Explain = p.accept("explain")
	if t := p.peek(0); s.Explain && (t.Key == "analyze" || t.Key == "(" && p.peek(1).Key == "format") {
		p.fail(t.Pos, "EXPLAIN takes no options")
	}
	if attempt := *p; p.peek(0).Key == "with" {
		if with := attempt.fragment("", "insert", "update", "delete", "select", "from"); slices.Contains([]string{"insert", "update", "delete"}, attempt.peek(0).Key) {
			s.With, *p = with, attempt
		}
	}
	s.Body = p.body()
	if _, query := s.Body.(*Query); s.Explain && !query {
		p.fail(0, "only a query can be explained")
	}
	if p.finish(); p.err != nil {
		return nil, errs.Invalid("%s", Point(text, p.err.Pos, p.err.Cause))
	}
	return s, nil
}

// Point returns a message that says where in a statement its cause lies, and shows the place.
func Point(text string, offset int, cause string) string {
	offset = min(offset, len(text))
	start := strings.LastIndexByte(text[:offset], '\n') + 1
	rest, _, _ := strings.Cut(text[offset:], "\n")
	before, after := []rune(text[start:offset]), []rune(strings.TrimRight(rest, "\r"))
	line, column := strings.Count(text[:start], "\n")+1, len(before)+1
	const context = 60
	before, after = before[max(len(before)-context, 0):], after[:min(len(after), context)]
	shown := strings.ReplaceAll(string(before)+string(after), "\t", " ")
	return fmt.Sprintf("%s (at line %d, column %d)\n%s\n%s^", cause, line, column, shown, strings.Repeat(" ", len(before)))
}

// Split returns the statements of a script that end in a semicolon, and what is left after them.
func Split(script string) (statements []string, rest string) {
	start := -1
	for pos := 0; ; {
		t, err := syntax.Scan(script, pos)
		switch pos = t.End; {
		case err != nil && start < 0:
			return statements, script[err.Pos:]
		case t.Kind == syntax.TokenEnd && start < 0:
			return statements, ""
		case t.Kind == syntax.TokenEnd:
			return statements, script[start:]
		case t.Key == ";" && start >= 0:
			statements, start = append(statements, script[start:t.Pos]), -1
		case t.Key != ";" && start < 0:
			start = t.Pos
		}
	}
}

// Words returns a statement's keywords and symbols, in lower case and between single spaces.
func Words(text string) string {
	p := &parser{source: text}
	p.tokenize()
	words := make([]string, len(p.tokens))
	for i, t := range p.tokens {
		words[i] = t.Key
	}
	return strings.Join(words, " ")
}

// A parser keeps its first error, and from then on sees only the end.
type parser struct {
	source string
	tokens []Token // those that are left
	depth  int
	err    *syntax.Error
}

// tokenize numbers the parameters as DuckDB does, and returns their names.
func (p *parser) tokenize() (names []string) {
	numbers := map[string]int{}
	for pos, ended := 0, false; p.err == nil; {
		t, err := syntax.Scan(p.source, pos)
		token := Token{Token: t}
		switch {
		case err != nil:
			p.fail(err.Pos, "%s", err.Cause)
		case t.Kind == syntax.TokenEnd:
			return names
		case t.Key == ";":
			ended = len(p.tokens) > 0
		case ended:
			p.fail(t.Pos, "send one statement at a time")
		case t.Key == "?" || t.Key == "$":
			names = p.parameter(&token, names, numbers)
			fallthrough
		default:
			p.tokens = append(p.tokens, token)
		}
		pos = token.End
	}
	return nil
}

// parameter extends a "?" or "$" over its number or name.
func (p *parser) parameter(t *Token, names []string, numbers map[string]int) []string {
	next, _ := syntax.Scan(p.source, t.End)
	name, joined := "", next.Pos == t.End
	switch t.Parameter = len(names) + 1; {
	case joined && next.Kind == syntax.TokenNumber:
		t.End = next.End
		t.Parameter, _ = strconv.Atoi(next.Text)
	case joined && next.Kind == syntax.TokenWord && t.Key == "$":
		if name, t.End = next.Key, next.End; numbers[name] == 0 {
			numbers[name] = t.Parameter
		}
		t.Parameter = numbers[name]
	case t.Key == "$":
		t.Parameter = 0
	}
	if t.Parameter < 1 || t.Parameter > MaxParameters {
		p.fail(t.Pos, "a parameter is ?, $name, or $1 to $%d", MaxParameters)
		return nil
	}
	for len(names) < t.Parameter {
		names = append(names, strconv.Itoa(len(names)+1))
	}
	if name != "" {
		names[t.Parameter-1] = name
	} else if len(numbers) > 0 {
		p.fail(t.Pos, "named and numbered parameters cannot be mixed")
	}
	return names
}

func (p *parser) fail(pos int, format string, args ...any) {
	if p.err == nil {
		p.err = syntax.Errorf(pos, format, args...)
	}
	p.tokens = nil
}

func (p *parser) peek(n int) Token {
	if n < len(p.tokens) {
		return p.tokens[n]
	}
	end := len(strings.TrimRight(p.source, " \t\r\n;"))
	return Token{Token: syntax.Token{Pos: end, End: end}}
}

func (p *parser) advance() Token {
	t := p.peek(0)
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

// lacking is the SQL that is refused by name, and not as a syntax error.
var lacking = map[string]string{
	"returning": "RETURNING", "default": "a default value", "unique": "UNIQUE", "check": "CHECK",
	"references": "a foreign key", "foreign": "a foreign key", "generated": "a generated column", "collate": "COLLATE",
	"temp": "a temporary table", "temporary": "a temporary table", "view": "a view", "schema": "a schema",
	"using": "USING", "index": "an index made in SQL", "macro": "a macro", "sequence": "a sequence",
}

func (p *parser) unexpected(want string) {
	switch t := p.peek(0); {
	case t.Kind == syntax.TokenEnd:
		p.fail(t.Pos, "syntax error: expected %s, found the end", want)
	case lacking[t.Key] != "":
		p.fail(t.Pos, "%s is not supported", lacking[t.Key])
	default:
		p.fail(t.Pos, "syntax error: expected %s, found %.40s", want, p.source[t.Pos:t.End])
	}
}

// accept moves past the given words or symbols if they all come next.
func (p *parser) accept(keys ...string) bool {
	for i, key := range keys {
		if p.peek(i).Key != key {
			return false
		}
	}
	p.tokens = p.tokens[len(keys):]
	return true
}

func (p *parser) expect(key string) {
	if !p.accept(key) {
		p.unexpected(strings.ToUpper(key))
	}
}

func (p *parser) finish() {
	if len(p.tokens) > 0 {
		p.unexpected("the end")
	}
}

func (p *parser) word(what string) string {
	if !p.peek(0).IsName() {
		p.unexpected(what)
	}
	return p.advance().Text
}

func (p *parser) name() Name {
	name := Name{p.word("a table's name")}
	for p.accept(".") {
		name = append(name, p.word("a table's name"))
	}
	if t := p.peek(0); t.Key == "@" || t.Key == "-" {
		p.fail(t.Pos, `syntax error: a table's name with %s in it needs double quotes, as in "clips@7"`, t.Key)
	}
	return name
}

// list parses items between commas.
func (p *parser) list(item func()) {
	for item(); p.accept(","); {
		item()
	}
}

// names parses what follows the "(" of a list of columns.
func (p *parser) names() (names []string) {
	p.list(func() { names = append(names, p.word("a column's name")) })
	p.expect(")")
	return names
}

// fragment takes tokens up to the first of some keywords outside brackets, or to a
// bracket that it did not open.
func (p *parser) fragment(what string, ends ...string) Fragment {
	n := 0
	for depth := 0; n < len(p.tokens); n++ {
		key, after := p.tokens[n].Key, ""
		if n > 0 {
			after = p.tokens[n-1].Key
		}
		if depth == 0 && slices.Contains(ends, key) && after != "." && after != "distinct" { // IS DISTINCT FROM
			break
		}
		if key == "(" || key == "[" || key == "{" {
			depth++
		} else if key == ")" || key == "]" || key == "}" {
			if depth--; depth < 0 {
				break
			}
		}
	}
	if n == 0 {
		p.unexpected(what)
		return Fragment{}
	}
	f := Fragment{p.tokens[:n], p.source}
	p.tokens = p.tokens[n:]
	return f
}
