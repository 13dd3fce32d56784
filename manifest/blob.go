package manifest

import (
	"encoding/binary"
	"errors"
)

// A Blob is some bytes: a checksummed range of a file below the table's
// directory, or, if they are few and hold no cell values, the bytes themselves.
type Blob struct {
	Path     string
	Offset   int64
	Length   int64
	Checksum uint32
	Inline   string
}

// MaxInline is the most bytes that a blob carries itself, but for a delete's.
const MaxInline = 128

// IsZero reports whether there is no blob.
func (b Blob) IsZero() bool { return b.Path == "" && b.Inline == "" }

// A Source reads blobs.
type Source interface {
	// Load verifies a blob's bytes and returns what decode makes of them. It may
	// keep that value for later calls with the same blob and view, so callers
	// must not modify it. Decode also returns the value's size in bytes.
	Load(b Blob, view any, decode func([]byte) (any, int, error)) (any, error)
	// Prefetch may call load for any of [0, n), concurrently, so that the Loads in it
	// do not wait for each other when they are made again.
	Prefetch(n int, load func(i int) error)
}

// A Sink stores blobs. They must be durable before a version refers to them.
type Sink interface {
	Add(data []byte) (Blob, error)
}

// Load is a typed [Source.Load].
func Load[T any](src Source, b Blob, view any, decode func([]byte) (T, int, error)) (T, error) {
	v, err := src.Load(b, view, func(data []byte) (any, int, error) { return decode(data) })
	typed, _ := v.(T)
	return typed, err
}

// AddSmall is sink.Add for bytes that hold no cell values and so may be inlined.
func AddSmall(sink Sink, data []byte) (Blob, error) {
	if len(data) <= MaxInline {
		return Blob{Inline: string(data)}, nil
	}
	return sink.Add(data)
}

// Bytes encodes a blob. Most are absent, and as records they would make up most
// of the time spent on a manifest.
func (b Blob) Bytes() []byte {
	switch {
	case b.Path != "":
		out := binary.AppendUvarint([]byte{'f'}, uint64(b.Offset))
		out = binary.AppendUvarint(out, uint64(b.Length))
		return append(binary.AppendUvarint(out, uint64(b.Checksum)), b.Path...)
	case b.Inline != "":
		return append([]byte{'i'}, b.Inline...)
	}
	return nil
}

// UnmarshalBinary reverses Bytes.
func (b *Blob) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if data[0] == 'i' {
		b.Inline = string(data[1:])
		return nil
	}
	var n [3]int64
	path, err := readVarints(n[:], data[1:])
	if err != nil || data[0] != 'f' {
		return errMalformed
	}
	*b = Blob{Path: string(path), Offset: n[0], Length: n[1], Checksum: uint32(n[2])}
	return nil
}

var errMalformed = errors.New("malformed reference")

// readVarints fills numbers from unsigned varints, and returns what follows them.
func readVarints(numbers []int64, data []byte) ([]byte, error) {
	for i := range numbers {
		value, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, errMalformed
		}
		numbers[i], data = int64(value), data[n:]
	}
	return data, nil
}
