package flight

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/grebe/tickets"
)

// The drivers' tests cover the rest. These are the calls that no driver makes.

// answer returns a function that reads the rows of a plan's first endpoint, as JSON.
func answer(t *testing.T, c *flightsql.Client) func(*flight.FlightInfo, error) string {
	return func(info *flight.FlightInfo, err error) string {
		t.Helper()
		require.NoError(t, err)
		batches, err := c.DoGet(t.Context(), info.Endpoint[0].Ticket)
		require.NoError(t, err)
		defer batches.Release()
		require.True(t, batches.Next(), batches.Err())
		data, err := batches.RecordBatch().MarshalJSON()
		require.NoError(t, err)
		return string(data)
	}
}

func ingest(t *testing.T, c *flightsql.Client, rows int, transaction []byte, options map[string]string) error {
	b := array.NewRecordBuilder(c.Alloc, arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil))
	for i := range rows {
		b.Field(0).(*array.Int64Builder).Append(int64(i))
	}
	batches, err := array.NewRecordReader(b.Schema(), []arrow.RecordBatch{b.NewRecordBatch()})
	require.NoError(t, err)
	_, err = c.ExecuteIngest(t.Context(), batches, &flightsql.ExecuteIngestOpts{
		Table: "t", TransactionId: transaction, Options: options, TableDefinitionOptions: &flightsql.TableDefinitionOptions{
			IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
		},
	})
	return err
}

func TestIngestInATransactionAcrossServers(t *testing.T) {
	first, store := start(t)
	_, address := serve(t, store, Options{})
	c, other, ctx := first.SQL().client, dial(t, address, ClientOptions{}).SQL().client, t.Context()
	rows := answer(t, c)
	x, err := c.BeginTransaction(ctx)
	require.NoError(t, err)
	require.ErrorContains(t, ingest(t, other, 3, x.ID(), map[string]string{"expect_rows": "4"}), "3 rows arrived")
	require.ErrorContains(t, ingest(t, other, 3, x.ID(), map[string]string{"key": "id"}), `option "key" is unknown`)
	require.NoError(t, ingest(t, other, 3, x.ID(), map[string]string{"primary_key": "id"}))
	planned, err := x.Execute(ctx, "SELECT sum(id)::INT n FROM t")
	require.NoError(t, err)
	require.JSONEq(t, `[{"Count": 1}]`, rows(x.Execute(ctx, "DELETE FROM t WHERE id = 2")))
	require.JSONEq(t, `[]`, rows(c.GetTables(ctx, &flightsql.GetTablesOpts{})))
	require.NoError(t, x.Commit(ctx))

	require.JSONEq(t, `[{"n": 3}]`, answer(t, other)(planned, nil))
	require.JSONEq(t, `[{"id": 0}, {"id": 1}]`, rows(c.Execute(ctx, `FROM "t@1"`)))
	require.JSONEq(t, `[{"catalog_name": "grebe", "db_schema_name": "main", "table_name": "t", "column_name": "id", "key_sequence": 1, "key_name": null}]`,
		rows(c.GetPrimaryKeys(ctx, flightsql.TableRef{Table: "t"})))
}

func TestCatalogCalls(t *testing.T) {
	client, _ := start(t)
	c, ctx, ref := client.SQL().client, t.Context(), flightsql.TableRef{Table: "t"}
	rows := answer(t, c)
	require.NoError(t, ingest(t, c, 1, nil, nil))
	for _, keys := range []string{rows(c.GetImportedKeys(ctx, ref)), rows(c.GetExportedKeys(ctx, ref)), rows(c.GetCrossReference(ctx, ref, ref))} {
		require.JSONEq(t, `[]`, keys)
	}
	require.Contains(t, rows(c.GetXdbcTypeInfo(ctx, new(int32(3)))), `"create_params":["precision","scale"]`)
	require.JSONEq(t, `[{"info_name": 0, "value": [0, "Grebe"]}]`, rows(c.GetSqlInfo(ctx, []flightsql.SqlInfo{flightsql.SqlInfoFlightSqlServerName, 9999})))
	require.JSONEq(t, `[]`, rows(c.GetDBSchemas(ctx, &flightsql.GetDBSchemasOpts{Catalog: new("other")})))
	require.JSONEq(t, `[{"catalog_name": "grebe", "db_schema_name": "main", "table_name": "t@1", "table_type": "VIEW"}]`,
		rows(c.GetTables(ctx, &flightsql.GetTablesOpts{DbSchemaFilterPattern: new("m%"), TableNameFilterPattern: new("t@1")})))

	_, err := c.GetExecuteSchema(ctx, "DELETE FROM t")
	require.NoError(t, err)
	require.JSONEq(t, `[{"id": 0}]`, rows(c.Execute(ctx, "FROM t")), "asking for a schema runs nothing")
	_, err = c.ExecuteSubstrait(ctx, flightsql.SubstraitPlan{})
	require.Equal(t, codes.Unimplemented, status.Code(err))
}

func TestCancelFlightInfo(t *testing.T) {
	client, _ := start(t)
	c, ctx := client.SQL().client, t.Context()
	info, err := c.Execute(ctx, "SELECT range FROM range(1_000_000_000_000)")
	require.NoError(t, err)
	batches, err := c.DoGet(ctx, info.Endpoint[0].Ticket)
	require.NoError(t, err)
	defer batches.Release()
	result, err := c.CancelFlightInfo(ctx, &flight.CancelFlightInfoRequest{Info: info})
	require.NoError(t, err)
	require.Equal(t, flight.CancelStatusCancelled, result.Status)
	for batches.Next() {
		require.Positive(t, batches.RecordBatch().NumRows())
	}
	require.Equal(t, codes.Canceled, status.Code(batches.Err()))
	_, err = c.DoGet(ctx, info.Endpoint[0].Ticket)
	require.ErrorContains(t, err, "Canceled")
}

func TestForgedTickets(t *testing.T) {
	client, _ := start(t)
	require.NoError(t, ingest(t, client.SQL().client, 1, nil, nil))
	for cause, h := range map[string]handle{
		"only reads":        {Text: "DELETE FROM t"},
		"not a valid Arrow": {Text: "SELECT ?", Bound: []message{{Header: []byte("nonsense")}}},
		"0 <= start <= end": {Text: "FROM t", Range: &[2]int64{5, 1}},
	} {
		encoded, err := tickets.Encode(h)
		require.NoError(t, err)
		ticket, err := pack(&protocol.TicketStatementQuery{StatementHandle: encoded})
		require.NoError(t, err)
		_, err = client.SQL().client.DoGet(t.Context(), &flight.Ticket{Ticket: ticket})
		require.ErrorContains(t, err, cause)
	}
}
