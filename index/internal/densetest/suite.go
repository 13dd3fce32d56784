package densetest

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/grebe/index"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/errs"
)

// Run runs the suite.
func (k Kind) Run(t *testing.T) {
	t.Run("Filters", k.filters)
	t.Run("Spaces", k.spaces)
	t.Run("OddVectors", k.oddVectors)
	t.Run("AwkwardData", k.awkwardData)
	t.Run("NearCopies", k.nearCopies)
	t.Run("FilteredClusters", k.filteredClusters)
	t.Run("FewRows", k.fewRows)
	t.Run("Refusals", k.refusals)
	t.Run("Interruptions", k.interruptions)
	t.Run("Damage", k.damage)
}

// Floats returns a space of float32.
func Floats(metric distance.Metric, dim int) distance.Space {
	return distance.Space{Metric: metric, Element: distance.Float32, Dim: dim}
}

// Where returns the rows whose places pass a test.
func (t *Table) Where(keep func(i int) bool) *roaring64.Bitmap {
	rows := new(roaring64.Bitmap)
	for i, row := range t.Rows {
		if keep(i) {
			rows.Add(uint64(row))
		}
	}
	return rows
}

func (k Kind) segment(t *testing.T, table *Table) Segment {
	return k.MustOpen(t, k.Write(t, table, index.VectorOptions{}))
}

func (k Kind) filters(t *testing.T) {
	vectors := Clustered(30_200, 48)
	table, queries := NewTable(Floats(distance.L2, 48), vectors[:30_000]), vectors[30_000:]
	segment, rng := k.segment(t, table), rand.New(rand.NewPCG(1, 2))
	share := func(s float64) *roaring64.Bitmap { return table.Where(func(int) bool { return rng.Float64() < s }) }
	for _, c := range []struct {
		name  string
		query index.VectorQuery
	}{
		{"all", index.VectorQuery{K: 10}},
		{"k of 1", index.VectorQuery{K: 1}},
		{"k of 200", index.VectorQuery{K: 200}},
		{"all but a few", index.VectorQuery{K: 10, Allowed: index.Except(share(0.01))}},
		{"half", index.VectorQuery{K: 10, Allowed: index.Only(share(0.5))}},
		{"a tenth", index.VectorQuery{K: 10, Allowed: index.Except(share(0.9))}},
		{"a hundredth", index.VectorQuery{K: 10, Allowed: index.Only(share(0.01))}},
		{"a thousandth", index.VectorQuery{K: 10, Allowed: index.Only(share(0.001))}},
		{"none", index.VectorQuery{K: 10, Allowed: index.Only(share(0))}},
		{"one cluster", index.VectorQuery{K: 10, Allowed: index.Only(table.Where(func(i int) bool { return i%Clusters == 0 }))}},
		{"half the clusters", index.VectorQuery{K: 10, Allowed: index.Only(table.Where(func(i int) bool { return i%2 == 0 }))}},
	} {
		score := table.Measure(t, segment, queries, c.query)
		t.Log(c.name, score)
		assert.GreaterOrEqual(t, score.Recall, 0.95, c.name)
		assert.Less(t, score.Candidates, float64(3*c.query.K), c.name)
	}
	most := table.Measure(t, segment, queries, index.VectorQuery{K: 10, Effort: 8}).Recall
	assert.Greater(t, most, 0.995)
	assert.Less(t, table.Measure(t, segment, queries, index.VectorQuery{K: 10, Effort: 0.1}).Recall, most-0.01)
}

func (k Kind) spaces(t *testing.T) {
	for _, space := range []distance.Space{
		{Metric: distance.Cosine, Element: distance.Float16, Dim: 100},
		{Metric: distance.Dot, Element: distance.Float32, Dim: 64},
		{Metric: distance.L2, Element: distance.Float64, Dim: 3},
		{Metric: distance.Dot, Element: distance.Int8, Dim: 33},
		{Metric: distance.L2, Element: distance.Uint8, Dim: 128},
		{Metric: distance.Hamming, Element: distance.Uint8, Dim: 16},
	} {
		vectors := Clustered(5300, space.Dim)
		if space.Metric == distance.Hamming {
			vectors = Clustered(len(vectors), 8*space.Dim)
		}
		for i, v := range vectors {
			vectors[i] = fit(space, v, i)
		}
		table := NewTable(space, vectors[:5000])
		score := table.Measure(t, k.segment(t, table), vectors[5000:], index.VectorQuery{K: 10})
		t.Log(space, score)
		assert.GreaterOrEqual(t, score.Recall, 0.95, space)
		assert.Less(t, score.Candidates, 40.0, space)
	}
}

