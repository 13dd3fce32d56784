package syntax

import "strings"

var (
	// unsupported is the SQL that is refused by name, and not as a syntax error.
	unsupported = words(`case select exists try_cast collate similar glob at symmetric lambda
		-> ->> <-> <=> ** << >> & | ^ ~ { ? $ :`)
	// reserved words name a column only in quotes.
	reserved = words("and or not in is like ilike between any all some as from distinct case select collate symmetric")
	units    = words("year quarter month week day hour minute second millisecond microsecond")
)

func words(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// operand parses a value, with any prefix operators.
func (p *parser) operand() *Node {
	t := p.token
	switch {
	case t.Kind == TokenNumber:
		return p.node(Number, t.Pos, strings.ReplaceAll(p.advance().Text, "_", ""))
	case t.Kind == TokenString:
		return p.node(String, t.Pos, p.advance().Text)
	case t.Kind == TokenQuoted:
		return p.node(Name, t.Pos, p.advance().Text)
	case p.accept("("):
		inner := p.expression(levelOr)
		p.expect(")")
		return inner
	case p.accept("["), p.accept("array", "["):
		return p.node(List, t.Pos, "", p.items("]")...)
	case p.accept("not"):
		return p.node(Operator, t.Pos, "NOT", p.expression(levelNot))
	case p.accept("-"), p.accept("+"):
		return p.signed(t)
	case p.accept("null"):
		return p.node(Null, t.Pos, "")
	case p.accept("true"), p.accept("false"):
		return p.node(Cast, t.Pos, "BOOLEAN", p.node(String, t.Pos, t.Key))
	case p.accept("cast", "("):
		value := p.expression(levelOr)
		p.expect("as")
		cast := p.castTo(t.Pos, value)
		p.expect(")")
		return cast
	case t.Kind == TokenWord && !reserved[t.Key]:
		return p.named()
	}
	p.unexpected("a value")
	return p.node(Null, t.Pos, "")
}

// signed parses what follows a sign. A minus becomes part of a number, which
// then still adapts to the type of the other operand.
func (p *parser) signed(sign Token) *Node {
	value := p.expression(levelSign)
	if sign.Key == "+" || value.Kind != Number {
		return p.node(Operator, sign.Pos, sign.Key, value)
	}
	if digits, negative := strings.CutPrefix(value.Text, "-"); negative {
		value.Text = digits
	} else {
		value.Text = "-" + digits
	}
	return value
}

// named parses what starts with a plain word: a column, a call, or a literal
// such as DATE '2024-01-01'.
func (p *parser) named() *Node {
	t := p.token
	name := p.typeName()
	switch next := p.token; {
	case name == "INTERVAL" && (next.Kind == TokenString || next.Kind == TokenNumber || next.Key == "("):
		amount, unit := p.operand(), strings.TrimSuffix(p.token.Key, "s")
		if !units[unit] {
			return p.node(Interval, t.Pos, "", amount)
		}
		p.advance()
		return p.node(Interval, t.Pos, unit, amount)
	case next.Kind == TokenString:
		return p.node(Cast, t.Pos, name, p.operand())
	case name != strings.ToUpper(t.Key):
		p.unexpected("a string")
	case p.accept("("):
		if unsupported[t.Key] {
			p.fail(Errorf(t.Pos, "%s is not supported", name))
		}
		return p.node(Call, t.Pos, t.Key, p.items(")")...)
	}
	return p.node(Name, t.Pos, t.Text)
}

func (p *parser) typeName() string {
	if p.token.Kind != TokenWord {
		p.unexpected("a type")
	}
	name := strings.ToUpper(p.advance().Key)
	switch {
	case name == "DOUBLE" && p.accept("precision"):
		return "FLOAT8"
	case name == "TIMESTAMP" && p.accept("with", "time", "zone"):
		return "TIMESTAMPTZ"
	case name == "TIMESTAMP" && p.accept("without", "time", "zone"):
		return "DATETIME"
	}
	return name
}

func (p *parser) castTo(pos int, value *Node) *Node {
	name, args := p.typeName(), []*Node{value}
	if p.accept("(") {
		args = append(args, p.items(")")...)
	}
	if p.token.Key == "[" {
		p.fail(Errorf(p.token.Pos, "a cast to a list is not supported"))
	}
	return p.node(Cast, pos, name, args...)
}
