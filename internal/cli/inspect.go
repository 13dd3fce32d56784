package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/tickets"
)

type tableInfo struct {
	Table   string `json:"table"`
	Version int64  `json:"version"`
	Rows    int64  `json:"rows"`
	Columns int    `json:"columns"`
	Error   string `json:"error,omitzero"`
}

func tablesCommand() *cobra.Command {
	return clientCommand("tables", "List the tables", "  flightsrv tables --store ./data", func(c call) error {
		infos, err := c.client.Tables(c.ctx)
		if err != nil {
			return err
		}
		tables := make([]tableInfo, len(infos))
		for i, info := range infos {
			schema, err := flight.DeserializeSchema(info.Schema, memory.DefaultAllocator)
			if err != nil {
				return err
			}
			text, _ := schema.Metadata().GetValue(engine.VersionKey)
			version, _ := strconv.ParseInt(text, 10, 64) // A damaged table has none.
			tables[i] = tableInfo{info.FlightDescriptor.Path[0], version, info.TotalRecords, schema.NumFields(), string(info.AppMetadata)}
		}
		return report(c, tables, func(tables []tableInfo) {
			g := newGrid(c.out, "TABLE", "VERSION", "ROWS", "COLUMNS")
			defer g.Flush()
			for _, t := range tables {
				if t.Error != "" {
					g.row(t.Table, "?", "?", t.Error)
				} else {
					g.row(t.Table, t.Version, humanize.Comma(t.Rows), t.Columns)
				}
			}
		})
	})
}

func describeCommand() *cobra.Command {
	var request tickets.Describe
	cmd := clientCommand("describe TABLE", "Show a table's columns, their coverage, and its groups",
		"  flightsrv describe clips --version train-v1", func(c call) error {
			request.Target = c.target()
			return act(c, request, func(d *engine.Description) { showDescription(c, d) })
		})
	whenFlags(cmd, &request.When)
	return cmd
}

func showDescription(c call, d *engine.Description) {
	fmt.Fprintf(c.out, "%s, version %d of %s: %s, %s\n", d.Table, d.Version, stamp(d.Time), count(d.Rows, "row"), size(d.Bytes))
	if len(d.PrimaryKey) > 0 {
		fmt.Fprintln(c.out, "primary key:", printable(strings.Join(d.PrimaryKey, ", ")))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Tags)) {
		fmt.Fprintf(c.out, "tag %s: version %d\n", name, d.Tags[name])
	}
	fmt.Fprintln(c.out)
	g := newGrid(c.out, "COLUMN", "TYPE", "GROUP", "UNWRITTEN", "STALE", "PRODUCERS")
	for _, column := range d.Columns {
		var producers []string
		for _, name := range slices.Sorted(maps.Keys(column.Producers)) {
			if name != "" {
				producers = append(producers, fmt.Sprintf("%s (%s)", name, humanize.Comma(column.Producers[name])))
			}
		}
		g.row(column.Name, column.Type, column.Group, humanize.Comma(column.Unwritten), humanize.Comma(column.Stale), list(producers))
	}
	g.Flush()
	fmt.Fprintln(c.out)
	g = newGrid(c.out, "GROUP", "FORMAT", "FILES", "SIZE")
	for _, group := range d.Groups {
		g.row(group.Name, group.Format, group.Files, size(group.Bytes))
	}
	g.Flush()
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func list(items []string) string { return cmp.Or(strings.Join(items, ", "), "-") }

func logCommand() *cobra.Command {
	var limit int
	cmd := clientCommand("log TABLE", "Show what each version changed, newest first", "  flightsrv log clips -n 5", func(c call) error {
		return act(c, tickets.Versions{Target: c.target(), Limit: &limit}, func(log tickets.VersionList) {
			g := newGrid(c.out, "VERSION", "TIME", "OPERATION", "ROWS", "WROTE", "DETAIL")
			defer g.Flush()
			for _, e := range slices.Backward(log.Versions) {
				detail := []string{cmp.Or(e.Detail, strings.Join(e.Columns, ", "))}
				if len(e.Producers) > 0 {
					detail = append(detail, "by "+list(e.Producers))
				}
				if len(e.Tags) > 0 {
					detail = append(detail, fmt.Sprintf("(version %d is tagged %s)", e.Version, list(e.Tags)))
				}
				g.row(e.Version, stamp(e.Time), e.Operation, humanize.Comma(e.Rows), size(e.Bytes),
					cmp.Or(strings.TrimSpace(strings.Join(detail, " ")), "-"))
			}
		})
	})
	cmd.Flags().IntVarP(&limit, "limit", "n", 50, "how many versions")
	return cmd
}

func uploadsCommand() *cobra.Command {
	return clientCommand("uploads TABLE", "List uploads that are staged and not committed", "  flightsrv uploads clips", func(c call) error {
		return act(c, tickets.Uploads{Target: c.target()}, func(staged tickets.UploadList) {
			g := newGrid(c.out, "UPLOAD", "TIME", "MODE", "ROWS", "SIZE", "COLUMNS")
			defer g.Flush()
			for _, u := range staged.Uploads {
				g.row(u.Upload, stamp(u.Time), u.Mode, humanize.Comma(u.Rows), size(u.Bytes), list(u.Columns))
			}
		})
	})
}
