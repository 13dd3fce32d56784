package duck

// #include "api.h"
import "C"

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
)

// A scan hands a source's batches to DuckDB's threads, and numbers them to keep their order.
type scan struct {
	session *session
	mu      sync.Mutex
	batches array.RecordReader
	count   int
}

//export grebeStart
func grebeStart(call C.arguments, _ C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var data C.uintptr_t
		var n, at C.idx
		a.do(C.duckdb_v2_table_function_init_global_get_bind_data(call, &data, a.why))
		a.do(C.duckdb_v2_table_function_init_global_get_column_count(call, &n, a.why))
		b, fields, columns := given[*binding](data), make([]arrow.Field, n), make([]string, n)
		for i := range n {
			a.do(C.duckdb_v2_table_function_init_global_get_column_index(call, i, &at, a.why))
			field := b.Schema().Field(int(at))
			if fields[i], columns[i] = field, field.Name; slices.Contains(b.foreign, field.Name) {
				return b.session.fail(errs.Unsupported("column %q is %s, which DuckDB lacks: only a plain SELECT can read it", field.Name, field.Type))
			}
		}
		batches := arrays.NewReader(arrow.NewSchema(fields, nil), nil, nil)
		if !b.dry {
			var err error
			if batches, err = b.Scan(b.session.ctx, columns, b.filters); err != nil {
				return b.session.fail(err)
			}
		}
		a.do(C.duckdb_v2_table_function_init_global_set_global_state(call, give(&scan{session: b.session, batches: batches}), a.why))
		a.do(C.duckdb_v2_table_function_init_global_set_max_threads(call, C.idx(min(int64(b.session.db.Threads), b.Rows()/(8*chunkRows)+1)), a.why))
		return nil
	})
}

func (s *scan) release() { s.batches.Release() }

// next exports the next batch and returns its number, or zero at the end.
func (s *scan) next(to *cdata.CArrowArray) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.batches.Next() {
		if err := s.batches.Err(); err != nil {
			return 0, s.session.fail(err)
		}
		return 0, nil
	}
	export(s.batches.RecordBatch(), to)
	s.count++
	return s.count, nil
}

// export copies slices of nested columns, whose offsets arrow-go would apply twice.
func export(batch arrow.RecordBatch, to *cdata.CArrowArray) {
	columns := make([]arrow.Array, batch.NumCols())
	defer arrays.Release(columns)
	for i, c := range batch.Columns() {
		if len(c.Data().Children()) > 0 && shifted(c.Data()) {
			columns[i] = arrays.Copy(c, 0, c.Len())
		} else {
			c.Retain()
			columns[i] = c
		}
	}
	whole := array.NewRecordBatch(batch.Schema(), columns, batch.NumRows())
	defer whole.Release()
	cdata.ExportArrowRecordBatch(whole, to, nil)
}

func shifted(d arrow.ArrayData) bool {
	return d.Offset() > 0 || slices.ContainsFunc(d.Children(), shifted)
}

// A cursor is one thread's part in a scan.
type cursor struct {
	scan     *scan
	importer C.importer
	columns  int
	batch    int // the number of the one that the importer has
}

//export grebeJoin
func grebeJoin(call C.arguments, context C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var data C.uintptr_t
		a.do(C.duckdb_v2_table_function_init_local_get_global_state(call, &data, a.why))
		s := given[*scan](data)
		schema := s.batches.Schema()
		c := &cursor{scan: s, importer: newImporter(a, context, schema), columns: schema.NumFields()}
		a.do(C.duckdb_v2_table_function_init_local_set_local_state(call, give(c), a.why))
		return nil
	})
}

func (c *cursor) release() {
	importer := c.importer
	C.duckdb_v2_arrow_importer_destroy(&importer)
}

// grebeNext points the output at the next rows of a batch, without copying them.
//
//export grebeNext
func grebeNext(call C.arguments, _ C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var data C.uintptr_t
		var in, out C.chunk
		defer C.duckdb_v2_data_chunk_destroy(&in)
		a.do(C.duckdb_v2_table_function_exec_get_local_state(call, &data, a.why))
		c := given[*cursor](data)
		for {
			if a.do(C.duckdb_v2_arrow_importer_next_chunk(c.importer, &in, a.why)); in != nil || a.err != nil {
				break
			}
			var exported cdata.CArrowArray
			number, err := c.scan.next(&exported)
			if number == 0 {
				return err
			}
			c.batch = number
			a.do(C.duckdb_v2_arrow_importer_append(c.importer, unsafe.Pointer(&exported), true, true, a.why))
			cdata.ReleaseCArrowArray(&exported) // unless it was taken
		}
		a.do(C.duckdb_v2_table_function_exec_get_output_chunk(call, &out, a.why))
		var from, to C.vector
		for i := range C.idx(c.columns) {
			a.do(C.duckdb_v2_data_chunk_get_vector(in, i, &from, a.why))
			a.do(C.duckdb_v2_data_chunk_get_vector(out, i, &to, a.why))
			a.do(C.duckdb_v2_vector_reference(to, from, a.why))
		}
		return nil
	})
}

//export grebeBatchIndex
func grebeBatchIndex(call C.arguments, _ C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var data C.uintptr_t
		a.do(C.duckdb_v2_table_function_partition_data_get_local_state(call, &data, a.why))
		a.do(C.duckdb_v2_table_function_partition_data_set_batch_index(call, C.idx(given[*cursor](data).batch), a.why))
		return nil
	})
}
