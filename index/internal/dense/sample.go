package dense

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"example.com/grebe/index"
	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/distance/quant"
)

// trialQueries measure recall to within about a third of a percent.
const trialQueries = 512

// A Point is a projected vector and the row that it came from.
type Point struct {
	Row    int64
	Vector []float32
	own    float32 // of a query, its distance from that row
}

// Start begins a segment from a sample of its source. It returns up to n points
// to learn from, in a random but repeatable order, and others as trial queries.
func Start(ctx context.Context, src index.Source, o index.VectorOptions, n int) (b *Base, points, queries []Point, err error) {
	b = &Base{Header: Header{Space: o.Space, Recall: o.Recall}, Projection: newProjection(o.Space)}
	size, scratch := o.Space.RowSize(), make([]float32, b.Dim)
	err = src.Sample(ctx, n+trialQueries, func(batch index.Batch) error {
		for at, run := range o.Space.Runs(batch.Values) {
			for i := range len(run) / size {
				if scale, fate := b.decode(scratch, run[i*size:][:size]); fate == encoded {
					v := make([]float32, b.Dim)
					quant.AddScaled(v, scratch, scale, v)
					points = append(points, Point{Row: batch.Rows[at+i], Vector: v})
				}
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, nil, nil, err
	}
	slices.SortFunc(points, func(a, b Point) int { return cmp.Compare(a.Row, b.Row) })
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	b.centreOn(points[:min(len(points), 4096)])

	held := min(trialQueries, len(points)/4)
	err = Parallel(ctx, len(points), func() func(int) {
		scratch := make([]float32, b.Dim)
		return func(i int) {
			if v := points[i].Vector; i < held {
				row := slices.Clone(v)
				b.project(row, 1, scratch)
				b.projectQuery(v, lengthOf(v), scratch)
				squares, _ := quant.AddScaled(scratch, row, -1, v)
				points[i].own = squares + b.Lift(row, scratch)
			} else {
				b.project(v, 1, scratch)
			}
		}
	})
	return b, points[held:], slices.Clone(points[:held]), err
}

func lengthOf(v []float32) float64 {
	squares, _ := quant.Measure(v)
	return math.Sqrt(float64(squares))
}

// centreOn sets the centre and the typical length, unswayed by a few wild vectors.
func (b *Base) centreOn(points []Point) {
	var lengths []float64
	for _, p := range points {
		if length := lengthOf(p.Vector); length > 0 {
			lengths = append(lengths, length)
		}
	}
	if b.Length = 1; len(lengths) == 0 {
		return
	}
	slices.Sort(lengths)
	b.Length = float32(lengths[len(lengths)/2])
	if b.Space.Metric == distance.Dot {
		b.longest = 1024 * b.Length
	}
	centre, count := make([]float32, b.Dim), 0
	for _, p := range points {
		if lengthOf(p.Vector) <= 8*float64(b.Length) {
			quant.AddScaled(centre, p.Vector, 1, centre)
			count++
		}
	}
	quant.AddScaled(centre, centre, 1/float32(count), make([]float32, b.Dim))
	b.setCentre(centre)
}
