package cast

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
)

// WithCategories encodes plain against exactly the dictionary categories, so
// that their order and the unused ones survive. A value outside it is a
// [RowError]. Both arrays are cast to the value type of dt as needed.
func WithCategories(plain arrow.Array, dt *arrow.DictionaryType, categories arrow.Array) (arrow.Array, error) {
	if categories.Len()-1 > largest(dt.IndexType) {
		return nil, overflow(categories.Len(), "categories", dt)
	}
	rows, err := To(plain, plainOf(dt))
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	known, err := To(categories, plainOf(dt))
	if err != nil {
		return nil, err
	}
	defer known.Release()

	var set valueSet
	set.add(known.Data())
	firstRows := slices.Clone(set.firstRows)
	codes := set.add(rows.Data())
	if len(set.firstRows) > len(firstRows) {
		row := set.firstRows[len(firstRows)]
		return nil, place(topLevel).refuse(row, "%q is not one of the column's categories", show(rows.Data(), row))
	}
	dictionary, err := To(categories, dt.ValueType)
	if err != nil {
		return nil, err
	}
	return makeDictionary(rows.Data(), dt, codes, firstRows, dictionary), nil
}

// encodeDictionary encodes d against the values that it uses, sorted.
func encodeDictionary(d arrow.ArrayData, to *arrow.DictionaryType) (arrow.Array, error) {
	var set valueSet
	codes := set.add(d)
	n := len(set.keys)
	if n-1 > largest(to.IndexType) {
		return nil, overflow(n, "distinct values", to)
	}
	rows, ranks := make([]int, n), make([]int, n)
	for rank, key := range slices.Sorted(slices.Values(set.keys)) {
		code := set.codes[key]
		rows[rank], ranks[code] = set.firstRows[code], rank
	}
	dictionary, err := encodeRows(d, rows, to.ValueType)
	if err != nil {
		return nil, err
	}
	return makeDictionary(d, to, codes, ranks, dictionary), nil
}

// makeDictionary builds an array with the nulls of d whose row i is entry
// entries[codes[i]] of dictionary. It takes over the reference to dictionary.
func makeDictionary(d arrow.ArrayData, dt *arrow.DictionaryType, codes []int32, entries []int, dictionary arrow.Array) arrow.Array {
	defer dictionary.Release()
	if d.DataType().ID() == arrow.NULL { // It has no bitmap to pass on.
		masked := arrays.Nulls(dt.IndexType, d.Len())
		defer masked.Release()
		d = masked.Data()
	}
	buf := tabulate(dt.IndexType, d.Len(), func(i int) int {
		if codes[i] == noCode {
			return 0
		}
		return entries[codes[i]]
	})
	index := like(d, dt.IndexType, []*memory.Buffer{buf})
	defer index.Release()
	return array.NewDictionaryArray(dt, index, dictionary)
}

// A valueSet numbers distinct values in the order that they first appear.
type valueSet struct {
	codes     map[string]int32
	keys      []string // by code
	firstRows []int    // by code, in the array that brought the value
}

const noCode = -1

// add returns the code of each value of d, or noCode for a null.
func (s *valueSet) add(d arrow.ArrayData) []int32 {
	if s.codes == nil {
		s.codes = map[string]int32{}
	}
	codes, appendKey := make([]int32, d.Len()), keyerOf(d)
	var key []byte
	for i := range codes {
		if isNull(d, i) {
			codes[i] = noCode
			continue
		}
		key = appendKey(key[:0], i)
		code, ok := s.codes[string(key)]
		if !ok {
			code = int32(len(s.keys))
			s.keys, s.firstRows = append(s.keys, string(key)), append(s.firstRows, i)
			s.codes[s.keys[code]] = code
		}
		codes[i] = code
	}
	return codes
}

// A keyer appends the key of value i, which is not null. Only identical values
// share a key, and the keys of numbers and strings sort as those do.
type keyer func(key []byte, i int) []byte

func keyerOf(d arrow.ArrayData) keyer {
	switch dt := d.DataType(); {
	case dt.ID() == arrow.BOOL:
		return func(key []byte, i int) []byte {
			if bitutil.BitIsSet(arrays.Bytes(d, 1), d.Offset()+i) {
				return append(key, 1)
			}
			return append(key, 0)
		}
	case familyOf(dt) == texts, familyOf(dt) == binaries:
		start, data := starts(d), content(d)
		return func(key []byte, i int) []byte { return append(key, data[start(i):start(i+1)]...) }
	case arrow.IsNested(dt.ID()):
		return nestedKeyer(d)
	}
	float, signed := isFloat(d.DataType()), !arrow.IsUnsignedInteger(d.DataType().ID())
	return func(key []byte, i int) []byte {
		start := len(key)
		key = append(key, fixedBytes(d, i)...)
		digits := key[start:]
		if slices.Reverse(digits); float && digits[0] >= 0x80 {
			invert(digits)
		} else if signed {
			digits[0] ^= 0x80
		}
		return key
	}
}

func nestedKeyer(d arrow.ArrayData) keyer {
	start, children := starts(d), make([]keyer, len(d.Children()))
	for c, data := range d.Children() {
		children[c] = nullable(data)
	}
	return func(key []byte, i int) []byte {
		for _, appendKey := range children {
			for j := start(i); j < start(i+1); j++ {
				key = appendKey(key, j)
			}
		}
		return key
	}
}

// nullable returns a keyer that accepts nulls. Its keys end in their length, so
// that a sequence of them can be read in only one way.
func nullable(d arrow.ArrayData) keyer {
	appendKey := keyerOf(d)
	return func(key []byte, i int) []byte {
		start := len(key)
		if !isNull(d, i) {
			key = append(appendKey(key, i), 1)
		}
		return binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
	}
}
