package checksum

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b) // It never fails.
	return b
}

func standardSums(b []byte, size int) []uint32 {
	sums := []uint32{}
	for block := range slices.Chunk(b, size) {
		sums = append(sums, crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)))
	}
	return sums
}

func TestKnownAnswer(t *testing.T) {
	require.EqualValues(t, 0xE3069283, Of([]byte("123456789")))
	require.EqualValues(t, 0xE3069283, Update(Of([]byte("1234")), []byte("56789")))
}

func TestBlocksMatchTheStandardLibrary(t *testing.T) {
	sizes := []int{512, 516, 3072, 12 << 10}
	for size := range 130 {
		sizes = append(sizes, size+1)
	}
	for _, size := range sizes {
		for _, count := range []int{0, 1, lanes - 1, lanes, 3*lanes + 2} {
			b := randomBytes(size*count + 1)[1:] // unaligned
			sums := make([]uint32, count)
			Blocks(sums, b, size)
			require.Equal(t, standardSums(b, size), sums, "%d blocks of %d bytes", count, size)
		}
	}
}

func TestVerifierNoticesEveryByte(t *testing.T) {
	const size = 70
	b := randomBytes(20*size + 9)
	sums := standardSums(b, size)
	for _, blocksPerCall := range []int{1, 4, 13, len(sums)} {
		verify := func() bool {
			var v Verifier
			for i := 0; i < len(sums); i += blocksPerCall {
				v.Add(b[i*size:min((i+blocksPerCall)*size, len(b))], size, sums[i:])
			}
			return v.OK()
		}
		require.True(t, verify())
		for i := range b {
			b[i] ^= 1 << (i % 8)
			require.False(t, verify(), "byte %d, %d blocks a call", i, blocksPerCall)
			b[i] ^= 1 << (i % 8)
		}
	}
}

func BenchmarkBlocks(b *testing.B) {
	for _, size := range []int{512, 3072, 12 << 10} {
		data := randomBytes(1536 << 10)
		sums := standardSums(data, size)
		run := func(name string, pass func()) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					pass()
				}
			})
		}
		run("OneByOne", func() {
			for i := range sums {
				sums[i] = Of(data[i*size:][:size])
			}
		})
		run("Adjacent", func() { Blocks(sums, data, size) })
		run("Scattered", func() {
			var v Verifier
			for i := range sums {
				at := i * 37 % len(sums)
				v.Add(data[at*size:][:size], size, sums[at:])
			}
			require.True(b, v.OK())
		})
	}
}
