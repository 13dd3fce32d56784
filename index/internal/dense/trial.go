package dense

import (
	"math"
	"math/bits"
	"slices"

	"example.com/grebe/index"
	"example.com/grebe/internal/distance/quant"
)

const (
	// TrialK is the k that recall is measured at.
	TrialK = 10
	// Each rung of a Ladder keeps one in this many of the rows of the rung before.
	rungRatio = 8
	rungBits  = 3
)

// A Ladder says how much work finds the nearest 10 rows among all, among an eighth
// of them, among a 64th, and so on. The nearest k of a share s of the rows lie about
// as far out as the nearest k/s of all, so it serves any k and any filter.
type Ladder []int

func (l Ladder) valid() bool { return len(l) > 0 && slices.Min(l) > 0 }

// At returns the work for the nearest depth rows of all. Past the last rung,
// work grows in step with depth, which errs on the side of recall.
func (l Ladder) At(depth float64) float64 {
	height := max(math.Log2(depth/TrialK)/rungBits, 0)
	rung := min(int(height), len(l)-1)
	ratio := float64(rungRatio)
	if rung+1 < len(l) {
		ratio = float64(l[rung+1]) / float64(l[rung])
	}
	return float64(l[rung]) * math.Pow(ratio, height-float64(rung))
}

// topRung returns the last rung that has a member among its rows.
func topRung(ordinal int) int {
	hash := uint64(ordinal+1) * 0x9e3779b97f4a7c15
	return bits.LeadingZeros64((hash^hash>>32)*0xd6e8feb86659fd93) / rungBits
}

// A Trial finds the true neighbours of some queries while a build scans its source.
type Trial struct {
	Queries []Point
	base    *Base
	rungs   int
	panel   quant.Panel
	lengths []float32
	found   [][]index.TopK // for each worker, by rung and then query; hits hold ordinals
}

// NewTrial returns a trial with up to some rungs, as many as the rows fill.
func (b *Base) NewTrial(queries []Point, rows int64, rungs int) *Trial {
	t := &Trial{Queries: queries, base: b, rungs: 1, panel: quant.NewPanel(b.Dim, len(queries))}
	for t.rungs < rungs && rows>>(rungBits*t.rungs) >= 4*TrialK {
		t.rungs++
	}
	for i, q := range queries {
		t.panel.Set(i, q.Vector)
		t.lengths = append(t.lengths, float32(lengthOf(q.Vector)))
	}
	return t
}

// Rungs returns the number of rungs.
func (t *Trial) Rungs() int { return t.rungs }

// Misses returns how many of some true neighbours a search may fail to reach. The rest
// of what the recall allows is left to rounding and to chance, the more the fewer they are.
func (t *Trial) Misses(neighbours int) int {
	n := float64(neighbours)
	return int(0.55 * (1 - t.base.Recall) * n * math.Sqrt(n/(trialQueries*TrialK)))
}

// Worker returns what one core does with its chunks: it rules out nearly all
// pairs by their bytes, and measures the rest. A query is not its own neighbour.
func (t *Trial) Worker() func(*Chunk) {
	n, width, size := len(t.Queries), t.panel.Width(), t.panel.RowSize()
	found, bounds := make([]index.TopK, t.rungs*n), make([]float32, t.rungs*n)
	for i := range found {
		found[i].Reset(TrialK)
		bounds[i] = found[i].Bound()
	}
	t.found = append(t.found, found)
	rows, scores, squares := make([]byte, ChunkRows*size), make([]float32, ChunkRows*width), make([]float32, ChunkRows)
	// Four standard deviations of the panel's error, for vectors of unit length.
	slack := 0.15 / math.Sqrt(float64(t.base.Dim))
	return func(c *Chunk) {
		for i := range c.Len() {
			var peak float32
			squares[i], peak = quant.Measure(c.Vector(i))
			t.panel.Row(rows[i*size:], c.Vector(i), peak)
		}
		t.panel.Compare(scores, rows[:c.Len()*size])
		for i, ordinal := range c.Ordinals {
			top := min(topRung(ordinal), t.rungs-1)
			own, doubt := squares[i]+c.Lifts[i], float32(slack*math.Sqrt(float64(squares[i])))
			loosest, lengths := bounds[top*n:][:n], t.lengths[:n]
			for q, score := range scores[i*width:][:n] {
				if score+own-doubt*lengths[q] >= loosest[q] || t.Queries[q].Row == t.base.First+int64(c.Offsets[i]) {
					continue
				}
				d, _ := quant.AddScaled(c.Scratch, c.Vector(i), -1, t.Queries[q].Vector)
				for at := q; at < (top+1)*n; at += n {
					found[at].Add(int64(ordinal), d+c.Lifts[i])
					bounds[at] = found[at].Bound()
				}
			}
		}
	}
}

// Neighbours returns a query's nearest members on a rung, by ordinal, once the scan is over.
// It returns none if all are copies of one vector: finding those is no test.
func (t *Trial) Neighbours(query, rung int) []index.Hit {
	top := index.NewTopK(TrialK)
	for _, found := range t.found {
		for _, hit := range found[rung*len(t.Queries)+query].Hits() {
			top.Add(hit.Row, hit.Distance)
		}
	}
	hits := top.Hits()
	if len(hits) == TrialK && hits[0].Distance == top.Bound() {
		return nil
	}
	return hits
}
