package ivf

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/internal/densetest"
	"example.com/grebe/internal/distance"
	"example.com/grebe/store/faulty"
)

var kind = densetest.Kind{Build: Build, Open: func(ctx context.Context, file codecs.File) (densetest.Segment, error) {
	return Open(ctx, file)
}}

func TestSuite(t *testing.T) { kind.Run(t) }

func FuzzFile(f *testing.F) { kind.Fuzz(f) }

func TestARemoteSearchIsOneWave(t *testing.T) {
	vectors := densetest.Clustered(20_020, 64)
	table := densetest.NewTable(densetest.Floats(distance.Cosine, 64), vectors[:20_000])
	file := kind.Write(t, table, index.VectorOptions{})
	var reads []faulty.Call
	file.Store = &faulty.Store{Inner: file.Store, Far: true, Decide: func(call faulty.Call) faulty.Fault {
		reads = append(reads, call)
		return faulty.None
	}}
	for _, query := range vectors[20_000:] {
		reads = nil
		segment := kind.MustOpen(t, file)
		for range 2 {
			table.Measure(t, segment, [][]float64{query}, index.VectorQuery{K: 10})
			require.Len(t, reads, 2, "the footer, then the lists, and nothing once they are cached")
		}
		require.Less(t, int64(reads[0].Bytes+reads[1].Bytes), file.Seal.Size/3)
	}

	reads = nil
	few := index.Only(table.Where(func(i int) bool { return i%4000 == 0 }))
	score := table.Measure(t, kind.MustOpen(t, file), vectors[20_000:][:1], index.VectorQuery{K: 2, Allowed: few})
	require.Equal(t, densetest.Score{Recall: 1, Candidates: 5}, score)
	require.Len(t, reads, 1, "fetching five rows beats reading lists")
}

func TestABuildBeyondItsMemoryScansAgain(t *testing.T) {
	const dim, n = 2048, 14_000
	// Half of the rows are one vector, and too many for one list.
	vectors := densetest.Clustered(n/2+50, dim)
	queries := vectors[n/2-1:]
	vectors = append(slices.Repeat(queries[:1], n/2), vectors[:n/2]...)
	table := densetest.NewTable(densetest.Floats(distance.L2, dim), vectors)
	segment := kind.MustOpen(t, kind.Write(t, table, index.VectorOptions{Memory: 1}))
	require.Greater(t, table.Scans, 3)
	require.EqualValues(t, maxListBytes/recordSize(dim), slices.Max(segment.(*Segment).sizes))
	require.GreaterOrEqual(t, table.Measure(t, segment, queries, index.VectorQuery{K: 10}).Recall, 0.95)
}
