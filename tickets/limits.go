package tickets

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/errs"
)

// The limits of one request. docs/protocol.md lists them with the others.
const (
	// MaxBytes is the size of its JSON.
	MaxBytes = 64 << 20
	// MaxRows is the row IDs or keys of a take or a delete.
	MaxRows = 5_000_000
	// MaxRanges is the ranges of a scan.
	MaxRanges = 1_000_000
	// MaxColumns has room for every column of the widest table, and for its producer.
	MaxColumns = 25_000
	// MaxPartitions is the endpoints of a read, and so the uploads of a commit.
	MaxPartitions = 100_000
	// MaxWidth is the bytes that fixed-size types claim for one row.
	MaxWidth = 256 << 20
)

func atMost(limit, n int, what string) error {
	if n > limit {
		return errs.Invalid("it has %d %s, more than the limit of %d", n, what, limit)
	}
	return nil
}

func (Target) checkLimits() error { return nil }

func (r Read) checkLimits() error {
	return cmp.Or(atMost(MaxRows, len(r.Keys), "keys"), atMost(MaxRanges, len(r.Ranges), "ranges"), atMost(MaxColumns, len(r.Columns), "columns"))
}

func (w Write) checkColumns() error {
	return atMost(MaxColumns, len(w.PrimaryKey)+len(w.Inputs)+len(w.ColumnLineage)+len(w.Dimensions), "columns")
}

func (c Commit) checkLimits() error {
	return cmp.Or(atMost(MaxPartitions, len(c.Uploads), "uploads"), atMost(MaxPartitions, len(c.Files), "files"), c.checkColumns())
}

func (p Put) checkLimits() error    { return p.checkColumns() }
func (d Delete) checkLimits() error { return atMost(MaxRows, len(d.Keys), "keys") }
func (g Tag) checkLimits() error {
	return atMost(MaxColumns, len(g.Complete)+len(g.Indexed), "columns")
}
func (c Compact) checkLimits() error { return atMost(MaxColumns, len(c.Columns), "columns") }

func (a Alter) checkLimits() error {
	return atMost(MaxColumns, len(a.Drop)+len(a.Rename)+len(a.Add)+len(a.Widen), "columns")
}

// CheckWidth refuses columns that cost little to declare and too much to read: a
// fixed-size value takes its full size in memory even when it is null.
func CheckWidth(columns []arrow.Field) error {
	if width := widthOf(columns); width > MaxWidth {
		return errs.Invalid("the columns' fixed sizes come to %.0f bytes a row, more than the limit of %d", width, MaxWidth)
	}
	return nil
}

// widthOf counts one element for a list of any length.
func widthOf(fields []arrow.Field) (bytes float64) {
	for _, f := range fields {
		switch dt := f.Type.(type) {
		case *arrow.FixedSizeListType:
			bytes += float64(dt.Len()) * max(widthOf(dt.Fields()), 1)
		case *arrow.DictionaryType:
			bytes += widthOf([]arrow.Field{{Type: dt.ValueType}})
		case arrow.ExtensionType:
			bytes += widthOf([]arrow.Field{{Type: dt.StorageType()}})
		case arrow.NestedType:
			bytes += widthOf(dt.Fields())
		case arrow.FixedWidthDataType:
			bytes += float64(max(dt.BitWidth(), 0)) / 8
		}
	}
	return bytes
}
