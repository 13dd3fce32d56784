package expr

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/grebe/internal/expr/i128"
	"example.com/grebe/internal/expr/like"
)

var (
	functionsOfOne = map[string]func(*binder, expr) expr{
		"len": (*binder).length, "length": (*binder).length,
		"lower": (*binder).lower, "upper": (*binder).upper,
		"abs":   func(b *binder, e expr) expr { return b.sign("abs", e) },
		"isnan": (*binder).isNaN,
	}
	functionsOfTwo = map[string]func(*binder, expr, expr) expr{
		"starts_with": (*binder).startsWith, "prefix": (*binder).startsWith,
		"ends_with": (*binder).endsWith, "suffix": (*binder).endsWith,
		"contains":      (*binder).contains,
		"list_contains": (*binder).listContains, "array_contains": (*binder).listContains,
		"list_has": (*binder).listContains, "array_has": (*binder).listContains,
		"list_has_any": (*binder).hasAny, "array_has_any": (*binder).hasAny,
		"list_has_all": (*binder).hasAll, "array_has_all": (*binder).hasAll,
	}
)

func (b *binder) call(name string, args []expr) expr {
	one, two := functionsOfOne[name], functionsOfTwo[name]
	switch {
	case one != nil && len(args) == 1:
		return one(b, args[0])
	case two != nil && len(args) == 2:
		return two(b, args[0], args[1])
	case name == "coalesce" && len(args) > 0:
		return b.coalesce(args)
	case one != nil || two != nil || name == "coalesce":
		return b.fail("function %s does not take %d arguments", name, len(args))
	}
	return b.fail("function %.60s is not supported", name)
}

func (b *binder) coalesce(args []expr) expr {
	args = b.alike(args...)
	if slices.ContainsFunc(args, func(e expr) bool { return e.months != 0 }) {
		return b.fail("coalesce of intervals with months is not supported")
	}
	nodes := make([]node, len(args))
	for i, arg := range args {
		nodes[i] = arg.node
	}
	switch t := args[0].sqlType; t.form() {
	case intForm:
		return b.build(&coalesce[i128.Int]{nodes}, t, args...)
	case floatForm:
		return b.build(&coalesce[float64]{nodes}, t, args...)
	default:
		return b.build(&coalesce[string]{nodes}, t, args...)
	}
}

func (b *binder) isNaN(e expr) expr {
	if !e.isNumber() && e.kind != nullKind {
		return b.fail("expected a number, found %s", e.sqlType)
	}
	return b.member(b.cast(e, doubleType), pointSet(floatKey(math.NaN())))
}

// text checks an argument that must already be text.
func (b *binder) text(e expr) expr {
	if e.kind != textKind && e.kind != nullKind {
		e = b.fail("expected VARCHAR, found %s", e.sqlType)
	}
	return b.cast(e, textType)
}

func (b *binder) length(e expr) expr {
	if items := e.items(); items != nil {
		return intConstant(bigintType, i128.From(len(items)))
	}
	if e.kind == listKind {
		return expr{node: &listLength{e.node}, sqlType: bigintType}
	}
	return apply(b, bigintType, b.text(e), func(s string) (i128.Int, error) { return i128.From(utf8.RuneCountInString(s)), nil })
}

func (b *binder) lower(e expr) expr {
	return apply(b, textType, b.text(e), func(s string) (string, error) { return strings.ToLower(s), nil })
}

// sharpS gives ß the capital that DuckDB does.
var sharpS = unicode.SpecialCase{{Lo: 'ß', Hi: 'ß', Delta: [unicode.MaxCase]rune{unicode.UpperCase: 'ẞ' - 'ß'}}}

func (b *binder) upper(e expr) expr {
	return apply(b, textType, b.text(e), func(s string) (string, error) { return strings.ToUpperSpecial(sharpS, s), nil })
}

func (b *binder) concat(left, right expr) expr {
	t := textType
	switch {
	case left.form() != noForm && right.form() != noForm && (left.isNull() || right.isNull()):
		return nullOf(sqlType{})
	case left.kind == blobKind && right.kind == blobKind:
		t = blobType
	}
	return b.build(&concatenation{b.cast(left, t).node, b.cast(right, t).node}, t, left, right)
}

// maxJoinedBytes bounds what || builds for one chunk. It is the only operator
// through which a short filter could multiply its input.
const maxJoinedBytes = 256 << 20

var errTooMuchText = fmt.Errorf("|| builds over %d MiB for %d rows", maxJoinedBytes>>20, chunkRows)

type concatenation struct{ left, right node }

func (n *concatenation) eval(c *chunk, rows bitmap) vector {
	join := binary[string, string]{n.left, n.right, func(x, y string) (string, error) {
		if c.joined += len(x) + len(y); c.joined > maxJoinedBytes {
			return "", errTooMuchText
		}
		return x + y, nil
	}}
	return join.eval(c, rows)
}

func (b *binder) testTexts(left, right expr, test func(string, string) bool) expr {
	return apply2(b, booleanType, b.text(left), b.text(right), func(x, y string) (i128.Int, error) { return boolean(test(x, y)), nil })
}

func (b *binder) startsWith(e, prefix expr) expr {
	if k := b.text(prefix).constant(); k != nil && !k.null {
		return b.member(b.text(e), spanSet(textKey(k.text[0]), afterPrefix(k.text[0])))
	}
	return b.testTexts(e, prefix, strings.HasPrefix)
}

func (b *binder) endsWith(e, suffix expr) expr { return b.testTexts(e, suffix, strings.HasSuffix) }

func (b *binder) contains(whole, part expr) expr {
	if whole.kind == listKind {
		return b.listContains(whole, part)
	}
	return b.testTexts(whole, part, strings.Contains)
}

// like takes the ESCAPE clause as a list of none or one.
func (b *binder) like(e, pattern expr, clause []expr, ignoreCase bool) expr {
	e, pattern = b.text(e), b.text(pattern)
	if ignoreCase {
		e = b.lower(e)
	}
	escape, k := b.escape(clause), pattern.constant()
	if k == nil || k.null {
		return apply2(b, booleanType, e, pattern, func(s, pattern string) (i128.Int, error) {
			p, err := like.Compile(pattern, escape, ignoreCase)
			return boolean(err == nil && p.Match(s)), err
		})
	}
	p, err := like.Compile(k.text[0], escape, ignoreCase)
	if err != nil {
		return b.fail("%v", err)
	}
	match := apply(b, booleanType, e, func(s string) (i128.Int, error) { return boolean(p.Match(s)), nil })
	switch prefix, enough := p.Prefix(); {
	case enough:
		return b.startsWith(e, textConstant(prefix))
	case prefix != "" && storedType(e.node) != nil:
		return b.and(b.startsWith(e, textConstant(prefix)), match) // the first term prunes
	}
	return match
}

func (b *binder) escape(clause []expr) rune {
	for _, e := range clause {
		switch k := b.text(e).constant(); {
		case k == nil || k.null || len(k.text[0]) > 1:
			b.fail("ESCAPE takes a constant of one ASCII character")
		case k.text[0] != "":
			return rune(k.text[0][0])
		}
	}
	return like.NoEscape
}
