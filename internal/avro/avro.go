// Package avro stores Go structs as checksummed Avro container files.
//
// goavro does the encoding. It takes a file cut at a block boundary for a whole
// one and trusts the counts that it reads, so each file here holds one record in
// one block, and its sync marker carries a checksum that is verified first.
package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/linkedin/goavro/v2"

	"example.com/grebe/internal/checksum"
)

// A sync marker is this prefix, then the CRC-32C of the file less its two markers.
const (
	markerPrefix = "grebe.crc32c"
	markerSize   = 16
)

// goavro allocates for a block before it reads it, and has only these global limits.
// Its encoder splits longer arrays into several blocks.
func init() { goavro.MaxBlockCount, goavro.MaxBlockSize = 1<<20, 1<<28 }

// A Codec encodes values of a struct type. Its Avro schema follows from the
// fields' `avro` tags; untagged fields are not stored. A field that a file lacks
// decodes as zero, so new fields can be added.
type Codec[T any] struct {
	codec   *goavro.Codec
	schema  []byte
	header  []byte
	mapping mapping
}

// NewCodec panics if T has a tagged field of a type that it cannot store.
func NewCodec[T any]() *Codec[T] {
	m := mapType(reflect.TypeFor[T](), map[reflect.Type]bool{})
	schema, err := json.Marshal(m.schema)
	if err != nil {
		panic(err)
	}
	codec, err := goavro.NewCodec(string(schema))
	if err != nil {
		panic(err)
	}
	return &Codec[T]{codec, schema, header(schema), m}
}

// header starts a container file. goavro's writer would add the optional codec
// entry, and put the two in random order.
func header(schema []byte) []byte {
	metadata, err := goavro.NewCodec(`{"type": "map", "values": "bytes"}`)
	if err != nil {
		panic(err)
	}
	out, err := metadata.BinaryFromNative([]byte("Obj\x01"), map[string]any{"avro.schema": schema})
	if err != nil {
		panic(err)
	}
	return out
}

// Schema returns the Avro schema as JSON.
func (c *Codec[T]) Schema() string { return c.codec.Schema() }

// Encode returns a container file that holds v. Equal values give equal bytes.
func (c *Codec[T]) Encode(v *T) ([]byte, error) {
	record, err := c.codec.BinaryFromNative(nil, c.mapping.encode(reflect.ValueOf(v).Elem()))
	if err != nil {
		return nil, err
	}
	block := binary.AppendVarint(binary.AppendVarint(nil, 1), int64(len(record)))
	marker := append([]byte(markerPrefix), 0, 0, 0, 0)
	file := slices.Concat(c.header, marker, block, record, marker)
	first, last, sum := markers(file)
	binary.LittleEndian.PutUint32(first[len(markerPrefix):], sum)
	copy(last, first)
	return file, nil
}

// Decode verifies and decodes a file made by Encode.
func (c *Codec[T]) Decode(file []byte) (*T, error) {
	first, last, sum := markers(file)
	if first == nil || !bytes.Equal(first, last) || binary.LittleEndian.Uint32(first[len(markerPrefix):]) != sum {
		return nil, errors.New("it fails its checksum")
	}
	native, err := c.record(file)
	if err != nil {
		return nil, err
	}
	v := new(T)
	return v, c.mapping.decode(native, reflect.ValueOf(v).Elem())
}

func (c *Codec[T]) record(file []byte) (any, error) {
	// goavro compiles each file's schema anew, which takes longer than decoding a
	// manifest. Nearly every file has the one that is compiled already.
	header, block, _ := bytes.Cut(file, file[len(file)-markerSize:])
	if bytes.Contains(header, c.schema) {
		for range 2 { // The block's count and size come first.
			_, n := binary.Varint(block)
			block = block[max(n, 0):]
		}
		native, _, err := c.codec.NativeFromBinary(block)
		return native, err
	}
	r, err := goavro.NewOCFReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	if !r.Scan() {
		return nil, fmt.Errorf("it holds no record: %w", r.Err())
	}
	return r.Read()
}

// markers finds the sync markers after the header and at the end.
func markers(file []byte) (first, last []byte, sum uint32) {
	at, end := bytes.Index(file, []byte(markerPrefix)), len(file)-markerSize
	if at < 0 || at+markerSize > end {
		return nil, nil, 0
	}
	return file[at : at+markerSize], file[end:], checksum.Update(checksum.Of(file[:at]), file[at+markerSize:end])
}
