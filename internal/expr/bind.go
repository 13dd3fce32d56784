package expr

import (
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
	"example.com/grebe/internal/expr/syntax"
)

// An expr is a node with what is known of it before any row is seen.
type expr struct {
	node node
	sqlType
	literal bool // a bare string or integer, whose type depends on its use
}

func nullOf(t sqlType) expr { return expr{node: &constant{null: true}, sqlType: t} }

func intConstant(t sqlType, x i128.Int) expr {
	return expr{node: &constant{int: [1]i128.Int{x}}, sqlType: t}
}

func textConstant(s string) expr {
	return expr{node: &constant{text: [1]string{s}}, sqlType: textType}
}

// constant returns nil unless e is one.
func (e expr) constant() *constant {
	k, _ := e.node.(*constant)
	return k
}

func (e expr) isNull() bool { return e.constant() != nil && e.constant().null }

// key returns the key of a constant.
func (e expr) key() key {
	k := e.constant()
	if e.form() == floatForm {
		return floatKey(k.float[0])
	}
	return key{k.int[0], k.text[0]}
}

// A binder turns syntax into nodes. It keeps its first error and answers NULL
// in place of the faulty part, so its methods compose without checking.
type binder struct {
	fields []arrow.Field
	used   map[int]*column
	named  map[string]expr // spares a wide schema a search for each mention
	pos    int             // of the syntax being bound
	err    *syntax.Error
}

func (b *binder) fail(format string, args ...any) expr {
	if b.err == nil {
		b.err = syntax.Errorf(b.pos, format, args...)
	}
	return nullOf(sqlType{})
}

func (b *binder) bind(n *syntax.Node) expr {
	args := make([]expr, len(n.Args))
	for i, arg := range n.Args {
		if args[i] = b.bind(arg); b.err != nil {
			return args[i]
		}
	}
	b.pos = n.Pos
	switch n.Kind {
	case syntax.Name:
		return b.column(n.Text)
	case syntax.Number:
		return b.number(n.Text)
	case syntax.String:
		e := textConstant(n.Text)
		e.literal = true
		return e
	case syntax.List:
		return expr{node: &listLiteral{b.alike(args...)}, sqlType: sqlType{kind: listKind}}
	case syntax.Field:
		return b.field(args[0], n.Text)
	case syntax.Cast:
		return b.cast(args[0], b.namedType(n.Text, args[1:]))
	case syntax.Interval:
		return b.interval(args[0], n.Text)
	case syntax.Call:
		return b.call(n.Text, args)
	case syntax.Operator:
		return b.operator(n.Text, args)
	case syntax.Any:
		return b.compareAny(comparisons[n.Text], args[0], args[1])
	case syntax.All:
		return b.not(b.compareAny(comparisons[n.Text].negated(), args[0], args[1]))
	}
	return nullOf(sqlType{})
}

func (b *binder) operator(op string, args []expr) expr {
	if comparison, ok := comparisons[op]; ok {
		return b.compare(comparison, args[0], args[1])
	}
	switch op {
	case "AND":
		return b.and(args...)
	case "OR":
		return b.or(args...)
	case "NOT":
		return b.not(args[0])
	case "IS NULL":
		return b.isNull(args[0])
	case "IS TRUE":
		return b.isTrue(args[0])
	case "IS NOT DISTINCT FROM":
		return b.notDistinct(args[0], args[1])
	case "IN":
		return b.in(args[0], args[1:])
	case "BETWEEN":
		return b.between(args[0], args[1], args[2])
	case "LIKE", "ILIKE":
		return b.like(args[0], args[1], args[2:], op == "ILIKE")
	case "[]":
		return b.subscript(args[0], args[1])
	case "||":
		return b.concat(args[0], args[1])
	case "&&":
		return b.hasAny(args[0], args[1])
	case "@>":
		return b.hasAll(args[0], args[1])
	case "<@":
		return b.hasAll(args[1], args[0])
	}
	if len(args) == 1 {
		return b.sign(op, args[0])
	}
	return b.arithmetic(op, args[0], args[1])
}

// find prefers an exact match, so that names differing only in case stay usable.
func (b *binder) find(what string, fields []arrow.Field, name string) (index int, ok bool) {
	if i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name }); i >= 0 {
		return i, true
	}
	folded := syntax.Fold(name)
	matches := func(f arrow.Field) bool { return len(f.Name) == len(name) && syntax.Fold(f.Name) == folded }
	i := slices.IndexFunc(fields, matches)
	switch {
	case i < 0:
		b.fail("unknown %s %.200q", what, name)
	case slices.ContainsFunc(fields[i+1:], matches):
		b.fail("%s %q is ambiguous; match the case of its name", what, name)
	default:
		return i, true
	}
	return 0, false
}

