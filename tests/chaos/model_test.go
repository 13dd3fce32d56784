package chaos

import (
	"fmt"
	"maps"
	"slices"

	"github.com/anishathalye/porcupine"
)

// A request concerns one key of the table "pairs". Values are unique, and not zero.
type request struct {
	verb       string
	key, value int64
}

type outcome struct {
	// found is the value read, or 1 if an insert or a delete met a row.
	found int64
	// open marks a request that may take effect at any later time, or never.
	open bool
}

// pairs is a register for each key, which holds zero while the key has no row.
var pairs = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[int64][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(request).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		held, r, o := state.(int64), input.(request), output.(outcome)
		consistent := o.open || o.found == min(held, 1)
		switch {
		case r.verb == "read":
			return o.found == held, held
		case r.verb == "upsert":
			return true, r.value
		case r.verb == "delete":
			return consistent, int64(0)
		case held == 0: // an insert
			return consistent, r.value
		}
		return consistent, held
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprint(input, " → ", output) },
}
