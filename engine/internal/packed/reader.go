package packed

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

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

	source func() (task, bool)
	jobs   []*job // what comes next, in order
	ahead  int    // how many of them may run at once
	count  int64  // rows returned
	batch  arrow.RecordBatch
	err    error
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
		r.widen(15)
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
	r.count += r.batch.NumRows()
	return true
}

// await waits for the first job. Reading ahead grows when it proves too short,
// and shrinks while all of it lies ready: an abandoned scan then costs little, and
// a slow consumer's batches are still in the CPU's cache when it gets to them.
func (r *Reader) await(j *job) {
	if !j.finished() {
		r.grow()
		<-j.done
	} else if last := min(r.ahead, len(r.jobs)) - 1; r.ahead > 2 && r.jobs[last].finished() {
		r.widen(-1)
	}
}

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

// widen lets more jobs run at once, as far as the budget allows.
func (r *Reader) widen(jobs int) {
	r.ahead = min(r.ahead+jobs, max(r.view.Table.ReadAhead/(2*batchBytes), 1))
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
	r.jobs = nil
}
