package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/tickets"
)

// committed returns a printer of a commit that did something to rows.
func (c call) committed(verb string) func(engine.Result) {
	return func(r engine.Result) {
		fmt.Fprintf(c.out, "version %d: %s %s\n", r.Version, verb, count(r.Rows, "row"))
	}
}

func (c call) version(r engine.Result) { fmt.Fprintf(c.out, "version %d\n", r.Version) }

func resolutionFlags(cmd *cobra.Command, r *tickets.Resolution) {
	cmd.Flags().StringVar((*string)(&r.OnConflict), "on-conflict", "", "for cells written since they were read: fail, keep_newer or overwrite")
	cmd.Flags().BoolVar(&r.MixProducers, "mix-producers", false, "let a vector column hold values of two producers")
}

func commitCommand() *cobra.Command {
	var request tickets.Commit
	cmd := clientCommand("commit TABLE UPLOAD...", "Publish staged uploads as one version",
		"  flightsrv commit clips 01a36c1e-52d0-7c4a-9b1f-3d8e5a7c2f10 --on-conflict keep_newer", func(c call) error {
			request.Target, request.Uploads = c.target(), c.args[1:]
			return act(c, request, c.committed("wrote"))
		})
	resolutionFlags(cmd, &request.Resolution)
	idFlag(cmd, &request.Once)
	return cmd
}

func deleteCommand() *cobra.Command {
	var request tickets.Delete
	cmd := clientCommand("delete TABLE", "Delete rows by filter, ID or key", `  flightsrv delete clips --filter "score < 0.1"`, func(c call) error {
		request.Target = c.target()
		return act(c, request, c.committed("deleted"))
	})
	rowFlags(cmd, &request.Filter, &request.Rows, &request.Keys)
	idFlag(cmd, &request.Once)
	return cmd
}

func alterCommand() *cobra.Command {
	request := tickets.Alter{Rename: map[string]string{}, Widen: map[string]string{}}
	cmd := clientCommand("alter TABLE", "Add, drop, rename or widen columns, without touching data",
		`  flightsrv alter clips --add "embedding=fixed_size_list<float32>[768]" --rename text=caption --widen views=int64`, func(c call) error {
			request.Target = c.target()
			return act(c, request, c.version)
		})
	pairs := func(flag, usage string, set func(name, value string)) {
		cmd.Flags().Func(flag, usage, func(text string) error {
			name, value, ok := strings.Cut(text, "=")
			if set(name, value); !ok {
				return errors.New("give it as NAME=VALUE")
			}
			return nil
		})
	}
	pairs("add", "add a column, as `NAME=TYPE`", func(name, dt string) {
		request.Add = append(request.Add, tickets.NewColumn{Name: name, Type: dt})
	})
	pairs("rename", "rename a column, as `OLD=NEW`", func(name, to string) { request.Rename[name] = to })
	pairs("widen", "widen a column, as `NAME=TYPE`", func(name, dt string) { request.Widen[name] = dt })
	cmd.Flags().StringArrayVar(&request.Drop, "drop", nil, "drop a `column`")
	idFlag(cmd, &request.Once)
	return cmd
}

func tagCommand() *cobra.Command {
	var request tickets.Tag
	cmd := clientCommand("tag TABLE NAME", "Name a version, which cleanup then keeps", "  flightsrv tag clips train-v1 --version 7", func(c call) error {
		request.Target, request.Tag = c.target(), c.args[1]
		return act(c, request, c.version)
	})
	whenFlags(cmd, &request.When)
	cmd.Flags().BoolVar(&request.Replace, "replace", false, "move the tag if it exists")
	cmd.Flags().BoolVar(&request.Delete, "delete", false, "remove the tag")
	idFlag(cmd, &request.Once)
	return cmd
}

func restoreCommand() *cobra.Command {
	var request tickets.Restore
	cmd := clientCommand("restore TABLE", "Make an earlier version the latest", "  flightsrv restore clips --version train-v1", func(c call) error {
		request.Target = c.target()
		return act(c, request, c.committed("restored"))
	})
	whenFlags(cmd, &request.When)
	idFlag(cmd, &request.Once)
	return cmd
}

func dropCommand() *cobra.Command {
	var request tickets.Drop
	cmd := clientCommand("drop TABLE", "Drop a table; restore brings it back until gc expires it", "  flightsrv drop clips", func(c call) error {
		request.Target = c.target()
		return act(c, request, c.committed("dropped"))
	})
	idFlag(cmd, &request.Once)
	return cmd
}
