// Package tickets defines the JSON requests of the wire protocol, and turns them
// into the engine's terms. docs/protocol.md describes them for users.
package tickets

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// A Request is addressed to a table.
type Request interface {
	TableName() string
	// Destructive reports whether the request goes beyond others of its kind, and
	// takes away columns or what keeps a version from cleanup.
	Destructive() bool
	checkLimits() error
}

// Target is the part that every request has.
type Target struct {
	Table string `json:"table"`
}

// TableName implements [Request].
func (t Target) TableName() string { return t.Table }

// Destructive implements [Request].
func (Target) Destructive() bool { return false }

// Parse decodes a request. A field that is unknown, repeated or of the wrong type
// is an error, and null is the same as leaving a field out.
func Parse[R Request](data []byte) (R, error) {
	var request R
	if len(data) > MaxBytes {
		return request, errs.Invalid("the request has %d bytes, more than the limit of %d", len(data), MaxBytes)
	}
	if err := json.Unmarshal(data, &request, json.RejectUnknownMembers(true)); err != nil {
		return request, errs.Invalid("malformed request: %s", explain(err, data, reflect.TypeFor[R]()))
	}
	if request.TableName() == "" {
		return request, errs.Invalid("malformed request: field \"table\" is missing")
	}
	if err := request.checkLimits(); err != nil {
		return request, fmt.Errorf("the request is too large: %w", err)
	}
	return request, nil
}

// Encode returns a request or a result as JSON.
func Encode(v any) ([]byte, error) {
	return json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}

// explain words a decoding error for someone who has never seen the Go types.
func explain(err error, data []byte, request reflect.Type) string {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		// Python writes these, and JSON has no such numbers.
		if word := notFinite.Find(data[min(int(syntax.ByteOffset), len(data)):]); word != nil {
			return fmt.Sprintf("field %.100q holds %s, where a finite number belongs", dotted(syntax.JSONPointer), word)
		}
		return fmt.Sprintf("it is not valid JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err.Error()
	}
	field := dotted(semantic.JSONPointer)
	switch {
	case errors.Is(err, json.ErrUnknownName) && !strings.Contains(field, "."):
		return fmt.Sprintf("unknown field %.100q; the fields are %s", field, strings.Join(fieldNames(request), ", "))
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Sprintf("unknown field %.100q", field)
	case field == "":
		return "it must be a JSON object"
	case errors.Is(err, errs.ErrInvalid):
		return fmt.Sprintf("field %q: %v", field, semantic.Err)
	}
	return fmt.Sprintf("field %.100q must be %s", field, describeType(semantic.GoType))
}

var notFinite = regexp.MustCompile(`^(NaN|-?Infinity)`)

func dotted(p jsontext.Pointer) string { return strings.Join(slices.Collect(p.Tokens()), ".") }

func fieldNames(t reflect.Type) []string {
	names := map[string]bool{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind >= reflect.Int && kind <= reflect.Int64:
		return "a 64-bit integer"
	case kind == reflect.Float64:
		return "a number"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.String:
		return "a string"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Array:
		return fmt.Sprintf("a list of %d", t.Len())
	case t.Name() == "Time":
		return "a time with a zone, like \"2027-01-31T12:00:00Z\""
	}
	return "an object"
}

// A Version is a number, a tag or "latest". The zero Version is none of them.
type Version struct {
	Number engine.Version
	Name   string
}

// Latest is the Version "latest".
var Latest = Version{Name: "latest"}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Version) UnmarshalJSON(data []byte) error {
	switch {
	case string(data) == "null":
	case json.Unmarshal(data, &v.Number) == nil && v.Number > 0:
	case json.Unmarshal(data, &v.Name) != nil || v.Name == "":
		return errs.Invalid("%.100s is not a version: give a number from 1 up, a tag or \"latest\"", data)
	case v.Name[0] >= '0' && v.Name[0] <= '9':
		return errs.Invalid("%.100s is not a tag, which starts with a letter: give a version as a number, without quotes", data)
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (v Version) MarshalJSON() ([]byte, error) {
	if v.Name != "" {
		return json.Marshal(v.Name)
	}
	return json.Marshal(v.Number)
}

func (v Version) at() engine.At {
	if v == Latest {
		return engine.At{}
	}
	return engine.At{Version: v.Number, Tag: v.Name}
}
