package hnsw

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/internal/densetest"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/distance"
	"example.com/grebe/store/faulty"
)

var kind = densetest.Kind{Build: Build, Open: func(ctx context.Context, file codecs.File) (densetest.Segment, error) {
	return Open(ctx, file)
}}

func TestSuite(t *testing.T) { kind.Run(t) }

func FuzzFile(f *testing.F) { kind.Fuzz(f) }

func TestMemoryIsKnownBeforeOneLoad(t *testing.T) {
	const rows = 3000
	vectors := densetest.Clustered(rows, 32)
	table := densetest.NewTable(densetest.Floats(distance.Cosine, 32), vectors)
	need := Memory(table.Space, rows)
	_, err := Build(t.Context(), io.Discard, table, index.VectorOptions{Space: table.Space, Memory: need / 2})
	require.ErrorContains(t, err, "rows, not 3000")

	file := kind.Write(t, table, index.VectorOptions{})
	var reads atomic.Int32
	file.Store = &faulty.Store{Inner: file.Store, Decide: func(faulty.Call) faulty.Fault {
		reads.Add(1)
		return faulty.None
	}}
	segment, err := Open(t.Context(), file)
	require.NoError(t, err)
	require.InEpsilon(t, need, segment.Memory(), 0.01)
	require.EqualValues(t, 1, reads.Load())

	vector, err := table.Space.Query(vectors[7])
	require.NoError(t, err)
	query := index.VectorQuery{Vector: vector, K: 10}
	var searchers sync.WaitGroup
	for range 8 {
		searchers.Go(func() {
			found, err := segment.Candidates(t.Context(), query)
			assert.NoError(t, err)
			assert.Contains(t, found, table.Rows[7])
		})
	}
	searchers.Wait()
	require.EqualValues(t, 2, reads.Load())

	file.Cache = cache.New(need / 2)
	_, err = kind.MustOpen(t, file).Candidates(t.Context(), query)
	require.ErrorContains(t, err, "enlarge the cache")
}
