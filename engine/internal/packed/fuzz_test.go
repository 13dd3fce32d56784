package packed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/manifest"
)

func FuzzBlobs(f *testing.F) {
	f.Add([]byte{2, 4, 1, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		if order, _, err := decodeOrder(data); err == nil {
			require.LessOrEqual(t, len(order), len(data))
		}
		if zones, err := loadZones(inline{}, manifest.Blob{Inline: string(data)}, 1); err == nil {
			require.LessOrEqual(t, len(zones.zones), len(data))
		}
	})
}
