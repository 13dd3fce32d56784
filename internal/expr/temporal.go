package expr

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/grebe/internal/expr/i128"
	"example.com/grebe/internal/expr/syntax"
)

// month is what a month counts for when intervals are compared.
const month = 30 * day

func toTime(x i128.Int) time.Time {
	seconds, rest := x.QuoRem(nanos(time.Second))
	return time.Unix(seconds.Int64(), rest.Int64()).UTC()
}

func fromTime(t time.Time) i128.Int {
	x, _ := times(t.Unix(), time.Second).Add(i128.From(t.Nanosecond()))
	return x
}

func times(n int64, unit time.Duration) i128.Int {
	x, _ := i128.From(n).Mul(nanos(unit))
	return x
}

// roundTo rounds halves away from 1970.
func roundTo(x i128.Int, unit time.Duration) i128.Int {
	x, _ = x.QuoRound(nanos(unit)).Mul(nanos(unit))
	return x
}

func midnight(x i128.Int) i128.Int {
	x, _ = x.Sub(x.Mod(nanos(day)))
	return x
}

// retime casts among dates, timestamps and times.
func (b *binder) retime(e expr, to sqlType) expr {
	switch {
	case to.unit <= e.unit && (to.kind == timeKind) == (e.kind == timeKind):
		return expr{node: e.node, sqlType: to}
	case to.kind == dateKind && e.zoned:
		return b.convert(to, e, func(x i128.Int) (i128.Int, error) { return midnight(x), nil })
	case to.kind == dateKind: // DuckDB goes by way of TIMESTAMP
		return b.convert(to, e, func(x i128.Int) (i128.Int, error) { return midnight(roundTo(x, time.Microsecond)), nil })
	case to.kind == timeKind && e.kind == timestampKind:
		return apply(b, to, e, func(x i128.Int) (i128.Int, error) { return roundTo(x, to.unit).Mod(nanos(day)), nil })
	}
	return b.convert(to, e, func(x i128.Int) (i128.Int, error) { return roundTo(x, to.unit), nil })
}

// temporalArithmetic handles + and - where an operand is not a number.
func (b *binder) temporalArithmetic(op string, left, right expr) (_ expr, ok bool) {
	if op == "+" && right.isInstant() {
		left, right = right, left
	}
	switch {
	case left.kind == dateKind && right.kind == integerKind && integerType.limits().covers(right.limits()):
		days := b.convert(intervalType, right, func(n i128.Int) (i128.Int, error) { return times(n.Int64(), day), nil })
		return b.exactArithmetic(op, dateType, left, days), true
	case left.isInstant() && right.kind == intervalKind:
		if op == "-" {
			right = b.sign(op, right)
		}
		return b.addInterval(left, right), true
	case left.kind == intervalKind && right.kind == intervalKind:
		t := left.sqlType
		if t.months = left.months + right.months; op == "-" {
			t.months = left.months - right.months
		}
		return b.exactArithmetic(op, t, left, right), true
	case op == "-" && left.kind == dateKind && right.kind == dateKind:
		return b.convert(bigintType, b.exactArithmetic(op, hugeintType, left, right), func(x i128.Int) (i128.Int, error) {
			return x.QuoRound(nanos(day)), nil
		}), true
	case op == "-" && left.isInstant() && right.isInstant():
		micros := timestamp(time.Microsecond, false)
		return b.exactArithmetic(op, intervalType, b.cast(left, micros), b.cast(right, micros)), true
	}
	return expr{}, false
}

// addInterval adds calendar months first, stopping at the end of a short month.
func (b *binder) addInterval(instant, interval expr) expr {
	t, months := timestamp(min(instant.unit, time.Microsecond), instant.zoned), interval.months
	if months != 0 {
		instant = apply(b, t, instant, func(x i128.Int) (i128.Int, error) {
			from := toTime(x)
			to := from.AddDate(0, months, 0)
			if to.Day() != from.Day() {
				to = to.AddDate(0, 0, -to.Day())
			}
			// The interval's value counts the months too, and is added next.
			x, _ = fromTime(to).Sub(times(int64(months), month))
			return x, nil
		})
	}
	return b.exactArithmetic("+", t, instant, interval)
}

const clockPattern = `(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d+))?)?`

var (
	timePattern    = regexp.MustCompile(`^` + clockPattern + `$`)
	instantPattern = regexp.MustCompile(`^(\d{4})-(\d\d?)-(\d\d?)(?:[ T]` + clockPattern + `(?:Z| UTC|([-+])(\d\d)(?::?(\d\d))?)?)?$`)
)

