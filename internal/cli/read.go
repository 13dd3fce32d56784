package cli

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"example.com/grebe/tickets"
)

// readCommand returns "read", or "head", which stops after a few rows.
func readCommand(name string) *cobra.Command {
	var request tickets.Read
	var pending tickets.Pending
	var asArrow, skipMissing bool
	limit, short := int64(-1), "Print rows: all, filtered, by ID or key, pending, or changed"
	example := `  flightsrv read clips --keys '[7, 9]' --columns caption
  flightsrv read clips --pending embedding --columns _row_id,caption --arrow > todo.arrow
  flightsrv read clips --since train-v1`
	if name == "head" {
		limit, short, example = 10, "Print a table's first rows", `  flightsrv head clips --filter "duration > 5" -n 3`
	}
	cmd := clientCommand(name+" TABLE", short, example, func(c call) error {
		if request.Target = c.target(); limit != -1 {
			request.Limit = &limit
		}
		if pending != (tickets.Pending{}) {
			request.Pending = &pending
		}
		if skipMissing {
			request.Missing = "skip"
		}
		batches, err := c.client.Read(c.ctx, request)
		if err != nil {
			return err
		}
		defer batches.Release()
		if asArrow {
			return printArrow(c, batches)
		} else if c.json {
			return printJSON(c, batches)
		}
		return printGrid(c, batches)
	})
	flags := cmd.Flags()
	whenFlags(cmd, &request.When)
	rowFlags(cmd, &request.Filter, &request.Rows, &request.Keys)
	flags.StringSliceVar(&request.Columns, "columns", nil, "the `columns` to print, which may include _row_id and _producer.COLUMN")
	flags.Int64VarP(&limit, "limit", "n", limit, "the most rows to print; -1 is all")
	flags.Func("ranges", "scan only these ranges of row IDs, as a JSON `list` like [[0, 1000]]", func(text string) error {
		return json.Unmarshal([]byte(text), &request.Ranges)
	})
	flags.BoolVar(&skipMissing, "skip-missing", false, "leave out rows and keys that are not there")
	flags.StringVar(&pending.Column, "pending", "", "rows where this `column` is unwritten or stale")
	flags.StringVar(&pending.Producer, "producer", "", "with --pending, also rows that this `producer` did not make")
	flags.Var(versionFlag{&request.Since}, "since", "rows inserted, updated or deleted after this version")
	flags.BoolVar(&asArrow, "arrow", false, "write an Arrow IPC stream")
	cmd.MarkFlagsMutuallyExclusive("arrow", "json")
	return cmd
}

func printGrid(c call, batches array.RecordReader) error {
	cells := make([]any, batches.Schema().NumFields())
	for i := range cells {
		cells[i] = batches.Schema().Field(i).Name
	}
	g := newGrid(c.out, cells...)
	printed := 0
	for batches.Next() {
		batch := batches.RecordBatch()
		for row := range int(batch.NumRows()) {
			for i, values := range batch.Columns() {
				cells[i] = cell(values, row)
			}
			g.row(cells...)
			if printed++; printed%10_000 == 0 { // Aligning holds rows in memory.
				if err := g.Flush(); err != nil {
					return err
				}
			}
		}
	}
	if printed == 0 && batches.Err() != nil {
		return batches.Err()
	}
	return errors.Join(g.Flush(), batches.Err())
}

func printArrow(c call, batches array.RecordReader) error {
	w := ipc.NewWriter(c.out, ipc.WithSchema(batches.Schema()))
	for batches.Next() {
		if err := w.Write(batches.RecordBatch()); err != nil {
			return err
		}
	}
	if err := batches.Err(); err != nil {
		return err
	}
	return w.Close()
}
