package terms_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/bitmap"
	"example.com/grebe/index/internal/densetest"
	"example.com/grebe/index/postings"
	"example.com/grebe/index/sparse"
	"example.com/grebe/index/terms"
	"example.com/grebe/index/text"
	"example.com/grebe/internal/errs"
)

func TestPackedNumbersComeBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for width := range 33 {
		numbers := make([]uint32, 1+rng.IntN(400))
		for i := range numbers {
			numbers[i] = uint32(uint64(rng.Uint32()) >> (32 - width))
		}
		data := terms.PackCounted(nil, numbers)
		d := terms.NewDecoder(data)
		require.Equal(t, numbers, d.UnpackCounted())
		require.True(t, d.Done())
		d = terms.NewDecoder(data[:len(data)-1])
		require.Empty(t, d.UnpackCounted())
		require.False(t, d.Done())
	}
}

// A kind is an inverted index, with n rows for it and a use of all its parts.
type kind struct {
	name  string
	value func(i int) any
	dt    arrow.DataType
	build func(context.Context, io.Writer, index.Source, terms.Options) (codecs.Seal, error)
	use   func(context.Context, codecs.File) error
}

func ranked(name postings.Kind, dt arrow.DataType, split func() terms.Split, q *postings.Query, value func(int) any) kind {
	build := func(ctx context.Context, w io.Writer, src index.Source, o terms.Options) (codecs.Seal, error) {
		return postings.Build(ctx, w, name, src, split, o)
	}
	return kind{string(name), value, dt, build, func(ctx context.Context, file codecs.File) error {
		s, err := postings.Open(ctx, file, name)
		if err != nil {
			return err
		}
		mask, err := s.Mask(ctx, roaring64.BitmapOf(1000, 1007, 1200))
		return errors.Join(err, s.Count(ctx, mask, []string{q.Terms[0].Key}, new(postings.Corpus), []int64{0}),
			s.Prefetch(ctx, q), s.Search(ctx, q, mask, index.NewTopK(3)), s.Search(ctx, q, nil, index.NewTopK(3)))
	}}
}

func kinds() []kind {
	words, _ := text.None.Parse(`"a w1" w2 r7`, false)
	vector, _ := sparse.NewQuery(sparse.Vector{Indices: []int64{0, 1, 107}, Values: []float64{1, -1, 2}})
	type pair = map[string]any
	return []kind{
		ranked(postings.Text, arrow.BinaryTypes.String, text.None.NewSplit, words, func(i int) any {
			return fmt.Sprintf("%sw%d r%d", strings.Repeat("a ", i%20), i%3, i/2)
		}),
		ranked(postings.Sparse, arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float32), sparse.NewSplit, &vector.Query, func(i int) any {
			return []pair{{"key": i % 2, "value": i%7 - 3}, {"key": 100 + i/2, "value": 1}}
		}),
		{"bitmap", func(i int) any { return []int{-1, i % 2, i / 2} }, arrow.ListOf(arrow.PrimitiveTypes.Int32), bitmap.Build,
			func(ctx context.Context, file codecs.File) error {
				s, err := bitmap.Open(ctx, file)
				if err == nil {
					_, err = s.Rows(ctx, []terms.Span{{From: "", To: "\xff"}}, 1<<30)
				}
				return err
			}},
	}
}

func (k kind) table(t testing.TB, n int) *densetest.Table {
	table, values := new(densetest.Table), []any{}
	for i := range n {
		table.Rows, values = append(table.Rows, int64(1000+i)), append(values, k.value(i))
	}
	data, err := json.Marshal(values)
	require.NoError(t, err)
	table.Values, _, err = array.FromJSON(memory.DefaultAllocator, k.dt, bytes.NewReader(data))
	require.NoError(t, err)
	return table
}

func (k kind) write(t testing.TB, src index.Source, o terms.Options) ([]byte, codecs.Seal) {
	var file bytes.Buffer
	seal, err := k.build(t.Context(), &file, src, o)
	require.NoError(t, err)
	return file.Bytes(), seal
}

