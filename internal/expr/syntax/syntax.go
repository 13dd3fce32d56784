// Package syntax parses a SQL expression into a tree. It knows nothing of
// columns or types.
package syntax

import (
	"fmt"
	"strings"
)

// The limits that keep any input from exhausting the stack or the heap.
const (
	MaxBytes = 8 << 20
	MaxNodes = 1_000_000
	MaxDepth = 1000
)

// A Kind says what a node's Text and Args hold.
type Kind uint8

// The kinds of node.
const (
	Name     Kind = iota // Text is a column's name
	Number               // Text is its digits, perhaps after a minus sign
	String               // Text is its value
	Null                 // the NULL keyword
	List                 // [Args...]
	Field                // Args[0].Text
	Cast                 // Args[0]::Text(Args[1:]...), with Text in upper case
	Interval             // INTERVAL Args[0] Text, where the unit may be empty
	Call                 // Text(Args...), with Text in lower case
	Operator             // Text is a symbol or upper-case words, such as "<=" or "IS NULL"
	Any                  // Args[0] Text ANY(Args[1])
	All                  // Args[0] Text ALL(Args[1])
)

// A Node is an expression. Negated forms such as NOT IN appear beneath a NOT,
// and a chain of ANDs or ORs is one node.
type Node struct {
	Kind Kind
	Pos  int // a byte offset
	Text string
	Args []*Node

	depth int
}

// An Error is a fault at a byte offset of the text.
type Error struct {
	Pos   int
	Cause string
}

func (e *Error) Error() string { return e.Cause }

// Errorf formats an [Error].
func Errorf(pos int, format string, args ...any) *Error {
	return &Error{pos, fmt.Sprintf(format, args...)}
}

// Fold lower-cases ASCII letters only, which is how DuckDB compares names.
func Fold(name string) string {
	return strings.Map(func(c rune) rune {
		if 'A' <= c && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}, name)
}

// QuoteName returns a name as SQL, whatever it holds.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteText returns text as a SQL string, whatever it holds.
func QuoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
