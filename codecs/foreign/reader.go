package foreign

import (
	"context"
	"encoding/binary"
	"slices"
	"sort"
	"sync"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/cast"
	"example.com/grebe/internal/errs"
)

type reader struct {
	*Source
	starts  []int // each row group's first row, then the number of rows
	columns []column
}

type column struct {
	index  int // in the file
	plain  arrow.DataType
	chunks []chunk
}

// A chunk is a column of a row group.
type chunk struct {
	decoded cache.Slot[arrow.ArrayData]
	size    int // decoded

	// A scan reads a chunk in many batches, and must not decode it for each of them,
	// whatever the cache does. So it is held for a moment after each.
	mu      sync.Mutex
	held    arrow.ArrayData
	release *time.Timer
}

// Open implements [codecs.Format]. The schema's columns are found by name, and
// their values cast to its types.
func (Format) Open(ctx context.Context, file codecs.File) (codecs.Reader, error) {
	r := &reader{Source: &Source{File: file}, starts: []int{0}}
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	for i, group := range r.footer.RowGroups {
		r.starts = append(r.starts, r.starts[i]+int(group.NumRows))
	}
	for _, field := range file.Schema.Fields() {
		found := r.own.FieldIndices(field.Name)
		if len(found) != 1 {
			return nil, file.Damaged("its columns are not those in the manifest")
		}
		c, sizes := column{found[0], field.Type, make([]chunk, len(r.footer.RowGroups))}, r.Sums[(r.Seal.Size+blockBytes-1)/blockBytes*4:]
		for group := range c.chunks {
			c.chunks[group].size = int(binary.LittleEndian.Uint32(sizes[4*(group*r.own.NumFields()+c.index):]))
		}
		r.columns = append(r.columns, c)
	}
	return r, nil
}

// split calls visit with each row group that rows touch, and their positions in it.
func (r *reader) split(rows codecs.Rows, visit func(group int, share codecs.Rows) error) error {
	for rows.Len() > 0 {
		group := sort.SearchInts(r.starts[1:], rows.First()+1)
		if group == len(r.starts)-1 {
			return errs.Corrupt("file %s has only %d rows, and others were asked of it", r.Name, r.starts[group])
		}
		var share codecs.Rows
		share, rows = rows.Cut(r.starts[group+1])
		share = codecs.Rows{Start: share.Start - r.starts[group], End: share.End - r.starts[group], Picks: slices.Clone(share.Picks)}
		for i := range share.Picks {
			share.Picks[i] -= r.starts[group]
		}
		if err := visit(group, share); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) Read(ctx context.Context, column int, rows codecs.Rows) (arrow.Array, error) {
	c := &r.columns[column]
	var parts []arrow.Array
	defer func() { arrays.Release(parts) }()
	err := r.split(rows, func(group int, share codecs.Rows) error {
		values, err := r.load(ctx, c, group, share.Picks == nil && share.End < r.starts[group+1]-r.starts[group] || share.Len() > 64)
		if err == nil {
			parts = append(parts, share.Of(values))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return arrays.Concat(c.plain, parts), nil
}

// load returns a chunk's values, which are never released, only garbage collected.
func (r *reader) load(ctx context.Context, c *column, group int, hold bool) (arrow.ArrayData, error) {
	k := &c.chunks[group]
	k.mu.Lock()
	defer k.mu.Unlock()
	if cached := k.decoded.Get(r.Cache); cached != nil {
		return *cached, nil
	}
	data := k.held
	if data == nil {
		values, err := r.decode(ctx, group, c.index, newAllowance())
		if err == nil && values.NullN() == values.Len() {
			values = arrays.Nulls(c.plain, values.Len())
		} else if err == nil {
			values, err = cast.To(values, c.plain)
		}
		if err != nil {
			return nil, err
		}
		data = values.Data()
		k.decoded.Put(r.Cache, &data, arrays.Memory(data))
	}
	if hold {
		k.hold(data)
	}
	return data, nil
}

func (k *chunk) hold(data arrow.ArrayData) {
	const moment = 500 * time.Millisecond
	if k.held = data; k.release != nil {
		k.release.Reset(moment)
		return
	}
	k.release = time.AfterFunc(moment, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.held = nil
	})
}

func (r *reader) Size(column int, rows codecs.Rows) (total int) {
	c := &r.columns[column]
	if width := arrays.Width(c.plain); width > 0 {
		return width * rows.Len()
	}
	_ = r.split(rows, func(group int, share codecs.Rows) error { // Read reports rows out of range.
		total += share.Len() * (c.chunks[group].size/(r.starts[group+1]-r.starts[group]) + 1)
		return nil
	})
	return total
}

func (r *reader) Footprint() int {
	const parsedFooter = 8 // times its stored size
	return parsedFooter*int(r.Seal.Tail) + len(r.Sums) + len(r.columns)*len(r.starts)*int(unsafe.Sizeof(chunk{}))
}
