// Package auth says who a caller is, and what it may do to which tables.
//
// Nothing here is shared between servers or kept in the store: equal access files
// give equal answers. No error or log line holds any part of a credential.
package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

var (
	// ErrUnauthenticated reports credentials that are missing or not accepted.
	ErrUnauthenticated = errors.New("not authenticated")
	// ErrDenied reports a known caller that lacks a right.
	ErrDenied = errors.New("permission denied")
	// ErrUnavailable reports a token that cannot be checked right now.
	ErrUnavailable = errors.New("cannot check the token")
)

// A Right includes those before it.
type Right int

// The rights. The zero value is none of them, and nobody has it.
const (
	Read Right = iota + 1
	Write
	Admin
)

func (r Right) String() string { return [...]string{"no", "read", "write", "admin"}[r] }

// Grants are table patterns by right. In a pattern, * stands for any text.
type Grants struct {
	Read  []string `yaml:"read"`
	Write []string `yaml:"write"`
	Admin []string `yaml:"admin"`
}

func (g Grants) check() error {
	odd := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !strings.ContainsRune("_-.*", r)
	}
	for _, pattern := range slices.Concat(g.Read, g.Write, g.Admin) {
		if pattern == "" || strings.ContainsFunc(pattern, odd) {
			return fmt.Errorf("the pattern %q can match no table: use a name, with * for any text", pattern)
		}
	}
	return nil
}

func (g Grants) allow(right Right, table string) bool {
	covers := func(pattern string) bool { return match(pattern, table) }
	return right >= Read && (slices.ContainsFunc(g.Admin, covers) ||
		right <= Write && slices.ContainsFunc(g.Write, covers) ||
		right == Read && slices.ContainsFunc(g.Read, covers))
}

func match(pattern, name string) bool {
	first, pattern, wild := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, first)
	if !wild {
		return ok && name == ""
	}
	for ok {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// A Principal is an authenticated caller. It never changes.
type Principal struct {
	Name   string
	grants []Grants
}

// Anyone is the caller of a server that has no access file.
var Anyone = &Principal{Name: "anonymous", grants: []Grants{{Admin: []string{"*"}}}}

// May reports whether p has a right on a table.
func (p *Principal) May(right Right, table string) bool {
	return slices.ContainsFunc(p.grants, func(g Grants) bool { return g.allow(right, table) })
}

// Check is May as an [ErrDenied], whose text does not depend on whether the table exists.
func (p *Principal) Check(right Right, table string) error {
	if p.May(right, table) {
		return nil
	}
	return fmt.Errorf("%w: this needs the %s right on table %.200q, which %s lacks", ErrDenied, right, table, p.Name)
}
