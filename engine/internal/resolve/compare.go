package resolve

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/manifest"
)

// A side is some rows of a column, to be compared with as many of another.
type side struct {
	packed.View
	column packed.Column
	rows   []int64
}

func (s side) each(ctx context.Context, visit func(arrow.RecordBatch) error) error {
	return s.Each(ctx, packed.Scan{Columns: []packed.Column{s.column}, Take: s.rows}, visit)
}

// differing returns the stored rows whose values are not those that were sent.
func differing(ctx context.Context, sent, stored side) (*manifest.Bitmap, error) {
	if !manifest.Widens(sent.column.Plain, stored.column.Plain) {
		return packed.BitmapOf(stored.rows), nil // The commit will refuse it, and say why.
	}
	sent.column.Plain, sent.column.Field.Type = stored.column.Plain, stored.column.Plain
	changed, err := sift(ctx, &sent, &stored)
	if err != nil || len(sent.rows) == 0 {
		return packed.BitmapOf(changed), err
	}
	err = sent.each(ctx, func(fresh arrow.RecordBatch) error {
		row, part := 0, stored
		part.rows, stored.rows = stored.rows[:fresh.NumRows()], stored.rows[fresh.NumRows():]
		return part.each(ctx, func(current arrow.RecordBatch) error {
			for i := range int(current.NumRows()) {
				if !arrays.Identical(current.Column(0).Data(), i, fresh.Column(0).Data(), row) {
					changed = append(changed, part.rows[row])
				}
				row++
			}
			return nil
		})
	})
	return packed.BitmapOf(changed), err
}

// sift takes out of both sides, and returns, the rows whose checksums show that
// they differ. A new embedding then costs no read of the old one.
func sift(ctx context.Context, sent, stored *side) (changed []int64, _ error) {
	fresh, err := sent.Checksums(ctx, sent.column, sent.rows)
	if fresh == nil {
		return nil, err
	}
	current, err := stored.Checksums(ctx, stored.column, stored.rows)
	if current == nil {
		return nil, err
	}
	positions, ids := sent.rows, stored.rows
	sent.rows, stored.rows = nil, nil
	for i, id := range ids {
		if fresh[i] != current[i] {
			changed = append(changed, id)
		} else {
			sent.rows, stored.rows = append(sent.rows, positions[i]), append(stored.rows, id)
		}
	}
	return changed, nil
}
