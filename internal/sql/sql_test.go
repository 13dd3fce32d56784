package sql_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
	memorystore "example.com/grebe/store/memory"
)

// run returns a statement's rows as JSON.
func run(t *testing.T, service *sql.Service, text string, values arrow.RecordBatch) (string, error) {
	st, err := statement.Parse(text)
	require.NoError(t, err)
	session, err := service.Session(t.Context(), auth.Anyone, sql.View{})
	require.NoError(t, err)
	if values, err = sql.Arrange(st, values); err != nil {
		return "", err
	} else if sql.Writes(st) {
		_, err := session.Write(t.Context(), st, values)
		return "", err
	}
	plan, err := session.Plan(t.Context(), st, values)
	if err != nil {
		return "", err
	}
	batches, err := plan.Read(t.Context())
	if err != nil {
		return "", err
	}
	defer batches.Release()
	var out strings.Builder
	for batches.Next() {
		require.NoError(t, array.RecordToJSON(batches.RecordBatch(), &out))
	}
	return strings.TrimSpace(out.String()), batches.Err()
}

func ints(t *testing.T, rows string, names ...string) arrow.RecordBatch {
	var fields []arrow.Field
	for _, name := range names {
		fields = append(fields, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64})
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	require.NoError(t, err)
	return batch
}

// `make test` runs this without cgo too.
func TestWhatNeedsDuckDB(t *testing.T) {
	db := engine.Open(new(memorystore.Store), engine.Options{})
	service := sql.New(db, sql.Options{})
	defer service.Close()
	ok := func(text string, values arrow.RecordBatch) string {
		out, err := run(t, service, text, values)
		require.NoError(t, err, text)
		return out
	}
	ok("CREATE TABLE t (a BIGINT, b FLOAT[2])", nil)
	table, err := db.Table("t")
	require.NoError(t, err)
	rows := ints(t, `[{"a": 1}, {"a": 2}, {"a": 3}]`, "a")
	batches, err := array.NewRecordReader(rows.Schema(), []arrow.RecordBatch{rows})
	require.NoError(t, err)
	_, err = table.Write(t.Context(), batches, engine.WriteOptions{Mode: engine.Append})
	require.NoError(t, err)
	ok("ALTER TABLE t DROP b", nil)
	ok("DELETE FROM t WHERE a = 1", nil)
	bounds := ints(t, `[{"HIGH": 3, "low": 1}]`, "HIGH", "low")
	require.JSONEq(t, `{"a": 2}`, ok("FROM t WHERE a > $low AND a < $high", bounds))
	require.JSONEq(t, `{"n": 3}`, ok(`SELECT count(*) n FROM "t@2"`, nil))
	require.JSONEq(t, `{"name": "t"}`, ok("SHOW TABLES", nil))

	out, err := run(t, service, "SELECT max(a) m FROM t WHERE a > $low AND a < $high", bounds)
	if duck.Available {
		require.NoError(t, err)
		require.JSONEq(t, `{"m": 2}`, out)
	} else {
		require.ErrorContains(t, err, "needs DuckDB, which a server built without cgo lacks")
	}
	ok("DROP TABLE t", nil)
}
