package tickets

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/store/memory"
)

func FuzzAReadSurvivesEncoding(f *testing.F) {
	for _, seed := range []string{
		`{"table": "t", "version": 7, "columns": [], "filter": "a > '\"'", "ranges": [[0, 9223372036854775807]], "limit": 0}`,
		`{"table": "t", "version": "train-v1", "rows": [ 9007199254740993 , -1,7 ], "missing": "skip"}`,
		`{"table": "t", "rows": [], "keys": [[1, "a"], {"k": 1.50}], "as_of": "2027-01-02T03:04:05.678+09:00"}`,
		`{"table": "t", "rows": null, "pending": {"column": "v", "producer": "m"}, "partitions": 64, "since": 3}`,
		`{"table": "t", "rows": ["1,2"]}`, `{"table": "t", "rows": [[1]]}`, `{"table": "t", "table": "u"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Parse[Read](data)
		if err != nil {
			require.ErrorIs(t, err, engine.ErrInvalid)
			return
		}
		encoded, err := Encode(first)
		require.NoError(t, err)
		second, err := Parse[Read](encoded)
		require.NoError(t, err)
		again, err := Encode(second)
		require.NoError(t, err)
		require.Equal(t, string(encoded), string(again))
		require.Equal(t, first.Rows, second.Rows)
		require.Equal(t, first.Columns, second.Columns)
	})
}

func TestRowIDsAreExactAndEmptyIsNotAbsent(t *testing.T) {
	for text, want := range map[string]RowIDs{"[ 9007199254740993,\n0 ]": {1<<53 + 1, 0}, "[ ]": {}, "null": nil} {
		r, err := Parse[Read]([]byte(`{"table": "t", "rows": ` + text + `}`))
		require.NoError(t, err)
		require.Equal(t, want, r.Rows)
	}
}

func TestHugeRetentionsDoNotOverflow(t *testing.T) {
	require.Greater(t, duration(new(1e300)).Hours(), 800_000.0)
	require.Negative(t, *duration(new(-1e300)))
}

func run[A Action[R], R any](t *testing.T, table *engine.Table, data []byte) error {
	action, err := Parse[A](data)
	if err == nil {
		_, err = action.Run(t.Context(), table)
	}
	return err
}

func keyedTable(t *testing.T) *engine.Table {
	table, err := engine.Open(new(memory.Store), engine.Options{CacheBytes: -1}).Table("t")
	require.NoError(t, err)
	schema := arrow.NewSchema([]arrow.Field{{Name: "k", Type: arrow.PrimitiveTypes.Int64}, {Name: "s", Type: arrow.BinaryTypes.String}}, nil)
	batch, _, err := array.RecordFromJSON(arrowmemory.DefaultAllocator, schema, strings.NewReader(`[{"k": 1, "s": "a"}, {"k": 2, "s": "b"}]`))
	require.NoError(t, err)
	batches, err := array.NewRecordReader(schema, []arrow.RecordBatch{batch})
	require.NoError(t, err)
	_, err = table.Write(t.Context(), batches, engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"k", "s"}})
	require.NoError(t, err)
	return table
}

func runRead(t *testing.T, table *engine.Table, data []byte) error {
	r, err := Parse[Read](data)
	if err != nil {
		return err
	}
	s, q, err := r.Open(t.Context(), table)
	if err != nil {
		return err
	}
	outline, err := s.Outline(t.Context(), q)
	if err == nil {
		_, err = r.Split(s, outline)
	}
	return err
}

func runPut(_ *testing.T, _ *engine.Table, data []byte) error {
	p, err := Parse[Put](data)
	if err == nil {
		_, _, err = p.Options()
	}
	return err
}

func FuzzARequestWorksOrIsTheClientsFault(f *testing.F) {
	for _, seed := range []string{
		`"keys": [[1, "a"], {"k": 2, "s": "b"}]`, `"rows": [1, 0, 1], "partitions": 2`, `"filter": "k > 1 AND s LIKE 'a%'"`,
		`"ranges": [[0, 1], [1, 9]], "partition_bytes": 1, "since": 1`, `"uploads": ["u"], "on_conflict": "keep_newer", "id": "i"`,
		`"add": [{"name": "v", "type": "fixed_size_list<float32>[8]"}], "rename": {"s": "z"}`, `"name": "a", "version": 1`,
		`"mode": "backfill", "stage": true, "read_version": 1, "lineage": {"v": {"inputs": ["s"]}}, "dimensions": {"v": 8}`,
		`"retain_seconds": 0.5, "dry_run": true`, `"columns": ["s"], "group": "g", "format": "vortex"`, `"limit": 1, "before": 2`,
	} {
		f.Add([]byte(`{"table": "t", ` + seed + `}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		table := keyedTable(t)
		for _, try := range []func(*testing.T, *engine.Table, []byte) error{
			runRead, runPut, run[Commit], run[Delete], run[Alter], run[Tag], run[Restore], run[Compact], run[GC], run[Describe], run[Versions],
		} {
			err := try(t, table, data)
			kinds := []error{nil, engine.ErrInvalid, engine.ErrNotFound, engine.ErrExists, engine.ErrUnsupported, engine.ErrUnknownOutcome}
			require.True(t, slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }), "%v", err)
		}
	})
}

func TestADeleteByKeyIsReplayedAfterADrop(t *testing.T) {
	table := keyedTable(t)
	d, err := Parse[Delete]([]byte(`{"table": "t", "keys": [[1, "a"]], "id": "once"}`))
	require.NoError(t, err)
	first, err := d.Run(t.Context(), table)
	require.NoError(t, err)
	require.EqualValues(t, 1, first.Rows)
	_, err = table.Drop(t.Context(), "")
	require.NoError(t, err)
	again, err := d.Run(t.Context(), table)
	require.NoError(t, err)
	require.Equal(t, first, again)
	d.ID = "another"
	_, err = d.Run(t.Context(), table)
	require.ErrorIs(t, err, engine.ErrNotFound)
}
