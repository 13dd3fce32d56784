package i128_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/expr/i128"
)

func TestArithmeticAgreesWithBig(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	half := func() uint64 {
		return []uint64{0, 0, 1, 2, 1 << 63, math.MaxInt64, math.MaxUint64, rng.Uint64() >> rng.IntN(64)}[rng.IntN(8)]
	}
	for range 20_000 {
		x, y := i128.Int{Lo: half(), Hi: int64(half())}, i128.Int{Lo: half(), Hi: int64(half())}
		a, b := x.Big(), y.Big()
		check := func(op func(x, y i128.Int) (i128.Int, bool), want *big.Int) {
			got, ok := op(x, y)
			require.Equal(t, want.Cmp(i128.Min.Big()) >= 0 && want.Cmp(i128.Max.Big()) <= 0, ok, "%v, %v", x, y)
			require.True(t, !ok || want.Cmp(got.Big()) == 0, "%v, %v", x, y)
		}
		sum := new(big.Int).Add(a, b)
		check(i128.Int.Add, sum)
		check(i128.Int.Sub, new(big.Int).Sub(a, b))
		check(i128.Int.Mul, new(big.Int).Mul(a, b))
		require.Equal(t, a.Cmp(b), x.Cmp(y))
		require.Equal(t, sum.Rsh(sum, 1).String(), x.Mean(y).String())
		if !y.IsZero() && (x != i128.Min || y != i128.From(-1)) {
			quo, rem := x.QuoRem(y)
			require.Equal(t, new(big.Int).Quo(a, b).String(), quo.String())
			require.Equal(t, new(big.Int).Rem(a, b).String(), rem.String())
		}
	}
}

func TestRounding(t *testing.T) {
	for x, want := range map[int]int{14: 1, 15: 2, 25: 3, -4: 0, -5: -1, -15: -2} {
		require.Equal(t, i128.From(want), i128.From(x).QuoRound(i128.From(10)))
	}
	require.Equal(t, i128.From(7), i128.From(-3).Mod(i128.From(10)))
}

func TestFromFloat(t *testing.T) {
	x, ok := i128.FromFloat(-1e20)
	require.True(t, ok)
	require.Equal(t, i128.Pow10(20).Neg(), x)
	for _, f := range []float64{0x1p127, math.NaN(), math.Inf(-1)} {
		_, ok := i128.FromFloat(f)
		require.False(t, ok, f)
	}
}
