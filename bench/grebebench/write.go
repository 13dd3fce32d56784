package main

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine"
	"example.com/grebe/tickets"
)

// put times writing batches that are already in memory: all in one commit, or,
// given writers, each in its own.
func (b *bench) put(ctx context.Context, c command) (r reply, err error) {
	request, table, err := parse[tickets.Put](b.db, c)
	if err != nil {
		return r, err
	}
	options, _, err := request.Options()
	if err != nil {
		return r, err
	}
	batches, err := load(c.Batches)
	if err != nil {
		return r, err
	}
	w := &writer{table: table, options: options}
	start := time.Now()
	switch c.Writers {
	case 0:
		err = w.commit(ctx, batches)
	case 1:
		for i := 0; i < len(batches) && err == nil; i++ {
			before := b.store.written.Load()
			err = w.commit(ctx, batches[i:i+1])
			r.Written = append(r.Written, b.store.written.Load()-before)
		}
	default:
		err = w.commitConcurrently(ctx, batches, c.Writers)
	}
	r.Seconds, r.Rows, r.Conflicts = time.Since(start).Seconds(), w.rows.Load(), w.conflicts.Load()
	return r, err
}

type writer struct {
	table           *engine.Table
	options         engine.WriteOptions
	rows, conflicts atomic.Int64
}

// commit counts the conflicts that it is shown, and tries again.
func (w *writer) commit(ctx context.Context, batches []arrow.RecordBatch) error {
	const maxAttempts = 100
	for attempt := 1; ; attempt++ {
		reader, err := array.NewRecordReader(batches[0].Schema(), batches)
		if err != nil {
			return err
		}
		result, err := w.table.Write(ctx, reader, w.options)
		reader.Release()
		if w.rows.Add(result.Rows); !errors.Is(err, engine.ErrConflict) || attempt == maxAttempts {
			return err
		}
		w.conflicts.Add(1)
	}
}

func (w *writer) commitConcurrently(ctx context.Context, batches []arrow.RecordBatch, writers int) error {
	var group errgroup.Group
	for first := range writers {
		group.Go(func() (err error) {
			for i := first; i < len(batches) && err == nil; i += writers {
				err = w.commit(ctx, batches[i:i+1])
			}
			return err
		})
	}
	return group.Wait()
}

func load(path string) ([]arrow.RecordBatch, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader, err := ipc.NewFileReader(file)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	batches := make([]arrow.RecordBatch, reader.NumRecords())
	for i := range batches {
		if batches[i], err = reader.RecordBatchAt(i); err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// delete times the action, which includes turning its keys into an array.
func (b *bench) delete(ctx context.Context, c command) (reply, error) {
	request, table, err := parse[tickets.Delete](b.db, c)
	if err != nil {
		return reply{}, err
	}
	start := time.Now()
	result, err := request.Run(ctx, table)
	return reply{Seconds: time.Since(start).Seconds(), Rows: result.Rows}, err
}
