// Package index holds what every kind of index shares.
//
// An index is a set of immutable segments. A segment is one file, built from the
// values that some rows had in one version. It knows nothing of later changes:
// each search is told which of its rows still count.
package index

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/distance"
)

// A Batch is the values of some rows. It is valid until the function that
// receives it returns.
type Batch struct {
	Rows   []int64
	Values arrow.Array
}

// A Source is the rows that a segment is built from. A build may read it many
// times, and must find the same values each time. Calls of yield never overlap.
type Source interface {
	// Len returns the number of rows, those with null values included.
	Len() int64
	// Scan yields every row, in ascending order of ID.
	Scan(ctx context.Context, yield func(Batch) error) error
	// Sample yields n different rows, picked evenly or at random from all of
	// them, in any order. With n of Len or more, that is every row.
	Sample(ctx context.Context, n int, yield func(Batch) error) error
}

// Progress hears what share of a build is done, from 0 to 1. Calls never overlap.
type Progress func(done float64)

// Report calls p unless it is nil.
func (p Progress) Report(done float64) {
	if p != nil {
		p(done)
	}
}

// VectorOptions shape the build of a segment of dense vectors.
type VectorOptions struct {
	Space distance.Space
	// Recall is the share of the true ten nearest rows that a search should find
	// by default, below 1. Zero means 0.95.
	Recall float64
	// Memory bounds the bytes that the build holds. Zero means 1 GiB.
	Memory   int64
	Progress Progress
}

// A VectorQuery asks for the K rows nearest to a vector.
type VectorQuery struct {
	Vector *distance.Query
	K      int
	// Effort multiplies the work that the build found necessary. Zero means 1.
	Effort  float64
	Allowed *Allowed
}

// A VectorSegment is an open segment of dense vectors. It is safe for concurrent
// use and holds nothing but memory.
type VectorSegment interface {
	// Candidates returns different allowed rows, in no particular order, for the
	// caller to rank by their exact distances. There are at least K if that many
	// allowed rows of the segment have a distance.
	Candidates(ctx context.Context, query VectorQuery) ([]int64, error)
	// Footprint is the memory that the segment holds outside the cache.
	Footprint() int
}
