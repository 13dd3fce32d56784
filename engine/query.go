package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/engine/internal/keys"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/search"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// The schema metadata under which every stream gives its version, and its table's UUID.
const (
	VersionKey = stage.VersionKey
	UUIDKey    = stage.UUIDKey
)

// A Query says what to read. The zero Query reads everything, in row-ID order.
// Throughout, nil means no restriction and an empty list means none.
type Query struct {
	// Columns may include "_row_id", and "_producer.NAME" for what made each cell
	// of a column. The default is the table's own columns.
	Columns []string
	// Filter is a SQL WHERE expression.
	Filter string
	// Rough lets rows that fail the filter through where that is cheaper, for a
	// caller that filters again.
	Rough bool
	// Ranges restricts a scan to some row IDs.
	Ranges []Range

	// Rows takes rows by ID, and Keys by primary key, one array for each of its
	// columns. Rows come in the order asked, repeats included.
	Rows []int64
	Keys []arrow.Array
	// SkipMissing leaves out what a take does not find, instead of failing.
	SkipMissing bool

	// Search returns the best of the rows that the rest of the query selects, best
	// first. It adds "_distance" or "_score", and for a batch "_query".
	Search *Search

	// Pending selects the rows that a backfill has yet to do.
	Pending *Pending
	// Since selects the rows inserted, updated or deleted after another version.
	// It offers two more columns, "_change" and "_columns", which with "_row_id"
	// are then the default. A deleted row's other columns are null.
	Since *At

	// Limit, if not nil, is the most rows to return.
	Limit *int64
}

// Pending selects rows in which a column is unwritten or stale, or, given a
// Producer, was made by another. If the column does not exist, that is all rows.
type Pending struct {
	Column, Producer string
	// KeepCorrections leaves out cells that were last set with no producer, after their row's append.
	KeepCorrections bool
}

// Read starts a query. Rows are read as the caller asks for them, and a little
// ahead; the caller must Release the reader.
func (s *Snapshot) Read(ctx context.Context, q Query) (array.RecordReader, error) {
	if q.Search != nil {
		r, err := s.beginSearch(ctx, q)
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		return arrays.NewReader(r.schema, r.next, r.end), nil
	}
	scan, err := s.compile(ctx, q)
	if err == nil && q.takes() && scan.Take == nil {
		scan.Take, err = s.taken(ctx, q)
	}
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	if q.takes() {
		s.view.Table.Lanes.NoteTake()
	}
	return s.view.Read(ctx, scan), nil
}

// ResultSchema checks a query and returns the schema of its result. It reads no data.
func (s *Snapshot) ResultSchema(ctx context.Context, q Query) (*arrow.Schema, error) {
	scan, err := s.compile(ctx, q)
	return scan.Schema, s.explain(ctx, err)
}

func (s *Snapshot) explain(ctx context.Context, err error) error {
	return s.view.Table.Explain(ctx, s.Version(), err)
}

// Picks reports whether the query picks out rows, as a take or a search does,
// rather than scanning, and if so the most that it returns.
func (q Query) Picks() (rows int64, ok bool) {
	switch {
	case q.Search != nil:
		return q.Search.Size(), true
	case len(q.Keys) > 0:
		return int64(q.Keys[0].Len()), true
	}
	return int64(len(q.Rows)), q.takes()
}

func (q Query) takes() bool { return q.Rows != nil || q.Keys != nil }

func (q Query) check() error {
	switch {
	case q.Rows != nil && q.Keys != nil:
		return errs.Invalid("give rows or keys, not both")
	case q.takes() && (q.Ranges != nil || q.Since != nil):
		return errs.Invalid("a take by rows or keys cannot also have ranges or since")
	case q.Search != nil && (q.takes() || q.Since != nil):
		return errs.Invalid("a search cannot also have rows, keys or since")
	case q.Pending != nil && q.Since != nil:
		return errs.Invalid("give pending or since, not both")
	case q.Pending != nil && q.Pending.Column == "":
		return errs.Invalid("pending needs a column")
	case q.Limit != nil && *q.Limit < 0:
		return errs.Invalid("limit is %d, but cannot be negative", *q.Limit)
	}
	for _, r := range q.Ranges {
		if r.Start < 0 || r.End < r.Start {
			return errs.Invalid("range [%d, %d] must have 0 <= start <= end", r.Start, r.End)
		}
	}
	return nil
}

// compile does all but find a take's rows, which can mean reading keys.
func (s *Snapshot) compile(ctx context.Context, q Query) (packed.Scan, error) {
	if q.Search != nil {
		r, err := s.beginSearch(ctx, q)
		if err != nil {
			return packed.Scan{}, err
		}
		return packed.Scan{Schema: r.schema, Columns: r.scan.Columns}, nil
	}
	scan, err := s.compileScan(ctx, q)
	if err == nil {
		scan.Schema = packed.SchemaOf(scan.Columns, s.metadata())
	}
	return scan, err
}

