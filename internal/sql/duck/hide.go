//go:build cgo

package duck

import (
	"cmp"
	"slices"

	"example.com/grebe/internal/errs"
)

// A hider keeps row IDs out of each "*" in a query that names them elsewhere, and
// refuses what else would show them. To DuckDB they are then an ordinary last
// column, as its C API has no hidden ones.
type hider struct {
	changed   bool
	wholeRows map[string][]string
	err       error
}

// A stored is a table that has row IDs to hide.
type stored struct{ name, alias string }

func showsRowID(what string) error {
	return errs.Invalid("an UPDATE, a DELETE or a query that names %s cannot have %s", rowID, what)
}

// hide rewrites the queries in a tree. They can see some CTEs, and the tables of
// the queries around them.
func (h *hider) hide(tree any, ctes []string, outer []stored) {
	walk(tree, func(n node) bool {
		if n["cte_map"] == nil {
			return true
		}
		ctes := slices.Clip(ctes)
		if n.text("type") == "recursive_cte_node" {
			ctes = append(ctes, n.text("cte_name"))
		}
		for _, item := range n.child("cte_map").list("map") {
			cte := node(item.(map[string]any))
			h.hide(cte["value"], ctes, outer)
			ctes = append(ctes, cte.text("key"))
		}
		from := n.child("from_table")
		own, others := h.tables(from, ctes)
		seen := append(slices.DeleteFunc(slices.Clone(outer), func(t stored) bool {
			return slices.Contains(others, t.alias) || slices.ContainsFunc(own, func(o stored) bool { return o.alias == t.alias })
		}), own...)
		for key, child := range n {
			if key != "cte_map" {
				walk(child, func(e node) bool { return h.expression(e, own, seen, from.text("type") == "join") })
				h.hide(child, ctes, seen)
			}
		}
		return false
	})
}

// tables returns the stored tables in a FROM, and what it calls the others.
func (h *hider) tables(from node, ctes []string) (own []stored, others []string) {
	name := from.text("table_name")
	switch schema := from.text("schema_name"); from.text("type") {
	case "base_table":
		if schema != RowIDSchema && (schema != "" || !slices.Contains(ctes, name)) {
			return []stored{{name, cmp.Or(from.text("alias"), name)}}, nil
		}
	case "join":
		own, others = h.tables(from.child("left"), ctes)
		right, more := h.tables(from.child("right"), ctes)
		if from.text("ref_type") == "natural" && len(own)+len(right) > 0 {
			h.err = showsRowID("a NATURAL JOIN: list the columns with USING")
		} else if slices.Contains([]string{"semi", "anti"}, from.text("join_type")) {
			return own, others
		}
		return append(own, right...), append(others, more...)
	case "pivot":
		if source, _ := h.tables(from.child("source"), ctes); len(source) > 0 {
			h.err = showsRowID("a PIVOT of a table: pivot a subquery")
		}
	}
	return nil, []string{cmp.Or(from.text("alias"), name)}
}

// expression mends one node of a query, and reports whether its children are the query's too.
func (h *hider) expression(e node, own, seen []stored, joined bool) bool {
	switch names, of := e.list("column_names"), e.text("relation_name"); e.text("class") {
	case "positional_reference":
		if joined && len(own) > 0 {
			h.err = showsRowID("#n with a join")
		}
	case "column_ref":
		for _, t := range seen {
			if len(names) == 1 && lower(names[0]) == t.alias && !slices.Contains(h.wholeRows[t.name], t.alias) {
				h.wholeRows[t.name] = append(h.wholeRows[t.name], t.alias)
			}
		}
	case "star":
		if e["expr"] != nil && len(own) > 0 {
			h.err = showsRowID("COLUMNS with a pattern")
		}
		excluded := slices.ContainsFunc(e.list("exclude_list"), func(c any) bool { return lower(c) == rowID })
		for _, t := range seen {
			if !excluded && (of == t.alias || of == "" && slices.Contains(own, t)) {
				e["qualified_exclude_list"] = append(e.list("qualified_exclude_list"), map[string]any{"table": t.alias, "column": rowID})
				h.changed = true
			}
		}
	}
	return e["cte_map"] == nil
}
