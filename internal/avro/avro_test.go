package avro

import (
	"bytes"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type point struct {
	X    int32  `avro:"x"`
	Name string `avro:"name"`
}

type opaque struct{ text string }

func (o opaque) Bytes() []byte { return []byte(o.text) }

func (o *opaque) UnmarshalBinary(data []byte) error {
	o.text = string(data)
	return nil
}

type sample struct {
	Count  int64     `avro:"count"`
	Sum    uint32    `avro:"sum"`
	Flag   bool      `avro:"flag"`
	Time   time.Time `avro:"time"`
	Raw    []byte    `avro:"raw"`
	Opaque opaque    `avro:"opaque"`
	First  point     `avro:"first"`
	Rest   []point   `avro:"rest"`

	NotStored int
}

func encode[T any](t require.TestingT, v T) []byte {
	file, err := NewCodec[T]().Encode(&v)
	require.NoError(t, err)
	return file
}

func TestValuesComeBack(t *testing.T) {
	codec := NewCodec[sample]()
	rapid.Check(t, func(t *rapid.T) {
		// Text that looks like a sync marker must not be taken for one.
		text := rapid.OneOf(rapid.String(), rapid.Just(markerPrefix+"1234"))
		want := sample{
			Count: rapid.Int64().Draw(t, "count"), Sum: rapid.Uint32().Draw(t, "sum"), Flag: rapid.Bool().Draw(t, "flag"),
			Raw: append([]byte(nil), text.Draw(t, "raw")...), Opaque: opaque{text.Draw(t, "opaque")},
			First: rapid.Make[point]().Draw(t, "first"), Rest: append([]point(nil), rapid.Make[[]point]().Draw(t, "rest")...),
		}
		if want.Flag {
			want.Time = time.UnixMicro(rapid.Int64Range(-1<<55, 1<<55).Draw(t, "time")).UTC()
		}
		sent := want
		sent.NotStored = 1
		got, err := codec.Decode(encode(t, sent))
		require.NoError(t, err)
		require.Equal(t, want, *got)
	})
}

func TestAValueAlwaysEncodesAlikeAsPlainAvro(t *testing.T) {
	file := encode(t, point{7, "a"})
	for range 200 { // Go's map order changes only now and then.
		require.Equal(t, file, encode(t, point{7, "a"}))
	}
	r, err := goavro.NewOCFReader(bytes.NewReader(file))
	require.NoError(t, err)
	require.True(t, r.Scan())
	native, err := r.Read()
	require.NoError(t, err)
	require.Equal(t, map[string]any{"x": int64(7), "name": "a"}, native)
}

func TestEveryCutAndFlippedBitIsNoticed(t *testing.T) {
	codec, file := NewCodec[point](), encode(t, point{7, "a"})
	for at := range file {
		_, err := codec.Decode(file[:at])
		require.Error(t, err, "cut at %d", at)
		for bit := range 8 {
			damaged := bytes.Clone(file)
			damaged[at] ^= 1 << bit
			_, err := codec.Decode(damaged)
			require.Error(t, err, "bit %d of byte %d", bit, at)
		}
	}
}

func TestFieldsCanComeAndGoButNotChangeType(t *testing.T) {
	type later struct {
		Name string `avro:"name"`
		Y    int64  `avro:"y"`
	}
	got, err := NewCodec[later]().Decode(encode(t, point{7, "a"}))
	require.NoError(t, err)
	require.Equal(t, later{Name: "a"}, *got)

	type changed struct {
		X string `avro:"x"`
	}
	_, err = NewCodec[changed]().Decode(encode(t, point{}))
	require.ErrorContains(t, err, "x: found int64")
}
