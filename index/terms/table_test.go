package terms

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATableNumbersKeysAsAMapDoes(t *testing.T) {
	rng, got, want := rand.New(rand.NewPCG(1, 1)), new(table), map[string]uint32{}
	for range 50_000 {
		// Keys of zeros that differ in a byte or two are the ones that could be confused.
		key := make([]byte, 1+rng.IntN(16))
		key[rng.IntN(len(key))], key[rng.IntN(len(key))] = byte(rng.IntN(4)), byte(rng.IntN(4)<<6)
		_, known := want[string(key)]
		if !known {
			want[string(key)] = uint32(len(want))
		}
		id, added := got.number(key)
		require.True(t, id == want[string(key)] && added != known, key)
	}
}
