package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/sql/statement"
)

func sqlCommand() *cobra.Command {
	var asCSV, rawCSV, asArrow bool
	example := `  flightsrv sql "SELECT source, count(*) FROM clips GROUP BY 1"
  flightsrv sql --csv 'FROM "clips@train-v1" WHERE duration > 5' > long.csv
  flightsrv sql < script.sql
  flightsrv sql --store ./data`
	var cmd *cobra.Command
	cmd = clientCommand("sql [STATEMENTS]", "Run SQL from the argument or standard input, or in a shell", example, func(c call) error {
		s := &script{call: c, sql: c.client.SQL(), notes: cmd.ErrOrStderr(), print: printGrid}
		switch {
		case asCSV || rawCSV:
			s.print = func(c call, batches array.RecordReader) error { return printCSV(c.out, batches, !rawCSV) }
		case asArrow:
			s.print = printArrow
		case c.json:
			s.print = printJSON
		}
		if len(c.args) > 0 {
			return s.runAll(strings.NewReader(c.args[0]))
		} else if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
			return s.shell()
		}
		return s.runAll(cmd.InOrStdin())
	})
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV, with an apostrophe before text that a spreadsheet would run as a formula")
	cmd.Flags().BoolVar(&rawCSV, "raw-csv", false, "print CSV with text exactly as it is, for programs")
	cmd.Flags().BoolVar(&asArrow, "arrow", false, "write an Arrow IPC stream")
	cmd.MarkFlagsMutuallyExclusive("csv", "raw-csv", "arrow", "json")
	return cmd
}

// A script is a series of statements. Rows go to its output, and all else to its notes.
type script struct {
	call
	sql   *flight.SQL
	notes io.Writer
	print func(call, array.RecordReader) error
}

// runAll stops at the first error.
func (s *script) runAll(in io.Reader) error {
	text, err := io.ReadAll(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return err
	}
	statements, rest := statement.Split(string(text))
	if rest != "" {
		statements = append(statements, rest)
	}
	for i, text := range statements {
		if err := s.run(s.ctx, text); err != nil && len(statements) > 1 {
			return errors.Join(fmt.Errorf("statement %d: %w", i+1, s.explain(err)), s.leave())
		} else if err != nil {
			return err
		}
	}
	return s.leave()
}

// leave rolls back what was not committed.
func (s *script) leave() error {
	if !s.sql.InTransaction() {
		return nil
	}
	return errors.Join(errors.New("the transaction was not committed, and so is rolled back"), s.sql.End(s.ctx, false))
}

func (s *script) run(ctx context.Context, text string) error {
	switch strings.TrimSuffix(statement.Words(text), " transaction") {
	case "begin", "start":
		return s.sql.Begin(ctx)
	case "commit", "end":
		return s.sql.End(ctx, true)
	case "rollback", "abort":
		return s.sql.End(ctx, false)
	}
	batches, err := s.sql.Run(ctx, text)
	if err != nil {
		return err
	}
	defer batches.Release()
	if parsed, err := statement.Parse(text); err != nil || !sql.Writes(parsed) && (!parsed.Explain || s.json) {
		return s.print(s.call, batches)
	}
	for batches.Next() {
		batch := batches.RecordBatch()
		if rows, ok := batch.Column(0).(*array.Int64); !ok {
			fmt.Fprintln(s.out, printableLines(batch.Column(1).ValueStr(0))) // A plan is a drawing.
		} else if version, ok := batch.Schema().Metadata().GetValue(engine.VersionKey); ok {
			fmt.Fprintf(s.notes, "%s, in version %s\n", count(rows.Value(0), "row"), version)
		} else {
			fmt.Fprintln(s.notes, count(rows.Value(0), "row"))
		}
	}
	return batches.Err()
}

// shell reads statements from a terminal, with editing and history, up to Ctrl-D.
func (s *script) shell() error {
	fmt.Fprintln(s.notes, "End each statement with a semicolon. SHOW TABLES lists the tables, Ctrl-C stops a query, and Ctrl-D leaves.")
	s.ctx = context.WithoutCancel(s.ctx) // An interrupt ends a query, and not the shell.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{bufio.NewReader(os.Stdin), s.out}, "")
	for pending := ""; ; {
		terminal.SetPrompt(s.prompt(pending))
		line, err := readLine(terminal)
		if word := strings.Trim(line, " ;"); errors.Is(err, io.EOF) || pending == "" && (word == "exit" || word == "quit" || word == `\q`) {
			return s.leave()
		} else if err != nil {
			return err
		}
		var statements []string
		statements, pending = statement.Split(pending + line + "\n")
		ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt)
		for _, text := range statements {
			if err := s.run(ctx, text); err != nil { // The rest of the line may rely on it.
				fmt.Fprintln(s.notes, "error:", printableLines(s.explain(err).Error()))
				break
			}
		}
		stop()
	}
}

func (s *script) prompt(pending string) string {
	if pending != "" {
		return "   ... "
	} else if s.sql.InTransaction() {
		return "grebe* "
	}
	return "grebe> "
}

// readLine keeps the terminal raw only while it reads, so that Ctrl-C signals a query.
func readLine(terminal *term.Terminal) (string, error) {
	fd := int(os.Stdin.Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, cooked) //nolint:errcheck // There is nothing else to do.
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = terminal.SetSize(width, height)
	}
	return terminal.ReadLine()
}
