package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"example.com/grebe/store"
)

func (s *Store) open(ctx context.Context, key string, offset, length int64) (Body, error) {
	body, err := hedge(ctx, &s.hedger, func(ctx context.Context) (Body, error) {
		return s.backend.Fetch(ctx, key, offset, length)
	}, func(b Body) { _ = b.Close() })
	if err == nil && body.Offset != offset {
		_ = body.Close()
		return Body{}, fmt.Errorf("the store answered a request for offset %d from offset %d", offset, body.Offset)
	}
	return body, err
}

// fetchRange fills buffers, none of them empty, with consecutive bytes. After a broken
// body it asks only for what is still missing.
func (s *Store) fetchRange(ctx context.Context, key string, offset, end int64, buffers [][]byte) error {
	buf, rest := buffers[0], buffers[1:]
	return s.retry(ctx, 0, func(ctx context.Context, deadline *time.Timer) error {
		body, err := s.open(ctx, key, offset, end-offset)
		if err != nil {
			return err
		}
		defer body.Close()
		if body.Size >= 0 && end > body.Size {
			return store.ErrShort
		}
		for {
			n, err := io.ReadFull(body, buf[:min(len(buf), timeoutBytes)])
			offset, buf = offset+int64(n), buf[n:]
			switch {
			case err != nil:
				return NetworkError(err)
			case offset == end:
				return nil
			case len(buf) == 0:
				buf, rest = rest[0], rest[1:]
			}
			deadline.Reset(s.timeout)
		}
	})
}

// fetchWhole starts over after a broken body, since a hint may have been replaced.
func (s *Store) fetchWhole(ctx context.Context, key string) (data []byte, err error) {
	lane := s.lanes.choose(1, 0)
	if err := lane.acquire(ctx); err != nil {
		return nil, err
	}
	defer lane.release()
	err = s.retry(ctx, 0, func(ctx context.Context, deadline *time.Timer) error {
		body, err := s.open(ctx, key, 0, Whole)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = readAll(body, func() { deadline.Reset(s.timeout) })
		return err
	})
	return data, err
}

// readAll calls progress after every timeoutBytes.
func readAll(body Body, progress func()) ([]byte, error) {
	// The stated size is believed only so far. The spare byte is for seeing the end.
	const maxUpFront = 64 << 20
	data := make([]byte, 0, min(max(body.Size, 0), maxUpFront)+1)
	for {
		data = slices.Grow(data, 1)
		n, err := body.Read(data[len(data):cap(data)])
		if len(data)/timeoutBytes != (len(data)+n)/timeoutBytes {
			progress()
		}
		data = data[:len(data)+n]
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return nil, NetworkError(err)
		case body.Size >= 0 && body.Size != int64(len(data)):
			return nil, NetworkError(io.ErrUnexpectedEOF)
		default:
			return data, nil
		}
	}
}
