// Package distance measures how far vectors are from a query, exactly.
//
// Less is always nearer. A distance that is undefined or not finite is NaN: that
// of a null, of a vector that holds NaN or an infinity, and the cosine distance
// of a zero vector. A row's distance does not depend on the rows around it.
package distance

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// A Metric is a way to measure distance.
type Metric string

// The metrics.
const (
	L2      Metric = "l2"      // the squared Euclidean distance
	Cosine  Metric = "cosine"  // 1 less the cosine of the angle
	Dot     Metric = "dot"     // the dot product, negated
	Hamming Metric = "hamming" // the number of bits that differ, between vectors of uint8
)

// ParseMetric returns the metric of a name, in any case.
func ParseMetric(name string) (Metric, error) {
	m := Metric(strings.ToLower(name))
	if !slices.Contains([]Metric{L2, Cosine, Dot, Hamming}, m) {
		return "", errs.Invalid("unknown metric %q: use l2, cosine, dot or hamming", name)
	}
	return m, nil
}

// An Element is the type of a vector's numbers.
type Element string

// The element types.
const (
	Float16 Element = "float16"
	Float32 Element = "float32"
	Float64 Element = "float64"
	Int8    Element = "int8"
	Uint8   Element = "uint8"
)

var elements = map[arrow.Type]Element{
	arrow.FLOAT16: Float16, arrow.FLOAT32: Float32, arrow.FLOAT64: Float64, arrow.INT8: Int8, arrow.UINT8: Uint8,
}

// Size returns the bytes of one element, or zero for an unknown type.
func (e Element) Size() int {
	switch e {
	case Int8, Uint8:
		return 1
	case Float16:
		return 2
	case Float32:
		return 4
	case Float64:
		return 8
	}
	return 0
}

// A Space says what a column's vectors are and how they are compared.
type Space struct {
	Metric  Metric  `json:"metric"`
	Element Element `json:"element"`
	// Dim is the number of elements in a vector: for Hamming, its bytes.
	Dim int `json:"dim"`
	// Multi says that a row is a list of vectors, and so is a query. Their distance
	// is MaxSim: the sum, over the query's vectors, of the least distance to one of the row's.
	Multi bool `json:"multi,omitempty"`
}

// SpaceOf returns the space of a column. If its type fixes no dimension, Dim is
// zero, and [Space.Query] takes it from the query.
func SpaceOf(dt arrow.DataType, metric Metric) (Space, error) {
	s := Space{Metric: metric}
	vector, ok := listType(dt)
	if ok {
		if inner, nested := listType(vector.Elem()); nested {
			vector, s.Multi = inner, true
		}
		s.Element, ok = elements[vector.Elem().ID()]
	}
	if !ok {
		return s, errs.Invalid("%s is not a vector: that is a list of float16, float32, float64, int8 or uint8, or a list of such lists", dt)
	}
	if fixed, ok := vector.(*arrow.FixedSizeListType); ok {
		s.Dim = int(fixed.Len())
	}
	return s, s.Check()
}

func listType(dt arrow.DataType) (arrow.ListLikeType, bool) {
	list, ok := dt.(arrow.ListLikeType)
	return list, ok && (dt.ID() == arrow.LIST || dt.ID() == arrow.LARGE_LIST || dt.ID() == arrow.FIXED_SIZE_LIST)
}

// Check returns an error naming the cause if the space makes no sense.
func (s Space) Check() error {
	switch m, err := ParseMetric(string(s.Metric)); {
	case err != nil:
		return err
	case m != s.Metric:
		return errs.Invalid("metric %q must be spelled %q", s.Metric, m)
	case s.Element.Size() == 0:
		return errs.Invalid("unknown element type %q", s.Element)
	case s.Metric == Hamming && s.Element != Uint8:
		return errs.Invalid("the hamming metric needs bits packed in uint8, not %s", s.Element)
	case s.Dim < 0:
		return errs.Invalid("a vector cannot have %d dimensions", s.Dim)
	}
	return nil
}

// RowSize returns the bytes of one vector.
func (s Space) RowSize() int { return s.Dim * s.Element.Size() }

func (s Space) String() string { return fmt.Sprintf("%s over %d × %s", s.Metric, s.Dim, s.Element) }

// Measurable reports whether a vector is finite and, for cosine, not zero.
func (s Space) Measurable(vector []byte) bool {
	zero, size := true, s.Element.Size()
	for i := range s.Dim {
		var narrow [1]float32
		s.Element.Widen(narrow[:], vector[i*size:])
		x := float64(narrow[0])
		if s.Element == Float64 {
			x = arrow.GetData[float64](vector)[i]
		}
		if math.IsNaN(x - x) {
			return false
		}
		zero = zero && x == 0
	}
	return !zero || s.Metric != Cosine
}