// atoi reads a few digits that a pattern has matched. None make zero.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// clock adds up the groups of clockPattern, dropping the digits that DuckDB
// would for a type of the given unit.
func clock(groups []string, unit time.Duration) (_ time.Duration, ok bool) {
	hours, minutes, seconds := atoi(groups[0]), atoi(groups[1]), atoi(groups[2])
	fraction := time.Duration(atoi((groups[3] + "000000000")[:9])).Truncate(min(unit, time.Microsecond))
	return time.Duration(hours*3600+minutes*60+seconds)*time.Second + fraction, minutes < 60 && seconds < 60
}

func parseTimeOfDay(s string, t sqlType) (i128.Int, bool) {
	groups := timePattern.FindStringSubmatch(s)
	if groups == nil {
		return i128.Int{}, false
	}
	since, ok := clock(groups[1:], t.unit)
	return nanos(since), ok && since <= day
}

// parseInstant ignores a time of day or an offset that t has no use for.
func parseInstant(s string, t sqlType) (i128.Int, bool) {
	groups := instantPattern.FindStringSubmatch(s)
	if groups == nil {
		return i128.Int{}, false
	}
	date := time.Date(atoi(groups[1]), time.Month(atoi(groups[2])), atoi(groups[3]), 0, 0, 0, 0, time.UTC)
	since, ok := clock(groups[4:], t.unit)
	ok = ok && since <= day && int(date.Month()) == atoi(groups[2]) && date.Day() == atoi(groups[3])
	if t.kind == dateKind {
		return fromTime(date), ok
	}
	if sign := groups[8]; t.zoned {
		since -= time.Duration(atoi(sign+groups[9])*60+atoi(sign+groups[10])) * time.Minute
	}
	x := roundTo(fromTime(date.Add(since)), t.unit)
	return x, ok && t.limits().has(x)
}

var (
	intervalPart  = regexp.MustCompile(`^(-?)(?:` + clockPattern + `$|(\d{1,10}(?:\.\d{1,6})?) *([a-z]+) *)`)
	intervalUnits = map[string]time.Duration{
		"year": 12 * month, "y": 12 * month, "quarter": 3 * month, "month": month, "mon": month,
		"week": 7 * day, "w": 7 * day, "day": day, "d": day,
		"hour": time.Hour, "hr": time.Hour, "h": time.Hour, "minute": time.Minute, "min": time.Minute, "m": time.Minute,
		"second": time.Second, "sec": time.Second, "s": time.Second,
		"millisecond": time.Millisecond, "ms": time.Millisecond, "microsecond": time.Microsecond, "us": time.Microsecond,
	}
)

// interval is INTERVAL amount unit, or INTERVAL 'text' if there is no unit.
func (b *binder) interval(amount expr, unit string) expr {
	k := amount.constant()
	switch {
	case k == nil || k.null:
		return b.fail("an INTERVAL that is not constant is not supported")
	case amount.kind == integerKind && unit != "":
		return b.interval(textConstant(fmt.Sprint(k.int[0], " ", unit)), "")
	case amount.kind != textKind || unit != "" && strings.Trim(k.text[0], "-0123456789") != "":
		return b.fail("an INTERVAL needs a whole number and a unit, or text such as '1.5 hours'")
	}
	x, months, ok := parseInterval(syntax.Fold(trim(k.text[0] + " " + unit)))
	if !ok {
		return b.fail("%v", unreadable(k.text[0], intervalType))
	}
	e := intConstant(intervalType, x)
	e.months = months
	return e
}

func parseInterval(s string) (total i128.Int, months int, ok bool) {
	for ok = s != ""; ok && s != ""; {
		groups := intervalPart.FindStringSubmatch(s)
		if groups == nil {
			return total, 0, false
		}
		s = s[len(groups[0]):]
		sign, amount, name := groups[1], groups[6], groups[7]
		var part i128.Int
		if name == "" {
			var since time.Duration
			since, ok = clock(groups[2:], time.Microsecond)
			part = times(int64(atoi(sign+"1")), since)
		} else {
			unit := cmp.Or(intervalUnits[name], intervalUnits[strings.TrimSuffix(name, "s")])
			millionths, _ := parseExact(sign+amount, 6)
			part = times(millionths.Int64(), unit).QuoRound(i128.Pow10(6))
			ok = unit != 0 && (time.Second <= unit && unit <= day || !strings.Contains(amount, "."))
			months += atoi(sign+amount) * int(unit/month)
		}
		total, _ = total.Add(part)
		ok = ok && intervalType.limits().has(total)
	}
	return total, months, ok
}
