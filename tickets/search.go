package tickets

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// Search is an [engine.Search].
type Search struct {
	K      *int               `json:"k,omitzero"`
	Vector OneOrMany[Nearest] `json:"vector,omitzero"`
	Sparse OneOrMany[Sparse]  `json:"sparse,omitzero"`
	Text   OneOrMany[Text]    `json:"text,omitzero"`
	Fusion engine.Fusion      `json:"fusion,omitzero"`
	Depth  int                `json:"depth,omitzero"`
}

// Ranked is what every part of a search has.
type Ranked[Q any] struct {
	Column  string   `json:"column"`
	Query   *Q       `json:"query,omitzero"`
	Queries []Q      `json:"queries,omitzero"`
	Weight  *float64 `json:"weight,omitzero"`
}

// queries returns the part's queries and weight, and notes a batch in the search.
func (r Ranked[Q]) queries(s *engine.Search) (queries []Q, weight float64, _ error) {
	if r.Weight != nil {
		if weight = *r.Weight; weight <= 0 {
			return nil, 0, errs.Invalid("a weight is %v, but must be positive", weight)
		}
	}
	switch {
	case r.Column == "" || (r.Query == nil) == (r.Queries == nil):
		return nil, 0, errs.Invalid("each part of a search needs a column, and either query or queries")
	case r.Query != nil:
		return []Q{*r.Query}, weight, nil
	}
	s.Batch = true
	return r.Queries, weight, nil
}

// A part adds its ranking to a search.
type part interface{ addTo(*engine.Search) error }

func addParts[P part](s *engine.Search, parts []P) error {
	for _, p := range parts {
		if err := p.addTo(s); err != nil {
			return err
		}
	}
	return nil
}

// Decode returns the search in the engine's terms. That of nil is nil.
func (s *Search) Decode() (*engine.Search, error) {
	if s == nil {
		return nil, nil
	}
	search := &engine.Search{Fusion: s.Fusion, Depth: s.Depth}
	if s.K != nil {
		if search.K = *s.K; search.K < 1 {
			return nil, errs.Invalid("k is %d, but must be positive", search.K)
		}
	}
	return search, cmp.Or(addParts(search, s.Vector), addParts(search, s.Sparse), addParts(search, s.Text))
}

// OneOrMany is a list, which JSON may also give as its one item.
type OneOrMany[T any] []T

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (m *OneOrMany[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '{' {
		return json.UnmarshalDecode(dec, (*[]T)(m))
	}
	*m = make([]T, 1)
	return json.UnmarshalDecode(dec, &(*m)[0])
}

// Nearest is an [engine.Vector].
type Nearest struct {
	Ranked[Point]
	Metric string   `json:"metric,omitzero"`
	Exact  bool     `json:"exact,omitzero"`
	Effort *float64 `json:"effort,omitzero"`
}

func (n Nearest) addTo(s *engine.Search) error {
	points, weight, err := n.queries(s)
	v := engine.Vector{Column: n.Column, Metric: n.Metric, Exact: n.Exact, Weight: weight, Queries: make([]engine.Point, len(points))}
	if n.Effort != nil {
		if v.Effort = *n.Effort; v.Effort == 0 {
			return errs.Invalid("effort is 0, but must be positive")
		}
	}
	for i, p := range points {
		v.Queries[i] = engine.Point(p)
	}
	s.By = append(s.By, v)
	return err
}

// A Point is a vector, or a list of them for a multi-vector. A vector is a list of
// numbers, or base64 of little-endian float32s, which is much quicker to write and to read.
type Point engine.Point

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *Point) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	if err != nil {
		return err
	}
	vectors := []jsontext.Value{value}
	if value.Kind() == '[' && bytes.ContainsAny(bytes.TrimSpace(value[1:])[:1], `["`) {
		if vectors = nil; json.Unmarshal(value, &vectors) != nil {
			return errNoVector
		}
	}
	*p = make(Point, len(vectors))
	for i, vector := range vectors {
		if (*p)[i], err = parseVector(vector); err != nil {
			return err
		}
	}
	return nil
}

// MarshalJSONTo implements json.MarshalerTo.
func (p Point) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, [][]float64(p))
}

var errNoVector = errs.Invalid("it must be a list of numbers or base64 of float32s, or for a multi-vector a list of those")

func parseVector(value jsontext.Value) ([]float64, error) {
	if value.Kind() == '"' {
		return parsePacked(value)
	} else if value.Kind() != '[' {
		return nil, errNoVector
	}
	inner := bytes.TrimSpace(value[1 : len(value)-1])
	vector := make([]float64, 0, bytes.Count(inner, []byte(","))+1)
	if len(inner) == 0 {
		return vector, nil
	}
	for item := range bytes.SplitSeq(inner, []byte(",")) {
		x, err := strconv.ParseFloat(string(bytes.TrimSpace(item)), 64)
		if err != nil {
			return nil, errs.Invalid("it holds %.50s at position %d, where a finite number belongs", bytes.TrimSpace(item), len(vector))
		}
		vector = append(vector, x)
	}
	return vector, nil
}

func parsePacked(value jsontext.Value) (_ []float64, err error) {
	text := value[1 : len(value)-1]
	if bytes.IndexByte(text, '\\') >= 0 { // Some encoders escape a slash.
		if text, err = jsontext.AppendUnquote(nil, value); err != nil {
			return nil, errNoVector
		}
	}
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(data)%4 != 0 {
		return nil, errNoVector
	}
	vector := make([]float64, len(data)/4)
	for i := range vector {
		vector[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])))
	}
	return vector, nil
}
