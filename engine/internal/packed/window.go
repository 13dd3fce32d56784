package packed

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/codecs"
	"example.com/grebe/manifest"
)

// A window is some rows and the files that may hold cells of them.
type window struct {
	View
	rows Rows
	// order, if set, gives the slot of each row of the result.
	order []int32
	// hidden rows read as null.
	hidden *manifest.Bitmap
	// holes are rows to leave out, in ascending order. There are none with an order.
	holes []int64

	*layers
	planning sync.Mutex       // Columns are read from a remote store all at once.
	plans    map[string]*plan // by the shapes that hold a field; a group shares one
}

// layers are the files of a window. The windows that it is split into share
// them, and so look up each file's binding and reader once between them.
type layers struct {
	files  []layer // newest first
	shapes []*manifest.Shape
}

type layer struct {
	*manifest.File
	shape   int // index in shapes
	binding atomic.Pointer[binding]
	reader  atomic.Pointer[codecs.Reader]
}

func (v View) layersOf(ctx context.Context, rows Rows) (*layers, error) {
	var files []*manifest.File
	err := v.State.Files.Where(v.Table.Source(ctx), rows.touches, func(f *manifest.File) error {
		files = append(files, f)
		return nil
	})
	slices.SortFunc(files, manifest.Newest)
	l := &layers{files: make([]layer, len(files))}
	for i, f := range files {
		shape := slices.IndexFunc(l.shapes, func(s *manifest.Shape) bool { return s.ID == f.Shape })
		if shape < 0 {
			shape, l.shapes = len(l.shapes), append(l.shapes, v.State.Shape(f))
		}
		l.files[i].File, l.files[i].shape = f, shape
	}
	return l, err
}

// prefetch loads from a remote store, in one wave, all that reading some columns
// will need to know of their files. A file with scattered rows may prove to hold
// none that are wanted, so those are opened only if they are few.
func (w *window) prefetch(ctx context.Context, columns []Column, zones bool) {
	if !w.Table.Store.Remote() {
		return
	}
	const few = 256
	var steps []func() error
	src, seen := w.Table.Source(ctx), map[*layer]bool{}
	for _, c := range columns {
		files, _ := w.holders(w.signature(c.ID), w.rows.Range)
		for _, f := range files {
			if zones && !f.Stats.IsZero() {
				steps = append(steps, func() error {
					return errorOf(loadZones(src, f.Stats, slices.Index(w.shapes[f.shape].Fields, c.ID)))
				})
			}
			if seen[f] {
				continue
			}
			if seen[f] = true; f.binding.Load() == nil && (f.Rows.Bits.Path != "" || f.Order.Path != "") {
				steps = append(steps, func() error { return errorOf(f.bound(src)) })
			}
			if f.reader.Load() == nil && (f.Rows.Bits.IsZero() || len(files) <= few) {
				steps = append(steps, func() error { return errorOf(f.open(ctx, w.View)) })
			}
		}
	}
	w.Table.Prefetch(len(steps), func(i int) error { return steps[i]() })
}

func errorOf[T any](_ T, err error) error { return err }

func (l *layer) bound(src manifest.Source) (binding, error) {
	if l.Rows.Bits.IsZero() && l.Order.IsZero() {
		return binding{Range: l.Rows.Range}, nil
	}
	return once(&l.binding, func() (binding, error) { return loadBinding(src, l.File) })
}

func (l *layer) open(ctx context.Context, v View) (codecs.Reader, error) {
	return once(&l.reader, func() (codecs.Reader, error) { return v.Open(ctx, l.File) })
}

func once[T any](kept *atomic.Pointer[T], load func() (T, error)) (T, error) {
	if value := kept.Load(); value != nil {
		return *value, nil
	}
	value, err := load()
	if err == nil {
		kept.Store(&value)
	}
	return value, err
}

func (w *window) length() int {
	if w.order != nil {
		return len(w.order)
	}
	return w.rows.Len() - len(w.holes)
}

// wanted returns the rows but for the holes.
func (w *window) wanted() Rows {
	if len(w.holes) == 0 {
		return w.rows
	}
	return rowsOf(roaring64.AndNot(w.rows.Bitmap(), BitmapOf(w.holes)))
}

// signature says, with a byte for each shape, which ones hold a field.
func (l *layers) signature(field manifest.FieldID) string {
	holds := make([]byte, len(l.shapes))
	for i, shape := range l.shapes {
		if slices.Contains(shape.Fields, field) {
			holds[i] = 1
		}
	}
	return string(holds)
}

// holders returns the files that hold a field within a range, newest first, and
// whether the last has a cell for every row of it.
func (l *layers) holders(signature string, in manifest.Range) (files []*layer, covered bool) {
	for i := range l.files {
		f := &l.files[i]
		if signature[f.shape] == 0 || !f.Rows.Hull(f.Covers).Overlaps(in) {
			continue
		}
		files = append(files, f)
		if f.Solid().Intersect(in) == in {
			return files, f.Rows.Bits.IsZero() && f.Rows.Intersect(in) == in
		}
	}
	return files, false
}
