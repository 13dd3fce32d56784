package parquet

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/codectest"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

func TestFormat(t *testing.T) { codectest.Run(t, Format{}) }

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func contents(t *testing.T, f codecs.File) []byte {
	data, err := f.Store.Get(t.Context(), f.Name)
	require.NoError(t, err)
	return data
}

// stock opens a file with arrow-go's own reader.
func stock(t *testing.T, f codecs.File) *file.Reader {
	r, err := file.NewParquetReader(bytes.NewReader(contents(t, f)))
	require.NoError(t, err)
	return r
}

// A meter counts what is read from a store.
type meter struct {
	store.Store
	calls, bytes int
}

func (m *meter) Read(ctx context.Context, name string, ranges []store.Range) error {
	m.calls++
	for _, r := range ranges {
		m.bytes += len(r.Buf)
	}
	return m.Store.Read(ctx, name, ranges)
}

func openMetered(t *testing.T, cacheBytes int64, columns ...arrow.Array) (codecs.Reader, *meter) {
	f := codectest.Write(t, Format{}, columns[0].Len(), columns...)
	m := &meter{Store: f.Store}
	f.Store, f.Cache = m, cache.New(cacheBytes)
	r := codectest.Open(t, Format{}, f)
	m.calls, m.bytes = 0, 0
	return r, m
}

