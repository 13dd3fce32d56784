package manifest

import (
	"fmt"
	"reflect"
	"sync"

	"example.com/grebe/internal/avro"
	"example.com/grebe/internal/errs"
)

// A Header says what a reader must know to understand a stored value.
type Header struct {
	Format int `avro:"format"`
	// Features names additions that a reader cannot safely ignore. There are none yet.
	Features []string `avro:"features"`
}

var currentHeader = Header{Format: 1}

func (h Header) check() error {
	if h.Format != currentHeader.Format {
		return errs.Unsupported("it has format version %d, and this release reads only %d", h.Format, currentHeader.Format)
	}
	if len(h.Features) > 0 {
		return errs.Unsupported("it needs feature %q, which this release lacks", h.Features[0])
	}
	return nil
}

var codecsByType sync.Map

func codecFor[T any]() *avro.Codec[T] {
	t := reflect.TypeFor[T]()
	codec, ok := codecsByType.Load(t)
	if !ok {
		codec, _ = codecsByType.LoadOrStore(t, avro.NewCodec[T]())
	}
	return codec.(*avro.Codec[T])
}

// Encode returns a state, an upload or a step as an Avro file.
func Encode[T State | Upload | Step](v *T) ([]byte, error) { return codecFor[T]().Encode(v) }

// Decode reads the Avro file of a state, an upload or a step. Errors mention name.
func Decode[T State | Upload | Step](name string, file []byte) (*T, error) {
	v, err := codecFor[T]().Decode(file)
	if err == nil && any(v).(interface{ check() error }).check() == nil {
		return v, nil
	}
	// Of a later format, the header may be all that decodes.
	if only, err := codecFor[headed]().Decode(file); err == nil && only.check() != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, only.check())
	}
	return nil, errs.Corrupt("file %s is damaged: %w", name, err)
}

type headed struct {
	Header `avro:"header"`
}
