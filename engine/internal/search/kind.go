package search

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-json-experiment/json"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A kind is a type of index. This is how it is built; whoever searches it knows its
// name, and opens its segments with [openSegment].
type kind interface {
	// configure refuses a column, given by its plain type, or a spec that it cannot
	// serve. It spells out the defaults, so that specs which mean the same are equal.
	configure(dt arrow.DataType, spec *manifest.IndexSpec) error
	// segmentRows returns the most rows that one segment of the column should have.
	segmentRows(ctx context.Context, c *Column) (int64, error)
	// build writes a segment of c.Index, in at most c.Table.BuildBytes of memory.
	build(ctx context.Context, c *Column, w io.Writer, rows index.Source, progress index.Progress) (codecs.Seal, error)
}

var kinds = map[string]kind{
	"ivf":    ivfKind,
	"hnsw":   hnswKind,
	"text":   textKind{},
	"sparse": sparseKind{},
	"bitmap": scalarKind{},
	"sorted": scalarKind{},
}

// RankingTypes returns the types of index with which a search ranks a plain type, the default first.
func RankingTypes(dt arrow.DataType) []string {
	if _, err := spaceOf(dt, ""); err == nil {
		return []string{"ivf", "hnsw"}
	}
	for _, name := range []string{"sparse", "text"} {
		if kinds[name].configure(dt, new(manifest.IndexSpec)) == nil {
			return []string{name}
		}
	}
	return nil
}

func kindNamed(name string) (kind, error) {
	if k := kinds[name]; k != nil {
		return k, nil
	}
	return nil, errs.Unsupported("index type %.50q is unknown: the types are %s", name, strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
}

// settleParams decodes a spec's parameters over the defaults in params, and writes them all back.
func settleParams(spec *manifest.IndexSpec, params any) error {
	if spec.Params != "" {
		if err := json.Unmarshal([]byte(spec.Params), params, json.RejectUnknownMembers(true)); err != nil {
			known, _ := json.Marshal(params) // It is a plain struct.
			return errs.Invalid("params %.200s do not suit a %s index, which takes %s", spec.Params, spec.Type, known)
		}
	}
	text, err := json.Marshal(params, json.Deterministic(true))
	spec.Params = string(text)
	return err
}
