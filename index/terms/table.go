package terms

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// A table numbers keys in the order that it meets them. A short key lies in its slot,
// so finding it touches one line of memory. A map, which touches three, would
// take most of a build's time.
type table struct {
	keys  []string
	slots []slot // a power of two, at most half in use
}

type slot struct {
	print fingerprint
	id    uint32 // plus one
}

// A fingerprint is a key's length and then up to 11 bytes, or for a longer key a hash.
type fingerprint [3]uint32

const shortKey = 11

// Seeds keep anyone from choosing keys that collide.
var longSeed, slotSeeds = maphash.MakeSeed(), [2]uint64{rand.Uint64(), rand.Uint64()}

func fingerprintOf(key []byte) fingerprint {
	var lo, hi uint64
	switch n := len(key); {
	case n > shortKey:
		lo = maphash.Bytes(longSeed, key)
	case n >= 8:
		lo, hi = binary.LittleEndian.Uint64(key), uint64(binary.LittleEndian.Uint32(key[n-4:])>>8)
	case n >= 4:
		lo = uint64(binary.LittleEndian.Uint32(key)) | uint64(binary.LittleEndian.Uint32(key[n-4:]))<<32
	case n > 0:
		lo = uint64(key[0]) | uint64(key[n/2])<<8 | uint64(key[n-1])<<16
	}
	return fingerprint{uint32(lo), uint32(lo >> 32), uint32(hi)<<8 | uint32(min(len(key), shortKey+1))}
}

// home returns the slot at which the search for a fingerprint starts.
func (t *table) home(p fingerprint) int {
	hi, lo := bits.Mul64((uint64(p[0])|uint64(p[1])<<32)^slotSeeds[0], uint64(p[2])^slotSeeds[1])
	return int((hi^lo)*0x9E3779B97F4A7C15>>32) & (len(t.slots) - 1)
}

// number returns a key's number, and whether it is new.
func (t *table) number(key []byte) (id uint32, added bool) {
	if 2*len(t.keys) >= len(t.slots) {
		t.grow()
	}
	p := fingerprintOf(key)
	for i := t.home(p); ; i = (i + 1) & (len(t.slots) - 1) {
		switch s := &t.slots[i]; {
		case s.id == 0:
			t.keys = append(t.keys, string(key))
			*s = slot{p, uint32(len(t.keys))}
			return s.id - 1, true
		case s.print == p && (len(key) <= shortKey || t.keys[s.id-1] == string(key)):
			return s.id - 1, false
		}
	}
}

func (t *table) grow() {
	old := t.slots
	t.slots = make([]slot, max(2*len(old), 256))
	for _, s := range old {
		if s.id != 0 {
			i := t.home(s.print)
			for t.slots[i].id != 0 {
				i = (i + 1) & (len(t.slots) - 1)
			}
			t.slots[i] = s
		}
	}
}
