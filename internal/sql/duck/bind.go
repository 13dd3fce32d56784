package duck

// #include "api.h"
import "C"

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/cdata"
)

// scanFunction reads a source. Only names that were resolved call it: vet keeps it from queries.
const scanFunction = "grebe_scan"

// chunkRows is the most rows that DuckDB takes at once.
const chunkRows = 2048

// A source is a table in a query. DuckDB knows it by its number among sources.
type source struct {
	Table
	session *session
	dry     bool
}

var (
	sources    sync.Map
	lastSource atomic.Uint64
)

const withoutRowID = "* EXCLUDE (" + rowID + ")"

// register returns a query of a table's columns.
func (s *session) register(from source, columns string) string {
	id := lastSource.Add(1)
	sources.Store(id, from)
	s.later(func() { sources.Delete(id) })
	return fmt.Sprintf("SELECT %s FROM %s(%d)", columns, scanFunction, id)
}

// resolveTables has DuckDB ask the session for each name in a FROM.
func (s *session) resolveTables() {
	var scan C.replacement_scan
	defer C.duckdb_v2_replacement_scan_destroy(&scan)
	if s.do(C.duckdb_v2_replacement_scan_create(s.factory, &scan, s.why)); scan != nil {
		s.do(C.duckdb_v2_replacement_scan_set_callback(scan, C.grebeResolve, s.why))
		s.do(C.duckdb_v2_replacement_scan_set_user_data(scan, give(s), s.why))
		s.do(C.duckdb_v2_connection_register_replacement_scan(s.connection, scan, s.why))
	}
}

//export grebeResolve
func grebeResolve(call C.arguments, _ C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var data C.uintptr_t
		var qualified C.qname
		var n C.idx
		defer C.duckdb_v2_qname_destroy(&qualified)
		a.do(C.duckdb_v2_replacement_scan_get_user_data(call, &data, a.why))
		a.do(C.duckdb_v2_replacement_scan_get_name(call, &qualified, a.why))
		a.do(C.duckdb_v2_qname_get_part_count(qualified, &n, a.why))
		name := make([]string, n)
		for i := range n {
			var part C.str
			a.do(C.duckdb_v2_qname_get_part(qualified, i, &part, a.why))
			name[i] = goString(part)
		}
		s := given[*session](data)
		t, err := s.query.Table(name)
		if err != nil {
			return s.fail(err)
		}
		columns := withoutRowID
		if n > 1 && strings.EqualFold(name[n-2], RowIDSchema) {
			columns = "*"
		} else if s.verdict.rowIDs {
			columns += ", " + rowID
		}
		for _, alias := range s.verdict.wholeRows[strings.ToLower(name[n-1])] {
			if place(t.Schema(), alias) < 0 {
				return s.fail(showsRowID(alias + " stand for a whole row: list its columns"))
			}
		}
		a.do(C.duckdb_v2_replacement_scan_set_subquery(call, a.str(s.register(source{t, s, s.dry}, columns)), a.why))
		return nil
	})
}

// registerFunctions adds the table functions, which differ only in how they bind.
func registerFunctions(a *api, connection C.connection) {
	const anyType, positional, anyNames = 3, 0, 4
	var factory C.factory
	var anything C.logical_type
	a.do(C.duckdb_v2_connection_get_factory(connection, &factory, a.why))
	a.do(C.duckdb_v2_factory_create_type_from_id(factory, anyType, nil, nil, 0, &anything, a.why))
	id, text := a.namedType(factory, "UBIGINT"), a.namedType(factory, "VARCHAR")
	defer C.duckdb_v2_logical_type_destroy(&id)
	defer C.duckdb_v2_logical_type_destroy(&text)
	defer C.duckdb_v2_logical_type_destroy(&anything)
	registerFunction(a, connection, factory, scanFunction, C.grebeBind, parameter{"source", id, positional})
	registerFunction(a, connection, factory, searchFunction, C.grebeBindSearch, parameter{"table_name", text, positional}, parameter{"options", anything, anyNames})
}

type parameter struct {
	name string
	of   C.logical_type
	kind C.int
}

