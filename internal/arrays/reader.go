package arrays

import (
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

type reader struct {
	schema *arrow.Schema
	next   func() (arrow.RecordBatch, error)
	end    func()
	refs   atomic.Int64
	batch  arrow.RecordBatch
	err    error
}

// NewReader returns a reader of the batches that next hands over, up to a nil one.
// Its last Release calls end, if there is one.
func NewReader(schema *arrow.Schema, next func() (arrow.RecordBatch, error), end func()) array.RecordReader {
	return &reader{schema: schema, next: next, end: end}
}

func (r *reader) Next() bool {
	r.drop()
	if r.next != nil {
		if r.batch, r.err = r.next(); r.batch == nil {
			r.next = nil
		}
	}
	return r.batch != nil
}

func (r *reader) drop() {
	if r.batch != nil {
		r.batch.Release()
		r.batch = nil
	}
}

func (r *reader) Release() {
	if r.refs.Add(-1) >= 0 {
		return
	}
	if r.drop(); r.end != nil {
		r.end()
	}
}

func (r *reader) Retain()                        { r.refs.Add(1) }
func (r *reader) Schema() *arrow.Schema          { return r.schema }
func (r *reader) RecordBatch() arrow.RecordBatch { return r.batch }
func (r *reader) Record() arrow.RecordBatch      { return r.batch }
func (r *reader) Err() error                     { return r.err }

// Chain is NewReader for the batches of the readers that next hands over, up to a nil one.
func Chain(schema *arrow.Schema, next func() (array.RecordReader, error), end func()) array.RecordReader {
	var current array.RecordReader
	drop := func() {
		if current != nil {
			current.Release()
			current = nil
		}
	}
	return NewReader(schema, func() (arrow.RecordBatch, error) {
		for current == nil || !current.Next() {
			if current != nil && current.Err() != nil {
				return nil, current.Err()
			}
			drop()
			following, err := next()
			if following == nil || err != nil {
				return nil, err
			}
			current = following
		}
		current.RecordBatch().Retain()
		return current.RecordBatch(), nil
	}, func() {
		if drop(); end != nil {
			end()
		}
	})
}
