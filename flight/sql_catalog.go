package flight

import (
	"cmp"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/engine"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/sql/statement"
)

// A listing answers one of Flight SQL's catalog calls.
type listing struct {
	schema *arrow.Schema
	rows   func(c *call, session *sql.Session) ([]row, error)
}

// A row has a value for each column, as arrow-go reads it from JSON.
type row = []any

func constant(schema *arrow.Schema, rows ...row) *listing {
	return &listing{schema, func(*call, *sql.Session) ([]row, error) { return rows, nil }}
}

// listingOf returns nil if a command is not a catalog call.
func listingOf(command proto.Message) *listing {
	switch m := command.(type) {
	case *protocol.CommandGetCatalogs:
		return constant(schema_ref.Catalogs, row{sql.Catalog})
	case *protocol.CommandGetDbSchemas:
		var rows []row
		for _, name := range sql.Schemas(m.DbSchemaFilterPattern) {
			if inCatalog(m.Catalog) {
				rows = append(rows, row{sql.Catalog, name})
			}
		}
		return constant(schema_ref.DBSchemas, rows...)
	case *protocol.CommandGetTableTypes:
		return constant(schema_ref.TableTypes, row{sql.TableKind}, row{sql.ViewKind})
	case *protocol.CommandGetTables:
		schema := schema_ref.Tables
		if m.IncludeSchema {
			schema = schema_ref.TablesWithIncludedSchema
		}
		return &listing{schema, func(c *call, session *sql.Session) ([]row, error) { return c.tableRows(session, m) }}
	case *protocol.CommandGetPrimaryKeys:
		return &listing{schema_ref.PrimaryKeys, func(c *call, session *sql.Session) ([]row, error) { return c.keyRows(session, m) }}
	case *protocol.CommandGetImportedKeys, *protocol.CommandGetExportedKeys, *protocol.CommandGetCrossReference:
		return constant(schema_ref.CrossReference) // There are no foreign keys.
	case *protocol.CommandGetXdbcTypeInfo:
		return constant(schema_ref.XdbcTypeInfo, typeRows(m.DataType)...)
	case *protocol.CommandGetSqlInfo:
		return &listing{schema_ref.SqlInfo, func(c *call, _ *sql.Session) ([]row, error) { return c.infoRows(m.Info), nil }}
	}
	return nil
}

func (l *listing) read(c *call) (array.RecordReader, error) {
	session, err := c.sql.Session(c.ctx, c.principal, sql.View{})
	if err != nil {
		return nil, err
	}
	rows, err := l.rows(c, session)
	if err != nil {
		return nil, err
	}
	// One batch, since ADBC looks for a table's schema only in the first.
	return sql.Build(l.schema, func(b *array.RecordBuilder) error {
		for i, builder := range b.Fields() {
			values := make([]any, len(rows))
			for j, r := range rows {
				values[j] = r[i]
			}
			column, err := json.Marshal(values)
			if err == nil {
				err = builder.UnmarshalJSON(column)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// inCatalog reads a command's catalog. By the protocol an empty one means tables that
// have none, but drivers send it when they mean any.
func inCatalog(name *string) bool { return name == nil || *name == "" || *name == sql.Catalog }

func (c *call) tableRows(session *sql.Session, m *protocol.CommandGetTables) (rows []row, _ error) {
	if !inCatalog(m.Catalog) {
		return nil, nil
	}
	schemas := m.DbSchemaFilterPattern
	if schemas != nil && *schemas == "" {
		schemas = new(sql.MainSchema)
	}
	listed, err := session.List(c.ctx, schemas, m.TableNameFilterPattern)
	for _, l := range listed {
		if len(m.TableTypes) > 0 && !slices.Contains(m.TableTypes, l.Kind) {
			continue
		}
		r := row{sql.Catalog, l.Schema, l.Name, l.Kind}
		if m.IncludeSchema {
			columns, _, err := session.Columns(c.ctx, statement.Name{l.Schema, l.Name})
			if errors.Is(err, engine.ErrNotFound) { // A tag can outlive its table for a while.
				continue
			} else if err != nil {
				return nil, err
			}
			for i, column := range columns {
				columns[i].Metadata = flightsql.NewColumnMetadataBuilder().TypeName(cmp.Or(statement.TypeName(column.Type), column.Type.String())).Metadata()
			}
			r = append(r, flight.SerializeSchema(arrow.NewSchema(columns, nil), memory.DefaultAllocator))
		}
		rows = append(rows, r)
	}
	return rows, err
}

func (c *call) keyRows(session *sql.Session, m *protocol.CommandGetPrimaryKeys) (rows []row, _ error) {
	schema := cmp.Or(m.GetDbSchema(), sql.MainSchema)
	_, key, err := session.Columns(c.ctx, statement.Name{cmp.Or(m.GetCatalog(), sql.Catalog), schema, m.Table})
	if errors.Is(err, engine.ErrNotFound) {
		return nil, nil
	}
	for i, column := range key {
		rows = append(rows, row{sql.Catalog, schema, m.Table, column.Name, i + 1, nil})
	}
	return rows, err
}
