package engine_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine"
	"example.com/grebe/store/memory"
)

// A table gains an embedding, a caption is corrected, and the table tells which
// embedding that has made stale.
func Example() {
	ctx := context.Background()
	db := engine.Open(new(memory.Store), engine.Options{}) // or a store from local.Open
	clips := check(db.Table("clips"))

	id := arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}
	caption := arrow.Field{Name: "caption", Type: arrow.BinaryTypes.String}
	embedding := arrow.Field{Name: "embedding", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)}

	created := check(clips.Write(ctx,
		fromJSON(`[{"id": 7, "caption": "a red car"}, {"id": 8, "caption": "a dgo"}]`, id, caption),
		engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}}))

	// A backfill writes only its own column, and says what it was made from.
	embedded := check(clips.Write(ctx,
		fromJSON(`[{"id": 8, "embedding": [0, 1]}, {"id": 7, "embedding": [1, 0]}]`, id, embedding),
		engine.WriteOptions{
			Mode: engine.Backfill, ReadVersion: created.Version,
			Lineage: engine.Lineage{Producer: "encoder-v1", Inputs: []string{"caption"}},
		}))

	// A correction is a small backfill.
	check(clips.Write(ctx, fromJSON(`[{"id": 8, "caption": "a dog"}]`, id, caption),
		engine.WriteOptions{Mode: engine.Backfill, ReadVersion: embedded.Version}))

	latest := check(clips.Latest(ctx))
	batches := check(latest.Read(ctx, engine.Query{Pending: &engine.Pending{Column: "embedding"}}))
	defer batches.Release()
	for batches.Next() {
		fmt.Println("stale in version", latest.Version(), batches.RecordBatch().Columns())
	}
	if err := batches.Err(); err != nil {
		log.Panic(err)
	}
	// Output: stale in version 3 [[8] ["a dog"] [[0 1]]]
}

func fromJSON(rows string, fields ...arrow.Field) array.RecordReader {
	schema := arrow.NewSchema(fields, nil)
	batch, _, err := array.RecordFromJSON(arrowmemory.DefaultAllocator, schema, strings.NewReader(rows))
	return check(array.NewRecordReader(schema, []arrow.RecordBatch{check(batch, err)}))
}

func check[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}
