package ivf

import (
	"context"
	"io"
	"math"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/index"
	"example.com/grebe/index/internal/dense"
	"example.com/grebe/internal/distance/quant"
)

const (
	// A probe has a fixed cost, which shorter lists would not repay.
	minListRows = 256
	// pointsPerList is the size of the sample that centroids are learned from.
	pointsPerList = 40
	// maxListBytes bounds a read and a cache entry. Only piles of like vectors reach it.
	maxListBytes = 8 << 20
	// nowhere is the list and the place of a member that has no code.
	nowhere = math.MaxUint32
	// bookkeeping is the bytes that a build holds for each row, beside its record.
	bookkeeping = 12
	// pointOverhead is the same for each sampled point, beside its vector.
	pointOverhead = 48
)

type builder struct {
	*dense.Base
	src       index.Source
	progress  index.Progress
	centroids [][]float32
	homes     []uint32 // each member's list
	sizes     []uint32 // each list's rows
	order     []uint32 // the members that have codes, by list
	places    []uint32 // each member's place in order
	records   []byte
}

// Build writes a segment of a source's vectors to w. Rows that are null, of
// another dimension, or without a distance are left out. It samples the source
// and scans it once; if the codes exceed the memory, once more for each time that
// they fill it.
func Build(ctx context.Context, w io.Writer, src index.Source, opts index.VectorOptions) (codecs.Seal, error) {
	opts, err := dense.Settle(opts, src)
	if err != nil {
		return codecs.Seal{}, err
	}
	b := &builder{src: src, progress: opts.Progress}
	queries, err := b.train(ctx, opts)
	if err != nil {
		return codecs.Seal{}, err
	}
	size := int64(recordSize(b.Dim))
	room := max(opts.Memory-bookkeeping*src.Len(), maxListBytes) / size
	b.records = make([]byte, min(room, src.Len())*size)
	atOnce := room >= src.Len()

	trial := b.NewTrial(queries, src.Len(), 4)
	if err := b.assign(ctx, trial, atOnce); err != nil {
		return codecs.Seal{}, err
	}
	b.arrange()
	panel := b.ranking()
	if b.Ladder, err = b.calibrate(ctx, trial, panel); err != nil {
		return codecs.Seal{}, err
	}

	out := index.NewWriter(w, format)
	if err := b.writeLists(ctx, out, atOnce); err != nil {
		return codecs.Seal{}, err
	}
	if err := b.writePlaces(out); err != nil {
		return codecs.Seal{}, err
	}
	out.Note("centroids", panel.Data)
	out.Note("sizes", arrow.GetBytes(b.sizes))
	seal, err := b.Close(out, b.Header)
	if err == nil {
		b.progress.Report(1)
	}
	return seal, err
}

// train learns the centroids, and returns queries that played no part in that.
func (b *builder) train(ctx context.Context, opts index.VectorOptions) (queries []dense.Point, err error) {
	rows := b.src.Len()
	// Twice as many lists take nearly twice as long to build, and search no faster.
	lists := int(max(min(int64(math.Sqrt(float64(rows))), rows/minListRows), 1))
	room := int(opts.Memory / 2 / int64(4*dense.Dim(opts.Space)+pointOverhead))
	var points []dense.Point
	b.Base, points, queries, err = dense.Start(ctx, b.src, opts, max(min(lists*pointsPerList, room), 2048))
	if err != nil {
		return nil, err
	}
	if lists = min(lists, len(points)/8); lists < 2 {
		b.centroids = [][]float32{make([]float32, b.Dim)}
		return nil, nil
	}
	b.centroids, err = cluster(ctx, points, lists, dense.Stage(b.progress, 0.05, 0.25))
	return queries, err
}

func (b *builder) record(slot int) record {
	return b.records[slot*recordSize(b.Dim):][:recordSize(b.Dim)]
}

// assign finds each member's list, and if asked encodes it at its ordinal.
func (b *builder) assign(ctx context.Context, trial *dense.Trial, encode bool) error {
	panel := panelOf(b.Dim, b.centroids)
	b.homes = slices.Repeat([]uint32{nowhere}, int(b.src.Len()))
	err := b.Scan(ctx, b.src, dense.Pass{Progress: dense.Stage(b.progress, 0.25, 0.85), Worker: func() func(*dense.Chunk) {
		a, measure := assigner{panel: panel}, trial.Worker()
		return func(c *dense.Chunk) {
			measure(c)
			a.assign(c.Len(), c.Vector, func(i, list int) {
				if b.homes[c.Ordinals[i]] = uint32(list); encode {
					b.record(c.Ordinals[i]).encode(c.Offsets[i], c.Vector(i), c.Lifts[i], b.centroids[list], c.Scratch)
				}
			})
		}
	}})
	b.homes = b.homes[:b.Len()]
	return err
}

