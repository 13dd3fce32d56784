package flight

import (
	"bytes"
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/sql/statement"
	"example.com/grebe/tickets"
)

// isSQL tells a Flight SQL command or ticket, which is a protobuf Any, from JSON.
func isSQL(command []byte) bool {
	return len(command) > 2 && command[0] == 1<<3|2 && bytes.HasPrefix(command[2:], []byte("type.googleapis.com/arrow.flight.protocol.sql."))
}

// unpack decodes a Flight SQL message.
func (c *call) unpack(data []byte) (proto.Message, error) {
	if c.outcome.Action = cmp.Or(c.outcome.Action, "sql"); len(data) > tickets.MaxBytes {
		return nil, errs.Invalid("the request has %d bytes, more than the limit of %d", len(data), tickets.MaxBytes)
	} else if err := c.admit(data); err != nil {
		return nil, err
	}
	var packed anypb.Any
	err := proto.Unmarshal(data, &packed)
	var message proto.Message
	if err == nil {
		message, err = packed.UnmarshalNew()
	}
	if err != nil {
		return nil, errs.Invalid("malformed Flight SQL request: %.200v", err)
	}
	return message, c.reserve(&c.budget.small, callBytes)
}

func pack(message proto.Message) ([]byte, error) {
	packed, err := anypb.New(message)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(packed)
}

func unsupported(message proto.Message) error {
	return errs.Unsupported("Flight SQL's %s is not supported here", message.ProtoReflect().Descriptor().Name())
}

// A handle is all that is known of a prepared statement or a ticket. The client
// keeps it, so it works on any server, and like a ticket it grants nothing.
type handle struct {
	Text string `json:"sql,omitzero"`
	sql.View
	// Bound is the messages that the parameters came in.
	Bound []message `json:"bound,omitzero"`

	// The rest is for tickets.
	Query string         `json:"query,omitzero"` // an ID, to cancel by
	Range *[2]int64      `json:"range,omitzero"`
	Later bool           `json:"later,omitzero"` // the client reads other endpoints first
	Wrote *engine.Result `json:"wrote,omitzero"` // a write runs when it is planned
}

// handleOf returns the handle that a command has or stands for.
func handleOf(command proto.Message) (h handle, _ error) {
	var encoded []byte
	switch m := command.(type) {
	case *protocol.CommandStatementQuery, *protocol.CommandStatementUpdate, *protocol.ActionCreatePreparedStatementRequest:
		text := m.(interface {
			GetQuery() string
			GetTransactionId() []byte
		})
		return handle{Text: text.GetQuery(), View: sql.View{Transaction: string(text.GetTransactionId())}}, nil
	case interface{ GetPreparedStatementHandle() []byte }:
		encoded = m.GetPreparedStatementHandle()
	case *protocol.TicketStatementQuery:
		encoded = m.GetStatementHandle()
	default:
		return h, unsupported(command)
	}
	if err := json.Unmarshal(encoded, &h, json.RejectUnknownMembers(true)); err != nil {
		return h, errs.Invalid("the statement's handle is not one that Grebe made")
	}
	return h, nil
}

// A run is a statement, ready for its session.
type run struct {
	*sql.Session
	statement  *statement.Statement
	parameters arrow.RecordBatch // or nil
}

func (c *call) openHandle(h handle) (r run, err error) {
	if r.statement, err = statement.Parse(h.Text); err != nil {
		return r, err
	}
	r.Session, err = c.sql.Session(c.ctx, c.principal, h.View)
	return r, err
}

// openBound opens a handle with the parameters in it.
func (c *call) openBound(h handle) (run, error) {
	r, err := c.openHandle(h)
	if err == nil {
		r.parameters, err = c.parameters(r.statement, &receiver{call: c, source: replay(h.Bound)})
	}
	if err == nil && r.parameters != nil && r.parameters.NumRows() != 1 && !sql.Writes(r.statement) {
		err = errs.Invalid("a query takes one row of parameters, not %d", r.parameters.NumRows())
	}
	return r, err
}

func (c *call) write(r run) (engine.Result, error) {
	if err := c.reserve(&c.budget.scans, c.db.ScanBytes()+uploadBytes); err != nil {
		return engine.Result{}, err
	}
	result, err := r.Write(c.ctx, r.statement, r.parameters)
	c.outcome.Version, c.outcome.Rows = int64(result.Version), result.Rows
	return result, err
}
