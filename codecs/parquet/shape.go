package parquet

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"example.com/grebe/internal/errs"
)

// A shape is how one Arrow type falls into Parquet's leaf columns.
type shape struct {
	root   *node
	leaves []*node
}

// A node is one level of a type.
//
// Every node is optional, whatever Arrow declares, except a map's entries and
// keys, where arrow-go admits no null. That costs a few bytes a page, and no null
// can be lost.
type node struct {
	dt       arrow.DataType
	children []*node
	storage  storage // of a leaf
	leaf     int     // the index of the first leaf at or below this node

	// A level entry is one of this node's slots if its repetition level is at most
	// rep and its definition level at least slot. It is not null if that reaches def.
	rep, slot, def byte
}

func (n *node) isLeaf() bool { return len(n.children) == 0 }

func (n *node) isList() bool {
	_, ok := n.dt.(arrow.ListLikeType)
	return ok
}

func newShape(dt arrow.DataType) (shape, error) {
	s := shape{root: &node{dt: dt, def: 1}}
	err := s.grow(s.root, false)
	return s, err
}

// grow adds all that lies below n, which may be a map's entries.
func (s *shape) grow(n *node, isEntries bool) (err error) {
	if n.def > math.MaxUint8-2 {
		return errs.Unsupported("a type is nested too deeply for Parquet")
	}
	n.leaf = len(s.leaves)
	for i, f := range childFields(n.dt) {
		child := &node{dt: f.Type, rep: n.rep, slot: n.def}
		if n.isList() {
			child.rep++
			child.slot++
		}
		isMap := n.dt.ID() == arrow.MAP
		if child.def = child.slot + 1; isMap || isEntries && i == 0 {
			child.def = child.slot
		}
		if err := s.grow(child, isMap); err != nil {
			return err
		}
		n.children = append(n.children, child)
	}
	if n.isLeaf() {
		s.leaves = append(s.leaves, n)
		n.storage, err = storageOf(n.dt)
	}
	return err
}

func childFields(dt arrow.DataType) []arrow.Field {
	switch dt.ID() {
	case arrow.STRUCT, arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST, arrow.MAP:
		return dt.(arrow.NestedType).Fields()
	}
	return nil
}

const noFieldID = -1

// describe returns n as Parquet's schema has it.
func (n *node) describe(name string) (schema.Node, error) {
	repetition := parquet.Repetitions.Optional
	if n.def == n.slot {
		repetition = parquet.Repetitions.Required
	}
	if n.isLeaf() {
		s := n.storage
		return schema.NewPrimitiveNodeLogical(name, repetition, s.logical, s.physical, s.length, noFieldID)
	}
	parent := n
	if n.dt.ID() == arrow.MAP {
		parent = n.children[0]
	}
	fields := make(schema.FieldList, len(parent.children))
	for i, f := range childFields(parent.dt) {
		var err error
		if fields[i], err = parent.children[i].describe(f.Name); err != nil {
			return nil, err
		}
	}
	switch n.dt.ID() {
	case arrow.STRUCT:
		return schema.NewGroupNode(name, repetition, fields, noFieldID)
	case arrow.MAP:
		return schema.MapOf(name, fields[0], fields[1], repetition, noFieldID)
	}
	return schema.ListOfWithName(name, fields[0], repetition, noFieldID)
}
