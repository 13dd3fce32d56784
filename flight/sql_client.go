package flight

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
)

// SQL runs statements over Flight SQL, in a transaction while one is open.
type SQL struct {
	client      *flightsql.Client
	transaction *flightsql.Txn
}

// SQL returns a new SQL of the client's connection.
func (c *Client) SQL() *SQL {
	return &SQL{client: &flightsql.Client{Client: c.flight, Alloc: memory.DefaultAllocator}}
}

// InTransaction reports whether one is open.
func (s *SQL) InTransaction() bool { return s.transaction != nil }

// Begin opens a transaction.
func (s *SQL) Begin(ctx context.Context) (err error) {
	if s.transaction != nil {
		return errors.New("a transaction is already open")
	}
	s.transaction, err = s.client.BeginTransaction(ctx)
	return err
}

// End commits or rolls back the open transaction.
func (s *SQL) End(ctx context.Context, commit bool) error {
	open := s.transaction
	if s.transaction = nil; open == nil {
		return errors.New("no transaction is open")
	} else if commit {
		return open.Commit(ctx)
	}
	return open.Rollback(ctx)
}

// Run runs a statement, and returns its rows in order. One that writes has one row,
// with its "Count". The caller must Release the reader.
func (s *SQL) Run(ctx context.Context, text string) (array.RecordReader, error) {
	execute := s.client.Execute
	if s.transaction != nil {
		execute = s.transaction.Execute
	}
	info, err := execute(ctx, text)
	if err != nil {
		return nil, err
	}
	schema, err := flight.DeserializeSchema(info.Schema, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	endpoints := info.Endpoint
	return arrays.Chain(schema, func() (array.RecordReader, error) {
		if len(endpoints) == 0 {
			return nil, nil
		}
		ticket := endpoints[0].Ticket
		endpoints = endpoints[1:]
		return s.client.DoGet(ctx, ticket)
	}, cancel), nil
}
