package statement

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

func (p *parser) body() any {
	switch t := p.peek(0); {
	case p.accept("insert"):
		return p.insert()
	case p.accept("update"):
		return p.update()
	case p.accept("delete"):
		return p.delete()
	case p.accept("truncate"):
		p.accept("table")
		return &Delete{From: p.from()}
	case p.accept("create"):
		return p.create()
	case p.accept("alter"):
		return p.alter()
	case p.accept("drop"):
		p.expect("table")
		s := &Drop{IfExists: p.accept("if", "exists"), Table: p.name()}
		_ = p.accept("cascade") || p.accept("restrict") // Nothing can depend on a table.
		return s
	case p.accept("show", "tables"), p.accept("show", "all", "tables"):
		return new(ShowTables)
	case slices.Contains([]string{"begin", "start", "commit", "end", "rollback", "abort"}, t.Key):
		p.fail(t.Pos, "%s is not a statement here: turn the driver's autocommit off, and use its commit and rollback", strings.ToUpper(t.Key))
	}
	return p.query()
}

func (p *parser) insert() *Insert {
	s := &Insert{Replace: p.accept("or", "replace")}
	p.expect("into")
	s.Table = p.name()
	if s.ByName = p.accept("by", "name"); !s.ByName {
		p.accept("by", "position")
	}
	if !s.ByName && !slices.Contains([]string{"select", "from", "with", "values", "("}, p.peek(1).Key) && p.accept("(") {
		s.Columns = p.names()
	}
	for i := range p.tokens {
		if p.peek(i).Key == "on" && p.peek(i+1).Key == "conflict" {
			p.fail(p.peek(i).Pos, "ON CONFLICT is not supported: INSERT OR REPLACE updates rows by primary key")
			break
		}
	}
	if whole := p.tokens; !s.ByName && p.accept("values") {
		p.list(func() { s.Values = append(s.Values, p.row()) })
		if p.err != nil || len(p.tokens) == 0 {
			return s
		}
		s.Values, p.tokens = nil, whole // They are only the start of a query.
	}
	s.Query = p.fragment("a query or VALUES", "returning")
	return s
}

func (p *parser) row() (values []Fragment) {
	p.expect("(")
	p.list(func() { values = append(values, p.fragment("a value", ",")) })
	p.expect(")")
	return values
}

func (p *parser) update() *Update {
	s := &Update{From: p.from()}
	p.expect("set")
	p.list(func() {
		column := p.word("a column's name")
		p.expect("=")
		s.Set = append(s.Set, Assignment{column, p.fragment("a value", ",", "from", "where", "returning")})
	})
	s.Others, s.Where = p.choice("from")
	return s
}

func (p *parser) delete() *Delete {
	p.expect("from")
	s := &Delete{From: p.from()}
	s.Others, s.Where = p.choice("using")
	return s
}

// choice parses the tables that an edit joins, after a keyword, and its condition.
func (p *parser) choice(keyword string) (others, where Fragment) {
	if p.accept(keyword) {
		others = p.fragment("a table", "where", "returning", "group", "order", "limit", "union", "intersect", "except")
	}
	if p.accept("where") {
		where = p.fragment("a condition", clauses...)
	}
	return others, where
}

func (p *parser) create() *Create {
	s := &Create{Replace: p.accept("or", "replace")}
	p.expect("table")
	s.IfNotExists = !s.Replace && p.accept("if", "not", "exists")
	if s.Table = p.name(); p.accept("as") {
		s.Query = p.fragment("a query")
		return s
	}
	p.expect("(")
	setKey := func(at Token, names ...string) {
		if s.Key != nil {
			p.fail(at.Pos, "a table has one primary key: list its columns, as in PRIMARY KEY (a, b)")
		}
		s.Key = names
	}
	p.list(func() {
		if p.accept("constraint") {
			p.word("a name")
		}
		switch t := p.peek(0); {
		case p.accept("primary", "key", "("):
			setKey(t, p.names()...)
			return
		case slices.Contains([]string{"unique", "check", "foreign"}, t.Key):
			p.unexpected("a column")
		case t.Key == ")" && len(s.Columns) > 0:
			return
		}
		field := arrow.Field{Name: p.word("a column's name"), Type: p.dataType(), Nullable: true}
		for more := true; more; {
			if t := p.peek(0); p.accept("primary", "key") {
				setKey(t, field.Name)
			} else if p.accept("not", "null") {
				field.Nullable = false
			} else {
				more = p.accept("null")
			}
		}
		s.Columns = append(s.Columns, field)
	})
	p.expect(")")
	return s
}

func (p *parser) alter() *Alter {
	p.expect("table")
	s := &Alter{Table: p.name()}
	column := func(lenient ...string) {
		p.accept("column")
		s.Lenient = lenient != nil && p.accept(lenient...)
		s.Column = p.word("a column's name")
	}
	switch t := p.peek(0); {
	case p.accept("add"):
		column("if", "not", "exists")
		s.Action, s.Type = AddColumn, p.dataType()
	case p.accept("drop"):
		column("if", "exists")
		s.Action = DropColumn
	case p.accept("rename", "to"):
		p.fail(t.Pos, "a table cannot be renamed: CREATE TABLE AS copies one")
	case p.accept("rename"):
		column()
		p.expect("to")
		s.Action, s.NewName = RenameColumn, p.word("a column's name")
	case p.accept("alter"):
		column()
		p.accept("set", "data")
		p.expect("type")
		s.Action, s.Type = SetType, p.dataType()
	default:
		p.unexpected("ADD, DROP, RENAME or ALTER")
	}
	return s
}
