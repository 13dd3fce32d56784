//go:build cgo

package duck

import (
	"cmp"
	"slices"

	"example.com/grebe/internal/errs"
)

// A hider keeps row IDs out of each "*" in a query that names them elsewhere. To
// DuckDB they are then an ordinary column, as its C API has no hidden ones.
type hider struct {
	changed bool
	err     error
}

// hide rewrites the queries in a tree, in which some names are those of CTEs.
func (h *hider) hide(tree any, ctes []string) {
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
			h.hide(cte["value"], ctes)
			ctes = append(ctes, cte.text("key"))
		}
		h.exclude(n["select_list"], h.tables(n.child("from_table"), ctes))
		for key, child := range n {
			if key != "cte_map" {
				h.hide(child, ctes)
			}
		}
		return false
	})
}

// tables returns what a FROM calls the stored tables in it.
func (h *hider) tables(from node, ctes []string) []string {
	switch name := from.text("table_name"); from.text("type") {
	case "base_table":
		if schema := from.text("schema_name"); schema == RowIDSchema || schema == "" && slices.Contains(ctes, name) {
			return nil
		} else if len(from.list("column_name_alias")) > 0 {
			h.err = errs.Unsupported("a query that names %s cannot rename a table's columns by position", rowID)
		}
		return []string{cmp.Or(from.text("alias"), name)}
	case "join":
		left, right := h.tables(from.child("left"), ctes), h.tables(from.child("right"), ctes)
		if from.text("ref_type") == "natural" && len(left)+len(right) > 0 {
			h.err = errs.Unsupported("a query that names %s cannot have a NATURAL JOIN: list the columns with USING", rowID)
		}
		if slices.Contains([]string{"semi", "anti"}, from.text("join_type")) {
			return left
		}
		return append(left, right...)
	case "pivot":
		if len(h.tables(from.child("source"), ctes)) > 0 {
			h.err = errs.Unsupported("a query that names %s can pivot only a subquery", rowID)
		}
	}
	return nil
}

func (h *hider) exclude(selected any, tables []string) {
	walk(selected, func(n node) bool {
		if n.text("class") != "star" {
			return n["cte_map"] == nil
		}
		excluded := slices.ContainsFunc(n.list("exclude_list"), func(c any) bool { return node{"c": c}.text("c") == rowID })
		for _, table := range tables {
			if of := n.text("relation_name"); !excluded && n["expr"] == nil && (of == "" || of == table) {
				n["qualified_exclude_list"] = append(n.list("qualified_exclude_list"), map[string]any{"table": table, "column": rowID})
				h.changed = true
			}
		}
		return true
	})
}
