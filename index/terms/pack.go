package terms

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// group is how many packed numbers share a width.
const group = 128

// Pack appends numbers in groups of 128. Each is a byte that gives a width in bits,
// and then its numbers at that width, lowest bit first.
func Pack(dst []byte, numbers []uint32) []byte {
	for part := range slices.Chunk(numbers, group) {
		var all uint32
		for _, x := range part {
			all |= x
		}
		width, pending, held := bits.Len32(all), uint64(0), 0
		dst = append(dst, byte(width))
		for _, x := range part {
			pending |= uint64(x) << held
			if held += width; held >= 32 {
				dst, pending, held = binary.LittleEndian.AppendUint32(dst, uint32(pending)), pending>>32, held-32
			}
		}
		for ; held > 0; held -= 8 {
			dst, pending = append(dst, byte(pending)), pending>>8
		}
	}
	return dst
}

// PackCounted appends how many numbers there are, as a uvarint, and packs them.
func PackCounted(dst []byte, numbers []uint32) []byte {
	return Pack(binary.AppendUvarint(dst, uint64(len(numbers))), numbers)
}

// PackAscending is PackCounted of the gaps between numbers, which must strictly ascend. It overwrites them.
func PackAscending(dst []byte, numbers []uint32) []byte {
	for i := len(numbers) - 1; i > 0; i-- {
		numbers[i] -= numbers[i-1] + 1
	}
	return PackCounted(dst, numbers)
}

// A Decoder reads stored bytes. Once it has met damage it returns zeros and empty
// slices, so its caller need check only before it relies on a length.
type Decoder struct {
	rest    []byte
	damaged bool
}

// NewDecoder returns a decoder of data.
func NewDecoder(data []byte) *Decoder { return &Decoder{rest: data} }

// Check notes damage unless ok, and reports whether all is well so far.
func (d *Decoder) Check(ok bool) bool {
	d.damaged = d.damaged || !ok
	return !d.damaged
}

// Done reports whether all the bytes were read, and were sound.
func (d *Decoder) Done() bool { return d.Check(len(d.rest) == 0) }

// Bytes returns the next n bytes.
func (d *Decoder) Bytes(n int) (taken []byte) {
	if d.Check(n >= 0 && n <= len(d.rest)) {
		taken, d.rest = d.rest[:n:n], d.rest[n:]
	}
	return taken
}

// number reads a uvarint, which may not exceed most.
func (d *Decoder) number(most int) int {
	x, n := binary.Uvarint(d.rest)
	if !d.Check(n > 0 && most >= 0 && x <= uint64(most)) {
		return 0
	}
	d.rest = d.rest[n:]
	return int(x)
}

// Unpack reads n packed numbers, into the memory of room if that is enough.
func (d *Decoder) Unpack(room []uint32, n int) []uint32 {
	if !d.Check(n >= 0 && n <= group*len(d.rest)) {
		return nil
	}
	numbers := slices.Grow(room[:0], n)[:n]
	for part := range slices.Chunk(numbers, group) {
		if !d.Check(len(d.rest) > 0 && d.rest[0] <= 32) {
			return nil
		}
		width, data := int(d.rest[0]), d.rest[1:]
		if d.Bytes(1 + (len(part)*width+7)/8); d.damaged {
			return nil
		}
		mask := uint64(1)<<width - 1
		for i := range part {
			var word uint64
			if at := data[i*width>>3:]; len(at) >= 8 {
				word = binary.LittleEndian.Uint64(at)
			} else {
				for k, b := range at {
					word |= uint64(b) << (8 * k)
				}
			}
			part[i] = uint32(word >> (i * width & 7) & mask)
		}
	}
	return numbers
}

// UnpackCounted reads what [PackCounted] wrote.
func (d *Decoder) UnpackCounted() []uint32 { return d.Unpack(nil, d.number(math.MaxInt32)) }

// UnpackAscending reads what [PackAscending] wrote. The numbers must be below end.
func (d *Decoder) UnpackAscending(room []uint32, end int64) []uint32 {
	numbers, next := d.Unpack(room, d.number(MaxRows)), int64(0)
	for i, gap := range numbers {
		numbers[i], next = uint32(next)+gap, next+int64(gap)+1
	}
	if !d.Check(next <= min(end, 1<<32)) {
		return nil
	}
	return numbers
}
