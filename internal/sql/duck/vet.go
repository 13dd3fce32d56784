//go:build cgo

package duck

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/grebe/internal/errs"
)

const searchFunction = "search"

var (
	// tableFunctions are those that a query may call. DuckDB's own read only their arguments.
	tableFunctions = []string{searchFunction, "range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
	// Functions with these prefixes see or change the instance, or bind a second query.
	// A test holds the list to DuckDB's own catalog.
	closedFunctions = []string{
		"__", "current_setting", "current_connection_id", "current_query_id", "current_transaction_id", "txid_current",
		"currval", "nextval", "setval", "getenv", "getvariable", "write_log", "sleep_ms", "pg_sleep", "pg_get_",
		"get_block_size", "format_type", "json_serialize_plan",
	}
	// DuckDB's own views have these prefixes, and would be found before a table.
	closedTables = []string{"duckdb_", "pragma_", "sqlite_", "pg_"}
	// relations are the other things that can stand in a FROM.
	relations = []string{"SUBQUERY", "JOIN", "EMPTY", "EXPRESSION_LIST", "PIVOT"}
)

// A node is an object in the syntax tree that json_serialize_sql gives.
type node map[string]any

func lower(value any) string {
	s, _ := value.(string)
	return strings.ToLower(s)
}

func (n node) text(key string) string { return lower(n[key]) }

func (n node) child(key string) node {
	m, _ := n[key].(map[string]any)
	return m
}

func (n node) list(key string) []any {
	l, _ := n[key].([]any)
	return l
}

// walk visits the objects in a tree, and goes into those for which visit returns true.
func walk(tree any, visit func(node) bool) {
	switch t := tree.(type) {
	case []any:
		for _, item := range t {
			walk(item, visit)
		}
	case map[string]any:
		if visit(t) {
			for _, child := range t {
				walk(child, visit)
			}
		}
	}
}

// A verdict is what vetting made of a text that may run.
type verdict struct {
	text   string
	rowIDs bool // it names them
	// wholeRows has, by table, the aliases that it also uses as values.
	wholeRows map[string][]string
}

// judge refuses all but one SELECT that keeps to the caller's tables. DuckDB's settings
// already shut out files and the network, but not its catalog or its own state.
// It returns another tree to run in its place, if need be.
func (v *verdict) judge(tree string) (rewritten string, err error) {
	var root map[string]any
	decoder := json.NewDecoder(strings.NewReader(tree))
	if decoder.UseNumber(); decoder.Decode(&root) != nil {
		return "", errs.Invalid("the query is nested too deeply")
	}
	if len(node(root).list("statements")) != 1 {
		return "", errs.Invalid("only SELECT, INSERT, UPDATE, DELETE, and CREATE, ALTER and DROP TABLE can run, one at a time; a PIVOT must list its values with IN")
	}
	var tables []string
	var columns []node
	walk(root, func(n node) bool {
		names := n.list("using_columns")
		if n.text("class") == "column_ref" {
			columns, names = append(columns, n), n.list("column_names")
		} else if n.text("type") == "base_table" {
			tables = append(tables, n.text("table_name"))
		}
		v.rowIDs = v.rowIDs || slices.ContainsFunc(names, func(name any) bool { return lower(name) == rowID })
		err = cmp.Or(err, n.check())
		return err == nil
	})
	h := hider{wholeRows: map[string][]string{}}
	for _, n := range columns {
		h.changed = n.unqualify(tables) || h.changed
	}
	if v.rowIDs && err == nil {
		h.hide(root, nil, nil)
		v.wholeRows, err = h.wholeRows, h.err
	}
	if err != nil || !h.changed {
		return "", err
	}
	var out bytes.Buffer
	err = json.NewEncoder(&out).Encode(root)
	return out.String(), err
}

// unqualify takes the catalog and schema off a column's name, as its table comes to DuckDB with neither.
func (n node) unqualify(tables []string) bool {
	names := n.list("column_names")
	for at := 0; at < 2 && at+2 < len(names) && slices.Contains([]string{Catalog, MainSchema, RowIDSchema}, lower(names[at])); at++ {
		if slices.Contains(tables, lower(names[at+1])) && !slices.Contains(tables, lower(names[0])) {
			n["column_names"] = names[at+1:]
			return true
		}
	}
	return false
}

func hasPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}

func (n node) check() error {
	refuse := func(format string, args ...any) error {
		offset, err := json.Number(fmt.Sprint(n["query_location"])).Int64()
		if err != nil {
			offset = -1
		}
		return &Error{Kind: errs.ErrInvalid, Message: fmt.Sprintf(format, args...), Offset: int(offset)}
	}
	if name := n.text("function_name"); hasPrefix(name, closedFunctions) {
		return refuse("function %s is not available", name)
	}
	kind, _ := n["type"].(string)
	if strings.HasSuffix(kind, "_NODE") && !slices.Contains([]string{"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}, kind) {
		return refuse("a query cannot hold a statement that writes")
	}
	if _, expression := n["class"]; expression || n["query_location"] == nil {
		return nil
	}
	switch name := n.text("table_name"); kind {
	case "TABLE_FUNCTION":
		if name := n.child("function").text("function_name"); !slices.Contains(tableFunctions, name) {
			return refuse("table function %s is not available: there are only %s", name, strings.Join(tableFunctions, ", "))
		}
	case "BASE_TABLE":
		if n["at_clause"] != nil {
			return refuse(`AT is not supported: put the version in the table's name, as in "clips@7" or "clips@train-v1"`)
		}
		if hasPrefix(name, closedTables) || slices.ContainsFunc(n.child("qualified_name").list("path"), func(part any) bool {
			return lower(part) == "information_schema"
		}) {
			return refuse("%s is taken for one of DuckDB's own views, which are not available: use SHOW TABLES, DESCRIBE, or the driver's catalog calls", name)
		}
	case "SHOW_REF":
		if n["query"] == nil {
			return refuse("only SHOW TABLES, and DESCRIBE or SUMMARIZE of a table or query, are available")
		}
	default:
		if !slices.Contains(relations, kind) {
			return refuse("%s is not available", kind)
		}
	}
	return nil
}
