package hnsw

import (
	"cmp"
	"slices"
	"sync"
)

const (
	// buildWidth is the beam with which a new node looks for its neighbours.
	buildWidth = 96
	// newLinks is the most that it takes, which leaves room for later nodes to link back.
	newLinks = 24
)

// An inserter links nodes into a graph, beside others that do the same.
type inserter struct {
	walker
	top          *sync.Mutex // guards the graph's entry
	firsts       []uint32    // for each node, the linked one that has its vector
	chosen       [maxLevel + 1][]uint32
	kept         []uint32
	stops, among []stop
}

func (in *inserter) insert(id uint32) {
	p, levels := in.point(id), int(in.node(id).levels)
	in.top.Lock()
	entry := in.entry
	if entry == none {
		in.entry = id
	}
	in.top.Unlock()
	if entry == none {
		return
	}
	shared := min(levels, int(in.node(entry).levels))
	from := in.descend(p, entry, shared-1)
	for level := shared - 1; level >= 0; level-- {
		in.explore(p, from, level, buildWidth)
		from = in.beam[0].id
		in.chosen[level] = in.choose(in.chosen[level][:0], in.beam, min(newLinks, len(in.list(id, level))-1))
	}
	for _, s := range in.beam {
		if twin := in.point(s.id); twin.size == p.size && slices.Equal(twin.codes, p.codes) {
			in.locks.of(s.id).Lock()
			in.node(id).twin, in.node(s.id).twin, in.firsts[id] = in.node(s.id).twin, id, s.id
			in.locks.of(s.id).Unlock()
			return
		}
	}
	// The node is complete before anything leads to it.
	for level, chosen := range in.chosen[:shared] {
		setLinks(in.list(id, level), chosen)
	}
	for level, chosen := range in.chosen[:shared] {
		for _, neighbour := range chosen {
			in.link(neighbour, id, level)
		}
	}
	in.top.Lock()
	if levels > int(in.node(in.entry).levels) {
		in.entry = id
	}
	in.top.Unlock()
}

func setLinks(list, links []uint32) { list[0] = uint32(copy(list[1:], links)) }

// choose appends up to n of some ordered stops. It passes over any that is nearer to
// one already chosen than to their origin, so that links lead in different directions.
func (in *inserter) choose(chosen []uint32, stops []stop, n int) []uint32 {
	const group = 4 // most stops fall to one of the first few
next:
	for _, s := range stops {
		p := in.point(s.id)
		for i := 0; i < len(chosen); i += group {
			in.among = in.measure(in.among[:0], p, chosen[i:min(i+group, len(chosen))])
			for _, other := range in.among {
				if other.distance < s.distance {
					continue next
				}
			}
		}
		if chosen = append(chosen, s.id); len(chosen) == n {
			break
		}
	}
	return chosen
}

// link adds a link. A full list is thinned by more than one, which spreads the cost.
func (in *inserter) link(from, to uint32, level int) {
	in.locks.of(from).Lock()
	defer in.locks.of(from).Unlock()
	list := in.list(from, level)
	if room := len(list) - 1; int(list[0]) == room {
		in.kept = append(append(in.kept[:0], list[1:]...), to)
		in.stops = in.measure(in.stops[:0], in.point(from), in.kept)
		slices.SortFunc(in.stops, func(a, b stop) int { return cmp.Compare(a.distance, b.distance) })
		in.kept = in.choose(in.kept[:0], in.stops, room-room/8)
		setLinks(list, in.kept)
		return
	}
	list[0]++
	list[list[0]] = to
}
