package packed

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
)

// A Reader streams a scan's batches, and implements array.RecordReader. It reads
// nothing before the first Next, and nothing after Release.
type Reader struct {
	scan
	refs    atomic.Int64
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	source   func() (task, bool)
	jobs     []*job // what comes next, in order
	ahead    int    // how many of them may run at once
	borrowed int    // how many of those are beyond the scan's own budget
	count    int64  // rows returned
	batch    arrow.RecordBatch
	slices   []arrow.RecordBatch // of a large batch, which come before the jobs
	err      error
}

// A job is a task and, once done is closed, its result.
type job struct {
	task
	done  chan struct{} // nil unless it was started in the background
	batch arrow.RecordBatch
	split []task
	err   error
}

// Read starts a scan. The caller must Release the reader.
func (v View) Read(ctx context.Context, s Scan) *Reader {
	if s.Schema == nil {
		s.Schema = SchemaOf(s.Columns, nil)
	}
	r := &Reader{scan: scan{s, v}, ahead: 1}
	switch {
	case s.Limit > 0:
	case v.Table.Store.Remote():
		r.widen(7)
	default:
		r.widen(max(runtime.GOMAXPROCS(0), 2) - 1)
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.refs.Store(1)
	return r
}

// Each calls visit with each batch of a scan, which is valid during the call.
func (v View) Each(ctx context.Context, s Scan, visit func(arrow.RecordBatch) error) error {
	r := v.Read(ctx, s)
	defer r.Release()
	for r.Next() {
		if err := visit(r.batch); err != nil {
			return err
		}
	}
	return r.err
}

// SchemaOf returns the schema of some columns.
func SchemaOf(columns []Column, metadata *arrow.Metadata) *arrow.Schema {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = c.Field
	}
	return arrow.NewSchema(fields, metadata)
}

// Next moves to the next batch, which is never empty. After false, check Err.
func (r *Reader) Next() bool {
	r.releaseBatch()
	if len(r.slices) > 0 {
		r.batch, r.slices = r.slices[0], r.slices[1:]
		return true
	}
	if r.source == nil && r.err == nil {
		r.source, r.err = r.tasks(r.ctx)
	}
	for r.err == nil && r.batch == nil && (r.Limit <= 0 || r.count < r.Limit) && r.schedule() {
		j := r.jobs[0]
		if j.done == nil {
			r.work(j) // Small reads never leave the caller's goroutine.
			if r.Limit > 0 {
				r.grow()
			}
		} else {
			r.await(j)
		}
		r.jobs, r.batch, r.err = slices.Replace(r.jobs, 0, 1, j.parts()...), j.batch, j.err
	}
	if r.batch == nil {
		r.err = r.view.Table.Explain(r.ctx, r.view.State.Version, r.err)
		return false
	}
	if r.Limit > 0 && r.count+r.batch.NumRows() > r.Limit {
		whole := r.batch
		r.batch = whole.NewSlice(0, r.Limit-r.count)
		whole.Release()
	}
	if r.count += r.batch.NumRows(); r.batchBytes() > batchBytes {
		r.slice()
	}
	return true
}

// slice cuts the batch to the size that consumers expect.
func (r *Reader) slice() {
	size := func(start, end int) (bytes int) {
		for _, c := range r.batch.Columns() {
			bytes += cast.Size(c, start, end)
		}
		return bytes
	}
	var cut func(start, end int)
	cut = func(start, end int) {
		n := min(parts(size(start, end), batchBytes), end-start)
		if n == 1 {
			r.slices = append(r.slices, r.batch.NewSlice(int64(start), int64(end)))
		}
		for i := 0; n > 1 && i < n; i++ {
			cut(start+(end-start)*i/n, start+(end-start)*(i+1)/n)
		}
	}
	cut(0, int(r.batch.NumRows()))
	r.batch.Release()
	r.batch, r.slices = r.slices[0], r.slices[1:]
}

