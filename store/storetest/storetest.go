// Package storetest is the suite that every store passes.
package storetest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/store"
)

// Run tests the empty stores that open returns.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"ranges": ranges, "missing": missing, "visibility": visibility, "one winner": oneWinner,
		"list and delete": listAndDelete, "names": names, "hints": hints, "adopt": adopt,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func ranges(t *testing.T, s store.Store) {
	rng := rand.New(rand.NewPCG(1, 1))
	data := make([]byte, 19<<20+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	w, err := s.Create(t.Context(), "t/big")
	require.NoError(t, err)
	for rest := data; len(rest) > 0; {
		n, err := w.Write(rest[:min(len(rest), 1<<rng.IntN(23)+rng.IntN(9))])
		require.NoError(t, err)
		rest = rest[n:]
	}
	require.NoError(t, w.Commit())

	whole, err := s.Get(t.Context(), "t/big")
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, whole))
	for _, maxBits := range []int{8, 13, 22} {
		asked := []store.Range{{Offset: int64(len(data) - 3), Buf: make([]byte, 3)}, {Offset: 5}}
		for range 200 {
			n := rng.IntN(1 << rng.IntN(maxBits))
			asked = append(asked, store.Range{Offset: int64(rng.IntN(len(data) - n)), Buf: make([]byte, n)})
		}
		require.NoError(t, s.Read(t.Context(), "t/big", asked))
		for _, r := range asked {
			require.True(t, bytes.Equal(data[r.Offset:][:len(r.Buf)], r.Buf), "at %d", r.Offset)
		}
	}
	for _, offset := range []int{len(data) - 3, len(data), len(data) + 1<<20} {
		err := s.Read(t.Context(), "t/big", []store.Range{{Offset: int64(offset), Buf: make([]byte, 4)}})
		require.ErrorIs(t, err, store.ErrShort)
	}
}

func missing(t *testing.T, s store.Store) {
	require.NoError(t, store.Put(t.Context(), s, "file", nil))
	empty, err := s.Get(t.Context(), "file")
	require.NoError(t, err)
	require.Empty(t, empty)
	require.ErrorIs(t, s.Read(t.Context(), "file", []store.Range{{Buf: make([]byte, 1)}}), store.ErrShort)
	for _, name := range []string{"none", "no/such/object", "file/below"} {
		_, err := s.Get(t.Context(), name)
		require.ErrorIs(t, err, store.ErrNotExist)
		require.ErrorIs(t, s.Read(t.Context(), name, []store.Range{{Buf: make([]byte, 1)}}), store.ErrNotExist)
		requireExists(t, s, name, false)
		require.NoError(t, s.Delete(t.Context(), name))
		entries, err := s.List(t.Context(), name)
		require.NoError(t, err)
		require.Empty(t, entries)
	}
}

func requireExists(t *testing.T, s store.Store, name string, want bool) {
	t.Helper()
	got, err := s.Exists(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, want, got, name)
}

func visibility(t *testing.T, s store.Store) {
	for _, commit := range []bool{false, true} {
		w, err := s.Create(t.Context(), "a/b")
		require.NoError(t, err)
		_, err = w.Write([]byte("half"))
		require.NoError(t, err)
		requireExists(t, s, "a/b", false)
		if commit {
			require.NoError(t, w.Commit())
		}
		w.Abort()
		requireExists(t, s, "a/b", commit)
	}
}

func oneWinner(t *testing.T, s store.Store) {
	results := make([]error, 16)
	var racers sync.WaitGroup
	for i := range results {
		racers.Go(func() { results[i] = store.Put(t.Context(), s, "new/dir/slot", []byte{byte(i)}) })
	}
	racers.Wait()
	stored, err := s.Get(t.Context(), "new/dir/slot")
	require.NoError(t, err)
	for i, err := range results {
		require.Equal(t, i == int(stored[0]), err == nil)
		require.True(t, err == nil || errors.Is(err, store.ErrExist), err)
	}
}

func listAndDelete(t *testing.T, s store.Store) {
	for _, name := range []string{"a/1", "a/b/2", "a-b"} {
		require.NoError(t, store.Put(t.Context(), s, name, []byte(name)))
	}
	list := func(dir string) map[string]int64 {
		entries, err := s.List(t.Context(), dir)
		require.NoError(t, err)
		sizes := map[string]int64{}
		for _, e := range entries {
			if sizes[e.Name] = e.Size; e.Dir {
				sizes[e.Name] = -1
			}
		}
		return sizes
	}
	require.Equal(t, map[string]int64{"a": -1, "a-b": 3}, list("."))
	require.Equal(t, map[string]int64{"1": 3, "b": -1}, list("a"))

	first := []store.Range{{Buf: make([]byte, 1)}}
	require.NoError(t, s.Read(t.Context(), "a/1", first))
	require.NoError(t, s.Delete(t.Context(), "a/1"))
	require.ErrorIs(t, s.Read(t.Context(), "a/1", first), store.ErrNotExist)
	require.Equal(t, map[string]int64{"b": -1}, list("a"))
}

func names(t *testing.T, s store.Store) {
	for _, name := range []string{"../out", "/abs", "a/../../out", "a//b", ""} {
		require.Error(t, store.Put(t.Context(), s, name, nil), name)
	}
	// These need escaping in a URL, a signature or XML.
	for i, name := range []string{"a b", "a+b", "a%20b", "a?b=c#d", "a&<b>", "größe"} {
		dir := strconv.Itoa(i) + name
		require.NoError(t, store.Put(t.Context(), s, dir+"/"+name, []byte(name)), name)
		got, err := s.Get(t.Context(), dir+"/"+name)
		require.NoError(t, err)
		require.Equal(t, name, string(got))
		entries, err := s.List(t.Context(), dir)
		require.NoError(t, err)
		require.Len(t, entries, 1)
		require.Equal(t, name, entries[0].Name)
	}
}

func hints(t *testing.T, s store.Store) {
	for _, text := range []string{"first", "2nd"} {
		require.NoError(t, s.Replace(t.Context(), "a/hint", []byte(text)))
		got, err := s.Get(t.Context(), "a/hint")
		require.NoError(t, err)
		require.Equal(t, text, string(got))
	}
}

func adopt(t *testing.T, s store.Store) {
	require.NoError(t, store.Put(t.Context(), s, "t/f/part.crc", []byte("other")))
	for _, name := range []string{"t/f/part", "t/f"} {
		_, err := s.Adopt(t.Context(), name)
		require.ErrorIs(t, err, store.ErrNotExist)
	}
	for _, data := range []string{"first", "the second"} {
		require.NoError(t, s.Replace(t.Context(), "t/f/part", []byte(data)))
		size, err := s.Adopt(t.Context(), "t/f/part")
		require.NoError(t, err)
		require.EqualValues(t, len(data), size)
		got := make([]byte, 5)
		require.NoError(t, s.Read(t.Context(), "t/f/part", []store.Range{{Buf: got}}))
		require.Equal(t, data[:5], string(got))
	}
}
