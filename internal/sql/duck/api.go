package duck

// #include "api.h"
import "C"

import (
	"fmt"
	"runtime"
	"runtime/cgo"
	"strconv"
	"unsafe"

	_ "github.com/duckdb/duckdb-go-bindings" // It links the library for this platform.
	"github.com/go-json-experiment/json"

	"example.com/grebe/internal/errs"
)

// Available reports whether this build has DuckDB.
const Available = true

// An api makes a series of calls and keeps the first error. Calls after it are
// harmless, since DuckDB refuses the null handles that they are then given.
type api struct {
	why  *C.failure // the last argument of each call
	pins runtime.Pinner
	err  error
}

func newAPI() *api { return &api{why: new(C.failure)} }

func (a *api) do(code C.int) {
	if code != 0 && a.err == nil {
		var text C.str
		C.duckdb_v2_error_info_get_raw_text(*a.why, &text)
		a.err = errorOf(int(code), goString(text))
	}
}

// end returns the first error, after which the api can be used afresh.
func (a *api) end() (err error) {
	C.duckdb_v2_error_info_destroy(a.why)
	a.pins.Unpin()
	err, a.err = a.err, nil
	return err
}

// str lends a string to DuckDB until the end.
func (a *api) str(s string) *C.str {
	if s == "" {
		return new(C.str)
	}
	a.pins.Pin(unsafe.StringData(s))
	return &C.str{ptr: (*C.char)(unsafe.Pointer(unsafe.StringData(s))), len: C.idx(len(s))}
}

func goString(s C.str) string { return C.GoStringN(s.ptr, C.int(s.len)) }

// written calls a function that writes text, first for the length.
func (a *api) written(write func(to *C.char, capacity C.idx, length *C.idx) C.int) string {
	var n C.idx
	a.do(write(nil, 0, &n))
	text := make([]byte, n+1)
	a.do(write((*C.char)(unsafe.Pointer(&text[0])), n+1, &n))
	return string(text[:n])
}

func (a *api) typeName(t C.logical_type) string {
	return a.written(func(to *C.char, capacity C.idx, n *C.idx) C.int {
		return C.duckdb_v2_logical_type_to_text(t, to, capacity, n, a.why)
	})
}

// namedType returns a type that the caller must destroy.
func (a *api) namedType(factory C.factory, name string) (t C.logical_type) {
	a.do(C.duckdb_v2_factory_create_type_from_text(factory, a.str(name), &t, a.why))
	return t
}

// fields visits a schema's fields, and then destroys it.
func (a *api) fields(schema C.schema, visit func(name string, t C.logical_type)) {
	defer C.duckdb_v2_schema_destroy(&schema)
	var n C.idx
	a.do(C.duckdb_v2_schema_get_count(schema, &n, a.why))
	for i := range n {
		var name C.str
		var t C.logical_type
		a.do(C.duckdb_v2_schema_get_field(schema, i, &name, &t, a.why))
		visit(goString(name), t)
	}
}

// give hands DuckDB a value, which is closed when DuckDB is done with it.
func give(v any) *C.opaque {
	return &C.opaque{ptr: C.uintptr_t(cgo.NewHandle(v)), destroy: C.grebeRelease}
}

func given[T any](handle C.uintptr_t) T { return cgo.Handle(handle).Value().(T) }

//export grebeRelease
func grebeRelease(handle C.uintptr_t) {
	if v, ok := given[any](handle).(interface{ release() }); ok {
		v.release()
	}
	cgo.Handle(handle).Delete()
}

// callback runs the body of a function that DuckDB calls, and reports its error or panic.
func callback(why *C.failure, body func(a *api) error) {
	a := newAPI()
	err := func() (err error) {
		defer errs.Recover(&err, fmt.Errorf, "feeding DuckDB")
		return body(a)
	}()
	if err == nil {
		err = a.err
	}
	if err != nil {
		C.duckdb_v2_error_info_set_code(*why, codeInvalidInput)
		C.duckdb_v2_error_info_set_text(*why, a.str(err.Error()))
	}
	_ = a.end()
}

// Some of DuckDB's error codes.
const (
	codeInvalidInput   = 2001
	codeOutOfMemory    = 3002
	codeParser         = 5001
	codeNotImplemented = 5009
	codeInternal       = 8001
	codeFatal          = 8002
	codeUnexpectedNull = 8004
)

// errorOf reads an error that DuckDB wrote as JSON, or failing that as plain text.
func errorOf(code int, text string) *Error {
	report := struct {
		Message  string `json:"exception_message"`
		Position string `json:"position"`
	}{Message: text}
	_ = json.Unmarshal([]byte(text), &report)
	e := &Error{Kind: errs.ErrInvalid, Message: report.Message, Offset: -1, Syntax: code == codeParser}
	if offset, err := strconv.Atoi(report.Position); err == nil {
		e.Offset = offset
	}
	switch code {
	case codeOutOfMemory:
		e.Kind, e.Message = errs.ErrExhausted, "the query needs more than the memory that is free for SQL: narrow it, run fewer at once, or raise --sql-memory"
	case codeNotImplemented:
		e.Kind = errs.ErrUnsupported
	case codeInternal, codeFatal, codeUnexpectedNull:
		e.Kind = nil
	}
	return e
}
