// Samples writes Vortex files into a directory, each beside an Arrow IPC stream
// of the same values, so that tests can hold another reader to them.
package main

import (
	"bytes"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/codecs/codectest"
	"example.com/grebe/codecs/vortex"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: samples DIR")
	}
	for name, columns := range samples(rand.New(rand.NewPCG(1, 2))) {
		if err := write(filepath.Join(os.Args[1], name), columns); err != nil {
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
		"even_lists": {
			arraytest.EvenLists(rng, arrow.ListOf(f32), 5000, 128, 0),
			arraytest.EvenLists(rng, arrow.LargeListOf(arrow.PrimitiveTypes.Float64), 5000, 64, 0.2),
			arraytest.EvenLists(rng, arrow.ListOf(f32), 5000, 2, 0.2),
		},
	}
}

func write(path string, columns []arrow.Array) error {
	var file, expected bytes.Buffer
	if _, err := codectest.WriteTo(&file, vortex.Format{}, 9000, columns...); err != nil {
		return err
	}
	schema := codectest.Schema(columns...)
	w := ipc.NewWriter(&expected, ipc.WithSchema(schema))
	return errors.Join(
		w.Write(array.NewRecordBatch(schema, columns, int64(columns[0].Len()))), w.Close(),
		os.WriteFile(path+".vortex", file.Bytes(), 0o644),
		os.WriteFile(path+".arrows", expected.Bytes(), 0o644))
}
