// Package keys finds rows by primary key.
//
// Each run of new rows gets a key table: its keys' bounds, a Bloom filter, and
// the keys' hashes in order, each with its row. A lookup skips tables by the
// first two, reads one small block of the third, and then compares the row's
// actual key, so a hash collision costs time and never gives a wrong row.
package keys

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
)

// A Key is a row's key columns, encoded. Equal values encode alike whatever
// their width, so widening a column changes no key, and keys sort as their
// values do. Stored tables depend on this encoding: it is frozen.
type Key string

func (k Key) hash() uint64 { return xxh3.HashString(string(k)) >> offsetBits }

// Check refuses a plain type that cannot be part of a key.
func Check(name string, dt arrow.DataType) error {
	if appender(dt) == nil {
		return errs.Invalid("column %q of type %s cannot be in a primary key: use integers, decimals, text, bytes, booleans, dates or times", name, dt)
	}
	return nil
}

// Encode returns the key of each row of some plain columns. Errors name the
// column, and count rows from first.
func Encode(columns []arrow.Array, names []string, first int64) ([]Key, error) {
	n := columns[0].Len()
	appenders := make([]func([]byte, arrow.Array, int) []byte, len(columns))
	for c, values := range columns {
		appenders[c] = appender(values.DataType())
		for i := 0; values.NullN() > 0 && i < n; i++ {
			if values.IsNull(i) {
				return nil, errs.Invalid("primary key column %q is null in row %d", names[c], first+int64(i))
			}
		}
	}
	encoded, ends := make([]byte, 0, 9*n), make([]int, n+1)
	for i := range n {
		for c, values := range columns {
			encoded = appenders[c](encoded, values, i)
		}
		ends[i+1] = len(encoded)
	}
	all, keys := Key(encoded), make([]Key, n)
	for i := range keys {
		keys[i] = all[ends[i]:ends[i+1]]
	}
	return keys, nil
}

func appender(dt arrow.DataType) func([]byte, arrow.Array, int) []byte {
	switch id := dt.ID(); {
	case arrow.IsUnsignedInteger(id):
		return func(out []byte, a arrow.Array, i int) []byte { return appendNumber(out, fixed(a, i), false, 8) }
	case arrow.IsSignedInteger(id), slices.Contains([]arrow.Type{
		arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64, arrow.TIMESTAMP, arrow.DURATION,
	}, id):
		return func(out []byte, a arrow.Array, i int) []byte { return appendNumber(out, fixed(a, i), true, 8) }
	case arrow.IsDecimal(id):
		return func(out []byte, a arrow.Array, i int) []byte { return appendNumber(out, fixed(a, i), true, 32) }
	case id == arrow.BOOL:
		return func(out []byte, a arrow.Array, i int) []byte {
			if a.(*array.Boolean).Value(i) {
				return append(out, 1)
			}
			return append(out, 0)
		}
	case id == arrow.FIXED_SIZE_BINARY:
		return func(out []byte, a arrow.Array, i int) []byte { return append(out, fixed(a, i)...) }
	case id == arrow.STRING, id == arrow.BINARY:
		return appendText[int32]
	case id == arrow.LARGE_STRING, id == arrow.LARGE_BINARY:
		return appendText[int64]
	}
	return nil
}

func fixed(a arrow.Array, i int) []byte {
	width := arrays.Width(a.DataType())
	return arrays.Bytes(a.Data(), 1)[(a.Data().Offset()+i)*width:][:width]
}

// appendNumber appends 0 if the number is negative and else 1, then the number
// big-endian in width bytes.
func appendNumber(out, littleEndian []byte, signed bool, width int) []byte {
	sign, fill := byte(1), byte(0)
	if signed && littleEndian[len(littleEndian)-1] >= 0x80 {
		sign, fill = 0, 0xff
	}
	out = append(out, sign)
	if width == 8 && len(littleEndian) == 8 {
		return binary.BigEndian.AppendUint64(out, binary.LittleEndian.Uint64(littleEndian))
	}
	for range width - len(littleEndian) {
		out = append(out, fill)
	}
	for _, b := range slices.Backward(littleEndian) {
		out = append(out, b)
	}
	return out
}

// appendText ends the bytes with 0 0, and writes a 0 among them as 0 1.
func appendText[O arrays.Offset](out []byte, a arrow.Array, i int) []byte {
	offsets := arrays.Offsets[O](a.Data())
	for _, b := range arrays.Bytes(a.Data(), 2)[offsets[i]:offsets[i+1]] {
		if out = append(out, b); b == 0 {
			out = append(out, 1)
		}
	}
	return append(out, 0, 0)
}

// Describe shows one row's key, for an error message.
func Describe(columns []arrow.Array, names []string, row int) string {
	parts := make([]string, len(columns))
	for c, values := range columns {
		format := "%s = %.200s"
		if id := values.DataType().ID(); id == arrow.STRING || id == arrow.LARGE_STRING {
			format = "%s = %.200q"
		}
		parts[c] = fmt.Sprintf(format, names[c], values.ValueStr(row))
	}
	return strings.Join(parts, ", ")
}
