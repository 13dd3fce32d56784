// Package statement parses as much of a SQL statement as it takes to route it. It
// finds where expressions and queries begin and end, and leaves their insides to
// the filter compiler or to DuckDB.
package statement

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/syntax"
)

// The limits on a statement.
const (
	MaxBytes      = 2 << 20
	MaxParameters = 1 << 16
)

// A Statement is parsed text.
type Statement struct {
	Text string
	// Parameters names $1, $2 and so on: by their numbers, or as the text does.
	Parameters []string
	Explain    bool
	Tokens     []Token
	// With is the CTEs before an INSERT, UPDATE or DELETE, keyword and all.
	With Fragment
	// Body is a pointer to one of the types below.
	Body any
}

// A Name is a table's name, after its catalog and schema if they are given.
type Name []string

// A Query is anything that is none of the others, and so had better be a SELECT.
type Query struct {
	Fragment
	// Plain is set if it has the form of one.
	Plain *Select
}

// A Select reads columns of one table, or counts its rows.
type Select struct {
	Items []Item
	From
	Where, Limit Fragment
}

// An Item is a column, "*" or count(*).
type Item struct {
	Table, Column, Alias string
	Star, Count          bool
}

// From is a table and what the statement calls it.
type From struct {
	Table Name
	Alias string // the table's own name, unless it was given another
}

// ShowTables lists the tables.
type ShowTables struct{}

// An Insert adds Values, or else the rows of a Query.
type Insert struct {
	Table   Name
	Columns []string
	ByName  bool
	Replace bool // rows that have the same keys
	Values  [][]Fragment
	Query   Fragment
}

// An Update sets columns.
type Update struct {
	From
	Set           []Assignment
	Others, Where Fragment
}

// An Assignment gives a column a value.
type Assignment struct {
	Column string
	Value  Fragment
}

// A Delete removes rows.
type Delete struct {
	From
	Others, Where Fragment
}

// A Create makes a table of some Columns, or else of a Query's result.
type Create struct {
	Table                Name
	Replace, IfNotExists bool
	Columns              []arrow.Field
	Key                  []string
	Query                Fragment
}

// An Alter does one thing to a column.
type Alter struct {
	Table  Name
	Action Action
	Column string
	// Lenient is IF EXISTS or IF NOT EXISTS, of the column.
	Lenient bool
	Type    arrow.DataType
	NewName string
}

// An Action is what an Alter does.
type Action int

// The actions.
const (
	AddColumn Action = iota
	DropColumn
	RenameColumn
	SetType
)

// A Drop removes a table.
type Drop struct {
	Table    Name
	IfExists bool
}

// A Token is a parameter if it has a number.
type Token struct {
	syntax.Token
	Parameter int
}

// IsName reports whether the token can be a name.
func (t Token) IsName() bool { return t.Kind == syntax.TokenWord || t.Kind == syntax.TokenQuoted }

// A Fragment is a run of a statement's tokens, with balanced brackets.
type Fragment struct {
	Tokens []Token
	source string
}

// Empty reports whether the statement has no such part.
func (f Fragment) Empty() bool { return len(f.Tokens) == 0 }

// Is reports whether the fragment is one keyword.
func (f Fragment) Is(key string) bool { return len(f.Tokens) == 1 && f.Tokens[0].Key == key }

// Span returns the bytes [start, end) of the statement that a fragment is.
func (f Fragment) Span() (start, end int) { return f.Tokens[0].Pos, f.Tokens[len(f.Tokens)-1].End }

// Render returns the fragment's text, with each token for which replace returns
// true replaced. Other parameters get their numbers, so that fragments can be reordered.
func (f Fragment) Render(replace func(i int, t Token) (string, bool)) string {
	var out strings.Builder
	for i, t := range f.Tokens {
		if i > 0 {
			out.WriteString(f.source[f.Tokens[i-1].End:t.Pos])
		}
		if text, ok := replace(i, t); ok {
			out.WriteString(text)
		} else if t.Parameter > 0 {
			out.WriteString(" $" + strconv.Itoa(t.Parameter) + " ")
		} else {
			out.WriteString(f.source[t.Pos:t.End])
		}
	}
	return out.String()
}

func (f Fragment) String() string {
	return f.Render(func(int, Token) (string, bool) { return "", false })
}
