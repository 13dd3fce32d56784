package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/tickets"
)

func indexCommand() *cobra.Command {
	var request tickets.Index
	var cmd *cobra.Command
	cmd = clientCommand("index TABLE COLUMN", "Create an index, bring one up to date, or drop one",
		"  flightsrv index clips embedding --metric cosine\n  flightsrv index clips caption --type text --drop", func(c call) error {
			request.Target, request.Column, request.Progress = c.target(), c.args[1], !c.json
			shown := time.Now()
			result, err := flight.Follow(c.ctx, c.client, request, func(p tickets.Progress) {
				if time.Since(shown) > 2*time.Second {
					shown = time.Now()
					fmt.Fprintf(cmd.ErrOrStderr(), "%.0f%%\n", 100*p.Done)
				}
			})
			if err != nil {
				return err
			}
			return report(c, result, func(r engine.IndexReport) {
				if request.Drop {
					c.version(engine.Result{Version: r.Version})
				} else {
					fmt.Fprintf(c.out, "version %d: indexed %s (%s)\n", r.Version, count(r.Rows, "row"), size(r.Bytes))
				}
			})
		})
	flags := cmd.Flags()
	flags.StringVar(&request.Type, "type", "", "ivf, hnsw, sparse, text, bitmap or sorted (default: by the column's type)")
	flags.StringVar(&request.Metric, "metric", "", "for dense vectors: l2, cosine, dot or hamming (default l2)")
	flags.Func("params", "the type's own settings, as a JSON `object`", func(text string) error {
		if request.Params = jsontext.Value(text); !request.Params.IsValid() {
			return errors.New(`give a JSON object, like {"recall": 0.99}`)
		}
		return nil
	})
	flags.BoolVar(&request.Replace, "replace", false, "rebuild the index if it exists, with these settings")
	flags.BoolVar(&request.Full, "full", false, "rebuild all rows, in as few segments as can hold them")
	flags.BoolVar(&request.Drop, "drop", false, "remove the index")
	idFlag(cmd, &request.Once)
	return cmd
}

func indexesCommand() *cobra.Command {
	var request tickets.Describe
	cmd := clientCommand("indexes TABLE", "List a table's indexes, and how far they have got", "  flightsrv indexes clips", func(c call) error {
		request.Target = c.target()
		d, err := flight.Do(c.ctx, c.client, request)
		if err != nil {
			return err
		}
		return report(c, d.Indexes, func(indexes []engine.IndexInfo) {
			g := newGrid(c.out, "COLUMN", "TYPE", "METRIC", "INDEXED", "UNINDEXED", "SEGMENTS", "SIZE", "PARAMS")
			defer g.Flush()
			for _, x := range indexes {
				g.row(x.Column, x.Type, cmp.Or(x.Metric, "-"), humanize.Comma(x.Indexed), humanize.Comma(x.Unindexed), x.Segments, size(x.Bytes), string(x.Params))
			}
		})
	})
	whenFlags(cmd, &request.When)
	return cmd
}

func promoteCommand() *cobra.Command {
	request, wait := tickets.Tag{Replace: true}, time.Duration(0)
	cmd := clientCommand("promote TABLE TAG", "Move a tag to a version only if its columns and indexes are complete",
		"  flightsrv promote clips serving --indexed embedding,caption --wait 1h", func(c call) error {
			request.Target, request.Tag, request.WaitSeconds = c.target(), c.args[1], wait.Seconds()
			return act(c, request, c.version)
		})
	whenFlags(cmd, &request.When)
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Complete, "complete", nil, "`columns` that must have no unwritten or stale rows")
	flags.StringSliceVar(&request.Indexed, "indexed", nil, "`columns` that must also have an index, and no unindexed rows")
	flags.Int64Var(&request.Tolerance, "tolerance", 0, "how many `rows` may fall short")
	flags.DurationVar(&wait, "wait", 0, "how long to wait for the latest version to be ready")
	cmd.MarkFlagsOneRequired("complete", "indexed")
	idFlag(cmd, &request.Once)
	return cmd
}
