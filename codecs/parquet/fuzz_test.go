package parquet

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/codectest"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

func FuzzFile(f *testing.F) { codectest.Fuzz(f, Format{}) }

// FuzzPage gives the decoders pages that are wrong, but have the right checksum.
func FuzzPage(f *testing.F) {
	columns := codectest.Samples(Format{})
	for i := range columns {
		f.Add(uint8(i), uint8(i), uint16(i), []byte{0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, pick, leaf uint8, at uint16, patch []byte) {
		want := columns[int(pick)%len(columns)]
		file := codectest.Write(t, Format{}, codectest.FuzzRows, want)
		r := codectest.Open(t, Format{}, file).(*reader)
		data, err := file.Store.Get(t.Context(), file.Name)
		require.NoError(t, err)
		pages := r.columns[0].pages
		p := &pages[int(leaf)%len(pages)]
		stored := data[p.offset:p.end()]
		copy(stored[int(at)%len(stored):], patch)
		p.checksum, r.file.Name = checksum.Of(stored), "patched"
		require.NoError(t, store.Put(t.Context(), file.Store, r.file.Name, data))

		if got, err := r.Read(t.Context(), 0, codecs.Rows{End: want.Len()}); err != nil {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		} else {
			require.Equal(t, want.DataType().ID(), got.DataType().ID())
		}
	})
}
