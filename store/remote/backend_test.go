package remote

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/grebe/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A call is a request as a fake sees it.
type call struct {
	op, key        string
	offset, length int64
}

// A fake is a backend in memory. Tests set its hooks while no request runs.
type fake struct {
	before, after func(context.Context, call) error // either may fail the request
	ignore        func(key string) bool             // whether to disregard the condition
	mangle        func(Body) Body

	mu      sync.Mutex
	objects map[string]object
	calls   []call
	uploads int // begun and not ended
}

type object struct {
	data  []byte
	token string
}

func newStore(t *testing.T, f *fake, o Options) *Store {
	if f.objects == nil {
		f.objects = map[string]object{}
	}
	s, err := New(f, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// holding returns a backend with random bytes under the key "a".
func holding(size int) (*fake, []byte) {
	data := make([]byte, size)
	var seed [32]byte
	seed[0] = byte(size)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return &fake{objects: map[string]object{"a": {data: data}}}, data
}

// taken returns the calls of one kind, and forgets all.
func (f *fake) taken(op string) []call {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls := slices.DeleteFunc(f.calls, func(c call) bool { return c.op != op })
	f.calls = nil
	return calls
}

func (f *fake) do(ctx context.Context, c call, effect func() error) error {
	f.mu.Lock()
	f.calls = append(f.calls, c)
	f.mu.Unlock()
	if f.before != nil {
		if err := f.before(ctx, c); err != nil {
			return err
		}
	}
	f.mu.Lock()
	err := effect()
	f.mu.Unlock()
	if err == nil && f.after != nil {
		err = f.after(ctx, c)
	}
	return err
}

func (f *fake) Fetch(ctx context.Context, key string, offset, length int64) (body Body, err error) {
	err = f.do(ctx, call{"fetch", key, offset, length}, func() error {
		o, ok := f.objects[key]
		if !ok {
			return store.ErrNotExist
		}
		size := int64(len(o.data))
		if length == Whole {
			length = size
		}
		body = Body{io.NopCloser(io.NewSectionReader(bytes.NewReader(o.data), offset, length)), offset, size}
		if f.mangle != nil {
			body = f.mangle(body)
		}
		return nil
	})
	return body, err
}

// cutAfter returns a body that breaks after n bytes.
func cutAfter(b Body, n int64) Body {
	b.ReadCloser = io.NopCloser(io.MultiReader(io.LimitReader(b.ReadCloser, n), iotest.ErrReader(io.ErrUnexpectedEOF)))
	return b
}

func (f *fake) Token(ctx context.Context, key string) (token string, err error) {
	err = f.do(ctx, call{op: "token", key: key}, func() error {
		o, ok := f.objects[key]
		if token = o.token; !ok {
			return store.ErrNotExist
		}
		return nil
	})
	return token, err
}

func (f *fake) create(key, token string, data []byte) error {
	if _, taken := f.objects[key]; taken && token != "" && (f.ignore == nil || !f.ignore(key)) {
		return store.ErrExist
	}
	f.objects[key] = object{data, token}
	return nil
}

func (f *fake) Put(ctx context.Context, key, token string, data []byte) error {
	return f.do(ctx, call{op: "put", key: key}, func() error { return f.create(key, token, bytes.Clone(data)) })
}

// List gives one entry a page, after a page of none.
func (f *fake) List(ctx context.Context, prefix, page string) (entries []store.Entry, next string, err error) {
	err = f.do(ctx, call{op: "list", key: prefix}, func() error {
		found := map[string]store.Entry{}
		for key, o := range f.objects {
			if rest, ok := strings.CutPrefix(key, prefix); ok {
				name, _, dir := strings.Cut(rest, "/")
				found[name] = store.Entry{Name: prefix + name, Dir: dir, Size: int64(len(o.data))}
			}
		}
		n, _ := strconv.Atoi(page)
		if n > 0 {
			entries = []store.Entry{found[slices.Sorted(maps.Keys(found))[n-1]]}
		}
		if n < len(found) {
			next = strconv.Itoa(n + 1)
		}
		return nil
	})
	return entries, next, err
}

func (f *fake) Delete(ctx context.Context, key string) error {
	return f.do(ctx, call{op: "delete", key: key}, func() error {
		delete(f.objects, key)
		return nil
	})
}

func (*fake) Close() error { return nil }

func (f *fake) Begin(ctx context.Context, key, token string) (Upload, error) {
	return &fakeUpload{fake: f, key: key, token: token, parts: map[int][]byte{}}, f.do(ctx, call{op: "begin", key: key}, func() error {
		f.uploads++
		return nil
	})
}

type fakeUpload struct {
	*fake
	key, token string
	parts      map[int][]byte // nil once ended
}

func (u *fakeUpload) Part(ctx context.Context, index int, data []byte) error {
	return u.do(ctx, call{op: "part", key: u.key}, func() error {
		u.parts[index] = bytes.Clone(data)
		return nil
	})
}

func (u *fakeUpload) Complete(ctx context.Context) error {
	return u.do(ctx, call{op: "complete", key: u.key}, func() error {
		if u.parts == nil {
			return ErrUploadLost
		}
		var data []byte
		for i := range len(u.parts) {
			data = append(data, u.parts[i]...)
		}
		err := u.create(u.key, u.token, data)
		if err == nil {
			u.parts = nil
			u.uploads--
		}
		return err
	})
}

func (u *fakeUpload) Abort(ctx context.Context) error {
	return u.do(ctx, call{op: "abort", key: u.key}, func() error {
		if u.parts != nil {
			u.parts = nil
			u.uploads--
		}
		return nil
	})
}

// scattered returns n ranges that are too far apart to be merged.
func scattered(n, size int) []store.Range {
	ranges := make([]store.Range, n)
	for i := range ranges {
		ranges[i] = store.Range{Offset: int64(i * size * 100), Buf: make([]byte, size)}
	}
	return ranges
}

func requireRead(ctx context.Context, t *testing.T, s *Store, data []byte, ranges []store.Range) {
	t.Helper()
	require.NoError(t, s.Read(ctx, "a", ranges))
	for _, r := range ranges {
		require.True(t, bytes.Equal(data[r.Offset:endOf(r)], r.Buf), "at %d", r.Offset)
	}
}

// hold blocks a request until release is closed or its context ends.
func hold(ctx context.Context, release <-chan struct{}) error {
	select {
	case <-release:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
