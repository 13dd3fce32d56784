package search

import (
	"cmp"

	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
)

// A Fusion turns a row's places in several rankings into one score: the sum of what
// each gives it, times that one's weight. A ranking that lacks the row gives nothing.
type Fusion string

// The fusions. The zero value is ByRank.
const (
	// ByRank gives the row in nth place 1/(60+n).
	ByRank Fusion = "rrf"
	// ByWeights scales each ranking's distances or scores, from 0 for its last row to 1 for its first.
	ByWeights Fusion = "weights"
)

func (f Fusion) check() error {
	if f != "" && f != ByRank && f != ByWeights {
		return errs.Invalid("fusion is %.50q, but must be %q or %q", f, ByRank, ByWeights)
	}
	return nil
}

func (f Fusion) score(hits []index.Hit, place int) float64 {
	if f != ByWeights {
		return 1 / float64(61+place)
	}
	best, worst := float64(hits[0].Distance), float64(hits[len(hits)-1].Distance)
	if best == worst {
		return 1
	}
	return (worst - float64(hits[place].Distance)) / (worst - best)
}

// fuse takes hits by ranking and query, and returns them by query.
func (p *Plan) fuse(ranked [][][]index.Hit) [][]index.Hit {
	fused, scores := make([][]index.Hit, len(ranked[0])), make(map[int64]float64, len(ranked)*len(ranked[0][0]))
	for query := range fused {
		clear(scores)
		for i, r := range p.rankers {
			for place, hit := range ranked[i][query] {
				scores[hit.Row] += cmp.Or(r.weight, 1) * p.request.Fusion.score(ranked[i][query], place)
			}
		}
		top := index.NewTopK(p.request.k())
		for row, score := range scores {
			top.Add(row, float32(-score))
		}
		fused[query] = top.Hits()
	}
	return fused
}
