package expr

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/grebe/internal/expr/i128"
	"example.com/grebe/internal/expr/syntax"
)

// parse casts text. It reads fewer spellings than DuckDB and fails on the rest,
// which is why there is no TRY_CAST: that would turn the gap into wrong NULLs.
func (b *binder) parse(e expr, to sqlType) expr {
	switch to.kind {
	case booleanKind:
		return parseWith(b, e, to, parseBoolean)
	case integerKind, decimalKind:
		limits := to.limits()
		return parseWith(b, e, to, func(s string) (i128.Int, bool) {
			s = trim(s)
			x, ok := parseExact(s, to.scale)
			return x, ok && limits.has(x) && (!to.unsigned || s[0] != '-')
		})
	case floatKind:
		return parseWith(b, e, to, func(s string) (float64, bool) { return parseFloat(s, 32) })
	case doubleKind:
		return parseWith(b, e, to, func(s string) (float64, bool) { return parseFloat(s, 64) })
	case blobKind:
		return parseWith(b, e, to, parseBlob)
	case dateKind, timestampKind:
		return parseWith(b, e, to, func(s string) (i128.Int, bool) { return parseInstant(trim(s), to) })
	case timeKind:
		return parseWith(b, e, to, func(s string) (i128.Int, bool) { return parseTimeOfDay(trim(s), to) })
	case intervalKind:
		return b.interval(e, "")
	}
	return b.refuseCast(e.sqlType, to)
}

func parseWith[R scalar](b *binder, e expr, to sqlType, parse func(string) (R, bool)) expr {
	return apply(b, to, e, func(s string) (R, error) {
		value, ok := parse(s)
		if !ok {
			return value, unreadable(s, to)
		}
		return value, nil
	})
}

func unreadable(s string, as sqlType) error { return fmt.Errorf("cannot read %.60q as %s", s, as) }

func trim(s string) string { return strings.Trim(s, " \t\n\v\f\r") }

func parseBoolean(s string) (i128.Int, bool) {
	switch syntax.Fold(s) {
	case "true", "t", "yes", "y", "1":
		return boolean(true), true
	case "false", "f", "no", "n", "0":
		return boolean(false), true
	}
	return i128.Int{}, false
}

// parseExact reads digits with an optional sign and point, and rounds them to
// scale places.
func parseExact(s string, scale int) (x i128.Int, ok bool) {
	s, negative := strings.CutPrefix(s, "-")
	if !negative {
		s = strings.TrimPrefix(s, "+")
	}
	whole, fraction, _ := strings.Cut(s, ".")
	if digits := whole + fraction; digits == "" || strings.Trim(digits, "0123456789") != "" {
		return x, false
	}
	fraction += strings.Repeat("0", max(scale+1-len(fraction), 0))
	digits := "0" + strings.TrimLeft(whole+fraction[:scale], "0")
	if small, err := strconv.ParseUint(digits, 10, 64); err == nil {
		x, ok = i128.From(small), true
	} else if len(digits) <= maxPrecision+2 { // big.Int reads in quadratic time
		large, _ := new(big.Int).SetString(digits, 10)
		x, ok = i128.FromBig(large)
	}
	if ok && fraction[scale] >= '5' {
		x, ok = x.Add(i128.From(1))
	}
	if negative {
		x = x.Neg()
	}
	return x, ok
}

var floatPattern = regexp.MustCompile(`^(?i:[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)|nan)$`)

func parseFloat(s string, bits int) (float64, bool) {
	s = trim(s)
	f, err := strconv.ParseFloat(s, bits)
	return f, floatPattern.MatchString(s) && !errors.Is(err, strconv.ErrSyntax)
}

// parseBlob reads ASCII in which \xHH stands for any byte.
func parseBlob(s string) (string, bool) {
	out := make([]byte, 0, len(s))
	for s != "" {
		switch {
		case s[0] >= utf8.RuneSelf:
			return "", false
		case s[0] != '\\':
			out, s = append(out, s[0]), s[1:]
		case len(s) < 4 || s[1] != 'x':
			return "", false
		default:
			var err error
			if out, err = hex.AppendDecode(out, []byte(s[2:4])); err != nil {
				return "", false
			}
			s = s[4:]
		}
	}
	return string(out), true
}
