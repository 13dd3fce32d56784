package codectest

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
)

// FuzzRows is how many rows the files of the fuzz tests have.
const FuzzRows = 70

// Samples returns a column of each type that a format can hold.
func Samples(format codecs.Format) (columns []arrow.Array) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, dt := range arraytest.Types() {
		if format.Check(dt) == nil {
			columns = append(columns, arraytest.Random(rng, dt, FuzzRows, 0.2))
		}
	}
	return columns
}

// Fuzz patches files. Whatever is changed, a read gives an error or the right
// values. A changed tail is also given the checksum that it now has, so that it
// reaches the parser, which must end with a reader or a clear error.
func Fuzz(f *testing.F, format codecs.Format) {
	columns := Samples(format)
	for i := range columns {
		f.Add(uint8(i), uint16(37*i), []byte{0xff, 0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, pick uint8, at uint16, patch []byte) {
		column := columns[int(pick)%len(columns)]
		file := Write(t, format, FuzzRows, column)
		sound, err := file.Store.Get(t.Context(), file.Name)
		require.NoError(t, err)

		data := bytes.Clone(sound)
		copy(data[int(at)%len(data):], patch)
		r, err := format.Open(t.Context(), holding(t, file, data))
		var values arrow.Array
		if err == nil {
			values, err = r.Read(t.Context(), 0, codecs.Rows{End: FuzzRows})
		}
		if err == nil {
			arraytest.RequireEqual(t, column, values)
		} else {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		}

		tail := bytes.Clone(sound[file.Seal.Size-file.Seal.Tail:])
		copy(tail[int(at)%min(len(tail), 256):], patch)
		file.Seal = codecs.Seal{Size: int64(len(tail)), Tail: int64(len(tail)), Checksum: checksum.Of(tail)}
		if _, err := format.Open(t.Context(), holding(t, file, tail)); err != nil {
			require.Regexp(t, "damaged|version|parsing the index", err)
		}
	})
}
