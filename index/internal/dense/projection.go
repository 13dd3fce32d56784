package dense

import (
	"math"
	"slices"

	"example.com/grebe/internal/distance"
	"example.com/grebe/internal/distance/quant"
)

// A Projection turns every metric into one: the squared distance between
// projected vectors, plus the row's lift. Projected vectors are centred, padded
// and rotated, so that each dimension carries a like share.
//
//   - For cosine, vectors are first made unit length.
//   - For Hamming, each bit becomes a dimension.
//   - For dot, the lift is −|x|², since |q−x|² − |x|² = |q|² − 2·q·x.
type Projection struct {
	// Dim is the length of a projected vector.
	Dim      int
	space    distance.Space
	rotation *quant.Rotation
	centre   []float32
	back     []float32 // the centre, negated
	origin   []float32 // where zero lands
	// longest, if set, is the length at which a lift drowns the dot product beside it.
	longest float32
}

// Sums of squares stay well within float32 for magnitudes between these.
const (
	tiny = 1e-15
	huge = 1e15
)

func dimensions(space distance.Space) int {
	if space.Metric == distance.Hamming {
		return 8 * space.Dim
	}
	return space.Dim
}

// Dim returns the length of a space's projected vectors.
func Dim(space distance.Space) int { return quant.Pad(dimensions(space)) }

func newProjection(space distance.Space) *Projection {
	dim := Dim(space)
	p := &Projection{Dim: dim, space: space, rotation: quant.NewRotation(dim)}
	p.setCentre(make([]float32, dim))
	return p
}

func (p *Projection) setCentre(centre []float32) {
	p.centre, p.back = centre, make([]float32, p.Dim)
	quant.AddScaled(p.back, centre, -1, p.back)
	p.origin = slices.Clone(p.back)
	p.rotation.Apply(p.origin, make([]float32, p.Dim))
}

// A fate is what becomes of a whole vector.
type fate int

const (
	encoded   fate = iota
	stray          // it may have distances, but float32 cannot estimate them
	undefined      // it has none
)

// decode sets v to a stored vector, and returns the factor that the metric applies to it.
func (p *Projection) decode(v []float32, raw []byte) (scale float32, _ fate) {
	n := dimensions(p.space)
	clear(v[n:])
	if p.space.Metric == distance.Hamming {
		for i := range n {
			v[i] = float32(raw[i/8] >> (i % 8) & 1)
		}
		return 1, encoded
	}
	p.space.Element.Widen(v[:n], raw)
	squares, peak := quant.Measure(v)
	cosine := p.space.Metric == distance.Cosine
	switch {
	case squares <= huge*huge && peak >= tiny && cosine:
		return float32(1 / math.Sqrt(float64(squares))), encoded
	case p.longest > 0 && squares > p.longest*p.longest && squares <= huge*huge:
		return 0, stray
	case squares <= huge*huge && (peak >= tiny || peak == 0 && !cosine):
		return 1, encoded
	case p.space.Measurable(raw):
		return 0, stray
	}
	return 0, undefined
}

// project replaces v with the projection of v×scale.
func (p *Projection) project(v []float32, scale float32, scratch []float32) {
	quant.AddScaled(v, v, scale, p.back)
	p.rotation.Apply(v, scratch)
}

// Lift returns the lift of a projected vector. It overwrites scratch.
func (p *Projection) Lift(v, scratch []float32) float32 {
	if p.space.Metric != distance.Dot {
		return 0
	}
	squares, _ := quant.AddScaled(scratch[:p.Dim], p.origin, -1, v)
	return -squares
}

// projectQuery replaces a decoded query of some length with its projection.
func (b *Base) projectQuery(v []float32, length float64, scratch []float32) {
	// A dot query's length does not change the order of rows. At theirs, it lies among them and estimates err least.
	want := min(length, huge)
	if m := b.Space.Metric; m == distance.Cosine || m == distance.Dot {
		want = float64(b.Length)
	}
	scale := want / length
	if !(scale >= tiny && scale <= huge) {
		for i, x := range v {
			if x != 0 {
				v[i] = float32(float64(x) * scale)
			}
		}
		scale = 1
	}
	b.project(v, float32(scale), scratch)
}
