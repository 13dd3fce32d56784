package codecs

import (
	"context"
	"errors"
	"io"
	"strings"

	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

// A Sealer passes a file's bytes on and works out its Seal.
type Sealer struct {
	W      io.Writer
	seal   Seal
	inTail bool
}

func (s *Sealer) Write(b []byte) (int, error) {
	n, err := s.W.Write(b)
	s.seal.Size += int64(n)
	if s.inTail {
		s.seal.Tail += int64(n)
		s.seal.Checksum = checksum.Update(s.seal.Checksum, b[:n])
	}
	return n, err
}

// StartTail makes all that is written from now on the file's tail.
func (s *Sealer) StartTail() { s.inTail = true }

// Seal describes what has been written so far.
func (s *Sealer) Seal() Seal { return s.seal }

// Read fills ranges of the file. The manifest promises that the file is there,
// so one that is missing or short is damaged.
func (f File) Read(ctx context.Context, ranges []store.Range) error {
	err := f.Store.Read(ctx, f.Name, ranges)
	if errors.Is(err, store.ErrNotExist) || errors.Is(err, store.ErrShort) {
		return f.Damaged(strings.TrimPrefix(err.Error(), f.Name+": "))
	}
	return err
}

// Tail returns the file's tail, verified.
func (f File) Tail(ctx context.Context) ([]byte, error) {
	tail := make([]byte, f.Seal.Tail)
	if err := f.Read(ctx, []store.Range{{Offset: f.Seal.Size - f.Seal.Tail, Buf: tail}}); err != nil {
		return nil, err
	}
	if checksum.Of(tail) != f.Seal.Checksum {
		return nil, f.Damaged("its footer fails its checksum")
	}
	return tail, nil
}

// Damaged returns the error for damage to the file.
func (f File) Damaged(cause string) error {
	return errs.Corrupt("file %s is damaged: %s", f.Name, cause)
}
