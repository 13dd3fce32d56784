package stage

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// An append is held in memory, checked and cast, until it has this many bytes or
// slices. Making and syncing its files would be nearly all of its cost, and if it
// stays this small it can share them with others.
const maxHeldBytes, maxHeldSlices = 256 << 10, 16

// A Kind is the same for appends that can share files. The zero Kind is of a
// write that cannot.
type Kind struct {
	epoch               manifest.Version
	table, sent, option string
}

// Kind returns the kind of the write as it stands.
func (w *Writer) Kind() Kind { return w.kind }

func (w *Writer) classify(head *manifest.State) {
	lacksCategories := func(c *column) bool {
		dt, ok := c.field.Type.(*arrow.DictionaryType)
		return ok && dt.Ordered && c.Categories.IsZero()
	}
	if w.Mode != manifest.Append || !head.Exists() || slices.ContainsFunc(w.columns, lacksCategories) {
		return
	}
	var sent []any
	for _, c := range w.columns {
		sent = append(sent, c.index, c.ID)
	}
	w.kind = Kind{head.Epoch, string(head.Schema.Bytes()), fmt.Sprint(sent...), fmt.Sprintf("%#v", w.anonymous())}
}

func (o Options) anonymous() Options {
	o.ID = ""
	return o
}

// hold keeps plain columns, indexed as they were sent, and passes on all that it
// has kept once that is too much.
func (w *Writer) hold(plain []arrow.Array) error {
	for _, values := range plain {
		if values != nil {
			values.Retain()
			w.heldBytes += arrays.Size(values.Data(), 0, values.Len())
		}
	}
	if w.held = append(w.held, plain); w.heldBytes > maxHeldBytes || len(w.held) > maxHeldSlices {
		return w.storeHeld()
	}
	return nil
}

func (w *Writer) storeHeld() error {
	defer w.dropHeld()
	if err := w.startGroups(); err != nil {
		return err
	}
	for _, plain := range w.held {
		if err := w.store(plain, nil); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) dropHeld() {
	for _, plain := range w.held {
		arrays.Release(plain)
	}
	w.kind, w.held = Kind{}, nil
}

// Join returns a new writer with the rows of several of one Kind, which it leaves
// as they are.
func Join(ctx context.Context, writers []*Writer) (*Writer, error) {
	first := writers[0]
	head, err := first.view.Table.Lately(ctx) // Each of the writers has seen the latest.
	if err != nil {
		return nil, err
	}
	joined, err := NewWriter(ctx, first.view.Table, head, first.sent, first.anonymous())
	if err != nil {
		return nil, err
	}
	if joined.kind != first.kind {
		err = errs.Conflict("the table has changed since the appends began")
	}
	for _, w := range writers {
		for i := 0; i < len(w.held) && err == nil; i++ {
			err = joined.writeSlice(w.held[i])
		}
	}
	if err != nil {
		joined.Abort()
		return nil, err
	}
	return joined, nil
}
