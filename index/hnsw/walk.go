package hnsw

import (
	"sync"

	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

// A stop is a node and its distance from where a walk is headed.
type stop struct {
	id       uint32
	distance float32
}

// expanded marks, in the ID of a stop in the beam, that its links have been followed.
const expanded = 1 << 31

// locks guard nodes' links while a graph is built.
type locks [1 << 12]sync.Mutex

func (l *locks) of(id uint32) *sync.Mutex { return &l[id%uint32(len(l))] }

// A walker searches a graph. It serves one goroutine, and can be reused.
type walker struct {
	*graph
	locks   *locks   // nil once the graph is built
	hidden  []uint32 // nodes that a trial walks as if they were not there
	beam    []stop   // the nearest nodes seen, in order
	seen    []stop
	visited []uint64 // a bit for each of seen
	picks   []uint32
	dots    []int32
}

func (w *walker) use(g *graph) {
	w.forget()
	// Every word within its capacity is now zero.
	w.graph, w.visited = g, dense.Sized(w.visited, g.len()/64+1)
}

func (w *walker) forget() {
	for _, s := range w.seen {
		w.visited[s.id/64] = 0
	}
	w.seen, w.beam = w.seen[:0], w.beam[:0]
}

func (w *walker) has(id uint32) bool { return w.visited[id/64]>>(id%64)&1 != 0 }

// visit adds to seen those of some nodes that it lacks, and returns them.
func (w *walker) visit(to point, ids []uint32) []stop {
	picks, visited, n := dense.Sized(w.picks, len(ids)), w.visited, 0
	for _, id := range ids {
		// Without a branch, which would be a coin's toss.
		word := visited[id/64]
		picks[n], visited[id/64] = id, word|1<<(id%64)
		n += int(^word >> (id % 64) & 1)
	}
	from := len(w.seen)
	w.picks, w.seen = picks, w.measure(w.seen, to, picks[:n])
	return w.seen[from:]
}

// measure appends the stops of some nodes.
func (w *walker) measure(stops []stop, to point, ids []uint32) []stop {
	w.dots = dense.Sized(w.dots, len(ids))
	quant.DotBytes(w.dots, to.codes, w.records, w.stride(), ids)
	for i, id := range ids {
		stops = append(stops, stop{id, between(to.size, w.node(id).size, w.dots[i])})
	}
	return stops
}

// explore leaves in the beam the nearest nodes, up to width, that it finds by
// following one level's links from a node, always from the nearest not yet expanded.
func (w *walker) explore(to point, from uint32, level, width int) {
	w.forget()
	w.beam = append(w.beam, w.visit(to, []uint32{from})...)
	if len(w.hidden) > 0 {
		w.visit(to, w.hidden)
	}
	beam := w.beam
	var copied [bottomLinks]uint32
	for next := 0; next < len(beam); {
		id := beam[next].id
		if next++; id&expanded != 0 {
			continue
		}
		beam[next-1].id |= expanded
		var links []uint32
		if w.locks == nil {
			links = w.links(id, level)
		} else {
			w.locks.of(id).Lock()
			links = copied[:copy(copied[:], w.links(id, level))]
			w.locks.of(id).Unlock()
		}
		for _, s := range w.visit(to, links) {
			if len(beam) < width {
				beam = append(beam, s)
			} else if !(s.distance < beam[width-1].distance) {
				continue
			}
			at := placeOf(beam[:len(beam)-1], s.distance)
			copy(beam[at+1:], beam[at:])
			beam[at], next = s, min(next, at)
			quant.Prefetch(dense.Bytes(w.list(s.id, level)))
		}
	}
	for i := range beam {
		beam[i].id &^= expanded
	}
	w.beam = beam
}

// placeOf returns how many of some ordered stops are no further than a distance.
func placeOf(stops []stop, distance float32) (at int) {
	for n := len(stops); n > 0; n /= 2 {
		nearer := 0
		if stops[at+n/2].distance <= distance {
			nearer = 1
		}
		at += nearer * (n - n/2)
	}
	return at
}

// upperWidth is the beam above the bottom. One alone often ends in the wrong cluster.
const upperWidth = 4

// descend returns the node of a level from which to explore it.
func (w *walker) descend(to point, entry uint32, level int) uint32 {
	for above := int(w.node(entry).levels) - 1; above > level; above-- {
		w.explore(to, entry, above, upperWidth)
		entry = w.beam[0].id
	}
	return entry
}