// await waits for the first job. Reading ahead grows when it proves too short,
// and shrinks while all of it lies ready: an abandoned scan then costs little, and
// a slow consumer's batches are still in the CPU's cache when it gets to them.
func (r *Reader) await(j *job) {
	if !j.finished() {
		r.grow()
		<-j.done
	} else if last := min(r.ahead, len(r.jobs)) - 1; r.ahead > 2 && !slices.ContainsFunc(r.jobs[:last+1], (*job).running) {
		r.narrow()
	}
}

func (j *job) running() bool { return !j.finished() }

func (j *job) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// parts returns the jobs that a finished job has split into.
func (j *job) parts() []*job {
	jobs := make([]*job, len(j.split))
	for i, t := range j.split {
		jobs[i] = &job{task: t}
	}
	return jobs
}

// grow answers a wait. A remote store's answers come in waves, with one wait each.
func (r *Reader) grow() {
	if r.view.Table.Store.Remote() {
		r.widen(r.ahead)
	} else {
		r.widen(1)
	}
}

// jobBytes is about what a job holds, between a batch's usual size and its largest.
func (r *Reader) jobBytes() int { return batchBytes + r.batchBytes() }

// widen lets more jobs run at once, as far as the budget allows.
func (r *Reader) widen(jobs int) {
	t := r.view.Table
	for ; jobs > 0; jobs-- {
		if r.ahead >= t.ReadAhead/r.jobBytes() {
			if !t.Store.Remote() || !t.Spare.TryAcquire(int64(r.jobBytes())) {
				return
			}
			r.borrowed++
		}
		r.ahead++
	}
}

func (r *Reader) narrow() {
	if r.ahead--; r.borrowed > 0 {
		r.borrowed--
		r.view.Table.Spare.Release(int64(r.jobBytes()))
	}
}

// schedule starts the jobs behind the first, and reports whether any job is left.
func (r *Reader) schedule() bool {
	for len(r.jobs) < r.ahead {
		t, ok := r.source()
		if !ok {
			break
		}
		r.jobs = append(r.jobs, &job{task: t})
	}
	for i := 1; i < min(r.ahead, len(r.jobs)); i++ {
		if j := r.jobs[i]; j.finished() && j.split != nil && j.err == nil {
			// Its parts would otherwise wait until all before them were consumed.
			r.jobs = slices.Replace(r.jobs, i, i+1, j.parts()...)
		}
		if j := r.jobs[i]; j.done == nil {
			j.done = make(chan struct{})
			r.workers.Go(func() {
				defer close(j.done)
				r.work(j)
			})
		}
	}
	return len(r.jobs) > 0
}

func (r *Reader) work(j *job) {
	t := r.view.Table
	run := func() {
		defer errs.Recover(&j.err, fmt.Errorf, "reading")
		j.err = t.Reread(r.ctx, func(ctx context.Context) (err error) {
			if err = ctx.Err(); err == nil {
				j.batch, j.split, err = r.run(ctx, j.task)
			}
			return err
		})
	}
	// A scan's first job may be all of it, and then it is as urgent as a take.
	if r.Take != nil || j.done == nil && r.count == 0 {
		run()
	} else if err := t.Lanes.Run(r.ctx, run); err != nil {
		j.err = err
	}
}

func (r *Reader) releaseBatch() {
	if r.batch != nil {
		r.batch.Release()
		r.batch = nil
	}
}

// Schema returns the schema of the batches.
func (r *Reader) Schema() *arrow.Schema { return r.Scan.Schema }

// RecordBatch returns the current batch. Retain it to keep it past the next Next.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.batch }

// Record is RecordBatch under its older name.
func (r *Reader) Record() arrow.RecordBatch { return r.batch }

// Err returns the error that ended the stream, if one did.
func (r *Reader) Err() error { return r.err }

// Retain adds a reference.
func (r *Reader) Retain() { r.refs.Add(1) }

// Release drops a reference. The last one stops all reading ahead.
func (r *Reader) Release() {
	if r.refs.Add(-1) > 0 {
		return
	}
	r.cancel()
	r.workers.Wait()
	r.releaseBatch()
	for _, j := range r.jobs {
		if j.batch != nil {
			j.batch.Release()
		}
	}
	for _, slice := range r.slices {
		slice.Release()
	}
	for r.jobs, r.slices = nil, nil; r.borrowed > 0; {
		r.narrow()
	}
}
