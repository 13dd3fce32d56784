package arraytest

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
)

// Random returns n values of plain type dt, about nullFraction of them null.
// With a fraction of zero there are no nulls at any depth, type null aside.
//
// It uses the freedoms that Arrow gives a producer: the array or a child may be
// a slice, and nulls cover arbitrary values, lists that are not empty included.
// The memory is garbage collected, so the array needs no Release.
func Random(rng *rand.Rand, dt arrow.DataType, n int, nullFraction float64) arrow.Array {
	return generator{rng, nullFraction > 0}.array(dt, n, nullFraction)
}

// EvenLists returns n lists of type dt, each of the given length or else null,
// which is how pandas and Spark send embeddings. No element is null.
func EvenLists(rng *rand.Rand, dt arrow.ListLikeType, n, length int, nullFraction float64) arrow.Array {
	g := generator{Rand: rng}
	validity := g.bitmap(n, nullFraction)
	wide, narrow := make([]int64, n+1), make([]int32, n+1)
	for i := range n {
		if wide[i+1] = wide[i]; bitutil.BitIsSet(validity.Bytes(), i) {
			wide[i+1] += int64(length)
		}
		narrow[i+1] = int32(wide[i+1])
	}
	offsets := arrow.GetBytes(narrow)
	if dt.ID() == arrow.LARGE_LIST {
		offsets = arrow.GetBytes(wide)
	}
	nulls := n - bitutil.CountSetBits(validity.Bytes(), 0, n)
	bufs := []*memory.Buffer{validity, memory.NewBufferBytes(offsets)}
	return arrays.Make(dt, n, nulls, bufs, g.array(dt.Elem(), int(wide[n]), 0))
}

type generator struct {
	*rand.Rand
	innerNulls bool
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) array(dt arrow.DataType, n int, nullFraction float64) arrow.Array {
	if !g.oneIn(3) {
		return g.whole(dt, n, nullFraction)
	}
	before, after := 1+g.IntN(10), g.IntN(3)
	return array.NewSlice(g.whole(dt, before+n+after, nullFraction), int64(before), int64(before+n))
}

func (g generator) whole(dt arrow.DataType, n int, nullFraction float64) arrow.Array {
	if dt.ID() == arrow.NULL {
		return array.NewNull(n)
	}
	var validity *memory.Buffer
	nulls := 0
	if nullFraction > 0 || g.oneIn(4) {
		validity = g.bitmap(n, nullFraction)
		nulls = n - bitutil.CountSetBits(validity.Bytes(), 0, n)
	}
	bufs, inner := g.contents(dt, n)
	var children []arrow.Array
	if nested, ok := dt.(arrow.NestedType); ok {
		for _, f := range nested.Fields() {
			children = append(children, g.child(f, inner))
		}
	}
	return arrays.Make(dt, n, nulls, append([]*memory.Buffer{validity}, bufs...), children...)
}

func (g generator) child(f arrow.Field, n int) arrow.Array {
	if g.innerNulls && f.Nullable && g.oneIn(2) {
		return g.array(f.Type, n, 0.2)
	}
	return g.array(f.Type, n, 0)
}

// contents returns the buffers that follow validity, and the children's length.
func (g generator) contents(dt arrow.DataType, n int) (bufs []*memory.Buffer, inner int) {
	switch dt.ID() {
	case arrow.BOOL:
		return []*memory.Buffer{g.bitmap(n, 0.5)}, 0
	case arrow.STRING, arrow.BINARY:
		return randomBytes[int32](g, dt, n), 0
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return randomBytes[int64](g, dt, n), 0
	case arrow.LIST, arrow.MAP:
		return randomOffsets[int32](g, n)
	case arrow.LARGE_LIST:
		return randomOffsets[int64](g, n)
	case arrow.FIXED_SIZE_LIST:
		return nil, n * int(dt.(*arrow.FixedSizeListType).Len())
	case arrow.STRUCT:
		return nil, n
	}
	width := arrays.Width(dt)
	values := make([]byte, n*width)
	for i := range n {
		g.fixed(dt, values[i*width:(i+1)*width])
	}
	return []*memory.Buffer{memory.NewBufferBytes(values)}, 0
}

