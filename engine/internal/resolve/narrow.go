package resolve

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/manifest"
)

// withoutCollisions returns an upload that leaves newer cells alone. Its data
// files are only bound to fewer cells; nothing is written twice.
func withoutCollisions(ctx context.Context, v packed.View, u *manifest.Upload) (*manifest.Upload, error) {
	src := v.Table.Source(ctx)
	collisions, err := v.State.Collisions(src, u)
	if err != nil || len(collisions) == 0 {
		return u, err
	}
	narrowed := *u
	narrowed.Updated = manifest.Cells{}
	return &narrowed, v.Table.WithSidecar(ctx, chain.StatsDir, u.ID, func(sink manifest.Sink) (err error) {
		for _, batch := range u.Updated.Batches {
			for rows, shape := range splitShape(batch.Shape, collisions) {
				files, err := unbind(src, sink, batch.Files, rows)
				if err != nil {
					return err
				}
				narrowed.Updated.Batches = append(narrowed.Updated.Batches, manifest.Batch{Shape: shape, Files: files})
			}
		}
		var marks stage.Marks
		for _, m := range u.Updated.Marks {
			rows, err := m.Rows.Load(src)
			if err != nil {
				return err
			}
			for _, column := range m.Columns {
				if lost := collisions[column]; lost != nil {
					marks.Add(column, roaring64.AndNot(rows, lost), m.Same)
				} else {
					marks.Add(column, rows, m.Same)
				}
			}
		}
		narrowed.Updated.Marks, err = marks.Store(sink)
		return err
	})
}

// splitShape returns a shape for each set of rows that some of its columns lose.
// Those that lose none are under nil.
func splitShape(shape manifest.Shape, collisions map[manifest.FieldID]*manifest.Bitmap) map[*manifest.Bitmap]manifest.Shape {
	shapes := map[*manifest.Bitmap]manifest.Shape{}
	for i, column := range shape.Fields {
		lost := collisions[column]
		for other := range shapes {
			if other != nil && lost != nil && other.Equals(lost) {
				lost = other
			}
		}
		if _, ok := shapes[lost]; !ok {
			empty := shape
			empty.Fields = make([]manifest.FieldID, len(shape.Fields))
			shapes[lost] = empty
		}
		shapes[lost].Fields[i] = column
	}
	return shapes
}

func unbind(src manifest.Source, sink manifest.Sink, files []manifest.File, rows *manifest.Bitmap) ([]manifest.File, error) {
	var left []manifest.File
	for _, f := range files {
		if rows != nil && rows.Intersects(f.Rows.Bitmap()) {
			ids, err := packed.BoundIDs(src, &f)
			if err != nil {
				return nil, err
			}
			for i, id := range ids {
				if found(id) && rows.Contains(uint64(id)) {
					ids[i] = packed.Unbound
				}
			}
			if !slices.ContainsFunc(ids, found) {
				continue
			}
			if err := packed.Bind(&f, sink, ids); err != nil {
				return nil, err
			}
		}
		left = append(left, f)
	}
	return left, nil
}
