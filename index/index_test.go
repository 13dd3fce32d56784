package index

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
	"example.com/grebe/store/memory"
)

func TestTopKEqualsSorting(t *testing.T) {
	distances := rapid.SampledFrom([]float32{-1, 0, 0.5, 1, 2, float32(math.Inf(1)), float32(math.NaN())})
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.IntRange(0, 12).Draw(t, "k")
		top, want := NewTopK(k), []Hit{}
		for _, row := range rapid.SliceOfDistinct(rapid.Int64Range(0, 99), rapid.ID).Draw(t, "rows") {
			d := distances.Draw(t, "distance")
			if top.Add(row, d); d == d {
				want = append(want, Hit{row, d})
			}
		}
		slices.SortFunc(want, Hit.Compare)
		require.Equal(t, want[:min(k, len(want))], append([]Hit{}, top.Hits()...))
	})
}

func TestAllowedEqualsItsBitmap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Near zero the rows are flattened to plain bits; further out they are not.
		base := rapid.SampledFrom([]int64{0, 1<<16 - 100, 1<<32 - 100}).Draw(t, "base")
		id := rapid.Int64Range(base, base+200)
		rows := new(roaring64.Bitmap)
		for _, row := range rapid.SliceOf(id).Draw(t, "rows") {
			rows.Add(uint64(row))
		}
		except, start, end := rapid.Bool().Draw(t, "except"), id.Draw(t, "start"), id.Draw(t, "end")
		allowed := Only(rows)
		if except {
			allowed = Except(rows)
		}
		var want []int64
		for row := start; row < end; row++ {
			has := rows.Contains(uint64(row)) != except
			if require.Equal(t, has, allowed.Has(row)); has {
				want = append(want, row)
			}
		}
		require.Equal(t, want, slices.Collect(allowed.Within(start, end)))
		require.EqualValues(t, len(want), allowed.Count(start, end))
	})
}

var sample = Format{Kind: "sample", Version: 3}

func write(t testing.TB) ([]byte, codecs.Seal) {
	var out bytes.Buffer
	w := NewWriter(&out, sample)
	w.Section("first")
	require.NoError(t, w.Block([]byte("a"), []byte("b")))
	w.Note("odd", []byte("xyz"))
	w.Section("second")
	for _, block := range []string{"c", "", "def"} {
		require.NoError(t, w.Block([]byte(block)))
	}
	w.Note("note", []byte("hello"))
	seal, err := w.Close(42)
	require.NoError(t, err)
	return out.Bytes(), seal
}

func put(t testing.TB, data []byte, seal codecs.Seal) codecs.File {
	file := codecs.File{Store: new(memory.Store), Name: "f", Seal: seal, Cache: cache.New(1 << 20)}
	require.NoError(t, store.Put(t.Context(), file.Store, file.Name, data))
	return file
}

func TestAFileIsReadInFewCalls(t *testing.T) {
	data, seal := write(t)
	file, calls, header := put(t, data, seal), 0, 0
	file.Store = &faulty.Store{Inner: file.Store, Decide: func(faulty.Call) faulty.Fault {
		calls++
		return faulty.None
	}}
	r, err := Open(t.Context(), file, sample, &header)
	require.NoError(t, err)
	require.Equal(t, []any{42, "hello", "", Section{1, 3}}, []any{header, string(r.Note("note")), string(r.Note("none")), r.Section("second")})

	blocks := NewBlocks(r, "second", func(_ int, data []byte) (*string, int, error) { return new(string(data)), len(data), nil })
	for range 2 {
		got, err := blocks.Load(t.Context(), 2, 0, 1)
		require.NoError(t, err)
		require.Equal(t, []*string{new("def"), new("c"), new("")}, got)
		require.Equal(t, 2, calls)
	}
	_, err = blocks.Load(t.Context(), 3)
	require.ErrorIs(t, err, errs.ErrCorrupt)

	_, err = Open(t.Context(), file, Format{"sample", 2}, &header)
	require.ErrorIs(t, err, errs.ErrUnsupported)
	require.ErrorContains(t, err, `"sample" version 3`)
}

func verify(t testing.TB, data []byte, seal codecs.Seal) error {
	r, err := Open(t.Context(), put(t, data, seal), sample, new(int))
	if err != nil {
		return err
	}
	r.Note("note")
	return r.Verify(t.Context())
}

func TestEveryByteIsGuarded(t *testing.T) {
	data, seal := write(t)
	require.NoError(t, verify(t, data, seal))
	for i := range data {
		damaged := bytes.Clone(data)
		damaged[i] ^= 1
		require.ErrorIs(t, verify(t, damaged, seal), errs.ErrCorrupt)
		require.ErrorIs(t, verify(t, data[:i], seal), errs.ErrCorrupt)
	}
}

// FuzzFooter seals whatever it is given, so that it reaches the parser.
func FuzzFooter(f *testing.F) {
	data, seal := write(f)
	body := seal.Size - seal.Tail
	f.Add(data[body:])
	f.Fuzz(func(t *testing.T, footer []byte) {
		seal := codecs.Seal{Size: body + int64(len(footer)), Tail: int64(len(footer)), Checksum: checksum.Of(footer)}
		if err := verify(t, slices.Concat(data[:body], footer), seal); err != nil && !errors.Is(err, errs.ErrUnsupported) {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		}
	})
}
