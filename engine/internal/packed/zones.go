package packed

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/expr"
	"example.com/grebe/manifest"
)

// zoneRows is how many of a file's positions share one set of bounds.
const zoneRows = 8192

// Zones collects the bounds of a file's columns as it is written.
type Zones struct {
	rows    int
	columns [][]*expr.Bounds
}

// Add takes in the file's next rows.
func (z *Zones) Add(columns []arrow.Array) {
	if z.columns == nil {
		z.columns = make([][]*expr.Bounds, len(columns))
	}
	for start, total := 0, columns[0].Len(); start < total; {
		n := min(total-start, zoneRows-z.rows%zoneRows)
		for i, c := range columns {
			if !expr.HasBounds(c.DataType()) {
				continue
			}
			part := array.NewSlice(c, int64(start), int64(start+n))
			bounds := expr.BoundsOf(part)
			part.Release()
			if zone := z.rows / zoneRows; zone < len(z.columns[i]) {
				z.columns[i][zone] = z.columns[i][zone].Union(bounds)
			} else {
				z.columns[i] = append(z.columns[i], bounds)
			}
		}
		start, z.rows = start+n, z.rows+n
	}
}

// Store stores, for each column, the length of its zones' bounds and then those.
// It stores nothing if no column has bounds.
func (z *Zones) Store(sink manifest.Sink) (manifest.Blob, error) {
	var data []byte
	for _, zones := range z.columns {
		var encoded []byte
		for _, bounds := range zones {
			encoded = bounds.Append(encoded)
		}
		data = append(binary.AppendUvarint(data, uint64(len(encoded))), encoded...)
	}
	if len(data) == len(z.columns) {
		return manifest.Blob{}, nil
	}
	return sink.Add(data)
}

type zoneMap struct {
	zones []*expr.Bounds
	all   *expr.Bounds
}

func loadZones(src manifest.Source, stats manifest.Blob, column int) (zoneMap, error) {
	type zonesOf int
	return manifest.Load(src, stats, zonesOf(column), func(data []byte) (m zoneMap, size int, err error) {
		var encoded []byte
		for range column + 1 {
			length, n := binary.Uvarint(data)
			if n <= 0 || length > uint64(len(data)-n) {
				return m, 0, errors.New("malformed statistics")
			}
			encoded, data = data[n:][:length], data[n:][length:]
		}
		for size = len(encoded); len(encoded) > 0; size += 200 {
			var bounds *expr.Bounds
			if bounds, encoded, err = expr.ReadBounds(encoded); err != nil {
				return m, 0, err
			}
			m.zones = append(m.zones, bounds)
		}
		m.all = unionOf(m.zones)
		return m, size, nil
	})
}

func unionOf(zones []*expr.Bounds) *expr.Bounds {
	if len(zones) == 0 {
		return nil
	}
	all := zones[0]
	for _, bounds := range zones[1:] {
		all = all.Union(bounds)
	}
	return all
}

// bounds returns bounds on a column within a range, or nil if none are known.
func (w *window) bounds(ctx context.Context, c Column, in manifest.Range) (*expr.Bounds, error) {
	if c.Compute != nil {
		if c.Field.Name != manifest.RowIDColumn {
			return nil, nil
		}
		ends, err := c.Compute(ctx, Rows{IDs: []int64{in.Start, in.End - 1}})
		defer ends.Release()
		return expr.BoundsOf(ends), err
	}
	if !expr.HasBounds(c.Plain) {
		return nil, nil
	}
	files, covered := w.holders(w.signature(c.ID), in)
	var zones []*expr.Bounds
	bound := int64(0) // rows of files that sit side by side, as appends do
	for _, f := range files {
		if f.Stats.IsZero() {
			return nil, nil
		}
		m, err := loadZones(w.Table.Source(ctx), f.Stats, slices.Index(w.shapes[f.shape].Fields, c.ID))
		if err != nil || m.all == nil {
			return nil, err
		}
		first, last, err := zoneSpan(w.Table.Source(ctx), f, in)
		switch {
		case err != nil:
			return nil, err
		case last < 0:
		case !f.Order.IsZero():
			zones = append(zones, m.all)
		default:
			zones = append(zones, m.zones[first:last+1]...)
		}
		if f.Rows.Bits.IsZero() && f.Rows.End >= in.End-bound && f.Rows.Start < in.End-bound {
			bound = in.End - f.Rows.Start
		}
	}
	if !covered && bound < in.Len() || len(zones) == 0 || w.hidden != nil {
		null := arrays.Nulls(c.Plain, 1)
		defer null.Release()
		zones = append(zones, expr.BoundsOf(null))
	}
	return unionOf(zones), nil
}

// zoneSpan returns the first and last zone of the rows that a file has in a
// range, were they in order. The last is negative if there are none.
func zoneSpan(src manifest.Source, f *layer, in manifest.Range) (first, last int, err error) {
	b, err := f.bound(src)
	if err != nil {
		return 0, 0, err
	}
	start, end := b.rank(in.Start), b.rank(in.End)
	if start == end {
		return 0, -1, nil
	}
	return start / zoneRows, (end - 1) / zoneRows, nil
}

// trim drops zones from both ends of the window, while no row of them can pass.
func (w *window) trim(ctx context.Context, filter *expr.Filter, columns []Column) (Rows, error) {
	bounds := make([]*expr.Bounds, len(columns))
	var err error
	cannotPass := func(in manifest.Range) bool {
		for i, c := range columns {
			if bounds[i], err = w.bounds(ctx, c, in); err != nil {
				return false
			}
		}
		return !filter.MayMatch(bounds)
	}
	left := w.rows.Range
	for left.Len() > 0 {
		end := min(left.End, (left.Start/zoneRows+1)*zoneRows)
		if !cannotPass(manifest.Range{Start: left.Start, End: end}) {
			break
		}
		left.Start = end
	}
	for left.Len() > zoneRows && err == nil {
		start := (left.End - 1) / zoneRows * zoneRows
		if !cannotPass(manifest.Range{Start: start, End: left.End}) {
			break
		}
		left.End = start
	}
	return w.rows.slice(w.rows.Slot(left.Start), w.rows.Slot(left.End)), err
}
