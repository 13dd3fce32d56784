package flight

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/sql/statement"
	"example.com/grebe/tickets"
)

// The limits on parameters, once decoded: those that a handle carries, and all of a write's.
const maxBoundBytes, maxParameterBytes = 2 << 20, 128 << 20

func (c *call) sqlPut(command []byte, in *receiver) ([]byte, error) {
	message, err := c.unpack(command)
	if err != nil {
		return nil, err
	}
	c.hold.release() // The receiver reserves for what arrives.
	var rows int64
	switch m := message.(type) {
	case *protocol.CommandPreparedStatementQuery:
		return c.bind(m, in)
	case *protocol.CommandStatementIngest:
		rows, err = c.ingest(m, in)
	case *protocol.CommandStatementUpdate, *protocol.CommandPreparedStatementUpdate:
		rows, err = c.update(m, in)
	default:
		err = unsupported(m)
	}
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&protocol.DoPutUpdateResult{RecordCount: rows})
}

// A message is a FlightData message that is kept for later.
type message struct {
	Header []byte `json:"header"`
	Body   []byte `json:"body,omitzero"`
}

// replay is a receiver's source for messages that were kept. They have been with the
// client since, so they are checked again.
func replay(messages []message) func(*received) error {
	return func(r *received) error {
		if len(messages) == 0 {
			return io.EOF
		}
		*r = received{header: messages[0].Header, body: memory.NewBufferBytes(slices.Clip(messages[0].Body))}
		messages = messages[1:]
		return nil
	}
}

// bind returns a handle with the parameters in it.
func (c *call) bind(command proto.Message, in *receiver) ([]byte, error) {
	h, err := handleOf(command)
	if err != nil {
		return nil, err
	}
	size := 0
	for h.Bound = nil; ; in.next = (received{}) {
		if more, err := in.fill(); err != nil {
			return nil, err
		} else if !more {
			break
		}
		kept := message{Header: in.next.header}
		if body := in.next.body; body != nil {
			kept.Body = bytes.Clone(body.Bytes())
			body.Release()
		}
		if size += len(kept.Header) + len(kept.Body); size > maxBoundBytes {
			return nil, errs.Invalid("a query's parameters have more than the limit of %d bytes: load them into a table, and join it", maxBoundBytes)
		}
		h.Bound = append(h.Bound, kept)
	}
	encoded, err := tickets.Encode(h)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&protocol.DoPutPreparedStatementResult{PreparedStatementHandle: encoded})
}

// parameters reads all the rows of a statement's parameters, or returns nil if it has none.
func (c *call) parameters(st *statement.Statement, in *receiver) (arrow.RecordBatch, error) {
	defer in.Release()
	if more, err := in.fill(); err != nil {
		return nil, err
	} else if !more {
		return sql.Arrange(st, nil)
	}
	batches, err := in.batches()
	if err != nil {
		return nil, err
	}
	defer batches.Release()
	none := array.NewRecordBuilder(memory.DefaultAllocator, batches.Schema()).NewRecordBatch()
	all, err := sql.Arrange(st, none)
	if all == nil {
		return nil, err
	}
	parts, rows, size := make([][]arrow.Array, all.NumCols()), int64(0), 0
	err = in.each(batches, func(batch arrow.RecordBatch) error {
		for _, column := range batch.Columns() {
			size += cast.Size(column, 0, column.Len()) + column.Len()
		}
		if size > maxParameterBytes {
			return errs.Invalid("the parameters have more than the limit of %d bytes: use bulk ingest", maxParameterBytes)
		}
		arranged, err := sql.Arrange(st, batch)
		for i := 0; err == nil && i < len(parts); i++ {
			parts[i] = append(parts[i], arranged.Column(i))
		}
		rows += batch.NumRows()
		return err
	})
	columns := all.Columns()
	for i := 0; err == nil && rows > 0 && i < len(parts); i++ {
		columns[i] = arrays.Concat(columns[i].DataType(), parts[i])
	}
	if err != nil {
		return nil, err
	}
	return array.NewRecordBatch(all.Schema(), columns, rows), nil
}

func (c *call) update(command proto.Message, in *receiver) (int64, error) {
	h, err := handleOf(command)
	if err != nil {
		return 0, err
	}
	r, err := c.openHandle(h)
	if err != nil {
		return 0, err
	}
	if r.parameters, err = c.parameters(r.statement, in); err != nil {
		return 0, err
	}
	result, err := c.write(r)
	return result.Rows, err
}

func (c *call) ingest(m *protocol.CommandStatementIngest, in *receiver) (int64, error) {
	load, expected, err := loadOf(m)
	if err != nil {
		return 0, err
	}
	session, err := c.sql.Session(c.ctx, c.principal, sql.View{Transaction: string(m.TransactionId)})
	if err != nil {
		return 0, err
	}
	table, writeOptions, commitOptions, err := session.Load(c.ctx, load)
	if (errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrExists)) && table != nil && m.TransactionId == nil {
		return 0, fmt.Errorf("%w (if a transaction has created or dropped it, commit first: ADBC ingests outside its transaction)", err)
	} else if err != nil {
		return 0, err
	}
	c.outcome.Table = table.Name()
	w, err := in.write(table, writeOptions, expected)
	if err != nil {
		return 0, err
	}
	result, err := w.Commit(commitOptions)
	c.outcome.Version = int64(result.Version)
	return w.Rows(), err
}

func loadOf(m *protocol.CommandStatementIngest) (load sql.Load, expectedRows *int64, _ error) {
	if m.Temporary {
		return load, nil, errs.Unsupported("a temporary table is not supported: a server keeps no sessions")
	}
	load.Table = append(slices.DeleteFunc(statement.Name{m.GetCatalog(), m.GetSchema()}, func(part string) bool { return part == "" }), m.Table)
	exists := m.GetTableDefinitionOptions().GetIfExists()
	load.Create = m.GetTableDefinitionOptions().GetIfNotExist() != protocol.CommandStatementIngest_TableDefinitionOptions_TABLE_NOT_EXIST_OPTION_FAIL
	load.Append = exists == protocol.CommandStatementIngest_TableDefinitionOptions_TABLE_EXISTS_OPTION_APPEND
	load.Replace = exists == protocol.CommandStatementIngest_TableDefinitionOptions_TABLE_EXISTS_OPTION_REPLACE
	for _, name := range slices.Sorted(maps.Keys(m.Options)) {
		switch value := m.Options[name]; name {
		case "primary_key":
			load.Key = strings.Split(value, ",")
		case "expect_rows":
			n, err := strconv.ParseInt(value, 10, 64)
			if expectedRows = &n; err != nil || n < 0 {
				return load, nil, errs.Invalid("ingest option expect_rows is %.50q, not a number of rows", value)
			}
		default:
			return load, nil, errs.Invalid("ingest option %.100q is unknown: the options are primary_key and expect_rows", name)
		}
	}
	return load, expectedRows, nil
}
