package densetest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
)

// A specimen is a small sound file to damage.
type specimen struct {
	Kind
	table *Table
	data  []byte
	seal  codecs.Seal
}

func (k Kind) specimen(t testing.TB) specimen {
	vectors := Clustered(700, 4)
	vectors[5] = nil
	table := NewTable(Floats(distance.L2, 4), vectors)
	file := k.Write(t, table, index.VectorOptions{})
	data, err := file.Store.Get(t.Context(), file.Name)
	require.NoError(t, err)
	return specimen{k, table, data, file.Seal}
}

// use opens, searches and verifies a file, and returns the first error.
func (s specimen) use(t testing.TB, data []byte, seal codecs.Seal) error {
	segment, err := s.Open(t.Context(), Put(t, data, seal))
	if err != nil {
		return err
	}
	vector, _ := s.table.Space.Query([]float64{1, 0, 0, 1})
	for _, allowed := range []*index.Allowed{nil, index.Only(s.table.Where(func(i int) bool { return i%50 == 0 }))} {
		if _, err := segment.Candidates(t.Context(), index.VectorQuery{Vector: vector, K: 3, Allowed: allowed}); err != nil {
			return err
		}
	}
	return segment.Verify(t.Context())
}

// forge overwrites bytes, counting from the file's end, and mends the checksums, so
// that the damage reaches the decoders. They may fail, but only in an orderly way.
func (s specimen) forge(t testing.TB, back uint32, patch []byte) {
	data, seal := bytes.Clone(s.data), s.seal
	copy(data[len(data)-1-int(back)%len(data):], patch)
	end := len(s.data) - len("GRBINDEX") - 4
	start := end - int(binary.LittleEndian.Uint32(s.data[end:]))
	var directory struct{ Blocks int }
	require.NoError(t, json.Unmarshal(s.data[start:end], &directory))
	for entry, at := start-8*directory.Blocks, 0; entry < start; entry += 8 {
		size := int(binary.LittleEndian.Uint32(s.data[entry:]))
		binary.LittleEndian.PutUint32(data[entry+4:], checksum.Of(data[at:at+size]))
		at += size
	}
	seal.Checksum = checksum.Of(data[seal.Size-seal.Tail:])
	if err := s.use(t, data, seal); !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrUnsupported) && !errors.Is(err, errs.ErrInvalid) {
		require.NoError(t, err)
	}
}

func (k Kind) damage(t *testing.T) {
	s, rng := k.specimen(t), rand.New(rand.NewPCG(1, 2))
	require.NoError(t, s.use(t, s.data, s.seal))
	require.ErrorIs(t, s.use(t, s.data[:len(s.data)-1], s.seal), errs.ErrCorrupt)
	for range 100 {
		data := bytes.Clone(s.data)
		data[rng.IntN(len(data))] ^= 1 << rng.IntN(8)
		require.ErrorIs(t, s.use(t, data, s.seal), errs.ErrCorrupt)
	}
	for back := range uint32(600) {
		s.forge(t, back, []byte{"9\xff\x00"[back%3]})
		s.forge(t, rng.Uint32(), bytes.Repeat([]byte{byte(rng.Uint32())}, 200))
	}
}

// Fuzz damages a file in ways that its checksums do not show.
func (k Kind) Fuzz(f *testing.F) {
	s := k.specimen(f)
	f.Add(uint32(20), []byte("0"))
	f.Add(uint32(s.seal.Tail), []byte{0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, back uint32, patch []byte) { s.forge(t, back, patch) })
}