func registerFunction(a *api, connection C.connection, factory C.factory, name string, bind unsafe.Pointer, parameters ...parameter) {
	var f C.table_function
	var signature C.signature
	defer C.duckdb_v2_table_function_destroy(&f)
	a.do(C.duckdb_v2_table_function_create(factory, &f, a.why))
	a.do(C.duckdb_v2_table_function_set_name(f, a.str(name), a.why))
	a.do(C.duckdb_v2_table_function_get_signature(f, &signature, a.why))
	for _, p := range parameters {
		a.do(C.duckdb_v2_function_signature_add_parameter(signature, a.str(p.name), p.of, nil, p.kind, a.why))
	}
	a.do(C.duckdb_v2_table_function_set_projection_pushdown(f, true, a.why))
	a.do(C.duckdb_v2_table_function_set_bind_callback(f, bind, a.why))
	a.do(C.duckdb_v2_table_function_set_filter_pushdown_callback(f, C.grebeFilter, a.why))
	a.do(C.duckdb_v2_table_function_set_init_global_callback(f, C.grebeStart, a.why))
	a.do(C.duckdb_v2_table_function_set_init_local_callback(f, C.grebeJoin, a.why))
	a.do(C.duckdb_v2_table_function_set_exec_callback(f, C.grebeNext, a.why))
	a.do(C.duckdb_v2_table_function_set_partition_data_callback(f, C.grebeBatchIndex, a.why))
	a.do(C.duckdb_v2_connection_register_table_function(connection, f, a.why))
}

// A binding is a source at one place in a plan.
type binding struct {
	source
	foreign []string // columns whose types DuckDB lacks
	filters []string
}

// newImporter returns an importer that the caller must destroy.
func newImporter(a *api, context C.client, schema *arrow.Schema) (importer C.importer) {
	var exported cdata.CArrowSchema
	cdata.ExportArrowSchema(schema, &exported)
	defer cdata.ReleaseCArrowSchema(&exported)
	a.do(C.duckdb_v2_arrow_importer_create(context, unsafe.Pointer(&exported), chunkRows, &importer, a.why))
	return importer
}

// typesOf returns DuckDB's schema for some columns, or nil if it lacks one's type.
func typesOf(context C.client, fields ...arrow.Field) (schema C.schema) {
	a := newAPI()
	defer a.end() //nolint:errcheck // The nil tells.
	importer := newImporter(a, context, arrow.NewSchema(fields, nil))
	defer C.duckdb_v2_arrow_importer_destroy(&importer)
	a.do(C.duckdb_v2_arrow_importer_get_schema(importer, &schema, a.why))
	return schema
}

//export grebeBind
func grebeBind(call, result C.arguments, context C.client, why *C.failure) {
	callback(why, func(a *api) error {
		var argument C.value
		var id C.uint64_t
		defer C.duckdb_v2_value_destroy(&argument)
		a.do(C.duckdb_v2_function_bind_get_arg_value(call, 0, &argument, a.why))
		a.do(C.duckdb_v2_value_get_ubigint(argument, &id, a.why))
		found, _ := sources.Load(uint64(id))
		found.(source).bind(a, call, result, context)
		return nil
	})
}

// bind declares a source's columns and size.
func (from source) bind(a *api, call, result C.arguments, context C.client) {
	b := &binding{source: from}
	fields := b.Schema().Fields()
	schema := typesOf(context, fields...)
	for i := 0; schema == nil && i < len(fields); i++ {
		// Such a column must not make the others unreadable.
		if one := typesOf(context, fields[i]); one != nil {
			C.duckdb_v2_schema_destroy(&one)
		} else {
			b.foreign, fields[i].Type = append(b.foreign, fields[i].Name), arrow.BinaryTypes.Binary
			schema = typesOf(context, fields...)
		}
	}
	a.fields(schema, func(name string, t C.logical_type) {
		a.do(C.duckdb_v2_table_function_bind_add_result_column(result, a.str(name), t, a.why))
	})
	a.do(C.duckdb_v2_table_function_bind_set_cardinality(result, C.idx(b.Rows()), false, a.why))
	a.do(C.duckdb_v2_function_bind_set_bind_data(call, give(b), a.why))
}
