package hnsw

import (
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

const (
	// bottomLinks makes a node three cache lines long.
	bottomLinks = 40
	upperLinks  = 23
	// Each level has one in 1<<levelBits of the nodes of the level below.
	levelBits = 4
	maxLevel  = 7
	nodeSize  = int(unsafe.Sizeof(node{}))
	// none is no node.
	none = math.MaxUint32
)

// A graph has a record for each member, by ordinal: its projected vector at a
// byte a dimension, and then its node. It is the same in memory as in the file.
type graph struct {
	dim     int
	records []byte
	upper   []uint32 // for each node and level above the bottom, a count and then links
	entry   uint32   // a node of the highest level, or none
}

// A size is what turns the bytes of a vector back into numbers.
type size struct {
	step    float32 // the value of 1
	squares float32 // the squared length of the rounded vector
	lift    float32 // zero for a query
}

type node struct {
	size
	row uint32 // less the segment's first
	// twin is the next node with the same vector. Only the first of them is linked:
	// a pile of copies would link only to each other, and trap searches.
	twin   uint32
	levels uint32 // counting the bottom; zero if the member has no code
	upper  uint32 // where its lists start in the graph's upper
	bottom [1 + bottomLinks]uint32
}

// A point is a vector at a byte a dimension.
type point struct {
	size
	codes []int8
}

func encode(codes []int8, v []float32, lift float32) point {
	_, peak := quant.Measure(v)
	quant.ToBytes(codes, v, quant.Stretch(math.MaxInt8, peak))
	var squares [1]int32
	quant.DotBytes(squares[:], codes, arrow.GetBytes(codes), 0, []uint32{0})
	step := peak / math.MaxInt8
	return point{size{step, step * step * float32(squares[0]), lift}, codes}
}

// between returns the distance of two rounded vectors, given the dot product of their
// bytes. With both lifts, nodes are linked by the metric that searches follow.
func between(a, b size, dot int32) float32 {
	return a.squares + b.squares - 2*(a.step*b.step*float32(dot)) + (a.lift + b.lift)
}

func (g *graph) stride() int { return g.dim + nodeSize }
func (g *graph) len() int    { return len(g.records) / g.stride() }

func (g *graph) node(id uint32) *node {
	return (*node)(unsafe.Pointer((*[nodeSize]byte)(g.records[int(id)*g.stride()+g.dim:])))
}

func (g *graph) point(id uint32) point {
	return point{g.node(id).size, dense.View[int8](g.records[int(id)*g.stride():][:g.dim])}
}

// list returns a node's count of links at a level, and then the room for them.
func (g *graph) list(id uint32, level int) []uint32 {
	n := g.node(id)
	if level == 0 {
		return n.bottom[:]
	}
	return g.upper[int(n.upper)+(level-1)*(1+upperLinks):][:1+upperLinks]
}

func (g *graph) links(id uint32, level int) []uint32 {
	list := g.list(id, level)
	return list[1:][:list[0]]
}

// sound reports whether every link can be followed.
func (g *graph) sound() bool {
	n := uint32(g.len())
	if g.entry != none && (g.entry >= n || g.node(g.entry).levels == 0) {
		return false
	}
	for id := range n {
		node := g.node(id)
		if node.levels == 0 {
			// Nothing should link to it, but the bottom's links are checked only for their range.
			if node.bottom[0] != 0 || node.twin != none {
				return false
			}
			continue
		}
		if node.levels > maxLevel+1 || node.twin != none && node.twin >= n ||
			int(node.upper)+int(node.levels-1)*(1+upperLinks) > len(g.upper) {
			return false
		}
		for level := range int(node.levels) {
			if list := g.list(id, level); int(list[0]) >= len(list) {
				return false
			}
			for _, link := range g.links(id, level) {
				if link >= n || level > 0 && int(g.node(link).levels) <= level {
					return false
				}
			}
		}
	}
	return true
}
