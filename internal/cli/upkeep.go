package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/tickets"
)

func compactCommand() *cobra.Command {
	var request tickets.Compact
	cmd := clientCommand("compact TABLE", "Merge small files, fold in corrections and drop deleted rows",
		"  flightsrv compact clips\n  flightsrv compact clips --columns caption --group text", func(c call) error {
			request.Target = c.target()
			return act(c, request, func(r engine.CompactReport) {
				fmt.Fprintf(c.out, "version %d: wrote %s (%s), retired %s\n",
					r.Version, count(r.FilesWritten, "file"), size(r.BytesWritten), count(r.FilesRetired, "file"))
			})
		})
	cmd.Flags().StringSliceVar(&request.Columns, "columns", nil, "only these `columns`' groups")
	cmd.Flags().StringVar(&request.Group, "group", "", "move the columns to this group")
	cmd.Flags().StringVar(&request.Format, "format", "", "give the group this format: parquet or vortex")
	cmd.Flags().BoolVar(&request.Full, "full", false, "tidy everything, whatever it costs")
	return cmd
}

func gcCommand() *cobra.Command {
	var request tickets.GC
	cmd := clientCommand("gc TABLE", "Delete expired versions, unused files and abandoned uploads",
		"  flightsrv gc clips --retain 24h --dry-run", func(c call) error {
			request.Target = c.target()
			return act(c, request, func(r engine.GCReport) {
				verb := "deleted"
				if r.DryRun {
					verb = "would delete"
				}
				fmt.Fprintf(c.out, "%s %s, %s and %s (%s); keeps versions from %d on, and tagged ones\n",
					verb, count(r.Versions, "version"), count(r.Files, "file"), count(r.Uploads, "upload"), size(r.Bytes), r.Floor)
			})
		})
	seconds := func(flag, usage string, value **float64) {
		cmd.Flags().Func(flag, usage, func(text string) error {
			scale := 1.0
			if days, ok := strings.CutSuffix(text, "d"); ok {
				text, scale = days+"h", 24
			}
			d, err := time.ParseDuration(text)
			*value = new(d.Seconds() * scale)
			return err
		})
	}
	seconds("retain", "keep a version for this `duration` after it is superseded (default 7d)", &request.RetainSeconds)
	seconds("retain-jobs", "keep a job's uploads for this `duration` after its last (default twice --retain)", &request.RetainJobsSeconds)
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only report")
	return cmd
}

func verifyCommand() *cobra.Command {
	return clientCommand("verify TABLE", "Check every reference and checksum", "  flightsrv verify clips", func(c call) error {
		result, err := flight.Do(c.ctx, c.client, tickets.Verify{Target: c.target()})
		if err != nil {
			return err
		}
		err = report(c, result, func(r engine.VerifyReport) {
			for _, problem := range r.Problems {
				fmt.Fprintln(c.out, printable(problem))
			}
			fmt.Fprintf(c.out, "checked %s and %s (%s)\n", count(r.Versions, "version"), count(r.Files, "data file"), size(r.Bytes))
		})
		if n := len(result.Problems); n > 0 {
			return fmt.Errorf("found %s", count(n, "problem"))
		}
		return err
	})
}