func (b *binder) column(name string) expr {
	if e, ok := b.named[name]; ok {
		return e
	}
	i, ok := b.find("column", b.fields, name)
	if !ok {
		return nullOf(sqlType{})
	}
	if b.used[i] == nil {
		b.used[i] = &column{dt: b.fields[i].Type}
	}
	b.named[name] = b.fromArrow(b.used[i], b.fields[i].Type)
	return b.named[name]
}

func (b *binder) field(parent expr, name string) expr {
	if parent.kind != structKind {
		return b.fail("cannot take field %.200q of %s", name, parent.sqlType)
	}
	fields := parent.arrow.(*arrow.StructType).Fields()
	i, ok := b.find("field", fields, name)
	if !ok {
		return nullOf(sqlType{})
	}
	return b.fromArrow(&field{parent.node, i, fields[i].Type}, fields[i].Type)
}

// fromArrow types a node that views an array, turning ticks into nanoseconds.
func (b *binder) fromArrow(n node, dt arrow.DataType) expr {
	e, tick := expr{node: n, sqlType: typeOf(dt)}, tickOf(dt)
	switch {
	case e.kind == nullKind:
		return nullOf(e.sqlType)
	case tick == 0 || tick == 1 && e.unit == 1:
		return e
	}
	ticksPerUnit, step := int64(max(e.unit/tick, 1)), nanos(max(e.unit, tick))
	return b.convert(e.sqlType, e, func(ticks i128.Int) (i128.Int, error) {
		x, _ := i128.From(ticks.Int64() / ticksPerUnit).Mul(step)
		return x, nil
	})
}

// number types a numeric literal by how it is written.
func (b *binder) number(text string) expr {
	whole, fraction, point := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	x, exact := parseExact(text, min(len(fraction), maxPrecision))
	switch t := decimal(len(whole)+len(fraction), len(fraction)); {
	case exact && point && t.isValidDecimal():
		return intConstant(t, x)
	case point || strings.ContainsAny(text, "eE"):
		f, _ := strconv.ParseFloat(text, 64) // out of range gives an infinity
		return expr{node: &constant{float: [1]float64{f}}, sqlType: doubleType}
	case !exact:
		return b.fail("the integer %.60s is too large", text)
	}
	e := intConstant(hugeintType, x)
	if integerType.limits().has(x.Abs()) {
		e.sqlType = integerType
	} else if x.IsInt64() {
		e.sqlType = bigintType
	}
	e.literal = true
	return e
}

// build types a node, and computes it now if all its arguments are constant.
func (b *binder) build(n node, t sqlType, args ...expr) expr {
	if slices.ContainsFunc(args, func(e expr) bool { return e.constant() == nil }) {
		return expr{node: n, sqlType: t}
	}
	c, k := newChunk(nil), new(constant)
	defer c.close()
	for rows := range c.split(1) {
		v := n.eval(c, rows)
		switch {
		case c.err != nil:
			return b.fail("%v", c.err)
		case v.valid.empty():
			k.null = true
		case t.form() == intForm:
			k.int[0] = read[i128.Int](c, &v).at(0)
		case t.form() == floatForm:
			k.float[0] = read[float64](c, &v).at(0)
		default:
			k.text[0] = read[string](c, &v).at(0)
		}
	}
	return expr{node: k, sqlType: t}
}

func apply[A, R scalar](b *binder, t sqlType, arg expr, f func(A) (R, error)) expr {
	return b.build(&unary[A, R]{arg.node, f}, t, arg)
}

func apply2[A, R scalar](b *binder, t sqlType, left, right expr, f func(A, A) (R, error)) expr {
	if left.isNull() || right.isNull() {
		return nullOf(t)
	}
	return b.build(&binary[A, R]{left.node, right.node, f}, t, left, right)
}

// share lets a condition use e many times at the cost of computing it once.
func (b *binder) share(e expr, body func(expr) expr) expr {
	source := e.node
	if o, ok := source.(*ordered); ok {
		source = o.arg
	}
	if e.constant() != nil || storedType(source) != nil || e.items() != nil {
		return body(e) // left in sight, for kernels and pruning
	}
	name := new(variable)
	result := body(expr{node: name, sqlType: e.sqlType})
	if result.constant() == nil {
		result.node = &let{name, e.node, result.node}
	}
	return result
}
