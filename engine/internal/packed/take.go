package packed

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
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
