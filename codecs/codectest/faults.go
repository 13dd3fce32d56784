package codectest

import (
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store/faulty"
)

var errDiskFull = errors.New("disk full")

// A smallDisk fails the one write that passes its capacity, so that a writer
// which drops that error goes on to report success.
type smallDisk struct{ free int64 }

func (d *smallDisk) Write(b []byte) (int, error) {
	free := d.free
	if d.free -= int64(len(b)); free >= 0 && d.free < 0 {
		return int(free), errDiskFull
	}
	return len(b), nil
}

func (s suite) failingWriter(t *testing.T) {
	columns := s.mixed(2000, 400, 0.1)
	seal := Write(t, s.format, 500, columns...).Seal
	for _, free := range []int64{0, 5, seal.Size / 3, seal.Size - seal.Tail, seal.Size - 1} {
		_, err := WriteTo(&smallDisk{free}, s.format, 500, columns...)
		require.ErrorIs(t, err, errDiskFull, "after %d of %d bytes", free, seal.Size)
	}
}

// failingStore checks that an outage is not taken for damage, nor remembered.
func (s suite) failingStore(t *testing.T) {
	columns := s.mixed(500, 80, 0.1)
	file := Write(t, s.format, 500, columns...)
	fault, calls := faulty.Before, 0
	file.Store = &faulty.Store{Inner: file.Store, Decide: func(faulty.Call) faulty.Fault {
		calls++
		return fault
	}}
	_, err := s.format.Open(t.Context(), file)
	require.ErrorIs(t, err, faulty.ErrInjected)

	fault, calls = faulty.None, 0
	r := Open(t, s.format, file)
	require.Equal(t, 1, calls, "requests to open a file")

	fault = faulty.Before
	_, err = r.Read(t.Context(), 1, codecs.Rows{End: 500})
	require.ErrorIs(t, err, faulty.ErrInjected)
	require.NotErrorIs(t, err, errs.ErrCorrupt)

	fault = faulty.None
	RequireReads(t, s.rng, r, columns...)
}

// noticesDamage reads a damaged file, which must give errors or right values.
func (s suite) noticesDamage(t *testing.T, file codecs.File, columns []arrow.Array) (noticed bool) {
	r, err := s.format.Open(t.Context(), file)
	if err != nil {
		require.ErrorIs(t, err, errs.ErrCorrupt)
		return true
	}
	for i, c := range columns {
		for _, rows := range []codecs.Rows{{Picks: []int{1, c.Len() - 2}}, {End: c.Len()}} {
			if got, err := r.Read(t.Context(), i, rows); err != nil {
				require.ErrorIs(t, err, errs.ErrCorrupt)
				noticed = true
			} else {
				requireResult(t, c, rows, got)
			}
		}
	}
	return noticed
}

func (s suite) smallFile(t *testing.T) (file codecs.File, data []byte, columns []arrow.Array) {
	columns = s.mixed(6, 64, 0.2)
	file = Write(t, s.format, 6, columns...)
	data, err := file.Store.Get(t.Context(), file.Name)
	require.NoError(t, err)
	return file, data, columns
}

func (s suite) flippedByte(t *testing.T) {
	file, data, columns := s.smallFile(t)
	noticed := 0
	for i := range data {
		bit := byte(1) << s.rng.IntN(8)
		data[i] ^= bit
		if s.noticesDamage(t, holding(t, file, data), columns) {
			noticed++
		}
		data[i] ^= bit
	}
	require.Greater(t, noticed, len(data)/2, "only padding and the like may go unnoticed")
}

func (s suite) truncated(t *testing.T) {
	file, data, columns := s.smallFile(t)
	for _, size := range []int{0, 4, len(data) / 2, len(data) - 1} {
		require.True(t, s.noticesDamage(t, holding(t, file, data[:size]), columns), "cut to %d bytes", size)
	}

	r := Open(t, s.format, file)
	require.NoError(t, file.Store.Delete(t.Context(), file.Name))
	require.True(t, s.noticesDamage(t, file, columns), "deleted")
	_, err := r.Read(t.Context(), 1, codecs.Rows{End: columns[1].Len()})
	require.ErrorIs(t, err, errs.ErrCorrupt, "deleted while open")
}