// fit makes the i-th vector one of a space. Floats get lengths that differ, so that the metrics do.
func fit(space distance.Space, v []float64, i int) []float64 {
	out := make([]float64, space.Dim)
	for j, x := range v {
		switch {
		case space.Metric == distance.Hamming && x > 0:
			out[j/8] += float64(int(1) << (j % 8))
		case space.Metric == distance.Hamming:
		case space.Element == distance.Int8:
			out[j] = math.Round(20 * x)
		case space.Element == distance.Uint8:
			out[j] = math.Round(20*x + 128)
		default:
			out[j] = x * (1 + float64(i%7)/7)
		}
	}
	return out
}

// oddVectors also has gaps between the row IDs, which are over 2^32.
func (k Kind) oddVectors(t *testing.T) {
	const dim = 20
	vectors := Clustered(4200, dim)
	all := func(x float64) []float64 { return slices.Repeat([]float64{x}, dim) }
	odd := [][]float64{nil, {}, {1, 2}, all(0), all(math.NaN()), all(math.Inf(1))}
	for i := 0; i < 4000; i += 3 {
		vectors[i] = odd[i/3%len(odd)]
	}
	vectors[1], vectors[4], vectors[7], vectors[10] = all(1e30), all(-1e17), all(1e-20), all(1e12)
	for _, metric := range []distance.Metric{distance.L2, distance.Cosine, distance.Dot} {
		table := NewTable(Floats(metric, dim), vectors[:4000])
		for i := range table.Rows {
			table.Rows[i] = 1<<40 + 3*int64(i)
		}
		segment := k.segment(t, table)
		for name, allowed := range map[string]*index.Allowed{
			"all":        nil,
			"1%":         index.Only(table.Where(func(i int) bool { return i%100 == 0 })),
			"mostly odd": index.Only(table.Where(func(i int) bool { return i%3 == 0 || i < 12 })),
		} {
			score := table.Measure(t, segment, vectors[4000:], index.VectorQuery{K: 10, Allowed: allowed})
			assert.GreaterOrEqual(t, score.Recall, 0.95, "%s, %s", metric, name)
		}
		table.Measure(t, segment, [][]float64{all(1e17), all(1e-30)}, index.VectorQuery{K: 10})
		if metric != distance.Cosine {
			table.Measure(t, segment, [][]float64{all(0)}, index.VectorQuery{K: 10})
		}
	}
}

func (k Kind) awkwardData(t *testing.T) {
	const dim, n = 24, 4000
	for name, change := range map[string]func(i int, x float64) float64{
		"all alike":       func(int, float64) float64 { return 1 },
		"half alike":      func(i int, x float64) float64 { return x * float64(i%2) },
		"far from zero":   func(_ int, x float64) float64 { return x + 1000 },
		"two tight blobs": func(i int, x float64) float64 { return x + float64(i%2*100) },
		"small":           func(_ int, x float64) float64 { return x * 1e-9 },
		"sparse":          func(_ int, x float64) float64 { return max(x-1, 0) },
	} {
		vectors := Clustered(n+400, dim)
		for i, v := range vectors {
			for j := range v {
				v[j] = change(i, v[j])
			}
		}
		table := NewTable(Floats(distance.L2, dim), vectors[:n])
		score := table.Measure(t, k.segment(t, table), vectors[n:], index.VectorQuery{K: 10})
		t.Log(name, score)
		assert.GreaterOrEqual(t, score.Recall, 0.95, name)
		if name == "all alike" {
			assert.InDelta(t, 10, score.Candidates, 1e-6, "copies past the k-th need no ranking")
		}
	}
}

// nearCopies has rows in groups, like the frames of clips, and queries from other groups.
func (k Kind) nearCopies(t *testing.T) {
	const dim, rows, queries = 32, 12_000, 400
	for _, c := range []struct {
		metric distance.Metric
		group  int
		noise  float64
	}{{distance.Cosine, 20, 0.02}, {distance.L2, 5, 0}, {distance.Dot, 12, 0.05}, {distance.L2, 100, 0.1}} {
		rng := rand.New(rand.NewPCG(3, 4))
		var vectors, fresh [][]float64
		for len(vectors) < rows {
			centre := around(rng, make([]float64, dim), 1)
			for range c.group {
				vectors = append(vectors, around(rng, centre, c.noise))
			}
		}
		for range queries {
			fresh = append(fresh, around(rng, make([]float64, dim), 1))
		}
		table := NewTable(Floats(c.metric, dim), vectors)
		segment := k.segment(t, table)
		for _, allowed := range []*index.Allowed{nil, index.Only(table.Where(func(int) bool { return rng.IntN(2) == 0 }))} {
			score := table.Measure(t, segment, fresh, index.VectorQuery{K: 10, Allowed: allowed})
			t.Log(c, score)
			assert.GreaterOrEqual(t, score.Recall, 0.95, c)
		}
	}
}

