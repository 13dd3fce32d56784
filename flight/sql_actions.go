package flight

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/sql"
	"example.com/grebe/tickets"
)

// A standardAction is one that Flight or Flight SQL defines. Its bodies are protobuf.
type standardAction struct {
	name, description string
	run               func(c *call, body []byte) ([]byte, error)
}

// packed adapts a handler of Flight SQL's messages, each of which travels in an Any.
func packed[M proto.Message](handle func(*call, M) (proto.Message, error)) func(*call, []byte) ([]byte, error) {
	return func(c *call, body []byte) ([]byte, error) {
		message, err := c.unpack(body)
		if err != nil {
			return nil, err
		}
		request, ok := message.(M)
		if !ok {
			return nil, unsupported(message)
		}
		result, err := handle(c, request)
		if result == nil || err != nil {
			return nil, err
		}
		return pack(result)
	}
}

// bare adapts a handler of Flight's own messages.
func bare[T any, M interface {
	*T
	proto.Message
}](handle func(*call, M) proto.Message) func(*call, []byte) ([]byte, error) {
	return func(c *call, body []byte) ([]byte, error) {
		request := M(new(T))
		if len(body) > tickets.MaxBytes || proto.Unmarshal(body, request) != nil {
			return nil, errs.Invalid("the action's body is malformed, or longer than %d bytes", tickets.MaxBytes)
		}
		return proto.Marshal(handle(c, request))
	}
}

var standardActions = []standardAction{
	{flightsql.CreatePreparedStatementActionType, "Flight SQL: prepare a statement", packed(prepare)},
	{flightsql.ClosePreparedStatementActionType, "Flight SQL: nothing, as the server keeps none",
		packed(func(*call, *protocol.ActionClosePreparedStatementRequest) (proto.Message, error) { return nil, nil })},
	{flightsql.BeginTransactionActionType, "Flight SQL: begin a transaction on one table",
		packed(func(c *call, _ *protocol.ActionBeginTransactionRequest) (proto.Message, error) {
			return &protocol.ActionBeginTransactionResult{TransactionId: []byte(c.db.Begin())}, nil
		})},
	{flightsql.EndTransactionActionType, "Flight SQL: commit or roll back", packed(endTransaction)},
	{flight.CancelFlightInfoActionType, "Flight SQL: cancel a query on this server",
		bare(func(c *call, request *flight.CancelFlightInfoRequest) proto.Message {
			return &flight.CancelFlightInfoResult{Status: c.cancel(request.Info)}
		})},
	{flightsql.CancelQueryActionType, "Flight SQL: the older form of that", packed(cancelQuery)},
	{flight.GetSessionOptionsActionType, "Flight SQL: the catalog and schema", bare(getSessionOptions)},
	{flight.SetSessionOptionsActionType, "Flight SQL: confirm them, as they cannot change", bare(setSessionOptions)},
	{flight.CloseSessionActionType, "Flight SQL: nothing, as the server keeps none",
		bare(func(*call, *flight.CloseSessionRequest) proto.Message {
			return &flight.CloseSessionResult{Status: flight.CloseSessionResultClosed}
		})},
}

// doStandard runs an action if it is a standard one.
func (c *call) doStandard(request *flight.Action) (found bool, _ error) {
	i := slices.IndexFunc(standardActions, func(a standardAction) bool { return a.name == request.GetType() })
	if i < 0 {
		return false, nil
	}
	c.outcome.Action = standardActions[i].name
	body, err := standardActions[i].run(c, request.GetBody())
	if err != nil {
		return true, err
	}
	return true, c.SendMsg(&flight.Result{Body: body})
}

func prepare(c *call, request *protocol.ActionCreatePreparedStatementRequest) (proto.Message, error) {
	h, _ := handleOf(request)
	r, err := c.openHandle(h)
	if err != nil {
		return nil, err
	}
	parameters, rows, err := r.Prepare(c.ctx, r.statement)
	if errors.Is(err, errs.ErrUnsupported) { // ADBC would take that to be about preparing, and hide it.
		return nil, errs.Invalid("%v", err)
	} else if err != nil {
		return nil, err
	}
	if rows == nil { // Older JDBC drivers know an update by this.
		rows = arrow.NewSchema(nil, nil)
	}
	result := &protocol.ActionCreatePreparedStatementResult{
		DatasetSchema: flight.SerializeSchema(rows, memory.DefaultAllocator), ParameterSchema: flight.SerializeSchema(parameters, memory.DefaultAllocator),
		IsUpdate: new(sql.Writes(r.statement)),
	}
	result.PreparedStatementHandle, err = tickets.Encode(h)
	return result, err
}

func endTransaction(c *call, request *protocol.ActionEndTransactionRequest) (proto.Message, error) {
	commit := request.Action == flightsql.EndTransactionCommit
	if !commit && request.Action != flightsql.EndTransactionRollback {
		return nil, errs.Invalid("a transaction ends in commit or rollback")
	}
	session, err := c.sql.Session(c.ctx, c.principal, sql.View{Transaction: string(request.TransactionId)})
	if err != nil {
		return nil, err
	}
	result, err := session.End(c.ctx, commit)
	c.outcome.Version = int64(result.Version)
	return nil, err
}

var sessionOptions = map[string]string{"catalog": sql.Catalog, "schema": sql.MainSchema}

func getSessionOptions(*call, *flight.GetSessionOptionsRequest) proto.Message {
	result := &flight.GetSessionOptionsResult{SessionOptions: map[string]*flight.SessionOptionValue{}}
	for name, value := range sessionOptions {
		result.SessionOptions[name] = &flight.SessionOptionValue{OptionValue: &protocol.SessionOptionValue_StringValue{StringValue: value}}
	}
	return result
}

func setSessionOptions(_ *call, request *flight.SetSessionOptionsRequest) proto.Message {
	result := &flight.SetSessionOptionsResult{Errors: map[string]*flight.SetSessionOptionsResultError{}}
	for name, value := range request.SessionOptions {
		if fixed, known := sessionOptions[name]; !known {
			result.Errors[name] = &flight.SetSessionOptionsResultError{Value: flight.SetSessionOptionsResultErrorInvalidName}
		} else if value.GetStringValue() != fixed {
			result.Errors[name] = &flight.SetSessionOptionsResultError{Value: flight.SetSessionOptionsResultErrorInvalidValue}
		}
	}
	return result
}
