package duck

// #include "api.h"
import "C"

import (
	"errors"
	"strconv"
	"sync"

	"example.com/grebe/internal/cache"
)

// A DB is safe for concurrent use. Each query has a connection of its own, to an
// instance whose one database is in memory and stays empty.
type DB struct {
	Options
	vetted *cache.Keyed

	mu          sync.Mutex
	environment C.environment
	instance    C.instance // nil until a query needs it
}

// New starts nothing: a server that is sent no SQL pays nothing for DuckDB.
func New(o Options) *DB { return &DB{Options: o, vetted: cache.NewKeyed(8 << 20)} }

// Close frees the instance, once its queries have ended.
func (db *DB) Close() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.dropLocked()
	environment := db.environment
	C.duckdb_v2_environment_destroy(&environment)
	db.environment = environment
}

func (db *DB) dropLocked() {
	instance := db.instance
	C.duckdb_v2_instance_destroy(&instance)
	db.instance = nil
}

// notice replaces the instance after an error that may have left it unusable.
func (db *DB) notice(err error) {
	if e, ok := errors.AsType[*Error](err); ok && e.Kind == nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.dropLocked()
	}
}

func (db *DB) connect() (connection C.connection, _ error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	a := newAPI()
	if db.instance == nil {
		if db.openLocked(a); a.err != nil {
			db.dropLocked()
		}
	}
	a.do(C.duckdb_v2_connection_create(db.instance, &connection, a.why))
	return connection, a.end()
}

func (db *DB) openLocked(a *api) {
	setCeiling(db.Options)
	environment, instance := db.environment, C.instance(nil)
	if environment == nil {
		a.do(C.duckdb_v2_environment_create(&environment, a.why))
	}
	var names, values []C.str
	for _, option := range [][2]string{
		{"memory_limit", strconv.FormatInt(db.MemoryBytes, 10) + "B"},
		{"threads", strconv.Itoa(db.Threads)},
		{"temp_directory", ""},
		{"autoinstall_known_extensions", "false"},
		{"autoload_known_extensions", "false"},
		{"allow_community_extensions", "false"},
		{"allow_persistent_secrets", "false"},
		{"enable_external_access", "false"},
		// It would merge scans that look alike, though they were given different filters.
		{"disabled_optimizers", "common_subplan"},
	} {
		names, values = append(names, *a.str(option[0])), append(values, *a.str(option[1]))
	}
	a.do(C.duckdb_v2_instance_create_with_options(environment, &names[0], &values[0], C.idx(len(names)), &instance, a.why))
	db.environment, db.instance = environment, instance

	// DuckDB looks for a name in its own catalog before it asks, and so needs one.
	a.do(C.duckdb_v2_instance_attach(instance, a.str(Catalog), a.str(":memory:"), nil, true, a.why))

	var connection C.connection
	a.do(C.duckdb_v2_connection_create(instance, &connection, a.why))
	registerFunctions(a, connection)
	C.duckdb_v2_connection_destroy(&connection)

	const global = 1
	var config C.config
	a.do(C.duckdb_v2_instance_get_config(instance, &config, a.why))
	for _, option := range [][2]string{
		{"TimeZone", "UTC"}, {"Calendar", "gregorian"}, {"errors_as_json", "true"}, {"lock_configuration", "true"},
	} {
		a.do(C.duckdb_v2_config_set_option_text(config, a.str(option[0]), a.str(option[1]), global, a.why))
	}
}