func (g generator) bitmap(n int, clearFraction float64) *memory.Buffer {
	bits := make([]byte, (n+7)/8)
	for i := range n {
		bitutil.SetBitTo(bits, i, g.Float64() >= clearFraction)
	}
	return memory.NewBufferBytes(bits)
}

// randomOffsets sometimes gives all lists one length, as embeddings have.
func randomOffsets[O arrays.Offset](g generator, n int) (bufs []*memory.Buffer, inner int) {
	offsets := make([]O, n+1)
	even, length := g.oneIn(4), 1+g.IntN(5)
	for i := range n {
		if !even {
			length = g.IntN(6)
		}
		offsets[i+1] = offsets[i] + O(length)
	}
	return []*memory.Buffer{memory.NewBufferBytes(arrow.GetBytes(offsets))}, int(offsets[n])
}

var syllables = []string{"a", "B", "ko", "the ", "7", "%", "_", "'", "\x00", "é", "鸊", "🦆"}

func randomBytes[O arrays.Offset](g generator, dt arrow.DataType, n int) []*memory.Buffer {
	isText := dt.(arrow.BinaryDataType).IsUtf8()
	offsets, data := make([]O, n+1), []byte{}
	for i := range n {
		length := g.IntN(8)
		if g.oneIn(20) {
			length = g.IntN(200)
		}
		for range length {
			if isText {
				data = append(data, oneOf(g, syllables...)...)
			} else {
				data = append(data, byte(g.Uint32()))
			}
		}
		offsets[i+1] = O(len(data))
	}
	return []*memory.Buffer{memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(data)}
}

// fixed fills dst with one valid value of a fixed-width type.
func (g generator) fixed(dt arrow.DataType, dst []byte) {
	const day = 24 * time.Hour
	put := func(v uint64) { copy(dst, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), v)) }
	switch t := dt.(type) {
	case *arrow.Float16Type:
		put(g.float16())
	case *arrow.Float32Type:
		put(uint64(math.Float32bits(float32(g.float(math.MaxFloat32, math.SmallestNonzeroFloat32)))))
	case *arrow.Float64Type:
		put(math.Float64bits(g.float(math.MaxFloat64, math.SmallestNonzeroFloat64)))
	case *arrow.Date64Type:
		put(uint64(int64(int32(g.Uint32())) * day.Milliseconds()))
	case *arrow.Time32Type:
		put(g.Uint64N(uint64(day / t.Unit.Multiplier())))
	case *arrow.Time64Type:
		put(g.Uint64N(uint64(day / t.Unit.Multiplier())))
	case arrow.DecimalType:
		g.decimal(t.GetPrecision(), dst)
	default:
		g.integer(dst)
	}
}

// integer favours small values, so that some repeat, and both signs' extremes.
func (g generator) integer(dst []byte) {
	switch g.IntN(8) {
	case 0:
		fill := oneOf[byte](g, 0, 0xFF)
		for i := range dst {
			dst[i] = fill
		}
		dst[len(dst)-1] ^= oneOf[byte](g, 0, 0x80)
	case 1, 2, 3:
		dst[0] = byte(g.IntN(20))
	default:
		for i := range dst {
			dst[i] = byte(g.Uint32())
		}
	}
}

func (g generator) float(largest, smallest float64) float64 {
	if g.oneIn(10) {
		return math.Copysign(oneOf(g, 0, math.NaN(), math.Inf(1), largest, smallest), g.NormFloat64())
	}
	return g.NormFloat64()
}

func (g generator) float16() uint64 {
	const infinity, nan, sign = 0x7C00, 0x7E00, 0x8000
	magnitude := g.Uint64N(infinity)
	if g.oneIn(10) {
		magnitude = oneOf[uint64](g, 0, nan, infinity, infinity-1, 1)
	}
	return magnitude | oneOf[uint64](g, 0, sign)
}

func (g generator) decimal(precision int32, dst []byte) {
	limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil)
	g.integer(dst)
	slices.Reverse(dst)
	v := new(big.Int).SetBytes(dst)
	if g.oneIn(10) {
		v.SetInt64(-1) // The remainder is then all nines.
	}
	v.Mod(v, limit)
	if v.Sign() > 0 && g.oneIn(2) {
		v.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(dst))), v)
	}
	slices.Reverse(v.FillBytes(dst))
}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }
