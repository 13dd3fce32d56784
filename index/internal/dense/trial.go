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
	grouped float64      // the share of the queries that have several siblings
	found   [][]vicinity // for each worker, by rung and then query; hits hold ordinals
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
// Neighbours in a group are found or missed together, so they count for less.
func (t *Trial) Misses(neighbours int) int {
	n := float64(neighbours)
	return int(0.55 * (1 - 0.6*t.grouped) * (1 - t.base.Recall) * n * math.Sqrt(n/(trialQueries*TrialK)))
}

// Worker returns what one core does with its chunks: it rules out nearly all
// pairs by their bytes, and measures the rest. A query is not its own neighbour.
func (t *Trial) Worker() func(*Chunk) {
	n, width, size := len(t.Queries), t.panel.Width(), t.panel.RowSize()
	found, bounds := make([]vicinity, t.rungs*n), make([]float32, t.rungs*n)
	for i := range found {
		found[i] = vicinity{hits: make([]index.Hit, 0, TrialK+1), bound: float32(math.Inf(1))}
		bounds[i] = found[i].bound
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
				bound := float32(math.Inf(-1))
				for rung, at := 0, q; rung < t.rungs; rung, at = rung+1, at+n {
					if rung <= top {
						found[at].add(index.Hit{Row: int64(ordinal), Distance: d + c.Lifts[i]}, t.Queries[q].own)
					}
					bound = max(bound, found[at].bound)
					bounds[at] = bound
				}
			}
		}
	}
}

// An Answer is what a query should find, by ordinal.
//
// A new query has no near-copies among the rows, as a frame of a clip has. They would
// make the trial easy, so they are no neighbours, and a search must not pass through them.
type Answer struct {
	Siblings []uint32
	// Neighbours has the nearest other members on each rung. It has none where
	// a pile of copies is all that was found: finding those is no test.
	Neighbours [][]uint32
}

// Answers returns one for each query, once the scan is over. Call it once, before Misses.
func (t *Trial) Answers() []Answer {
	answers := make([]Answer, len(t.Queries))
	for q := range answers {
		a, reach := &answers[q], float32(-1)
		a.Neighbours = make([][]uint32, t.rungs)
		for rung := range t.rungs {
			hits := t.nearest(q, rung)
			if rung == 0 {
				reach = siblingReach(hits, t.Queries[q].own)
			}
			if len(hits) >= TrialK && hits[0].Distance == hits[len(hits)-1].Distance {
				continue
			}
			for _, hit := range hits {
				if sibling := apart(hit, t.Queries[q].own) <= reach; sibling && rung == 0 {
					a.Siblings = append(a.Siblings, uint32(hit.Row))
				} else if !sibling && len(a.Neighbours[rung]) < TrialK {
					a.Neighbours[rung] = append(a.Neighbours[rung], uint32(hit.Row))
				}
			}
		}
		if len(a.Siblings) > 2 {
			t.grouped += 1 / float64(len(answers))
		}
	}
	return answers
}

// nearest returns a rung's nearest hits, as far out as every worker kept them.
func (t *Trial) nearest(query, rung int) (hits []index.Hit) {
	bound := float32(math.Inf(1))
	for _, found := range t.found {
		f := &found[rung*len(t.Queries)+query]
		hits, bound = append(hits, f.hits...), min(bound, f.bound)
	}
	hits = slices.DeleteFunc(hits, func(hit index.Hit) bool { return hit.Distance > bound })
	slices.SortFunc(hits, index.Hit.Compare)
	return hits[:min(len(hits), maxSiblings+TrialK)]
}
