//go:build !cgo

package duck

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/errs"
)

// Available reports whether this build has DuckDB.
const Available = false

var errAbsent = errs.Unsupported("this statement needs DuckDB, which a server built without cgo lacks. " +
	"It has SELECT of one table's columns or count(*) with WHERE and LIMIT, DELETE by filter, CREATE TABLE with columns, ALTER, DROP and bulk ingest")

// A DB refuses every query.
type DB struct{}

// New returns a DB.
func New(Options) *DB { return new(DB) }

// Close does nothing.
func (*DB) Close() {}

// Parse finds no fault.
func (*DB) Parse(context.Context, string) error { return nil }

// Describe says what is missing.
func (*DB) Describe(context.Context, Query) (Description, error) { return Description{}, errAbsent }

// Run says what is missing.
func (*DB) Run(context.Context, Query, int) (array.RecordReader, error) { return nil, errAbsent }