// metadata returns that of a result: the table's, the version, and more keys and values in turn.
func (s *Snapshot) metadata(more ...string) *arrow.Metadata {
	table := s.Schema().Metadata()
	keys, values := slices.Clip(table.Keys()), slices.Clip(table.Values())
	for pair := range slices.Chunk(append([]string{VersionKey, strconv.FormatInt(int64(s.Version()), 10), UUIDKey, s.UUID()}, more...), 2) {
		keys, values = append(keys, pair[0]), append(values, pair[1])
	}
	return new(arrow.NewMetadata(keys, values))
}

// compileScan leaves out the schema, and any search.
func (s *Snapshot) compileScan(ctx context.Context, q Query) (scan packed.Scan, err error) {
	if err := q.check(); err != nil {
		return scan, err
	}
	catalog := catalog{view: s.view}
	if scan.Ranges = q.Ranges; q.Ranges == nil {
		scan.Ranges = []Range{manifest.AllRows}
	}
	if q.Since != nil {
		if catalog.changes, err = s.changesSince(ctx, *q.Since); err != nil {
			return scan, err
		}
		scan.Set, scan.Hidden = catalog.changes.within(scan.Ranges), catalog.changes.deleted
	}
	if scan.Columns, err = catalog.project(q.Columns); err != nil {
		return scan, err
	}
	if q.Filter != "" {
		if scan.Filter, scan.FilterColumns, err = catalog.filter(ctx, q.Filter); err != nil {
			return scan, err
		}
		scan.Sieve, scan.Rough = search.NewSieve(s.view, scan), q.Rough && q.Search == nil
	}
	if scan.Narrow, err = s.pending(q.Pending); err != nil {
		return scan, err
	}
	if q.Limit != nil {
		if scan.Limit = *q.Limit; scan.Limit == 0 {
			scan.Take = []int64{}
		}
	}
	return scan, nil
}

func (s *Snapshot) pending(p *Pending) (func(context.Context, *manifest.Bitmap) (*manifest.Bitmap, error), error) {
	if p == nil {
		return nil, nil
	}
	state := s.view.State
	at := state.Find(p.Column)
	if at < 0 {
		// A name that no backfill could create is a mistake, not a column to come.
		return nil, manifest.CheckNames(append(state.Schema.Fields(), arrow.Field{Name: p.Column}))
	}
	return func(ctx context.Context, rows *manifest.Bitmap) (*manifest.Bitmap, error) {
		return state.Pending(s.view.Table.Source(ctx), state.Columns[at].ID, p.Producer, p.KeepCorrections, rows)
	}, nil
}

// taken returns the live rows that a take asks for.
func (s *Snapshot) taken(ctx context.Context, q Query) ([]int64, error) {
	if q.Keys != nil {
		return findKeys(ctx, s.view, manifest.AllRows, q.Keys, q.SkipMissing)
	}
	deleted, err := s.view.Deleted(ctx)
	if err != nil {
		return nil, err
	}
	issued, anyDeleted := Range{End: s.view.State.NextRow}, !deleted.IsEmpty()
	missing := func(id int64) bool { return id < 0 || id >= issued.End || anyDeleted && deleted.Contains(uint64(id)) }
	switch i := slices.IndexFunc(q.Rows, missing); {
	case i < 0:
		return append([]int64{}, q.Rows...), nil
	case q.SkipMissing:
		return slices.DeleteFunc(slices.Clone(q.Rows), missing), nil
	case q.Rows[i] >= 0 && q.Rows[i] < issued.End:
		return nil, errs.NotFound("row %d is deleted in version %d", q.Rows[i], s.Version())
	default:
		return nil, errs.NotFound("row %d was never issued as of version %d, whose IDs are below %d", q.Rows[i], s.Version(), issued.End)
	}
}

// findKeys returns the rows within a range that have the given keys.
func findKeys(ctx context.Context, v packed.View, in Range, given []arrow.Array, skipMissing bool) (ids []int64, err error) {
	names := v.State.Names(v.State.Key)
	if len(names) == 0 {
		return nil, errs.Invalid("table %q has no primary key: use row IDs or a filter", v.Table.Name)
	}
	if len(given) != len(names) || slices.ContainsFunc(given, func(a arrow.Array) bool { return a.Len() != given[0].Len() }) {
		return nil, errs.Invalid("each key needs one value for each of %q", names)
	}
	columns := make([]arrow.Array, len(names))
	defer arrays.Release(columns)
	for i, c := range v.PlainColumns(v.State.Key) {
		if columns[i], err = stage.Convert(given[i], c.Plain, names[i], 0); err != nil {
			return nil, err
		}
	}
	encoded, err := keys.Encode(columns, names, 0)
	if err != nil {
		return nil, err
	}
	if ids, err = keys.Find(ctx, v, in, encoded); err != nil {
		return nil, err
	}
	if i := slices.Index(ids, keys.Missing); i >= 0 && !skipMissing {
		return nil, errs.NotFound("no row has primary key %s in version %d", keys.Describe(columns, names, i), v.State.Version)
	}
	return slices.DeleteFunc(ids, func(id int64) bool { return id == keys.Missing }), nil
}
