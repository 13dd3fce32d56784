package duck

// #include "api.h"
import "C"

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
)

// with runs work in a session of its own.
func (db *DB) with(ctx context.Context, q Query, work func(*session) (Description, error)) (Description, error) {
	return await(ctx, func() (Description, error) {
		s, err := db.begin(ctx, q)
		if err != nil {
			return Description{}, err
		}
		defer s.close()
		return work(s)
	}, nil)
}

// Parse checks the syntax of any statement.
func (db *DB) Parse(ctx context.Context, text string) error {
	_, err := db.with(ctx, Query{}, func(s *session) (Description, error) {
		s.parse(text)
		return Description{}, s.check()
	})
	return err
}

// Describe checks a query. It reads no rows.
func (db *DB) Describe(ctx context.Context, q Query) (Description, error) {
	return db.with(ctx, q, func(s *session) (d Description, err error) {
		s.dry = true
		statement := s.prepare()
		if q.Parameters == nil && s.err == nil {
			d.Parameters = s.infer(statement)
		}
		_, d.Schema, err = s.start(statement, d.Parameters, 0)
		return d, err
	})
}

// Run starts a query, whose batches have at most some rows. They are DuckDB's
// memory, so each Retain needs its Release. The query's memory is freed when ctx
// ends, even if nobody is reading.
func (db *DB) Run(ctx context.Context, q Query, batchRows int) (array.RecordReader, error) {
	return await(ctx, func() (array.RecordReader, error) { return db.run(ctx, q, batchRows) }, array.RecordReader.Release)
}

func (db *DB) run(ctx context.Context, q Query, batchRows int) (array.RecordReader, error) {
	ctx, cancel := context.WithCancel(ctx)
	s, err := db.begin(ctx, q)
	if err != nil {
		cancel()
		return nil, err
	}
	result, schema, err := s.start(s.prepare(), nil, batchRows)
	var busy sync.Mutex
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		busy.Lock()
		defer busy.Unlock()
		s.close()
		close(closed)
	})
	end := func() {
		cancel()
		_, _ = await(ctx, func() (struct{}, error) { return <-closed, nil }, nil)
	}
	if err != nil {
		end()
		return nil, err
	}
	fetch := func() (arrow.RecordBatch, error) {
		busy.Lock()
		defer busy.Unlock()
		return s.fetch(result, schema)
	}
	return arrays.NewReader(schema, func() (arrow.RecordBatch, error) {
		return await(ctx, fetch, func(late arrow.RecordBatch) {
			if late != nil {
				late.Release()
			}
		})
	}, end), nil
}

// vet checks the query's text, unless it has before: a driver sends each three times.
func (s *session) vet() verdict {
	v, known := cache.Get[verdict](s.db.vetted, s.query.Text)
	if known {
		return v
	}
	v.text = s.query.Text
	if s.parse(v.text); s.err != nil {
		return v
	}
	tree := s.apply("json_serialize_sql($1::VARCHAR, skip_null := true)", v.text)
	if s.err != nil {
		return v
	}
	if tree, s.err = v.judge(tree); tree != "" {
		v.text = s.apply("json_deserialize_sql($1::JSON)", tree)
	}
	if s.err == nil {
		s.db.vetted.Put(s.query.Text, v, len(s.query.Text)+len(v.text))
	}
	return v
}

// prepare returns the query's statement if it may run.
func (s *session) prepare() C.statement {
	v := s.vet()
	text := v.text
	s.verdict, s.rewritten = v, text != s.query.Text || s.query.Explain
	if s.query.Explain {
		text = "EXPLAIN " + text
	}
	s.resolveTables()
	statement := s.parse(text)
	if s.err == nil && foreignTypes.MatchString(text) {
		s.checkTypes(statement)
	}
	return statement
}

// foreignTypes would come out as other values, or as DuckDB's own bytes. No table has
// them, so a query that returns one names it, or a function that makes it.
var foreignTypes = regexp.MustCompile(`(?i)\b(uhugeint|uint128|bignum|varint|bit|bitstring(_agg)?|timetz|time with time zone|(get_)?current_time)\b`)

func (s *session) checkTypes(statement C.statement) {
	a := newAPI()
	defer a.end() //nolint:errcheck // A real fault comes up again when it runs.
	var result C.schema
	s.binding(func() { a.do(C.duckdb_v2_statement_bind(s.connection, statement, &result, nil, a.why)) })
	a.fields(result, func(name string, t C.logical_type) {
		if text := a.typeName(t); !strings.HasPrefix(text, "STRUCT") && foreignTypes.MatchString(text) {
			s.err = errs.Invalid("column %q is %s, which Arrow lacks: cast it, as to VARCHAR", name, text)
		}
	})
}

// start binds the query, and returns its result with none of it computed.
func (s *session) start(statement C.statement, types map[string]string, batchRows int) (result C.arrow_result, schema *arrow.Schema, _ error) {
	names, values := s.parameters(statement, types)
	if s.err == nil {
		s.binding(func() {
			s.do(C.duckdb_v2_statement_execute_arrow(s.connection, statement, unsafe.SliceData(names), unsafe.SliceData(values), C.idx(len(values)), C.idx(batchRows), &result, s.why))
		})
		s.later(func() { C.duckdb_v2_arrow_result_destroy(&result) })
	}
	var exported cdata.CArrowSchema
	s.do(C.duckdb_v2_arrow_result_get_schema(result, unsafe.Pointer(&exported), s.why))
	if err := s.check(); err != nil {
		return nil, nil, s.placed(err)
	}
	schema, err := cdata.ImportCArrowSchema(&exported)
	return result, schema, err
}

// placed drops an error's offset if it counts in a text that the caller did not write.
func (s *session) placed(err error) error {
	if e, ok := err.(*Error); ok && s.rewritten { //nolint:errorlint // It is never wrapped yet.
		e.Offset = -1
	}
	return err
}

func (s *session) fetch(result C.arrow_result, schema *arrow.Schema) (arrow.RecordBatch, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	var exported exportedArray
	s.do(C.duckdb_v2_arrow_result_fetch_array(result, unsafe.Pointer(&exported), s.why))
	if s.err != nil {
		return nil, s.placed(s.check())
	} else if exported.release == nil {
		return nil, nil
	}
	batch, err := cdata.ImportCRecordBatchWithSchema((*cdata.CArrowArray)(unsafe.Pointer(&exported)), schema)
	if err != nil {
		return nil, fmt.Errorf("taking a batch from DuckDB: %w", err)
	}
	return batch, nil
}

// An exportedArray is Arrow's C array, whose fields package cdata hides.
type exportedArray struct {
	_       [5]int64
	_       [3]unsafe.Pointer
	release unsafe.Pointer
	_       unsafe.Pointer
}
