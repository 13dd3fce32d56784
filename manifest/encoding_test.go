package manifest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/avro"
	"example.com/grebe/internal/errs"
)

func TestALaterFormatIsNamedEvenIfItsFieldsHaveChanged(t *testing.T) {
	type later struct {
		Header  `avro:"header"`
		Version string `avro:"version"`
	}
	for format, want := range map[int]error{1: errs.ErrCorrupt, 2: errs.ErrUnsupported} {
		file, err := avro.NewCodec[later]().Encode(&later{Header{Format: format}, "seven"})
		require.NoError(t, err)
		_, err = Decode[State]("manifest-7.avro", file)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, "manifest-7.avro")
	}
}
