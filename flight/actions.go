package flight

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"example.com/grebe/internal/errs"
	"example.com/grebe/tickets"
)

type action struct {
	name, description string
	run               func(ctx context.Context, s *service, body []byte) (any, error)
}

func define[A tickets.Action[R], R any](description string) action {
	var zero A
	return action{zero.Name(), description, func(ctx context.Context, s *service, body []byte) (any, error) {
		request, table, err := parse[A](s, body)
		if err != nil {
			return nil, err
		}
		return request.Run(ctx, table)
	}}
}

var actions = []action{
	define[tickets.Commit]("Publish staged uploads as one version: {table, uploads, on_conflict?, mix_producers?, id?}"),
	define[tickets.Delete]("Delete rows: {table, filter | rows | keys, id?}"),
	define[tickets.Alter]("Change columns without touching data: {table, add?, drop?, rename?, widen?, id?}"),
	define[tickets.Tag]("Name a version: {table, name, version? | as_of?, replace?, delete?, id?}"),
	define[tickets.Restore]("Make an earlier version the latest: {table, version | as_of, id?}"),
	define[tickets.Drop]("Drop a table, recoverably until gc: {table, id?}"),
	define[tickets.Compact]("Merge files, fold in corrections, move columns: {table, columns?, group?, format?, full?}"),
	define[tickets.GC]("Delete expired versions and unused files: {table, retain_seconds?, retain_jobs_seconds?, dry_run?}"),
	define[tickets.Verify]("Check every reference and checksum: {table}"),
	define[tickets.Describe]("Columns, coverage, groups and tags: {table, version? | as_of?}"),
	define[tickets.Versions]("What each version changed: {table, limit?, before?}"),
	define[tickets.Uploads]("Uploads that are staged and not committed: {table}"),
}

func (s *service) ListActions(_ *flight.Empty, stream flight.FlightService_ListActionsServer) error {
	for _, a := range actions {
		if err := stream.Send(&flight.ActionType{Type: a.name, Description: a.description}); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) DoAction(call *flight.Action, stream flight.FlightService_DoActionServer) error {
	var names []string
	for _, a := range actions {
		if names = append(names, a.name); a.name != call.GetType() {
			continue
		}
		result, err := a.run(stream.Context(), s, call.GetBody())
		if err != nil {
			return err
		}
		body, err := tickets.Encode(result)
		if err != nil {
			return err
		}
		return stream.Send(&flight.Result{Body: body})
	}
	return errs.Unsupported("action %.100q is unknown: the actions are %s", call.GetType(), strings.Join(names, ", "))
}
