// Package duck runs one SELECT at a time in an embedded DuckDB, over tables that
// the caller supplies, and lets it reach nothing else.
//
// It uses the library that duckdb-go ships, through version 2 of its C API. The
// driver's own table functions are given no filters and take values one by one.
package duck

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const rowID = "_row_id"

// The names that qualify a table's. In RowIDSchema, "*" includes the row ID.
const (
	Catalog     = "grebe"
	MainSchema  = "main"
	RowIDSchema = "with_row_id"
)

// Options limit all queries together.
type Options struct {
	MemoryBytes int64
	// ProcessBytes, if set, is what the whole process should hold at most. On Linux it
	// stops the allocations that DuckDB does not count against MemoryBytes.
	ProcessBytes int64
	Threads      int
}

// A Table is rows that a query can read any number of times.
type Table interface {
	// Schema has plain types, and no float16. The first column is the row ID, which
	// is read when only the number of rows matters.
	Schema() *arrow.Schema
	Rows() int64
	// Scan reads some columns. It may leave out the rows that fail one of the
	// filters, which are WHERE expressions.
	Scan(ctx context.Context, columns, filters []string) (array.RecordReader, error)
}

// A Query is a SELECT and all that it can see.
type Query struct {
	Text string
	// Parameters has one row, or is nil. Column n is $n, unless they have names.
	Parameters arrow.RecordBatch
	// Table finds a table by its qualified name.
	Table func(name []string) (Table, error)
	// Search returns the rows of a call of search(), from its first argument and its named ones.
	Search func(table string, arguments []Argument) (Table, error)
	// Explain asks for the plan in place of the rows.
	Explain bool
}

// An Argument has a name, and a value as JSON.
type Argument struct{ Name, JSON string }

// A Description is what is known of a query before it runs.
type Description struct {
	Schema *arrow.Schema
	// Parameters has the SQL type of each, by name, as far as the query tells. It is
	// filled in only if their values were not given.
	Parameters map[string]string
}

// An Error is DuckDB's refusal of a query.
type Error struct {
	Kind    error // one of package errs, or nil for DuckDB's own fault
	Message string
	// Offset is the byte of the query's text that is at fault, or -1.
	Offset int
	Syntax bool
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Kind }
