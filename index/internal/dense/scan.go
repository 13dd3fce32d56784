package dense

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"example.com/grebe/index"
	"example.com/grebe/internal/errs"
)

// ChunkRows is the most vectors in a Chunk.
const ChunkRows = 64

// A Chunk is some projected members. It is valid until the function that receives it returns.
type Chunk struct {
	Ordinals []int
	Offsets  []uint32 // the rows' IDs, less First
	Lifts    []float32
	// Scratch is a vector that the receiver may overwrite.
	Scratch []float32
	vectors []float32
}

// Len returns the number of vectors.
func (c *Chunk) Len() int { return len(c.Ordinals) }

// Vector returns the i-th vector.
func (c *Chunk) Vector(i int) []float32 { return c.vectors[i*len(c.Scratch):][:len(c.Scratch)] }

// A load is members as stored, on their way to a worker.
type load struct {
	ordinals []int
	offsets  []uint32
	raw      []byte
}

// A Pass is one reading of a source.
type Pass struct {
	// Wants picks members by ordinal. Nil picks all.
	Wants func(ordinal int) bool
	// Worker is called once for each core, and returns what that core does with its chunks.
	Worker func() func(*Chunk)
	// Progress hears what share of the source has been read.
	Progress index.Progress
}

// Scan projects a source's vectors on all cores. The first scan finds the
// segment's members; later ones must find the same.
func (b *Base) Scan(ctx context.Context, src index.Source, pass Pass) error {
	workers := runtime.GOMAXPROCS(0)
	// Enough wait to keep the workers busy while the source reads its next batch.
	full, free := make(chan *load, 4*workers), make(chan *load, 4*workers)
	for range cap(free) {
		free <- new(load)
	}
	group, ctx := errgroup.WithContext(ctx)
	var strays sync.Mutex
	for range workers {
		work := pass.Worker()
		group.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "building an index")
			c := &Chunk{Scratch: make([]float32, b.Dim), vectors: make([]float32, ChunkRows*b.Dim)}
			for l := range full {
				b.fill(c, l, &strays)
				free <- l
				work(c)
			}
			return nil
		})
	}
	err := b.feed(ctx, src, pass, free, full)
	close(full)
	if failure := group.Wait(); failure != nil {
		return failure
	}
	return err
}

func (b *Base) feed(ctx context.Context, src index.Source, pass Pass, free <-chan *load, full chan<- *load) error {
	var l *load
	first, size := b.count == 0, b.Space.RowSize()
	total, read, ordinal, last := src.Len(), int64(0), 0, int64(-1)
	err := src.Scan(ctx, func(batch index.Batch) error {
		if read += int64(len(batch.Rows)); read > total || len(batch.Rows) != batch.Values.Len() {
			return errChanged
		}
		for at, run := range b.Space.Runs(batch.Values) {
			for _, row := range batch.Rows[at:][:len(run)/size] {
				if first && ordinal == 0 {
					b.First = row
				}
				if row <= last || row-b.First > math.MaxUint32 {
					return errs.Invalid("the row IDs of a segment must ascend and span less than 2^32, but %d follows %d", row, last)
				}
				if first {
					b.members.Add(uint32(row - b.First))
				} else if ordinal == b.count {
					return errChanged
				}
				if pass.Wants == nil || pass.Wants(ordinal) {
					if l == nil {
						select {
						case l = <-free:
							l.ordinals, l.offsets, l.raw = l.ordinals[:0], l.offsets[:0], l.raw[:0]
						case <-ctx.Done():
							return ctx.Err()
						}
					}
					l.ordinals, l.offsets = append(l.ordinals, ordinal), append(l.offsets, uint32(row-b.First))
					if l.raw = append(l.raw, run[:size]...); len(l.ordinals) == ChunkRows {
						full <- l
						l = nil
					}
				}
				run, ordinal, last = run[size:], ordinal+1, row
			}
		}
		pass.Progress.Report(float64(read) / float64(max(total, 1)))
		return ctx.Err()
	})
	if l != nil {
		full <- l
	}
	if b.counted(); err == nil && ordinal != b.count {
		return errChanged
	}
	return err
}

var errChanged = errs.Invalid("an index's source must yield the same rows each time, and no more than its length")

func (b *Base) fill(c *Chunk, l *load, strays *sync.Mutex) {
	c.Ordinals, c.Offsets, c.Lifts = c.Ordinals[:0], c.Offsets[:0], c.Lifts[:0]
	size := b.Space.RowSize()
	for i, offset := range l.offsets {
		v := c.Vector(c.Len())
		switch scale, fate := b.decode(v, l.raw[i*size:][:size]); fate {
		case encoded:
			b.project(v, scale, c.Scratch)
			c.Ordinals, c.Offsets = append(c.Ordinals, l.ordinals[i]), append(c.Offsets, offset)
			c.Lifts = append(c.Lifts, b.Lift(v, c.Scratch))
		case stray:
			strays.Lock()
			b.strays.Add(offset)
			strays.Unlock()
		}
	}
}

// Parallel does the numbers below n on all cores, in about ascending order.
// worker is called once for each core, and returns what that core does with a number.
func Parallel(ctx context.Context, n int, worker func() func(i int)) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), n) {
		work := worker()
		group.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "building an index")
			for i := next.Add(1) - 1; i < int64(n) && ctx.Err() == nil; i = next.Add(1) - 1 {
				work(int(i))
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// Stage returns a Progress that reports to p as the part of it between from and to.
func Stage(p index.Progress, from, to float64) index.Progress {
	return func(done float64) { p.Report(from + (to-from)*done) }
}
