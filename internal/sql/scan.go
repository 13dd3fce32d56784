package sql

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/internal/arrays"
)

// A Scan is a SELECT that is an engine query, but for its columns' names and types.
type Scan struct {
	Table    string
	Snapshot *engine.Snapshot
	Query    engine.Query

	schema  *arrow.Schema
	sources []int // of each field, among the query's columns
}

func (scan *Scan) read(ctx context.Context, q engine.Query) (array.RecordReader, error) {
	batches, err := scan.Snapshot.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	return show(batches, scan.schema, scan.sources), nil
}

// A leg of a scan reads about some bytes, and sends them in smaller batches.
type leg struct {
	bytes      int64
	batchBytes int
}

// legs are how a large scan goes. SQL clients run "SELECT *" to learn a table's
// columns and then drop the stream, by when their driver has queued some batches
// and the engine has read ahead. Small batches fill such a queue early. The last
// leg's are the engine's own.
var legs = []leg{{512 << 10, 16 << 10}, {1 << 20, 64 << 10}, {2 << 20, 256 << 10}, {math.MaxInt64 / 2, 2 << 20}}

// Read reads the scan's query, or the same narrowed to one range of rows.
func (scan *Scan) Read(ctx context.Context, q engine.Query) (array.RecordReader, error) {
	width := 0
	for _, field := range scan.schema.Fields() {
		const guess = 128
		if w := arrays.Width(field.Type); w > 0 {
			width += w
		} else {
			width += guess
		}
	}
	if q.Limit != nil || len(q.Ranges) > 1 || scan.Snapshot.Rows() < int64(8<<20/width) {
		return scan.read(ctx, q)
	}
	left := engine.Range{End: math.MaxInt64}
	if q.Ranges != nil {
		left = append(q.Ranges, engine.Range{})[0]
	}
	legs := legs
	return arrays.Chain(scan.schema, func() (array.RecordReader, error) {
		if left.Len() == 0 || len(legs) == 0 {
			return nil, nil
		}
		now := legs[0]
		end := left.Start + min(left.Len(), now.bytes/int64(width)+1)
		q.Ranges, left.Start, legs = []engine.Range{{Start: left.Start, End: end}}, end, legs[1:]
		batches, err := scan.read(ctx, q)
		if err != nil {
			return nil, err
		}
		return cut(batches, now.batchBytes, slice), nil
	}, nil), nil
}

func slice(values arrow.Array, start, end int) arrow.Array {
	return array.NewSlice(values, int64(start), int64(end))
}
