package duck

// #include <pthread.h>
// #include "api.h"
import "C"

import (
	"runtime"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/internal/errs"
)

// binders has the session that each thread is binding for. A table function belongs
// to the instance, and is told nothing else by which to find its caller.
var binders sync.Map

// binding runs work that binds the session's query.
func (s *session) binding(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	binders.Store(C.pthread_self(), s)
	defer binders.Delete(C.pthread_self())
	work()
}

//export grebeBindSearch
func grebeBindSearch(call, result C.arguments, context C.client, why *C.failure) {
	callback(why, func(a *api) error {
		binder, _ := binders.Load(C.pthread_self())
		s := binder.(*session)
		var factory C.factory
		var fixed, variadic, named, options C.idx
		a.do(C.duckdb_v2_context_get_factory(context, &factory, a.why))
		a.do(C.duckdb_v2_function_bind_get_arg_count(call, &fixed, &variadic, &named, &options, a.why))
		table, ok := a.argument(call, 0, factory, "VARCHAR")
		if !ok {
			return s.fail(errs.Invalid("the first argument of %s is a table's name, as a literal", searchFunction))
		}
		arguments := make([]Argument, options)
		for i := range options {
			var name C.str
			a.do(C.duckdb_v2_function_bind_get_arg_name(call, 1+i, &name, a.why))
			arguments[i] = Argument{Name: goString(name), JSON: "null"}
			if text, ok := a.argument(call, 1+i, factory, "JSON"); ok {
				arguments[i].JSON = text
			}
		}
		if a.err != nil {
			return a.err
		}
		t, err := s.query.Search(table, arguments)
		if err != nil {
			return s.fail(err)
		}
		source{t, s, s.dry}.bind(a, call, result, context)
		return nil
	})
}

// argument returns an argument as text, or as JSON, unless it is null.
func (a *api) argument(call C.arguments, i C.idx, factory C.factory, as string) (text string, ok bool) {
	var given, cast C.value
	var givenType C.logical_type
	var null C.bool
	var out C.str
	to := a.namedType(factory, as)
	defer C.duckdb_v2_logical_type_destroy(&to)
	defer C.duckdb_v2_logical_type_destroy(&givenType)
	defer C.duckdb_v2_value_destroy(&given)
	defer C.duckdb_v2_value_destroy(&cast)
	a.do(C.duckdb_v2_function_bind_get_arg_value(call, i, &given, a.why))
	a.do(C.duckdb_v2_value_get_logical_type(given, &givenType, a.why))
	if a.do(C.duckdb_v2_value_is_null(given, &null, a.why)); null {
		return "", false
	}
	if as == "JSON" && a.typeName(givenType) == "VARCHAR" { // A cast would parse it.
		a.do(C.duckdb_v2_value_get_varchar(given, &out, a.why))
		quoted, err := jsontext.AppendQuote(nil, goString(out))
		return string(quoted), err == nil
	}
	a.do(C.duckdb_v2_value_cast(factory, given, to, &cast, a.why))
	a.do(C.duckdb_v2_value_get_varchar(cast, &out, a.why))
	return goString(out), true
}
