package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/dustin/go-humanize"
)

// A grid prints aligned columns when flushed.
type grid struct{ *tabwriter.Writer }

func newGrid(out io.Writer, header ...any) grid {
	g := grid{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	g.row(header...)
	return g
}

func (g grid) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(g, strings.Join(texts, "\t"))
}

// printable escapes what would break a line or command a terminal.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// printableLines is printable for text whose lines are its own, such as an error that points into a statement.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// valueText is a value in full. arrow-go would print a decimal as a float.
func valueText(values arrow.Array, i int) string {
	if v, ok := values.(*array.Decimal128); ok {
		return v.Value(i).ToString(v.DataType().(arrow.DecimalType).GetScale())
	}
	return values.ValueStr(i)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// cell shows a value briefly: a long list by its start and length.
func cell(values arrow.Array, i int) string {
	if values.IsNull(i) || values.DataType().ID() == arrow.NULL {
		return "null"
	}
	const maxItems, maxRunes = 3, 60
	switch v := values.(type) {
	case array.ListLike:
		start, end := v.ValueOffsets(i)
		var items []string
		for j := start; j < min(end, start+maxItems); j++ {
			if arrow.IsFloating(v.ListValues().DataType().ID()) && v.ListValues().IsValid(int(j)) {
				f, _ := strconv.ParseFloat(v.ListValues().ValueStr(int(j)), 64)
				items = append(items, strconv.FormatFloat(f, 'g', 3, 64))
			} else {
				items = append(items, cell(v.ListValues(), int(j)))
			}
		}
		if end-start > maxItems {
			items = append(items, fmt.Sprintf("… %d in all", end-start))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case *array.Struct:
		fields := make([]string, v.NumField())
		for f := range fields {
			fields[f] = v.DataType().(*arrow.StructType).Field(f).Name + ": " + cell(v.Field(f), i)
		}
		return "{" + strings.Join(fields, ", ") + "}"
	}
	text := valueText(values, i)
	if short := fmt.Sprintf("%.*s", maxRunes, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}