func TestEveryTypeOverManyPages(t *testing.T) {
	empty := arrow.StructOf()
	types := append(arraytest.Types(), empty, arrow.ListOf(empty), arrow.FixedSizeListOf(3, empty),
		arrow.StructOf(arrow.Field{Name: "none", Type: empty, Nullable: true}),
		arrow.MapOf(arrow.ListOf(arrow.BinaryTypes.String), arrow.MapOf(arrow.PrimitiveTypes.Int8, arrow.Null)))
	for i, dt := range types {
		t.Run(dt.String(), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(1, uint64(i)))
			const rows = maxSlabRows + 100
			columns := []arrow.Array{arraytest.Random(rng, dt, rows, 0), arraytest.Random(rng, dt, rows, 0.1)}
			r, _ := openMetered(t, int64(i%2)<<30, columns...)
			for c, column := range columns {
				codectest.RequireRead(t, r, c, column, codectest.Picks(rng, rows, 0.01))
				codectest.RequireRead(t, r, c, column, codecs.Rows{Start: 1, End: rows})
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	require.ErrorIs(t, Format{}.Check(arrow.ListOf(arrow.BinaryTypes.StringView)), errs.ErrUnsupported)
	require.ErrorIs(t, Format{}.Check(&arrow.FixedSizeBinaryType{}), errs.ErrUnsupported)
	deep := arrow.PrimitiveTypes.Int8
	for range 127 {
		deep = arrow.ListOf(deep)
	}
	require.ErrorIs(t, Format{}.Check(deep), errs.ErrUnsupported)

	f := codectest.Write(t, Format{}, 10, clips(10)...)
	columns, err := newColumns(f.Schema)
	require.NoError(t, err)
	tail, err := f.Tail(t.Context())
	require.NoError(t, err)
	require.ErrorIs(t, parseDirectory(f, tail, columns[1:]), errs.ErrCorrupt)
	require.ErrorIs(t, parseDirectory(f, tail[:12:12], columns), errs.ErrCorrupt)
	tail[0]++
	require.ErrorIs(t, parseDirectory(f, tail, columns), errs.ErrUnsupported)
}

func TestRowGroupsAreCutByBytes(t *testing.T) {
	columns := clips(30_000)
	whole := codectest.Write(t, Format{}, 30_000, columns...)
	require.Equal(t, contents(t, whole), contents(t, codectest.Write(t, Format{}, 777, columns...)))

	r, start := stock(t, whole), 0
	require.Greater(t, r.NumRowGroups(), 2)
	for g := range r.NumRowGroups() - 1 {
		end, size := start+int(r.RowGroup(g).NumRows()), 0
		for _, c := range columns {
			size += arrays.Size(c.Data(), start, end)
		}
		require.InDelta(t, groupBytes, size, 1000)
		start = end
	}
}

func TestSmallFilesStaySmall(t *testing.T) {
	columns := clips(100)
	f := codectest.Write(t, Format{}, 100, columns...)
	require.Less(t, f.Seal.Tail, int64(1500))
	require.Less(t, int(f.Seal.Size), arrays.Size(columns[caption].Data(), 0, 100))
}

func TestPageIndexMatchesDirectory(t *testing.T) {
	f := codectest.Write(t, Format{}, 20_000, clips(20_000)...)
	c, r := codectest.Open(t, Format{}, f).(*reader).columns[caption], stock(t, f)
	slab, firstRow := 0, 0
	for g := range r.NumRowGroups() {
		group, err := r.GetPageIndexReader().RowGroup(g)
		require.NoError(t, err)
		offsets, err := group.GetOffsetIndex(caption)
		require.NoError(t, err)
		bounds, err := group.GetColumnIndex(caption)
		require.NoError(t, err)
		require.Len(t, bounds.GetMinValues(), len(offsets.GetPageLocations()))
		for _, location := range offsets.GetPageLocations() {
			require.Equal(t, c.page(slab, 0).offset, location.Offset)
			require.Equal(t, c.page(slab, 0).length, location.CompressedPageSize)
			require.EqualValues(t, c.rows[slab]-firstRow, location.FirstRowIndex)
			slab++
		}
		firstRow = c.rows[slab]
	}
	require.Equal(t, c.slabs(), slab)
}

func TestStringBoundsHold(t *testing.T) {
	rng := seeded()
	for _, dt := range []arrow.DataType{arrow.BinaryTypes.String, arrow.BinaryTypes.Binary} {
		d := arraytest.Random(rng, dt, 2000, 0).Data()
		offsets := arrays.Offsets[int32](d)
		for i := range d.Len() - 1 {
			low, high := byteArrays[int32]{}.bounds(d, i, i+2)
			require.LessOrEqual(t, max(len(low), len(high)), boundBytes+1)
			for j := i; j < i+2; j++ {
				value := string(arrays.Bytes(d, 2)[offsets[j]:offsets[j+1]])
				require.LessOrEqual(t, string(low), value)
				require.GreaterOrEqual(t, string(high), value)
			}
		}
	}
	require.Equal(t, "鸋", string(successor([]byte("鸊\U0010FFFF"))))
	require.Nil(t, successor([]byte{0xFF, 0xFF}))
}

func TestTakesReadPages(t *testing.T) {
	text := arrow.BinaryTypes.String
	pair := arrow.StructOf(arrow.Field{Name: "a", Type: text}, arrow.Field{Name: "b", Type: arrow.ListOf(text)})
	column := arraytest.Random(seeded(), pair, 40_000, 0.1)
	r, m := openMetered(t, 1<<30, column)
	picks := codecs.Rows{Picks: []int{5, 20_000, 39_999}}
	codectest.RequireRead(t, r, 0, column, picks)
	require.Equal(t, 1, m.calls)
	require.Less(t, m.bytes, picks.Len()*2*pageBytes)

	// Takes alone warm the cache in the end.
	for range 200 {
		codectest.RequireRead(t, r, 0, column, picks)
	}
	m.calls = 0
	codectest.RequireRead(t, r, 0, column, picks)
	require.Zero(t, m.calls)
}

func TestCachedSpansAreNotCopied(t *testing.T) {
	column := arraytest.Random(seeded(), arrow.PrimitiveTypes.Float64, 3*blockRows, 0)
	r, m := openMetered(t, 1<<30, column)
	rows := codecs.Rows{Start: blockRows + 5, End: r.(*reader).columns[0].blockAt(blockRows + 5).endRow}
	require.Equal(t, 2*blockRows, rows.End)
	var memories []*memory.Buffer
	for range 2 {
		got, err := r.Read(t.Context(), 0, rows)
		require.NoError(t, err)
		memories = append(memories, got.Data().Buffers()[1])
		got.Release()
	}
	require.Same(t, memories[0], memories[1])
	require.Equal(t, 1, m.calls)
	// The cached block now lies between two that are only touched.
	codectest.RequireRead(t, r, 0, column, codecs.Rows{Start: blockRows - 9, End: 2*blockRows + 9})
	codectest.RequireRead(t, r, 0, column, codecs.Rows{Picks: []int{1, blockRows, 2 * blockRows}})
}

func TestVectorsAreNotCached(t *testing.T) {
	column := arraytest.Random(seeded(), arrow.FixedSizeListOf(128, arrow.PrimitiveTypes.Float32), 100, 0)
	r, m := openMetered(t, 1<<30, column)
	for range 2 {
		codectest.RequireRead(t, r, 0, column, codecs.Rows{End: 100})
	}
	require.Equal(t, 2, m.calls)
}

func TestDeltasOfEveryWidth(t *testing.T) {
	rng := seeded()
	for width := range 64 {
		values := make([]int64, 1+rng.IntN(3*blockLen))
		for i := range values {
			values[i] = int64(rng.Uint64() >> (63 - width))
		}
		packed, ok := appendDeltas(nil, values)
		if require.True(t, ok || width+1 >= maxDeltaBits, "width %d", width); ok {
			got := make([]int64, len(values))
			require.Equal(t, []byte("rest"), readDeltas(got, append(packed, "rest"...)))
			require.Equal(t, values, got)
		}
	}
}

func TestLevelsOfEveryWidth(t *testing.T) {
	rng := seeded()
	for highest := 1; highest < 256; highest++ {
		var want []byte
		for range 1 + rng.IntN(30) {
			want = append(want, slices.Repeat([]byte{byte(rng.IntN(highest + 1))}, 1<<rng.IntN(6)+rng.IntN(2))...)
		}
		got := make([]byte, len(want))
		page := append(appendLevels(nil, want, byte(highest)), "rest"...)
		require.Equal(t, []byte("rest"), readLevels(got, page, byte(highest)))
		require.Equal(t, want, got)
	}
}
