package cli

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/tickets"
)

func explainCommand() *cobra.Command {
	var request tickets.Explain
	cmd := clientCommand("explain TABLE", "Show which indexes a filter would use, and how much it would skip",
		`  flightsrv explain clips --filter "'night' IN tags" --columns caption`, func(c call) error {
			request.Target = c.target()
			result, err := flight.Do(c.ctx, c.client, request)
			if err != nil {
				return err
			}
			return report(c, result, func(e *engine.Explanation) {
				for _, x := range e.Indexes {
					fmt.Fprintf(c.out, "uses the %s index of %s\n", printable(x.Type), printable(x.Column))
				}
				g := newGrid(c.out, "", "ROWS", "SIZE")
				defer g.Flush()
				line := func(name string, a engine.Amount) { g.row(name, humanize.Comma(a.Rows), size(a.Bytes)) }
				line("skipped by index", e.SkippedByIndex)
				line("skipped by bounds", e.SkippedByBounds)
				line("filtered", e.Filtered)
				line("matched", e.Matched)
				line("total", e.Total)
			})
		})
	whenFlags(cmd, &request.When)
	cmd.Flags().StringVar(&request.Filter, "filter", "", "a SQL `expression`")
	cmd.Flags().StringSliceVar(&request.Columns, "columns", nil, "the `columns` that the read would return")
	return cmd
}
