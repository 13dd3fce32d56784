package parquet

import (
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/codectest"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
	"example.com/grebe/store"
	"example.com/grebe/store/local"
)

// The columns of clips.
const (
	id = iota
	score
	duration
	label
	caption
)

// clips returns a table whose captions are about 100 bytes of words with a
// natural spread of frequencies.
func clips(rows int) []arrow.Array {
	rng, mem := rand.New(rand.NewPCG(1, 2)), memory.DefaultAllocator
	words := make([]string, 5000)
	for i := range words {
		for range 2 + rng.IntN(6) {
			words[i] += string(rune('a' + rng.IntN(26)))
		}
	}
	word := rand.NewZipf(rng, 1.1, 1, uint64(len(words)-1))
	ids, scores, durations := array.NewInt64Builder(mem), array.NewFloat32Builder(mem), array.NewFloat64Builder(mem)
	labels, captions := array.NewInt16Builder(mem), array.NewStringBuilder(mem)
	for i := range rows {
		ids.Append(int64(i))
		scores.Append(rng.Float32())
		durations.Append(60 * rng.Float64())
		labels.Append(int16(rng.IntN(100)))
		text := make([]string, 12+rng.IntN(14))
		for w := range text {
			text[w] = words[word.Uint64()]
		}
		captions.Append(strings.Join(text, " "))
	}
	return []arrow.Array{ids.NewArray(), scores.NewArray(), durations.NewArray(), labels.NewArray(), captions.NewArray()}
}

const benchRows = 1_000_000

var benchTable = sync.OnceValue(func() []arrow.Array { return clips(benchRows) })

func benchFile(b *testing.B) codecs.File {
	file := codectest.Write(b, Format{}, benchRows, benchTable()...)
	data, err := file.Store.Get(b.Context(), file.Name)
	require.NoError(b, err)
	file.Store, err = local.Open(b.TempDir())
	require.NoError(b, err)
	require.NoError(b, store.Put(b.Context(), file.Store, file.Name, data))
	return file
}

// warmAndUncached times step, which calls read, with every block cached and with no cache.
func warmAndUncached(b *testing.B, step func(i int, read func(column int, rows codecs.Rows))) {
	file := benchFile(b)
	for _, name := range []string{"warm", "uncached"} {
		b.Run(name, func(b *testing.B) {
			if file.Cache = nil; name == "warm" {
				file.Cache = cache.New(1 << 30)
			}
			r := codectest.Open(b, Format{}, file)
			read := func(column int, rows codecs.Rows) {
				arr, err := r.Read(b.Context(), column, rows)
				if err != nil {
					b.Fatal(err)
				}
				arr.Release()
			}
			for column := range caption + 1 {
				read(column, codecs.Rows{End: benchRows})
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				step(i, read)
			}
		})
	}
}

func BenchmarkTake1000(b *testing.B) {
	takes := make([][]int, 2000) // enough that the processor's caches remember none
	for i := range takes {
		for range 1000 {
			takes[i] = append(takes[i], rand.IntN(benchRows))
		}
		slices.Sort(takes[i])
		takes[i] = slices.Compact(takes[i])
	}
	warmAndUncached(b, func(i int, read func(int, codecs.Rows)) {
		read(id, codecs.Rows{Picks: takes[i%len(takes)]})
		read(caption, codecs.Rows{Picks: takes[i%len(takes)]})
	})
}

// BenchmarkFilteredScan reads one column whole and 5% of two others.
func BenchmarkFilteredScan(b *testing.B) {
	passed := codectest.Picks(rand.New(rand.NewPCG(1, 2)), benchRows, 0.05)
	warmAndUncached(b, func(_ int, read func(int, codecs.Rows)) {
		for start, rest := 0, passed; start < benchRows; start += blockRows {
			var picks codecs.Rows
			picks, rest = rest.Cut(start + blockRows)
			read(score, codecs.Rows{Start: start, End: min(start+blockRows, benchRows)})
			read(id, picks)
			read(duration, picks)
		}
	})
}

func BenchmarkScanCaptions(b *testing.B) {
	warmAndUncached(b, func(_ int, read func(int, codecs.Rows)) {
		for start := 0; start < benchRows; start += 20_000 {
			read(caption, codecs.Rows{Start: start, End: start + 20_000})
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	file := benchFile(b)
	for b.Loop() {
		codectest.Open(b, Format{}, file)
	}
	b.ReportMetric(float64(file.Seal.Tail), "tail-bytes")
}

func BenchmarkWrite(b *testing.B) {
	for name, columns := range map[string][]arrow.Array{"100": clips(100), "1M": benchTable()} {
		b.Run(name, func(b *testing.B) {
			size := 0
			for _, c := range columns {
				size += arrays.Size(c.Data(), 0, c.Len())
			}
			b.SetBytes(int64(size))
			b.ReportAllocs()
			var seal codecs.Seal
			for b.Loop() {
				w, err := Format{}.NewWriter(io.Discard, codectest.Schema(columns...))
				require.NoError(b, err)
				require.NoError(b, w.Write(columns))
				seal, err = w.Close()
				require.NoError(b, err)
			}
			b.ReportMetric(float64(seal.Size)/float64(size), "stored/byte")
		})
	}
}
