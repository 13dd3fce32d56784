package main

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine"
	"example.com/grebe/store/location"
	"example.com/grebe/tickets"
)

func parse[R tickets.Request](db *engine.DB, c command) (R, *engine.Table, error) {
	request, err := tickets.Parse[R](c.Request)
	if err != nil {
		return request, nil, err
	}
	table, err := db.Table(request.TableName())
	return request, table, err
}

// open times finding a table's latest version, with nothing known beforehand.
func (b *bench) open(ctx context.Context, c command) (reply, error) {
	files, err := location.Open(ctx, b.dir, location.Options{})
	if err != nil {
		return reply{}, err
	}
	defer files.Close()
	_, table, err := parse[tickets.Target](engine.Open(files, b.options), c)
	if err != nil {
		return reply{}, err
	}
	start := time.Now()
	snapshot, err := table.Latest(ctx)
	if err != nil {
		return reply{}, err
	}
	return reply{Seconds: time.Since(start).Seconds(), Rows: snapshot.Rows()}, nil
}

// read times a query of an open snapshot, as the peers are timed on open files.
func (b *bench) read(ctx context.Context, c command) (r reply, err error) {
	db, start := b.db, time.Now()
	if c.Cold {
		files, err := location.Open(ctx, b.dir, location.Options{})
		if err != nil {
			return r, err
		}
		defer files.Close()
		db = engine.Open(files, b.options)
	}
	request, table, err := parse[tickets.Read](db, c)
	if err != nil {
		return r, err
	}
	snapshot, query, err := request.Open(ctx, table)
	if err != nil {
		return r, err
	}
	if !c.Cold {
		start = time.Now()
	}
	batches, err := snapshot.Read(ctx, query)
	if err != nil {
		return r, err
	}
	r.Checksums = make([]uint32, 2*batches.Schema().NumFields())
	for batches.Next() {
		r.Rows += batches.RecordBatch().NumRows()
		for i, column := range batches.RecordBatch().Columns() {
			if c.Check {
				r.Checksums[2*i] = crc32.Update(r.Checksums[2*i], crc32.IEEETable, valueBytes(column))
				r.Checksums[2*i+1] = crc32.Update(r.Checksums[2*i+1], crc32.IEEETable, lengthBytes(column))
			} else {
				r.Touched += touch(valueBytes(column))
			}
		}
	}
	err = batches.Err()
	batches.Release()
	r.Seconds = time.Since(start).Seconds()
	return r, err
}

// touch sums the first 8 of every 64 bytes. It and the rest of this file mirror consume.py.
func touch(values []byte) (sum uint64) {
	words := arrow.GetData[uint64](values)
	for i := 0; i < len(words); i += 8 {
		sum += words[i]
	}
	return sum
}

func valueBytes(column arrow.Array) []byte {
	switch column := column.(type) {
	case *array.String:
		return column.ValueBytes()
	case *array.FixedSizeList:
		size := int(column.DataType().(*arrow.FixedSizeListType).Len())
		return fixedBytes(column.ListValues().Data(), column.Offset()*size, column.Len()*size)
	}
	return fixedBytes(column.Data(), 0, column.Len())
}

func fixedBytes(data arrow.ArrayData, start, count int) []byte {
	width := data.DataType().(arrow.FixedWidthDataType).Bytes()
	return data.Buffers()[1].Bytes()[(data.Offset()+start)*width:][:count*width]
}

func lengthBytes(column arrow.Array) []byte {
	text, ok := column.(*array.String)
	if !ok {
		return nil
	}
	lengths := make([]int32, text.Len())
	for i := range lengths {
		lengths[i] = int32(text.ValueLen(i))
	}
	return arrow.GetBytes(lengths)
}
