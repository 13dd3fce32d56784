package cli

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/tickets"
)

// searchParts collects a search's parts as the wire has them, by their kind.
type searchParts map[string][]map[string]any

func searchCommand() *cobra.Command {
	request, parts := tickets.Read{Search: &tickets.Search{K: new(int)}}, searchParts{}
	var cmd *cobra.Command
	cmd = clientCommand("search TABLE", "Print the best rows by vectors, sparse vectors, text, or a fusion of them",
		`  flightsrv search clips --vector 'embedding=[0.1, 0.2]' --filter "duration > 5" --columns caption
  flightsrv search clips --vector "embedding=$(cat query.json)" --with '{"effort": 2}' --text 'caption=red car' -k 5`, func(c call) error {
			request.Target = c.target()
			text, err := json.Marshal(parts)
			if err == nil {
				err = json.Unmarshal(text, request.Search, json.RejectUnknownMembers(true))
			}
			if err != nil {
				return fmt.Errorf("the search is malformed: %w", err)
			}
			batches, err := c.client.Read(c.ctx, request)
			if err != nil {
				return err
			}
			defer batches.Release()
			for _, key := range []string{engine.UnwrittenKey, engine.StaleKey, engine.UnindexedKey} {
				if rows, _ := batches.Schema().Metadata().GetValue(key); rows != "0" {
					fmt.Fprintf(cmd.ErrOrStderr(), "%s rows: %s\n", strings.TrimPrefix(key, "grebe."), printable(rows))
				}
			}
			if c.json {
				return printJSON(c, batches)
			}
			return printGrid(c, batches)
		})
	parts.addFlags(cmd)
	whenFlags(cmd, &request.When)
	flags := cmd.Flags()
	flags.IntVarP(request.Search.K, "top", "k", 10, "how many rows")
	flags.StringVar(&request.Filter, "filter", "", "rank only rows that pass a SQL `expression`")
	flags.StringSliceVar(&request.Columns, "columns", nil, "the `columns` to print, beside _distance or _score")
	flags.StringVar((*string)(&request.Search.Fusion), "fusion", "", "how several parts make one score: rrf or weights")
	flags.IntVar(&request.Search.Depth, "depth", 0, "how many rows of each part to fuse (default 4 times --top)")
	return cmd
}

func (p searchParts) addFlags(cmd *cobra.Command) {
	var last map[string]any
	add := func(kind, usage string, query func(string) any) {
		cmd.Flags().Func(kind, usage, func(text string) error {
			column, value, ok := strings.Cut(text, "=")
			if !ok {
				return errors.New("give it as COLUMN=QUERY")
			}
			last = map[string]any{"column": column, "query": query(value)}
			p[kind] = append(p[kind], last)
			return nil
		})
	}
	asJSON := func(text string) any { return jsontext.Value(text) }
	add("vector", "rank by distance, as `COLUMN=[NUMBER, ...]`", asJSON)
	add("sparse", "rank by a sparse vector, as `COLUMN=JSON` of its indices and values", asJSON)
	add("text", "rank by BM25, as `COLUMN=WORDS`", func(text string) any { return text })
	cmd.Flags().Func("with", "options of the part before it, such as metric, exact, effort and weight, as a JSON `object`", func(text string) error {
		var options map[string]any
		if last == nil || json.Unmarshal([]byte(text), &options) != nil {
			return errors.New("give a JSON object, after --vector, --sparse or --text")
		}
		maps.Copy(last, options)
		return nil
	})
}
