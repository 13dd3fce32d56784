package expr

import (
	"errors"
	"fmt"
	"math"

	"example.com/grebe/internal/expr/i128"
)

var errDivisionByZero = errors.New("division by zero")

func (b *binder) arithmetic(op string, left, right expr) expr {
	switch {
	case left.kind == nullKind && right.kind == nullKind:
		return nullOf(bigintType)
	case right.isNumber() && (left.kind == nullKind || left.adaptsTo(right)):
		left = b.cast(left, right.sqlType)
	case left.isNumber() && (right.kind == nullKind || right.adaptsTo(left)):
		right = b.cast(right, left.sqlType)
	}
	if left.isNumber() && right.isNumber() {
		return b.numericArithmetic(op, left, right)
	}
	if op == "+" || op == "-" {
		if e, ok := b.temporalArithmetic(op, left, right); ok {
			return e
		}
	}
	return b.fail("%s %s %s is not supported", left.sqlType, op, right.sqlType)
}

func (b *binder) numericArithmetic(op string, left, right expr) expr {
	t := resultType(op, left.sqlType, right.sqlType)
	switch {
	case t.form() == floatForm:
		return b.floatArithmetic(op, t, b.cast(left, t), b.cast(right, t))
	case t.scale > maxPrecision:
		return b.fail("the product needs over %d digits after the point; cast to DOUBLE", maxPrecision)
	case t.kind == decimalKind && op == "*":
		return b.exactArithmetic(op, t, left, right) // the scales add up by themselves
	}
	return b.exactArithmetic(op, t, b.cast(left, t), b.cast(right, t))
}

// resultType follows DuckDB's choice of overload, which decides what overflows.
func resultType(op string, left, right sqlType) sqlType {
	t, _ := promote(left, right)
	switch {
	case t.form() == floatForm:
		return t
	case op == "/", t.kind == decimalKind && (op == "//" || op == "%" && t.precision > maxPrecision):
		return doubleType
	case t.kind == integerKind:
		if t != left && t != right {
			t.bits = max(t.bits, 64)
		}
	case op == "*":
		left, right = left.asDecimal(), right.asDecimal()
		t = decimal(left.precision+right.precision, left.scale+right.scale)
		if max(left.precision, right.precision) <= 18 && t.scale < 18 {
			t.precision = min(t.precision, 18)
		}
	case op != "%":
		t.precision++
	}
	t.precision = min(t.precision, maxPrecision)
	return t
}

var exactOperators = map[string]func(x, y i128.Int) (_ i128.Int, ok bool){
	"+": i128.Int.Add,
	"-": i128.Int.Sub,
	"*": i128.Int.Mul,
	"//": func(x, y i128.Int) (i128.Int, bool) {
		quo, _ := x.QuoRem(y)
		return quo, x != i128.Min || y != i128.From(-1)
	},
	"%": func(x, y i128.Int) (i128.Int, bool) {
		_, rem := x.QuoRem(y)
		return rem, true
	},
}

func (b *binder) exactArithmetic(op string, t sqlType, left, right expr) expr {
	f, limits, divides := exactOperators[op], t.limits(), op == "//" || op == "%"
	return apply2(b, t, left, right, func(x, y i128.Int) (i128.Int, error) {
		if divides && y.IsZero() {
			return y, errDivisionByZero
		}
		result, ok := f(x, y)
		if !ok || !limits.has(result) {
			return result, overflow(op, t)
		}
		return result, nil
	})
}

func overflow(op string, t sqlType) error { return fmt.Errorf("the result of %s overflows %s", op, t) }

var floatOperators = map[string]func(x, y float64) float64{
	"+":  func(x, y float64) float64 { return x + y },
	"-":  func(x, y float64) float64 { return x - y },
	"*":  func(x, y float64) float64 { return x * y },
	"/":  func(x, y float64) float64 { return x / y },
	"//": func(x, y float64) float64 { return x / y },
	"%":  math.Mod,
}

// floatArithmetic computes FLOATs as DOUBLEs, which have over twice the digits,
// so that rounding twice gives what rounding once would.
func (b *binder) floatArithmetic(op string, t sqlType, left, right expr) expr {
	f, narrow, needsDivisor := floatOperators[op], t.kind == floatKind, op == "//"
	return apply2(b, t, left, right, func(x, y float64) (float64, error) {
		switch {
		case needsDivisor && y == 0:
			return 0, errDivisionByZero
		case narrow:
			return float64(float32(f(x, y))), nil
		}
		return f(x, y), nil
	})
}

// sign is unary + or -, or abs.
func (b *binder) sign(op string, e expr) expr {
	t := e.sqlType
	switch {
	case t.kind == nullKind:
		return nullOf(bigintType)
	case !t.isNumber() && (t.kind != intervalKind || op != "-"):
		return b.fail("%s of %s is not supported", op, t)
	case op == "+":
		return b.cast(e, t)
	case t.form() == floatForm:
		return apply(b, t, e, func(x float64) (float64, error) {
			if op == "abs" {
				return math.Abs(x), nil
			}
			return -x, nil
		})
	}
	t.months = -t.months
	limits := t.limits()
	return apply(b, t, e, func(x i128.Int) (i128.Int, error) {
		if op == "abs" && x.Hi >= 0 {
			return x, nil
		}
		if x == i128.Min || !limits.has(x.Neg()) {
			return x, overflow(op, t)
		}
		return x.Neg(), nil
	})
}
