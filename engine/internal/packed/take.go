package packed

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/cache"
	"example.com/grebe/manifest"
)

// Take calls visit with a stored column's plain values in some live rows, which must
// ascend. It works on the caller's goroutine, and for a few rows costs less than a Reader.
func (v View) Take(ctx context.Context, c Column, ids []int64, visit func(ids []int64, values arrow.Array) error) error {
	if len(ids) == 0 {
		return nil
	}
	s, parts := &scan{Scan{Columns: []Column{c}}, v}, 1
	var values arrow.Array
	err := v.Table.Reread(ctx, func(ctx context.Context) error {
		w, err := s.window(ctx, task{rows: listed(ids)})
		if err != nil {
			return err
		}
		w.prefetch(ctx, s.Columns, false)
		if parts, err = s.cut(ctx, w); err == nil && parts == 1 {
			values, err = w.read(ctx, c)
		}
		return err
	})
	if err != nil {
		return err
	} else if parts == 1 {
		defer values.Release()
		return visit(ids, values)
	}
	for part := range slices.Chunk(ids, (len(ids)+parts-1)/parts) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := v.Take(ctx, c, part, visit); err != nil {
			return err
		}
	}
	return nil
}

// OpenAhead opens the files of some columns in a remote store, if they are few, so that
// a later take need not wait for that. It tries once for each state and set of columns.
func (v View) OpenAhead(ctx context.Context, columns []Column) {
	const few = 256
	if v.State.Files.Len() > few {
		return
	}
	type opened struct {
		state  *manifest.State
		fields string
	}
	var fields []byte
	for _, c := range columns {
		fields = binary.AppendUvarint(fields, uint64(c.ID))
	}
	_, _ = cache.Load(ctx, v.Table.Metadata, opened{v.State, string(fields)}, func(ctx context.Context) (struct{}, int, error) {
		w, err := (&scan{view: v}).window(ctx, task{rows: Rows{Range: manifest.Range{End: v.State.NextRow}}})
		if err == nil {
			w.prefetch(ctx, columns, false)
		}
		return struct{}{}, v.State.Footprint(), err
	})
}
