package avro

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzDecode gives each file the checksum that it needs to reach the decoder.
func FuzzDecode(f *testing.F) {
	f.Add(encode(f, sample{Count: 7, Raw: []byte("raw"), Rest: []point{{1, "a"}, {2, "b"}}}))
	f.Add(encode(f, point{1, "of another schema"}))
	codec := NewCodec[sample]()
	f.Fuzz(func(t *testing.T, file []byte) {
		file = bytes.Clone(file)
		if first, last, sum := markers(file); first != nil {
			binary.LittleEndian.PutUint32(first[len(markerPrefix):], sum)
			copy(last, first)
		}
		if v, err := codec.Decode(file); err == nil {
			again, err := codec.Decode(encode(t, *v))
			require.NoError(t, err)
			require.Equal(t, encode(t, *v), encode(t, *again))
		}
	})
}
