package manifest

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

func FuzzReferences(f *testing.F) {
	f.Add(Part{Blob: Blob{Path: "_stats/a", Offset: 1, Length: 2, Checksum: 3}, Count: 4, Dated: 5}.Bytes())
	f.Add(Part{Blob: Blob{Inline: "rows"}}.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		var p, again Part
		if p.UnmarshalBinary(data) == nil && !p.Blob.IsZero() {
			require.NoError(t, again.UnmarshalBinary(p.Bytes()))
			require.Equal(t, p, again)
		}
	})
}

func FuzzDatedIDs(f *testing.F) {
	f.Add("retry-01970000-0000-7000-8000-000000000000")
	f.Fuzz(func(t *testing.T, id string) {
		if dateOf(ClientID(id)) != 0 {
			require.EqualValues(t, 7, uuid.MustParse(id[len("retry-"):]).Version())
		}
	})
}