func TestLittleMemoryMeansMorePassesAndTheSameFile(t *testing.T) {
	for _, k := range kinds() {
		table := k.table(t, 5000)
		want, _ := k.write(t, table, terms.Options{})
		require.Equal(t, 1, table.Scans)
		var progress []float64
		got, _ := k.write(t, table, terms.Options{Memory: 400_000, Progress: func(done float64) { progress = append(progress, done) }})
		require.Greater(t, table.Scans, 3, k.name)
		require.Equal(t, want, got, k.name)
		require.True(t, slices.IsSorted(progress) && progress[len(progress)-1] == 1)
	}
}

var update = flag.Bool("update", false, "rewrite the files in testdata")

// Keys are stored, so a change to terms or ordinals needs a new version as one to the layout does.
func TestFilesAreAsTheirVersionHasThem(t *testing.T) {
	for _, k := range kinds() {
		got, _ := k.write(t, k.table(t, 300), terms.Options{})
		path := "testdata/v1." + k.name
		if *update {
			require.NoError(t, os.WriteFile(path, got, 0o666))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), path)
	}
}

func TestNoRowsMakeASegment(t *testing.T) {
	for _, k := range kinds() {
		data, seal := k.write(t, k.table(t, 0), terms.Options{})
		require.NoError(t, k.use(t.Context(), densetest.Put(t, data, seal)), k.name)
	}
}

// A specimen is a sound file taken apart: its header, its note, and then its blocks.
type specimen struct {
	kind
	pieces [][]byte
	terms  int // blocks
}

func specimens(t testing.TB) (all []specimen) {
	for _, k := range kinds() {
		data, seal := k.write(t, k.table(t, 900), terms.Options{})
		var header json.RawMessage
		file, err := index.Open(t.Context(), densetest.Put(t, data, seal), index.Format{Kind: k.name, Version: 1}, &header)
		require.NoError(t, err)
		s := specimen{k, [][]byte{header, file.Note("terms")}, file.Section("terms").Len}
		for block := range s.terms + file.Section("docs").Len {
			read, err := file.Read(t.Context(), block)
			require.NoError(t, err)
			s.pieces = append(s.pieces, read...)
		}
		all = append(all, s)
	}
	return all
}

// splice replaces some bytes of a piece, and uses the file that this makes. Its checksums are right.
func (s specimen) splice(t testing.TB, piece uint8, at, cut uint16, patch []byte) error {
	pieces, i := slices.Clone(s.pieces), int(piece)%len(s.pieces)
	start := int(at) % len(pieces[i])
	pieces[i] = slices.Replace(slices.Clone(pieces[i]), start, min(start+int(cut), len(pieces[i])), patch...)
	if !json.Valid(pieces[0]) {
		return nil
	}
	var data bytes.Buffer
	w := index.NewWriter(&data, index.Format{Kind: s.name, Version: 1})
	w.Note("terms", pieces[1])
	w.Section("terms")
	for i, block := range pieces[2:] {
		if i == s.terms {
			w.Section("docs")
		}
		require.NoError(t, w.Block(block))
	}
	seal, err := w.Close(json.RawMessage(pieces[0]))
	require.NoError(t, err)
	if err = s.use(t.Context(), densetest.Put(t, data.Bytes(), seal)); err != nil {
		require.ErrorIs(t, err, errs.ErrCorrupt)
	}
	return err
}

func TestDamageBehindTheChecksumsIsAnErrorAtWorst(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, s := range specimens(t) {
		require.NoError(t, s.splice(t, 0, 0, 0, nil))
		found := 0
		for range 1000 {
			patch := bytes.Repeat([]byte{"\x00\x01\x20\x7f\xff9"[rng.IntN(6)]}, rng.IntN(4))
			if s.splice(t, uint8(rng.Uint32()), uint16(rng.IntN(1<<rng.IntN(14))), uint16(max(len(patch)-rng.IntN(5)/4, 0)), patch) != nil {
				found++
			}
		}
		require.Greater(t, found, 50, s.name)
	}
}

func FuzzSegments(f *testing.F) {
	all := specimens(f)
	for i := range all {
		f.Add(uint8(i), uint8(2), uint16(0), uint16(1), []byte{0xff, 0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, kind, piece uint8, at, cut uint16, patch []byte) {
		_ = all[int(kind)%len(all)].splice(t, piece, at, cut, patch) // It checks the error's kind.
	})
}
