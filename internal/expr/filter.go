// Package expr evaluates SQL WHERE expressions, with DuckDB's meaning, over
// arrays of plain Arrow types. docs/filters.md describes the language.
//
// Compile binds the syntax tree to a schema, giving a tree of a few kinds of
// node. Select runs it a chunk of rows at a time. MayMatch runs the same tree
// over [Bounds] to learn whether rows are worth reading at all, and Sift runs it
// over indexes.
package expr

import (
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/simd"
)

// A Filter is a compiled expression. It is safe for concurrent use.
type Filter struct {
	terms   []node // all must be TRUE
	columns []int
	types   []arrow.DataType // parallel to columns
}

// Compile checks text against a schema of plain types. Its errors are
// [errs.ErrInvalid], and give a position in characters, counting from 1.
func Compile(text string, schema *arrow.Schema) (*Filter, error) {
	b := binder{fields: schema.Fields(), used: map[int]*column{}, named: map[string]expr{}}
	root, err := b.bindText(text)
	if err != nil {
		return nil, errs.Invalid("filter: %s (at position %d)", err.Cause, utf8.RuneCountInString(text[:err.Pos])+1)
	}
	f := &Filter{terms: conjuncts(nil, root)}
	for i, field := range b.fields {
		if c, ok := b.used[i]; ok {
			c.index = len(f.columns)
			f.columns, f.types = append(f.columns, i), append(f.types, field.Type)
		}
	}
	return f, nil
}

func (b *binder) bindText(text string) (node, *syntax.Error) {
	tree, err := syntax.Parse(text)
	if err != nil {
		return nil, err
	}
	root := b.bind(tree)
	b.pos = tree.Pos
	return b.condition(root).node, b.err
}

// conjuncts flattens the outermost ANDs. Among these a NULL rules a row out as
// FALSE does, which spares later terms more rows than a junction could.
func conjuncts(dst []node, n node) []node {
	j, ok := n.(*junction)
	if !ok || j.decider {
		return append(dst, n)
	}
	for _, term := range j.terms {
		dst = conjuncts(dst, term)
	}
	return dst
}

// Columns returns the schema indexes that the filter reads, in ascending order.
// There may be none. The caller must not change the slice.
func (f *Filter) Columns() []int { return f.columns }

// Select appends to dst the ascending indexes of the rows for which the filter
// is TRUE, and may scribble on its spare capacity. The columns are parallel to
// [Filter.Columns] and have n rows each. An overflow, a division by zero or a
// failed cast in some row is an [errs.ErrInvalid].
func (f *Filter) Select(columns []arrow.Array, n int, dst []int32) ([]int32, error) {
	fits := func(a arrow.Array, dt arrow.DataType) bool { return a.Len() >= n && a.DataType().ID() == dt.ID() }
	if !slices.EqualFunc(columns, f.types, fits) {
		return dst, errs.Invalid("filter: expected %d rows of columns %v", n, f.types)
	}
	c := newChunk(columns)
	defer c.close()
	for rows := range c.split(n) {
		for _, term := range f.terms {
			frame := c.mark()
			v := term.eval(c, rows)
			rows.and(v.valid, c.truth(&v))
			if c.release(frame); rows.empty() {
				break
			}
		}
		if c.err != nil {
			return dst, errs.Invalid("filter: %w", c.err)
		}
		dst = simd.AppendOnes(dst, rows, int32(c.start))
	}
	return dst, nil
}

// MayMatch returns false only if no row within the bounds can pass. They are
// parallel to [Filter.Columns], and nil where unknown.
func (f *Filter) MayMatch(bounds []*Bounds) bool {
	return !slices.ContainsFunc(f.terms, func(term node) bool { return !foresee(term, bounds).yes })
}
