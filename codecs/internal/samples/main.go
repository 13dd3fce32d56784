// Samples writes files of one format into a directory, each beside an Arrow IPC
// stream of the same values, so that tests can hold another reader to them.
package main

import (
	"bytes"
	"errors"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/codectest"
	"example.com/grebe/codecs/parquet"
	"example.com/grebe/codecs/vortex"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
)

func main() {
	formats := map[string]codecs.Format{"parquet": parquet.Format{}, "vortex": vortex.Format{}}
	if len(os.Args) != 3 || formats[os.Args[1]] == nil {
		log.Fatal("usage: samples parquet|vortex DIR")
	}
	for name, columns := range samples(rand.New(rand.NewPCG(1, 2))) {
		if err := write(formats[os.Args[1]], filepath.Join(os.Args[2], name), columns); err != nil {
			log.Fatalf("sample %s: %v", name, err)
		}
	}
}

func samples(rng *rand.Rand) map[string][]arrow.Array {
	random := func(types []arrow.DataType, rows int, nullFraction float64) (columns []arrow.Array) {
		for _, dt := range types {
			columns = append(columns, arraytest.Random(rng, dt, rows, nullFraction))
		}
		return columns
	}
	f32, all := arrow.PrimitiveTypes.Float32, arraytest.Types()
	large := []arrow.DataType{
		arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean,
		arrow.FixedSizeListOf(64, f32), arrow.MapOf(arrow.PrimitiveTypes.Uint32, f32),
		arrow.ListOf(arrow.FixedSizeListOf(8, f32)),
	}
	return map[string][]arrow.Array{
		"no_rows":     random(all, 0, 0),
		"one_row":     random(all, 1, 0),
		"no_nulls":    random(all, 200, 0),
		"some_nulls":  random(all, 200, 0.3),
		"all_nulls":   random(all, 200, 1),
		"many_chunks": random(large, 70_000, 0.1),
		"oddities": {
			arraytest.Random(rng, arrow.StructOf(), 50, 0.3),
			// Arrow lets nulls into a field that is not nullable.
			arrays.Make(arrow.StructOf(arrow.Field{Name: "x", Type: f32}), 50, 0,
				[]*memory.Buffer{nil}, arraytest.Random(rng, f32, 50, 0.3)),
		},
		"integers": integers(rng),
		"even_lists": {
			arraytest.EvenLists(rng, arrow.ListOf(f32), 5000, 128, 0),
			arraytest.EvenLists(rng, arrow.LargeListOf(arrow.PrimitiveTypes.Float64), 5000, 64, 0.2),
			arraytest.EvenLists(rng, arrow.ListOf(f32), 5000, 2, 0.2),
		},
	}
}

// integers returns columns that wander in steps of every size, and wrap around,
// which tries the encodings that pack differences.
func integers(rng *rand.Rand) (columns []arrow.Array) {
	for bits := 0; bits < 64; bits += 3 {
		narrow, wide := array.NewUint32Builder(memory.DefaultAllocator), array.NewInt64Builder(memory.DefaultAllocator)
		value := int64(math.MaxInt64 - 100)
		for range 1200 {
			value += 1 + rng.Int64()>>(63-bits)
			narrow.Append(uint32(value))
			wide.Append(value)
		}
		columns = append(columns, narrow.NewArray(), wide.NewArray())
	}
	return columns
}

func write(format codecs.Format, path string, columns []arrow.Array) error {
	var file, expected bytes.Buffer
	if _, err := codectest.WriteTo(&file, format, 9000, columns...); err != nil {
		return err
	}
	schema := codectest.Schema(columns...)
	w := ipc.NewWriter(&expected, ipc.WithSchema(schema))
	return errors.Join(
		w.Write(array.NewRecordBatch(schema, columns, int64(columns[0].Len()))), w.Close(),
		os.WriteFile(path+"."+format.Name(), file.Bytes(), 0o644),
		os.WriteFile(path+".arrows", expected.Bytes(), 0o644))
}
