package expr

import (
	wire "encoding/binary"
	"math"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/i128"
	"example.com/grebe/internal/expr/syntax"
)

// The flags of encoded bounds. These values are stored, as are those of a form.
const (
	flagNull = 1 << iota
	flagValue
	flagNaN
	flagRange
	flagUnbounded
	flagsEnd

	unknownForm = 0xFF
)

// Append appends the stored encoding of b, which may be nil:
//
//	form      byte: 0 no order, 1 integers, 2 floats, 3 bytes; 255 for nil, which ends here
//	scale     byte: a stored 1 is 10^-scale units or seconds; 255 for one day
//	flags     byte: 1 a null, 2 a value, 4 a NaN, 8 a range, 16 a range with no upper end
//	least     if there is a range
//	greatest  if there is a range with an upper end
//	fields    if form is 0: a uvarint count, then the bounds of each field of a struct
//
// An integer x is two signed varints, lo and hi, with x = lo + hi×2^64. A float
// is a little-endian float64. Bytes follow their length, a uvarint.
func (b *Bounds) Append(dst []byte) []byte {
	if b == nil {
		return append(dst, unknownForm)
	}
	unbounded := b.greatest == topKey
	flags := flagIf(b.hasNull, flagNull) | flagIf(b.hasValue, flagValue) | flagIf(b.hasNaN, flagNaN) |
		flagIf(b.hasRange, flagRange) | flagIf(unbounded, flagUnbounded)
	dst = append(dst, byte(b.form), b.scale, flags)
	if b.hasRange {
		if dst = appendKey(dst, b.form, b.least); !unbounded {
			dst = appendKey(dst, b.form, b.greatest)
		}
	}
	if b.form == noForm {
		dst = wire.AppendUvarint(dst, uint64(len(b.fields)))
		for _, f := range b.fields {
			dst = f.Append(dst)
		}
	}
	return dst
}

func flagIf(on bool, flag byte) byte { return byte(boolean(on).Lo) * flag }

func appendKey(dst []byte, f form, k key) []byte {
	switch f {
	case intForm:
		lo := k.n.Int64()
		return wire.AppendVarint(wire.AppendVarint(dst, lo), k.n.Hi-lo>>63)
	case floatForm:
		return wire.LittleEndian.AppendUint64(dst, math.Float64bits(k.float()))
	}
	return append(wire.AppendUvarint(dst, uint64(len(k.s))), k.s...)
}

// ReadBounds decodes what [Bounds.Append] wrote at the start of src, and keeps
// no reference to it. Its errors are [errs.ErrCorrupt].
func ReadBounds(src []byte) (b *Bounds, rest []byte, err error) {
	d := decoder{rest: src}
	if b = d.bounds(0); d.damaged {
		return nil, nil, errs.Corrupt("column bounds are cut short or malformed")
	}
	return b, d.rest, nil
}

// A decoder reads zeros once it has met damage.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) check(ok bool) bool {
	d.damaged = d.damaged || !ok
	return !d.damaged
}

func (d *decoder) bytes(n uint64) []byte {
	if !d.check(n <= uint64(len(d.rest))) {
		return make([]byte, 8)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func varint[T int64 | uint64](d *decoder, decode func([]byte) (T, int)) T {
	x, n := decode(d.rest)
	if !d.check(n > 0) {
		return 0
	}
	d.rest = d.rest[n:]
	return x
}

func (d *decoder) bounds(depth int) *Bounds {
	f := form(d.bytes(1)[0])
	if f == unknownForm {
		return nil
	}
	head := d.bytes(2)
	flags := head[1]
	b := &Bounds{
		measure: measure{f, head[0]},
		hasNull: flags&flagNull != 0, hasValue: flags&flagValue != 0,
		hasNaN: flags&flagNaN != 0, hasRange: flags&flagRange != 0,
	}
	d.check(f <= textForm && flags < flagsEnd && depth <= syntax.MaxDepth)
	if b.hasRange {
		if b.least, b.greatest = d.key(f), topKey; flags&flagUnbounded == 0 {
			b.greatest = d.key(f)
		}
		d.check(f != noForm && !b.greatest.less(b.least))
	}
	if f == noForm {
		for n := varint(d, wire.Uvarint); n > 0 && !d.damaged; n-- {
			b.fields = append(b.fields, d.bounds(depth+1))
		}
	}
	return b
}

func (d *decoder) key(f form) key {
	switch f {
	case intForm:
		lo := varint(d, wire.Varint)
		return intKey(i128.Int{Lo: uint64(lo), Hi: varint(d, wire.Varint) + lo>>63})
	case floatForm:
		return floatKey(math.Float64frombits(wire.LittleEndian.Uint64(d.bytes(8))))
	}
	return textKey(string(d.bytes(varint(d, wire.Uvarint))))
}
