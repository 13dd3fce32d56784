package ivf

import (
	"context"
	"slices"

	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

// More rounds, or more points, make the lists hardly better.
const rounds = 6

func panelOf(dim int, centroids [][]float32) quant.Panel {
	panel := quant.NewPanel(dim, len(centroids))
	for i, c := range centroids {
		panel.Set(i, c)
	}
	return panel
}

// An assigner finds the nearest centroids of vectors, for one core.
type assigner struct {
	panel  quant.Panel
	rows   []byte
	scores []float32
}

// compare returns the panel's estimates for n vectors, a Width for each.
func (a *assigner) compare(n int, vector func(i int) []float32) []float32 {
	size := a.panel.RowSize()
	a.rows, a.scores = dense.Sized(a.rows, n*size), dense.Sized(a.scores, n*a.panel.Width())
	for i := range n {
		_, peak := quant.Measure(vector(i))
		a.panel.Row(a.rows[i*size:], vector(i), peak)
	}
	a.panel.Compare(a.scores, a.rows)
	return a.scores
}

func (a *assigner) assign(n int, vector func(i int) []float32, found func(i, centroid int)) {
	scores, width := a.compare(n, vector), a.panel.Width()
	for i := range n {
		found(i, quant.Least(scores[i*width:][:width]))
	}
}

// cluster returns k centroids by Lloyd's method. The points are in random order, and at least k.
func cluster(ctx context.Context, points []dense.Point, k int, progress index.Progress) ([][]float32, error) {
	dim, centroids := len(points[0].Vector), make([][]float32, k)
	for i := range centroids {
		centroids[i] = slices.Clone(points[i].Vector)
	}
	homes, members := make([]int, len(points)), make([][]int, k)
	for round := range rounds {
		panel := panelOf(dim, centroids)
		err := dense.Parallel(ctx, (len(points)+dense.ChunkRows-1)/dense.ChunkRows, func() func(int) {
			a := assigner{panel: panel}
			return func(chunk int) {
				first := chunk * dense.ChunkRows
				a.assign(min(dense.ChunkRows, len(points)-first),
					func(i int) []float32 { return points[first+i].Vector },
					func(i, centroid int) { homes[first+i] = centroid })
			}
		})
		if err != nil {
			return nil, err
		}
		for i := range members {
			members[i] = members[i][:0]
		}
		for point, home := range homes {
			members[home] = append(members[home], point)
		}
		if round < rounds-1 {
			rebalance(members, len(points)/k)
		}
		err = dense.Parallel(ctx, k, func() func(int) {
			return func(i int) {
				if len(members[i]) > 0 {
					clear(centroids[i])
				}
				for _, point := range members[i] {
					quant.AddScaled(centroids[i], points[point].Vector, 1/float32(len(members[i])), centroids[i])
				}
			}
		})
		if err != nil {
			return nil, err
		}
		progress.Report(float64(round+1) / float64(rounds))
	}
	return centroids, nil
}

// rebalance gives each nearly empty cluster half of a large one. In many dimensions,
// Lloyd's method alone leaves some centroids with only the point they started from.
func rebalance(members [][]int, mean int) {
	order := make([]int, len(members))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(members[a]) - len(members[b]) })
	for i, j := 0, len(order)-1; i < j; i, j = i+1, j-1 {
		small, large := &members[order[i]], &members[order[j]]
		if len(*small) > mean/4 || len(*large) <= mean {
			return
		}
		half := len(*large) / 2
		*small, *large = append((*small)[:0], (*large)[half:]...), (*large)[:half]
	}
}
