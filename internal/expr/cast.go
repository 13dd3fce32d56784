package expr

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"example.com/grebe/internal/expr/i128"
)

func (b *binder) namedType(name string, params []expr) sqlType {
	for _, named := range namedTypes {
		if !slices.Contains(named.names, name) {
			continue
		}
		if len(params) == 0 {
			return named.sqlType
		}
		var sizes [2]int
		ok := named.kind == decimalKind && len(params) <= len(sizes)
		for i, p := range params {
			if ok = ok && p.literal && p.sqlType == integerType; ok {
				sizes[i] = int(p.constant().int[0].Int64())
			}
		}
		if t := decimal(sizes[0], sizes[1]); ok && t.isValidDecimal() {
			return t
		}
		return b.fail("type %s does not take these parameters", name).sqlType
	}
	return b.fail("type %.40s is not supported", name).sqlType
}

func (b *binder) cast(e expr, to sqlType) expr {
	from := e.sqlType
	switch {
	case b.err != nil || from.kind == nullKind:
		return nullOf(to)
	case from == to || from.kind == intervalKind && to.kind == intervalKind:
		return expr{node: e.node, sqlType: from}
	case from.kind == textKind:
		return b.parse(e, to)
	case to.kind == textKind:
		return b.format(e)
	case from.isNumber() && to.kind == booleanKind:
		return b.compare(comparisons["<>"], e, b.number("0"))
	case from.isExact() && to.isExact():
		return b.rescale(e, to)
	case from.isExact() && to.form() == floatForm:
		return b.exactToFloat(e, to)
	case from.form() == floatForm && (to.form() == floatForm || to.kind == integerKind):
		return b.fromFloat(e, to)
	case from.isInstant() && to.isInstant(), to.kind == timeKind && (from.kind == timeKind || from.kind == timestampKind && !from.zoned):
		return b.retime(e, to)
	}
	return b.refuseCast(from, to)
}

func (b *binder) refuseCast(from, to sqlType) expr {
	return b.fail("a cast from %s to %s is not supported", from, to)
}

func outOfRange(from, to sqlType) error {
	return fmt.Errorf("a value of type %s is out of range for %s", from, to)
}

// convert applies a function that never reverses the order of two values.
func (b *binder) convert(to sqlType, e expr, f func(i128.Int) (i128.Int, error)) expr {
	return keepingOrder(b, to, e, f, intKey)
}

func keepingOrder[R scalar](b *binder, to sqlType, e expr, f func(i128.Int) (R, error), keyOf func(R) key) expr {
	out := apply(b, to, e, f)
	if out.constant() == nil {
		out.node = &ordered{out.node, e.node, func(x i128.Int) (key, error) {
			r, err := f(x)
			return keyOf(r), err
		}}
	}
	return out
}

// rescale casts among booleans, integers and decimals.
func (b *binder) rescale(e expr, to sqlType) expr {
	from, limits := e.sqlType, to.limits()
	if from.scale == to.scale && limits.covers(from.limits()) {
		return expr{node: e.node, sqlType: to}
	}
	factor, shrink := i128.Pow10(max(to.scale-from.scale, from.scale-to.scale)), to.scale < from.scale
	return b.convert(to, e, func(x i128.Int) (i128.Int, error) {
		ok := true
		if shrink {
			x = x.QuoRound(factor)
		} else {
			x, ok = x.Mul(factor)
		}
		if !ok || !limits.has(x) {
			return x, outOfRange(from, to)
		}
		return x, nil
	})
}

func (b *binder) exactToFloat(e expr, to sqlType) expr {
	f := toFloat[float64](e.sqlType, 1<<53)
	if to.kind == floatKind {
		f = toFloat[float32](e.sqlType, 1<<24)
	}
	if e.kind == decimalKind || e.bits == 128 {
		return apply(b, to, e, f) // rounds more than once, so neighbours may swap
	}
	return keepingOrder(b, to, e, f, floatKey)
}

// toFloat rounds at each step where DuckDB does, so that equality agrees to the
// last bit. F holds every integer up to exact.
func toFloat[F float32 | float64](from sqlType, exact int64) func(i128.Int) (float64, error) {
	wide := from.bits == 128 || from.precision > 18
	whole := func(x i128.Int) F {
		switch {
		case !wide && x.Hi < 0:
			return F(x.Int64())
		case !wide:
			return F(x.Lo)
		case x.Hi == -1:
			return F(-float64(^x.Lo) - 1)
		}
		return F(float64(x.Lo) + float64(x.Hi)*0x1p64)
	}
	unit, divisor := i128.Pow10(from.scale), F(math.Pow10(from.scale))
	small := limits{i128.From(-exact), i128.From(exact)}
	return func(x i128.Int) (float64, error) {
		if from.scale == 0 || small.has(x) {
			return float64(whole(x) / divisor), nil
		}
		quo, rem := x.QuoRem(unit)
		return float64(whole(quo) + whole(rem)/divisor), nil
	}
}

func (b *binder) fromFloat(e expr, to sqlType) expr {
	switch to.kind {
	case doubleKind:
		return expr{node: e.node, sqlType: to}
	case floatKind:
		return apply(b, to, e, func(x float64) (float64, error) {
			narrow := float64(float32(x))
			if math.IsInf(narrow, 0) && !math.IsInf(x, 0) {
				return 0, outOfRange(e.sqlType, to)
			}
			return narrow, nil
		})
	}
	limits := to.limits()
	return apply(b, to, e, func(x float64) (i128.Int, error) {
		n, ok := i128.FromFloat(math.RoundToEven(x))
		if !ok || !limits.has(n) {
			return n, outOfRange(e.sqlType, to)
		}
		return n, nil
	})
}

// format casts to text.
func (b *binder) format(e expr) expr {
	switch e.kind {
	case booleanKind:
		return apply(b, textType, e, func(x i128.Int) (string, error) { return strconv.FormatBool(!x.IsZero()), nil })
	case integerKind:
		return apply(b, textType, e, func(x i128.Int) (string, error) { return x.String(), nil })
	case dateKind:
		return apply(b, textType, e, func(x i128.Int) (string, error) {
			date := toTime(x)
			if date.Year() < 1 {
				return "", outOfRange(dateType, textType)
			}
			return date.Format(time.DateOnly), nil
		})
	}
	return b.refuseCast(e.sqlType, textType)
}
