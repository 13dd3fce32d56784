package flight

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/go-json-experiment/json"

	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

type action struct {
	name, description string
	right             auth.Right
	run               func(c *call, body []byte) (any, error)
}

// A weight says how much memory an action needs.
type weight bool

const (
	light weight = false
	heavy weight = true // It goes through a table's files, as a scan does.
)

// define takes the right as an argument, so that no action can be without one.
func define[A tickets.Action[R], R any](right auth.Right, w weight, description string) action {
	var zero A
	return action{zero.Name(), description, right, func(c *call, body []byte) (any, error) {
		request, table, err := parse[A](c, right, body)
		reader, _ := any(request).(interface{ ReadsFiles() bool })
		if err == nil && (w == heavy || reader != nil && reader.ReadsFiles()) {
			err = c.reserve(&c.budget.scans, c.db.ScanBytes()+uploadBytes)
		} else if err == nil {
			err = c.reserve(&c.budget.small, callBytes)
		}
		if err != nil {
			return nil, err
		}
		if slow, ok := any(&request).(interface{ ReportTo(func(tickets.Progress)) }); ok {
			// If the client has gone, the action ends with its context.
			slow.ReportTo(func(p tickets.Progress) { _ = c.sendResult(p) })
		}
		return request.Run(c.ctx, table)
	}}
}

var actions = []action{
	define[tickets.Commit](auth.Write, light, "Publish staged uploads, or Parquet files, as one version: {table, uploads | files and mode, on_conflict?, mix_producers?, id?}"),
	define[tickets.Delete](auth.Write, light, "Delete rows: {table, filter | rows | keys, id?}"),
	define[tickets.Alter](auth.Admin, light, "Change columns without touching data: {table, add?, drop?, rename?, widen?, id?}"),
	define[tickets.Tag](auth.Write, light, "Name a version: {table, name, version? | as_of?, replace?, delete?, complete?, indexed?, tolerance?, wait_seconds?, id?}"),
	define[tickets.Restore](auth.Admin, light, "Make an earlier version the latest: {table, version | as_of, id?}"),
	define[tickets.Drop](auth.Admin, light, "Drop a table, recoverably until gc: {table, id?}"),
	define[tickets.Compact](auth.Admin, heavy, "Merge files, fold in corrections, move columns: {table, columns?, group?, format?, full?, split? | task?}"),
	// A build's memory is the engine's to bound, and many may be waiting for their turn.
	define[tickets.Index](auth.Write, light, "Create, update or drop an index: {table, column, type?, metric?, params?, replace?, full?, split? | task?, drop?, progress?, id?}"),
	define[tickets.GC](auth.Admin, heavy, "Delete expired versions and unused files: {table, retain_seconds?, retain_jobs_seconds?, dry_run?}"),
	define[tickets.Verify](auth.Admin, heavy, "Check every reference and checksum: {table}"),
	define[tickets.Describe](auth.Read, light, "Columns, coverage, groups, indexes and tags: {table, version? | as_of?}"),
	define[tickets.Explain](auth.Read, heavy, "The indexes that a read would use, and what it would skip: the read's own fields"),
	define[tickets.Versions](auth.Read, light, "What each version changed: {table, limit?, before?}"),
	define[tickets.Uploads](auth.Write, light, "Uploads that are staged and not committed: {table}"),
}

func (s *service) ListActions(_ *flight.Empty, stream flight.FlightService_ListActionsServer) error {
	for _, a := range actions {
		if err := stream.Send(&flight.ActionType{Type: a.name, Description: a.description + ". Needs the " + a.right.String() + " right"}); err != nil {
			return err
		}
	}
	for _, a := range standardActions {
		if err := stream.Send(&flight.ActionType{Type: a.name, Description: a.description}); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) DoAction(request *flight.Action, stream flight.FlightService_DoActionServer) error {
	if found, err := callOf(stream.Context()).doStandard(request); found {
		return err
	}
	var names []string
	for _, a := range actions {
		if names = append(names, a.name); a.name != request.GetType() {
			continue
		}
		c := callOf(stream.Context())
		c.outcome.Action = a.name
		result, err := a.run(c, request.GetBody())
		if err != nil {
			return err
		}
		return c.sendResult(result)
	}
	return errs.Unsupported("action %.100q is unknown: the actions are %s", request.GetType(), strings.Join(names, ", "))
}

func (c *call) sendResult(result any) error {
	body, err := tickets.Encode(result)
	if err != nil {
		return err
	}
	return c.SendMsg(&flight.Result{Body: body})
}

// Follow is [Do] for an action that may report its progress before its result.
func Follow[R any](ctx context.Context, c *Client, a tickets.Action[R], hear func(tickets.Progress)) (result R, err error) {
	body, err := tickets.Encode(a)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.flight.DoAction(ctx, &flight.Action{Type: a.Name(), Body: body})
	for err == nil {
		var reply *flight.Result
		if reply, err = stream.Recv(); err != nil {
			break
		}
		var p tickets.Progress
		if json.Unmarshal(reply.Body, &p, json.RejectUnknownMembers(true)) != nil {
			err = json.Unmarshal(reply.Body, &result)
			break
		}
		hear(p)
	}
	return result, err
}
