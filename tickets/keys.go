package tickets

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/typename"
)

// Keys are primary keys, kept as JSON until the table says what they are. Each is
// a value, a list with one value for each key column, or an object of them by name.
type Keys []jsontext.Value

func (keys Keys) decode(s *engine.Snapshot) ([]arrow.Array, error) {
	if keys == nil {
		return nil, nil
	}
	fields := s.Key()
	builders := make([]array.Builder, len(fields))
	for c, f := range fields {
		builders[c] = array.NewBuilder(memory.DefaultAllocator, f.Type)
	}
	for i := 0; i < len(keys) && len(fields) > 0; i++ {
		values, err := splitKey(keys[i], fields)
		if err != nil {
			return nil, errs.Invalid("key %d is %.100s: %v", i, keys[i], err)
		}
		for c, value := range values {
			if err := appendValue(builders[c], value); err != nil {
				return nil, errs.Invalid("key %d: %.100s is not a value of column %q, which is %s",
					i, value, fields[c].Name, typename.Format(fields[c].Type))
			}
		}
	}
	columns := make([]arrow.Array, len(fields)) // None, without a key: the engine says so.
	for c, b := range builders {
		columns[c] = b.NewArray()
	}
	return columns, nil
}

// beforeDrop returns the last version of a dropped table, or else the error missing.
func beforeDrop(ctx context.Context, t *engine.Table, missing error) (*engine.Snapshot, error) {
	const recent = 16 // Only upkeep and tags commit after a drop.
	log, err := t.Log(ctx, 0, recent)
	if err != nil {
		return nil, err
	}
	for _, entry := range slices.Backward(log) {
		if s, err := t.Snapshot(ctx, engine.At{Version: entry.Version}); !errors.Is(err, engine.ErrNotFound) {
			return s, err
		}
	}
	return nil, missing
}

func splitKey(key jsontext.Value, fields []arrow.Field) (values []jsontext.Value, err error) {
	switch key.Kind() {
	case '[':
		err = json.Unmarshal(key, &values)
	case '{':
		var byName map[string]jsontext.Value
		err = json.Unmarshal(key, &byName)
		for _, f := range fields {
			if value, ok := byName[f.Name]; ok && len(byName) == len(fields) {
				values = append(values, value)
			}
		}
	default:
		values = []jsontext.Value{key}
	}
	if err == nil && len(values) != len(fields) {
		names := make([]string, len(fields))
		for c, f := range fields {
			names[c] = f.Name
		}
		err = fmt.Errorf("it needs one value for each of %q", names)
	}
	return values, err
}

var errMismatch = errors.New("wrong kind of value")

// appendValue goes from the value's text to the column's type, never through a
// float64, and never rounds: a nearby key is another row.
func appendValue(b array.Builder, value jsontext.Value) error {
	text, quoted := string(value), value.Kind() == '"'
	if quoted {
		if err := json.Unmarshal(value, &text); err != nil {
			return err
		}
	}
	id := b.Type().ID()
	if value.Kind() == 'n' {
		b.AppendNull()
		return nil
	} else if texts, ok := b.(array.StringLikeBuilder); ok && quoted {
		texts.Append(text)
		return nil
	}
	switch dt := b.Type().(type) {
	case arrow.DecimalType:
		if !exactDecimal(text, dt.GetScale()) {
			return errMismatch
		}
	case *arrow.FixedSizeBinaryType:
		if parsed, err := uuid.Parse(text); err == nil && dt.ByteWidth == len(parsed) {
			b.(*array.FixedSizeBinaryBuilder).Append(parsed[:])
			return nil
		}
	case *arrow.DurationType:
		n, err := strconv.ParseInt(text, 10, 64)
		b.(*array.DurationBuilder).Append(arrow.Duration(n))
		return err
	}
	bare := arrow.IsInteger(id) || id == arrow.BOOL
	if quoted == bare && !arrow.IsDecimal(id) || text == array.NullValueStr || id == arrow.BOOL && value.Kind() == '0' {
		return errMismatch
	}
	return appendText(b, text)
}

// appendText reads numbers, ISO 8601 dates and times, and base64 bytes.
func appendText(b array.Builder, text string) (err error) {
	defer errs.Recover(&err, errs.Invalid, "reading a key") // It panics on bytes of the wrong length.
	return b.AppendValueFromString(text)
}

func exactDecimal(text string, scale int32) bool {
	if len(text) > 100 || strings.ContainsAny(text, "eEpP/") {
		return false
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok {
		return false
	}
	unit, _ := new(big.Rat).SetString(fmt.Sprintf("1e%d", scale))
	return exact.Mul(exact, unit).IsInt()
}
