// Package cli is the flightsrv command. Every client command goes through Flight,
// to a server or to one of its own on a store, so both behave alike.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"example.com/grebe/flight"
	"example.com/grebe/tickets"
)

const defaultAddress = "127.0.0.1:8815"

// Run runs a command line and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "flightsrv",
		Short:         "Grebe: versioned tables for AI datasets, over Arrow Flight",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(serveCommand(), tokenCommand(), tablesCommand(), describeCommand(), logCommand(), uploadsCommand(),
		readCommand("head"), readCommand("read"), sqlCommand(), putCommand(), commitCommand(), deleteCommand(), alterCommand(),
		tagCommand(), restoreCommand(), dropCommand(), compactCommand(), gcCommand(), verifyCommand(),
		searchCommand(), indexCommand(), indexesCommand(), explainCommand(), promoteCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "flightsrv:", printableLines(err.Error()))
		return 1
	}
	return 0
}

// A call is one run of a client command.
type call struct {
	ctx    context.Context
	client *flight.Client
	args   []string
	out    io.Writer
	json   bool
	// explain words an error for a terminal.
	explain func(error) error
}

// target returns the table, which is every command's first argument.
func (c call) target() tickets.Target { return tickets.Target{Table: c.args[0]} }

// clientCommand returns a command that connects and then calls run. The words of
// use after the first are its arguments; one that ends in "..." may repeat, and one
// in brackets may be left out.
func clientCommand(use, short, example string, run func(call) error) *cobra.Command {
	var connection connection
	var asJSON bool
	cmd := &cobra.Command{Use: use, Short: short, Example: example}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if n := strings.Count(use, " "); len(args) < n-strings.Count(use, "[") || len(args) > n && !strings.HasSuffix(use, "...") {
			return fmt.Errorf("usage: flightsrv %s [flags]", use)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, disconnect, err := connection.open(cmd.Context(), cmd.Name() == "put" || cmd.Name() == "sql")
		if err != nil {
			return err
		}
		defer disconnect()
		return connection.explain(run(call{cmd.Context(), client, args, cmd.OutOrStdout(), asJSON, connection.explain}))
	}
	connection.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// act runs an action and prints its result, as JSON or by show.
func act[R any](c call, action tickets.Action[R], show func(R)) error {
	result, err := flight.Do(c.ctx, c.client, action)
	if err != nil {
		return err
	}
	return report(c, result, show)
}

func report[R any](c call, result R, show func(R)) error {
	if !c.json {
		show(result)
		return nil
	}
	data, err := tickets.Encode(result)
	if err == nil {
		_, err = fmt.Fprintf(c.out, "%s\n", data)
	}
	return err
}

// versionFlag is a number, a tag or "latest".
type versionFlag struct{ *tickets.Version }

func (versionFlag) String() string { return "" }
func (versionFlag) Type() string   { return "version" }

func (f versionFlag) Set(text string) error {
	if _, err := strconv.ParseInt(text, 10, 64); err != nil {
		text = strconv.Quote(text)
	}
	return f.UnmarshalJSON([]byte(text))
}

func whenFlags(cmd *cobra.Command, when *tickets.When) {
	cmd.Flags().Var(versionFlag{&when.Version}, "version", "a version's number or tag")
	cmd.Flags().TimeVar(&when.AsOf, "as-of", time.Time{}, []string{time.RFC3339Nano}, "the version at a `time`, like 2027-01-31T12:00:00Z")
}

func idFlag(cmd *cobra.Command, once *tickets.Once) {
	cmd.Flags().StringVar(&once.ID, "id", "", "make repeats with this ID have one effect")
}

func rowFlags(cmd *cobra.Command, filter *string, rows *tickets.RowIDs, keys *tickets.Keys) {
	cmd.Flags().StringVar(filter, "filter", "", "rows that pass a SQL `expression`")
	cmd.Flags().Int64SliceVar((*[]int64)(rows), "rows", nil, "rows by `ID`")
	cmd.Flags().Func("keys", "rows by primary key, as a JSON `list`", func(text string) error {
		if json.Unmarshal([]byte(text), keys) != nil || *keys == nil {
			return errors.New(`give a JSON list, like [7, 9], ["a", "b"] or [["a", 1], ["a", 2]]`)
		}
		return nil
	})
}
