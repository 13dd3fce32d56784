package simd

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBetweenAgreesWithGo(t *testing.T) {
	checkBetween[int8](t, math.MinInt8, math.MaxInt8, -1)
	checkBetween[int16](t, math.MinInt16, math.MaxInt16, -1, 256)
	checkBetween[int32](t, math.MinInt32, math.MaxInt32, -1, 1<<16)
	checkBetween[int64](t, math.MinInt64, math.MaxInt64, -1, 1<<32)
	checkBetween[uint8](t, math.MaxUint8, 1<<7)
	checkBetween[uint16](t, math.MaxUint16, 1<<15)
	checkBetween[uint32](t, math.MaxUint32, 1<<31)
	checkBetween[uint64](t, math.MaxUint64, 1<<63)
	nan, inf, minusZero := math.NaN(), math.Inf(1), math.Copysign(0, -1)
	checkBetween(t, float32(nan), float32(inf), float32(-inf), float32(minusZero), math.SmallestNonzeroFloat32)
	checkBetween(t, nan, inf, -inf, minusZero, math.SmallestNonzeroFloat64)
}

// checkBetween tries every pair of limits on slices of many lengths and alignments.
func checkBetween[T Number](t *testing.T, edges ...T) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 1))
	edges = append(edges, 0, 1, 2, 100)
	all := make([]T, 400)
	for i := range all {
		all[i] = edges[rng.IntN(len(edges))]
	}
	for _, lo := range edges {
		for _, hi := range edges {
			for _, n := range []int{0, 1, 63, 64, 65, 256, 333} {
				xs := all[rng.IntN(32):][:n]
				want := make([]uint64, (n+63)/64)
				for i, x := range xs {
					want[i/64] |= bit(lo <= x && x <= hi) << (i % 64)
				}
				got, portable := make([]uint64, len(want)), make([]uint64, len(want))
				Between(got, xs, lo, hi)
				betweenPortable(portable, xs, lo, hi)
				require.Equal(t, want, got, "%d of %T from %v to %v", n, lo, lo, hi)
				require.Equal(t, want, portable)
			}
		}
	}
}

func TestAppendOnesStaysWithinCapacity(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 2000 {
		bitmap, density := make([]uint64, rng.IntN(6)), rng.IntN(11)
		want := []int32{-1}
		for i := range len(bitmap) * 64 {
			if rng.IntN(10) < density {
				bitmap[i/64] |= 1 << (i % 64)
				want = append(want, int32(1000+i))
			}
		}
		room, memory := 1+rng.IntN(400), make([]int32, 500)
		memory[0] = -1
		require.Equal(t, want, AppendOnes(memory[:1:room], bitmap, 1000))
		require.Equal(t, make([]int32, 500-room), memory[room:])
		require.Equal(t, want, appendOnesPortable([]int32{-1}, bitmap, 1000))
	}
}