// filteredClusters has a filter that takes away the whole cluster of half the queries.
func (k Kind) filteredClusters(t *testing.T) {
	const dim, rows, clusters = 64, 30_000, 60
	rng, vectors := rand.New(rand.NewPCG(5, 6)), [][]float64(nil)
	for range clusters {
		vectors = append(vectors, around(rng, make([]float64, dim), 1))
	}
	for i := range rows + 300 {
		vectors = append(vectors, around(rng, vectors[i%clusters], 0.6))
	}
	table := NewTable(Floats(distance.Dot, dim), vectors[clusters:][:rows])
	allowed := index.Only(table.Where(func(i int) bool { return i%2 == 0 }))
	score := table.Measure(t, k.segment(t, table), vectors[clusters+rows:], index.VectorQuery{K: 10, Allowed: allowed})
	t.Log(score)
	assert.GreaterOrEqual(t, score.Recall, 0.96)
}

func (k Kind) fewRows(t *testing.T) {
	vectors := Clustered(640, 5)
	for _, rows := range [][][]float64{nil, {nil, nil}, slices.Repeat([][]float64{{0, 0, 0, 0, 0}}, 20), vectors[:1], vectors[:11], vectors[:600]} {
		table := NewTable(Floats(distance.Cosine, 5), rows)
		segment := k.segment(t, table)
		for _, count := range []int{1, 10, math.MaxInt} {
			assert.GreaterOrEqual(t, table.Measure(t, segment, vectors[600:], index.VectorQuery{K: count}).Recall, 0.95)
		}
	}
}

func (k Kind) refusals(t *testing.T) {
	table := NewTable(Floats(distance.L2, 4), Clustered(50, 4))
	refused := func(cause string) func(any, error) {
		return func(_ any, err error) {
			assert.ErrorIs(t, err, errs.ErrInvalid)
			assert.ErrorContains(t, err, cause)
		}
	}
	for cause, opts := range map[string]index.VectorOptions{
		"multi-vectors":    {Space: distance.Space{Metric: distance.Dot, Element: distance.Float32, Dim: 4, Multi: true}},
		"the most is 8192": {Space: Floats(distance.L2, 8193)},
		"packed in uint8":  {Space: Floats(distance.Hamming, 4)},
		"the dimension":    {Space: Floats(distance.L2, 0)},
		"between 0 and 1":  {Space: table.Space, Recall: 1},
	} {
		refused(cause)(k.Build(t.Context(), io.Discard, table, opts))
	}
	segment := k.segment(t, table)
	right, _ := table.Space.Query(make([]float64, 4))
	wrong, _ := Floats(distance.L2, 5).Query(make([]float64, 5))
	for cause, query := range map[string]index.VectorQuery{
		"holds l2 over 4 × float32": {Vector: wrong, K: 1},
		"k must be":                 {Vector: right},
		"effort must be":            {Vector: right, K: 1, Effort: math.NaN()},
	} {
		refused(cause)(segment.Candidates(t.Context(), query))
	}
	table.Rows[49] = 1 << 33
	refused("span less than 2^32")(k.Build(t.Context(), io.Discard, table, index.VectorOptions{Space: table.Space}))
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func (k Kind) interruptions(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	table := NewTable(Floats(distance.L2, 8), Clustered(3000, 8))
	var reports []float64
	opts := index.VectorOptions{Space: table.Space, Progress: func(done float64) { reports = append(reports, done) }}
	_, err := k.Build(t.Context(), io.Discard, table, opts)
	require.NoError(t, err)
	require.True(t, slices.IsSorted(reports) && len(reports) > 5 && reports[len(reports)-1] == 1, fmt.Sprint(reports))

	for _, at := range []float64{0, 0.3, 0.8} {
		ctx, cancel := context.WithCancel(t.Context())
		opts.Progress = func(done float64) {
			if done >= at {
				cancel()
			}
		}
		_, err = k.Build(ctx, io.Discard, table, opts)
		require.ErrorIs(t, err, context.Canceled)
		cancel()
	}
	_, err = k.Build(t.Context(), brokenWriter{}, table, index.VectorOptions{Space: table.Space})
	require.ErrorIs(t, err, io.ErrClosedPipe)
}
