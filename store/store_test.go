package store_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
	"example.com/grebe/store/local"
	"example.com/grebe/store/memory"
	"example.com/grebe/store/storetest"
)

func TestLocal(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		s, err := local.Open(t.TempDir() + "/not/yet")
		require.NoError(t, err)
		t.Cleanup(func() { s.Close() })
		return s
	})
}

// Reading a mapping past the end of its file raises SIGBUS.
func TestLocalSurvivesAFileCutShortWhileMapped(t *testing.T) {
	dir := t.TempDir()
	s, err := local.Open(dir)
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, store.Put(t.Context(), s, "file", make([]byte, 1<<20)))
	var ranges []store.Range
	for i := range int64(16) {
		ranges = append(ranges, store.Range{Offset: i << 16, Buf: make([]byte, 100)})
	}
	require.NoError(t, s.Read(t.Context(), "file", ranges))
	require.NoError(t, os.Truncate(filepath.Join(dir, "file"), 1<<16))
	require.ErrorIs(t, s.Read(t.Context(), "file", ranges), store.ErrShort)
}

func TestLocalSweepsOnlyWhatNoWriterHolds(t *testing.T) {
	dir := t.TempDir()
	first, err := local.Open(dir)
	require.NoError(t, err)
	defer first.Close()
	live, err := first.Create(t.Context(), "slow")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".tmp", "crashed"), nil, 0o600))
	temps, _ := filepath.Glob(filepath.Join(dir, ".tmp", "*"))
	for _, temp := range temps {
		require.NoError(t, os.Chtimes(temp, time.Time{}, time.Now().Add(-time.Minute)))
	}
	second, err := local.Open(dir)
	require.NoError(t, err)
	defer second.Close()
	require.NoFileExists(t, filepath.Join(dir, ".tmp", "crashed"))
	require.NoError(t, live.Commit())
}

func TestMemory(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return new(memory.Store) })
}

func TestFaultyWithoutFaults(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store {
		return &faulty.Store{Inner: new(memory.Store), Decide: func(faulty.Call) faulty.Fault { return faulty.None }}
	})
}

func TestFaultsHaveTheirEffects(t *testing.T) {
	for fault, want := range map[faulty.Fault][2]bool{
		faulty.Before: {false, false}, faulty.After: {true, true}, faulty.Late: {false, true},
	} {
		s := &faulty.Store{Inner: new(memory.Store), Decide: func(c faulty.Call) faulty.Fault {
			if c.Op == faulty.Commit {
				return fault
			}
			return faulty.None
		}}
		require.ErrorIs(t, store.Put(t.Context(), s, "a", nil), faulty.ErrInjected)
		before, _ := s.Exists(t.Context(), "a")
		s.Land()
		after, _ := s.Exists(t.Context(), "a")
		require.Equal(t, want, [2]bool{before, after})
	}
}
