package syntax

import (
	"strings"
	"unicode/utf8"
)

// Parse parses text that is one expression.
func Parse(text string) (*Node, *Error) {
	if len(text) > MaxBytes {
		return nil, Errorf(0, "longer than %d bytes", MaxBytes)
	}
	if !utf8.ValidString(text) {
		return nil, Errorf(0, "not valid UTF-8")
	}
	p := parser{src: text}
	p.advance()
	root := p.expression(levelOr)
	if p.token.Kind != TokenEnd {
		p.unexpected("an operator")
	}
	if p.err != nil {
		return nil, p.err
	}
	return root, nil
}

// A parser keeps its first error and from then on sees only the end of the
// text, so its methods unwind without checking.
type parser struct {
	src          string
	token        Token
	err          *Error
	nodes, depth int
}

func (p *parser) fail(err *Error) {
	if p.err == nil {
		p.err = err
	}
	p.token = Token{Pos: len(p.src), End: len(p.src)}
}

func (p *parser) unexpected(want string) {
	switch t := p.token; {
	case t.Kind == TokenEnd:
		p.fail(Errorf(t.Pos, "expected %s, found the end", want))
	case unsupported[t.Key]:
		p.fail(Errorf(t.Pos, "%s is not supported", strings.ToUpper(t.Key)))
	default:
		p.fail(Errorf(t.Pos, "expected %s, found %.40s", want, p.src[t.Pos:t.End]))
	}
}

// advance returns the current token and moves past it.
func (p *parser) advance() Token {
	t := p.token
	var err *Error
	if p.token, err = Scan(p.src, t.End); err != nil {
		p.fail(err)
	}
	return t
}

// accept moves past the given words or symbols if they all come next.
func (p *parser) accept(keys ...string) bool {
	start := p.token
	for _, key := range keys {
		if p.token.Key != key {
			if p.err == nil {
				p.token = start
			}
			return false
		}
		p.advance()
	}
	return true
}

func (p *parser) expect(key string) {
	if !p.accept(key) {
		p.unexpected(strings.ToUpper(key))
	}
}

func (p *parser) node(kind Kind, pos int, text string, args ...*Node) *Node {
	n := &Node{Kind: kind, Pos: pos, Text: text, Args: args}
	for _, arg := range args {
		n.depth = max(n.depth, arg.depth+1)
	}
	p.checkDepth(pos, n.depth)
	if p.nodes++; p.nodes > MaxNodes {
		p.fail(Errorf(pos, "more than %d values and operators", MaxNodes))
	}
	return n
}

func (p *parser) checkDepth(pos, depth int) {
	if depth > MaxDepth {
		p.fail(Errorf(pos, "nested more than %d deep", MaxDepth))
	}
}

func (p *parser) negateIf(negate bool, n *Node) *Node {
	if negate {
		return p.node(Operator, n.Pos, "NOT", n)
	}
	return n
}

// A level says how tightly an operator binds.
type level int

const (
	levelOr level = iota + 1
	levelAnd
	levelNot
	levelIs
	levelCompare
	levelIn
	levelOther
	levelSum
	levelProduct
	levelSign
	levelPostfix
)

var levels = map[string]level{
	"or": levelOr, "and": levelAnd,
	"is": levelIs, "isnull": levelIs, "notnull": levelIs,
	"=": levelCompare, "==": levelCompare, "!=": levelCompare, "<>": levelCompare,
	"<": levelCompare, "<=": levelCompare, ">": levelCompare, ">=": levelCompare,
	"not": levelIn, "in": levelIn, "between": levelIn, "like": levelIn, "ilike": levelIn,
	"||": levelOther, "&&": levelOther, "@>": levelOther, "<@": levelOther,
	"+": levelSum, "-": levelSum,
	"*": levelProduct, "/": levelProduct, "//": levelProduct, "%": levelProduct,
	"::": levelPostfix, ".": levelPostfix, "[": levelPostfix,
}

