// Package cli is the flightsrv command. Every client command goes through Flight,
// to a server or to one of its own on a store, so both behave alike.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/store/local"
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
	root.AddCommand(serveCommand(), tablesCommand(), describeCommand(), logCommand(), uploadsCommand(),
		readCommand("head"), readCommand("read"), putCommand(), commitCommand(), deleteCommand(), alterCommand(),
		tagCommand(), restoreCommand(), dropCommand(), compactCommand(), gcCommand(), verifyCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "flightsrv:", printable(err.Error()))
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
}

// target returns the table, which is every command's first argument.
func (c call) target() tickets.Target { return tickets.Target{Table: c.args[0]} }

// clientCommand returns a command that connects and then calls run. The words of
// use after the first are its arguments; one that ends in "..." may repeat.
func clientCommand(use, short, example string, run func(call) error) *cobra.Command {
	var server, dir string
	var asJSON bool
	cmd := &cobra.Command{Use: use, Short: short, Example: example}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if n := strings.Count(use, " "); len(args) < n || len(args) > n && !strings.HasSuffix(use, "...") {
			return fmt.Errorf("usage: flightsrv %s [flags]", use)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := os.Stat(dir); dir != "" && !strings.Contains(dir, "://") && cmd.Name() != "put" && err != nil {
			return fmt.Errorf("there is no store at %s", dir)
		}
		client, disconnect, err := connect(server, dir)
		if err != nil {
			return err
		}
		defer disconnect()
		err = run(call{cmd.Context(), client, args, cmd.OutOrStdout(), asJSON})
		if remote, ok := errors.AsType[statusError](err); ok && remote.GRPCStatus().Code() == codes.Unavailable {
			return fmt.Errorf("cannot reach a server at %s: start one with \"flightsrv serve\", or give --store DIR", server)
		} else if ok {
			return errors.New(remote.GRPCStatus().Message())
		}
		return err
	}
	cmd.Flags().StringVar(&server, "server", defaultAddress, "the server's `address`")
	cmd.Flags().StringVar(&dir, "store", "", "work directly on this store `directory`, with no server")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("server", "store")
	return cmd
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

func openStore(location string) (*local.Store, error) {
	if scheme, path, isURL := strings.Cut(location, "://"); isURL && scheme != "file" {
		return nil, fmt.Errorf("store %q is not supported: give a local directory", location)
	} else if isURL {
		location = path
	}
	return local.Open(location)
}

func connect(address, dir string) (client *flight.Client, disconnect func(), err error) {
	if dir == "" {
		address = strings.TrimPrefix(strings.TrimPrefix(address, "grpc://"), "grpc+tcp://")
		client, err = flight.Dial("passthrough:///" + address)
		return client, func() { client.Close() }, err
	}
	store, err := openStore(dir)
	if err != nil {
		return nil, nil, err
	}
	pipe := bufconn.Listen(1 << 20)
	client, err = flight.Dial("passthrough:///store", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return pipe.DialContext(ctx)
	}))
	if err != nil {
		return nil, nil, err
	}
	server := flight.NewServer(engine.Open(store, engine.Options{}), slog.New(slog.DiscardHandler))
	go server.Serve(pipe) //nolint:errcheck // It ends only when stopped.
	return client, func() { client.Close(); server.Stop(); store.Close() }, nil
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
