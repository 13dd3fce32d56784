// Package upkeep keeps a table fast and small: compaction, cleanup and
// verification. None of it changes an answer or makes a writer wait.
package upkeep

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/manifest"
)

// A layer is a file and the cells of it that reads still reach.
type layer struct {
	*manifest.File
	shape *manifest.Shape
	// visible has, for each column of the file, its live rows that no newer file
	// holds. It is nil for a column that is dropped or not bound.
	visible []*manifest.Bitmap
	// unbound is its share of the data file's positions that are bound to no row.
	unbound float64
}

// survey returns every file of a version, newest first.
func survey(ctx context.Context, v packed.View) ([]layer, error) {
	files, err := v.State.Files.Select(v.Table.Source(ctx), manifest.Everything)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, manifest.Newest)
	manifest.Prefetch(v.Table.Source(ctx), len(files), func(i int) *manifest.RowSet { return &files[i].Rows })
	layers, bound := make([]layer, len(files)), map[string]int64{}
	for _, f := range files {
		bound[f.Path()] += f.Rows.Count
	}
	for i, f := range files {
		shape := v.State.Shape(f)
		layers[i] = layer{File: f, shape: shape, visible: make([]*manifest.Bitmap, len(shape.Fields))}
		if all := bound[f.Path()]; all < f.Positions {
			layers[i].unbound = float64(f.Positions-all) * float64(f.Rows.Count) / float64(all)
		}
	}
	// Columns that have always been written together share one pass.
	alike := map[string][]manifest.FieldID{}
	for _, c := range v.State.Columns {
		var shapes []int32
		for _, shape := range v.State.Shapes {
			if slices.Contains(shape.Fields, c.ID) {
				shapes = append(shapes, shape.ID)
			}
		}
		alike[fmt.Sprint(shapes)] = append(alike[fmt.Sprint(shapes)], c.ID)
	}
	for _, fields := range alike {
		if err := uncover(ctx, v, layers, fields); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

func uncover(ctx context.Context, v packed.View, layers []layer, fields []manifest.FieldID) error {
	deleted, err := v.Deleted(ctx)
	if err != nil {
		return err
	}
	hidden := deleted.Clone()
	for _, l := range layers {
		if !slices.Contains(l.shape.Fields, fields[0]) {
			continue
		}
		rows, err := l.Rows.Load(v.Table.Source(ctx))
		if err != nil {
			return err
		}
		visible := roaring64.AndNot(rows, hidden)
		for column, id := range l.shape.Fields {
			if _, found := slices.BinarySearch(fields, id); found {
				l.visible[column] = visible
			}
		}
		if solid := l.Solid(); solid.Len() > 0 {
			hidden.AddRange(uint64(solid.Start), uint64(solid.End))
		} else {
			hidden.Or(rows)
		}
	}
	return nil
}

// rows returns the rows in which some of the fields show; nil means any field.
func (l layer) rows(fields []manifest.FieldID) *manifest.Bitmap {
	rows := new(manifest.Bitmap)
	var last *manifest.Bitmap
	for column, visible := range l.visible {
		if visible != nil && visible != last && (fields == nil || slices.Contains(fields, l.shape.Fields[column])) {
			rows.Or(visible)
			last = visible
		}
	}
	return rows
}

// weigh returns the bytes of the fields' cells that show, and of all that do not.
func (l layer) weigh(ctx context.Context, v packed.View, fields []manifest.FieldID) (live, dead float64, err error) {
	shares, total := slices.Repeat([]float64{1}, len(l.visible)), float64(len(l.visible))
	uneven := slices.ContainsFunc(l.visible, func(rows *manifest.Bitmap) bool { return rows != l.visible[0] }) ||
		slices.ContainsFunc(l.shape.Fields, func(id manifest.FieldID) bool { return !slices.Contains(fields, id) })
	if uneven {
		reader, err := v.Open(ctx, l.File)
		if err != nil {
			return 0, 0, err
		}
		total = 0
		for column := range shares {
			shares[column] = 1 + float64(reader.Size(column, codecs.Rows{End: int(l.Positions)}))
			total += shares[column]
		}
	}
	for column, visible := range l.visible {
		cell, shown := float64(max(l.Bytes, 1))/float64(l.Positions)*shares[column]/total, 0.0
		if visible != nil {
			shown = float64(visible.GetCardinality())
		}
		if dead += cell * (float64(l.Rows.Count) + l.unbound - shown); slices.Contains(fields, l.shape.Fields[column]) {
			live += cell * shown
		}
	}
	return live, dead, nil
}