// expression parses operators that bind at least as tightly as floor.
func (p *parser) expression(floor level) *Node {
	p.depth++
	defer func() { p.depth-- }()
	p.checkDepth(p.token.Pos, p.depth)
	left := p.operand()
	for {
		switch at := levels[p.token.Key]; {
		case at < floor:
			return left
		case at <= levelAnd:
			left = p.chain(left, at)
		case at == levelIs:
			left = p.is(left)
		case at == levelCompare:
			left = p.comparison(left)
		case at == levelIn:
			negate := p.accept("not")
			left = p.negateIf(negate, p.membership(left))
		case at == levelPostfix:
			left = p.postfix(left)
		default:
			op := p.advance()
			left = p.node(Operator, op.Pos, op.Key, left, p.expression(at+1))
		}
	}
}

func (p *parser) chain(first *Node, at level) *Node {
	op, terms := p.token, []*Node{first}
	for p.accept(op.Key) {
		terms = append(terms, p.expression(at+1))
	}
	return p.node(Operator, op.Pos, strings.ToUpper(op.Key), terms...)
}

func (p *parser) is(left *Node) *Node {
	op := p.advance()
	if op.Key != "is" {
		return p.negateIf(op.Key == "notnull", p.node(Operator, op.Pos, "IS NULL", left))
	}
	negate := p.accept("not")
	switch {
	case p.accept("distinct", "from"):
		return p.negateIf(!negate, p.node(Operator, op.Pos, "IS NOT DISTINCT FROM", left, p.expression(levelIs+1)))
	case p.accept("null"), p.accept("unknown"):
		return p.negateIf(negate, p.node(Operator, op.Pos, "IS NULL", left))
	case p.accept("false"):
		left = p.negateIf(true, left)
	case !p.accept("true"):
		p.unexpected("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	return p.negateIf(negate, p.node(Operator, op.Pos, "IS TRUE", left))
}

func (p *parser) comparison(left *Node) *Node {
	op, kind := p.advance(), Operator
	switch op.Key {
	case "==":
		op.Key = "="
	case "!=":
		op.Key = "<>"
	}
	if p.accept("any") || p.accept("some") {
		kind = Any
	} else if p.accept("all") {
		kind = All
	}
	n := p.node(kind, op.Pos, op.Key, left, p.expression(levelCompare+1))
	if levels[p.token.Key] == levelCompare {
		p.fail(Errorf(p.token.Pos, "comparisons cannot be chained; join them with AND"))
	}
	return n
}

// membership parses the operators that may follow NOT.
func (p *parser) membership(left *Node) *Node {
	op, args := p.token, []*Node{left}
	switch {
	case p.accept("null"):
		return p.node(Operator, op.Pos, "IS NULL", left)
	case p.accept("in", "("):
		args = append(args, p.items(")")...)
	case p.accept("in"):
		return p.node(Call, op.Pos, "contains", p.expression(levelPostfix), left)
	case p.accept("between"):
		args = append(args, p.expression(levelIn+1))
		p.expect("and")
		args = append(args, p.expression(levelIn+1))
	case p.accept("like"), p.accept("ilike"):
		args = append(args, p.expression(levelIn+1))
		if p.accept("escape") {
			args = append(args, p.expression(levelIn+1))
		}
	default:
		p.unexpected("IN, BETWEEN, LIKE or ILIKE")
	}
	return p.node(Operator, op.Pos, strings.ToUpper(op.Key), args...)
}

func (p *parser) postfix(left *Node) *Node {
	switch op := p.advance(); op.Key {
	case "::":
		return p.castTo(op.Pos, left)
	case "[":
		index := p.expression(levelOr)
		p.expect("]")
		return p.node(Operator, op.Pos, "[]", left, index)
	}
	if p.token.Kind != TokenWord && p.token.Kind != TokenQuoted {
		p.unexpected("a field name")
	}
	name := p.advance()
	return p.node(Field, name.Pos, name.Text, left)
}

// items parses a comma-separated list and the bracket that closes it.
func (p *parser) items(closer string) []*Node {
	var items []*Node
	for p.token.Key != closer {
		if items = append(items, p.expression(levelOr)); !p.accept(",") {
			break
		}
	}
	p.expect(closer)
	return items
}
