package statement

import "slices"

func (p *parser) query() *Query {
	q := &Query{Fragment: Fragment{p.tokens, p.source}}
	attempt := *p
	if plain := attempt.plain(); attempt.err == nil {
		q.Plain = plain
	}
	if p.err == nil && q.Empty() {
		p.unexpected("a query")
	}
	p.tokens = nil
	return q
}

// clauses are the keywords that can follow a table or an expression. Any but WHERE
// and LIMIT makes a query more than plain.
var clauses = []string{
	"where", "limit", "group", "having", "window", "qualify", "order", "offset", "fetch", "union", "intersect", "except",
	"using", "tablesample", "for", "from", "set", "returning",
}

func (p *parser) plain() *Select {
	s := new(Select)
	if p.accept("select") {
		p.list(func() { s.Items = append(s.Items, p.item()) })
	} else {
		s.Items = []Item{{Star: true}}
	}
	p.expect("from")
	s.From = p.from()
	if p.accept("where") {
		s.Where = p.fragment("a condition", clauses...)
	}
	if p.accept("limit") {
		s.Limit = p.fragment("a number", clauses...)
	}
	p.finish()
	return s
}

// keywords are the words that mean something else where a column or an alias could stand.
var keywords = []string{
	"null", "true", "false", "distinct", "all", "not", "isnull", "notnull", "as", "select",
	"join", "natural", "cross", "inner", "left", "right", "full", "semi", "anti", "asof", "positional", "pivot", "unpivot", "at",
}

func (p *parser) identifier() string {
	if key := p.peek(0).Key; slices.Contains(keywords, key) || slices.Contains(clauses, key) {
		p.unexpected("a name")
	}
	return p.word("a name")
}

func (p *parser) alias() string {
	if p.accept("as") {
		return p.word("a name")
	} else if t := p.peek(0); t.IsName() && !slices.Contains(clauses, t.Key) {
		return p.identifier()
	}
	return ""
}

func (p *parser) item() (item Item) {
	if p.accept("count", "(", "*", ")") || p.accept("count", "(", ")") {
		return Item{Count: true, Alias: p.alias()}
	}
	if p.peek(1).Key == "." {
		item.Table = p.identifier()
		p.advance()
	}
	if item.Star = p.accept("*"); !item.Star {
		item.Column = p.identifier()
		item.Alias = p.alias()
	}
	return item
}

func (p *parser) from() (f From) {
	f.Table = p.name()
	if f.Alias = p.alias(); f.Alias == "" {
		f.Alias = f.Table[len(f.Table)-1]
	}
	return f
}