// arrange sorts the members by list. It drops empty lists, and cuts long ones into
// several with the same centroid.
func (b *builder) arrange() {
	counts := make([]int, len(b.centroids))
	for _, home := range b.homes {
		if home != nowhere {
			counts[home]++
		}
	}
	var centroids [][]float32
	most, total := maxListBytes/recordSize(b.Dim), 0
	firstList, firstPlace := make([]int, len(counts)), make([]int, len(counts))
	for i, count := range counts {
		firstList[i], firstPlace[i], total = len(centroids), total, total+count
		for ; count > 0; count -= most {
			centroids, b.sizes = append(centroids, b.centroids[i]), append(b.sizes, uint32(min(count, most)))
		}
	}
	clear(counts)
	b.centroids, b.order, b.places = centroids, make([]uint32, total), make([]uint32, len(b.homes))
	for member, home := range b.homes {
		if b.places[member] = nowhere; home != nowhere {
			place := firstPlace[home] + counts[home]
			b.order[place], b.places[member] = uint32(member), uint32(place)
			b.homes[member] = uint32(firstList[home] + counts[home]/most)
			counts[home]++
		}
	}
}

// ranking returns the panel that orders lists for a query.
func (b *builder) ranking() quant.Panel {
	panel, scratch := panelOf(b.Dim, b.centroids), make([]float32, b.Dim)
	for i, c := range b.centroids {
		squares, _ := quant.Measure(c)
		panel.SetOffset(i, squares+b.Lift(c, scratch))
	}
	return panel
}

// calibrate finds, for each rung, how many lists hold enough of the true neighbours.
func (b *builder) calibrate(ctx context.Context, trial *dense.Trial, panel quant.Panel) (dense.Ladder, error) {
	a, needs := assigner{panel: panel}, make([][]int, trial.Rungs())
	for q, answer := range trial.Answers() {
		scores := a.compare(1, func(int) []float32 { return trial.Queries[q].Vector })
		for rung := range needs {
			for _, member := range answer.Neighbours[rung] {
				home, probes := int(b.homes[member]), 0
				for list, score := range scores {
					if score < scores[home] || score == scores[home] && list <= home {
						probes++
					}
				}
				needs[rung] = append(needs[rung], probes)
			}
		}
	}
	ladder, probes := make(dense.Ladder, len(needs)), 1
	for rung, need := range needs {
		if slices.Sort(need); len(need) > 0 {
			probes = max(probes, need[len(need)-1-trial.Misses(len(need))])
		} else {
			probes = max(probes, len(b.sizes))
		}
		ladder[rung] = probes
	}
	return ladder, ctx.Err()
}

// writeLists writes as many lists at a time as the records have room for.
func (b *builder) writeLists(ctx context.Context, out *index.Writer, encoded bool) error {
	out.Section("lists")
	starts := make([]int, len(b.sizes)+1)
	for i, size := range b.sizes {
		starts[i+1] = starts[i] + int(size)
	}
	blocks := make([][]byte, 2*runtime.GOMAXPROCS(0))
	for first, end := 0, 0; first < len(b.sizes); first = end {
		for end < len(b.sizes) && starts[end+1]-starts[first] <= len(b.records)/recordSize(b.Dim) {
			end++
		}
		from := starts[first]
		slot := func(place int) int { return int(b.order[place]) }
		if !encoded {
			slot = func(place int) int { return place - from }
			if err := b.encode(ctx, from, starts[end]); err != nil {
				return err
			}
		}
		for list := first; list < end; list += len(blocks) {
			n := min(len(blocks), end-list)
			err := dense.Parallel(ctx, n, func() func(int) {
				return func(i int) {
					blocks[i] = layOut(blocks[i], b.centroids[list+i], int(b.sizes[list+i]),
						func(row int) record { return b.record(slot(starts[list+i] + row)) })
				}
			})
			for i := 0; i < n && err == nil; i++ {
				err = out.Block(blocks[i])
			}
			if err != nil {
				return err
			}
			dense.Stage(b.progress, 0.85, 0.99).Report(float64(list+n) / float64(len(b.sizes)))
		}
	}
	return nil
}

// encode scans the source for the members whose places are in [from, to), and fills the records in that order.
func (b *builder) encode(ctx context.Context, from, to int) error {
	return b.Scan(ctx, b.src, dense.Pass{
		Wants: func(member int) bool { return int(b.places[member]) >= from && int(b.places[member]) < to },
		Worker: func() func(*dense.Chunk) {
			return func(c *dense.Chunk) {
				for i, member := range c.Ordinals {
					b.record(int(b.places[member])-from).encode(c.Offsets[i], c.Vector(i), c.Lifts[i], b.centroids[b.homes[member]], c.Scratch)
				}
			}
		},
	})
}

// writePlaces writes where each member is, counting every list as whole blocks of signs.
func (b *builder) writePlaces(out *index.Writer) error {
	padded, order := 0, b.order
	for _, size := range b.sizes {
		for i, member := range order[:size] {
			b.places[member] = uint32(padded + i)
		}
		padded, order = padded+blocksOf(int(size))*quant.BlockRows, order[size:]
	}
	out.Section("places")
	for part := range slices.Chunk(b.places, placesPerBlock) {
		if err := out.Block(arrow.GetBytes(part)); err != nil {
			return err
		}
	}
	return nil
}
