// Package stage writes data files, and the uploads that describe them. Nothing
// that it writes is part of a table until a commit names it.
package stage

import (
	"bufio"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// Files writes rows to files of one shape, starting another whenever one is full.
// It encodes in the background, so groups, the network and the disk all overlap.
type Files struct {
	table  *chain.Table
	id     string
	sink   manifest.Sink
	format codecs.Format
	batch  manifest.Batch

	chunks  chan chunk
	encoded chan struct{} // closed once the sink has all of the files' blobs
	workers *errgroup.Group
	ctx     context.Context // ends when a worker fails
	abort   context.CancelFunc

	open *file
	rows int64 // in the files before it
}

type chunk struct {
	columns []arrow.Array
	ids     IDs
}

// IDs returns the row ID of each of some rows, the same each time. It is called from any goroutine.
type IDs func() ([]int64, error)

type file struct {
	manifest.File
	object store.Writer
	buffer *bufio.Writer
	codec  codecs.Writer
	zones  packed.Zones
	ids    []int64
}

func (o *file) Write(b []byte) (int, error) {
	o.Checksum = checksum.Update(o.Checksum, b)
	return o.object.Write(b)
}

// NewFiles starts a writer for the work with the given ID. The caller must end
// it with Close or Abort.
func NewFiles(ctx context.Context, t *chain.Table, id string, sink manifest.Sink, shape manifest.Shape) (*Files, error) {
	format, err := t.Format(shape.Format)
	if err != nil {
		return nil, err
	}
	for _, field := range shape.Schema.Fields() {
		if err := format.Check(field.Type); err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
	}
	f := &Files{table: t, id: id, sink: sink, format: format, batch: manifest.Batch{Shape: shape}}
	f.chunks, f.encoded = make(chan chunk, 2), make(chan struct{})
	ctx, f.abort = context.WithCancel(ctx)
	f.workers, f.ctx = errgroup.WithContext(ctx)
	f.workers.Go(f.run)
	return f, nil
}

// Write appends plain columns. If ids is nil, rows are numbered from zero.
func (f *Files) Write(columns []arrow.Array, ids IDs) error {
	for _, c := range columns {
		c.Retain()
	}
	select {
	case f.chunks <- chunk{append([]arrow.Array(nil), columns...), ids}:
		return nil
	case <-f.ctx.Done():
		arrays.Release(columns)
		return f.workers.Wait()
	}
}

func (f *Files) run() (err error) {
	defer close(f.encoded)
	defer func() {
		if f.open != nil {
			f.open.object.Abort()
		}
	}()
	defer errs.Recover(&err, fmt.Errorf, "writing a "+f.format.Name()+" file")
	for {
		select {
		case c, ok := <-f.chunks:
			if !ok {
				return f.roll()
			}
			err = f.write(c)
			arrays.Release(c.columns)
		case <-f.ctx.Done():
			err = f.ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

func (f *Files) write(c chunk) error {
	part := make([]arrow.Array, len(c.columns))
	for start, total := 0, c.columns[0].Len(); start < total; {
		if err := f.ensureOpen(); err != nil {
			return err
		}
		o := f.open
		end := start + min(arrays.Fit(c.columns, start, int(f.table.FileBytes-o.Bytes)), int(f.table.FileRows-o.Positions))
		for i, values := range c.columns {
			part[i] = array.NewSlice(values, int64(start), int64(end))
			o.Bytes += int64(arrays.Size(values.Data(), start, end))
		}
		o.Positions += int64(end - start)
		o.zones.Add(part)
		err := o.codec.Write(part)
		if arrays.Release(part); err != nil {
			return err
		}
		if c.ids != nil {
			ids, err := c.ids()
			if err != nil {
				return err
			}
			o.ids = append(o.ids, ids[start:end]...)
		}
		if start = end; end < total || o.Bytes >= f.table.FileBytes || o.Positions == f.table.FileRows {
			if err := f.roll(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Files) ensureOpen() (err error) {
	if f.open != nil {
		return nil
	}
	o := new(file)
	o.Tail.Path = chain.FileName(chain.DataDir, f.id, f.format.Name())
	if o.object, err = f.table.Store.Create(f.ctx, f.table.Object(o.Path())); err != nil {
		return err
	}
	// Large writes go straight through; this is for headers and padding.
	f.open, o.buffer = o, bufio.NewWriterSize(o, 32<<10)
	o.codec, err = f.format.NewWriter(o.buffer, f.batch.Shape.Schema.Schema)
	return err
}

// roll finishes the open file. The next one need not wait for it to be durable.
func (f *Files) roll() error {
	o := f.open
	if o == nil {
		return nil
	}
	seal, err := o.codec.Close()
	if err = errors.Join(err, o.buffer.Flush()); err != nil {
		return err
	}
	o.Tail.Offset, o.Tail.Length, o.Tail.Checksum = seal.Size-seal.Tail, seal.Tail, seal.Checksum
	if o.Stats, err = o.zones.Store(f.sink); err != nil {
		return err
	}
	o.Rows = manifest.Span(f.rows, f.rows+o.Positions)
	if o.ids != nil {
		if err := packed.Bind(&o.File, f.sink, o.ids); err != nil {
			return err
		}
	}
	f.batch.Files, f.rows, f.open = append(f.batch.Files, o.File), f.rows+o.Positions, nil
	object := o.object
	f.workers.Go(func() error {
		defer object.Abort()
		return object.Commit()
	})
	return nil
}

// Close writes what is left, and returns once the files are durable.
func (f *Files) Close() (manifest.Batch, error) {
	defer f.abort()
	close(f.chunks)
	err := f.workers.Wait()
	return f.batch, err
}

// Abort stops the writer and deletes its files. No commit may have named them.
func (f *Files) Abort() {
	f.abort()
	_ = f.workers.Wait() // The work is being thrown away.
	for len(f.chunks) > 0 {
		arrays.Release((<-f.chunks).columns)
	}
	for _, file := range f.batch.Files {
		Discard(f.ctx, f.table, file.Path())
	}
}

// Discard deletes a file that no commit has named. If that fails, cleanup will.
func Discard(ctx context.Context, t *chain.Table, path string) {
	_ = t.Store.Delete(context.WithoutCancel(ctx), t.Object(path))
}
