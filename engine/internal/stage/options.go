package stage

import (
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// Options say how to write.
type Options struct {
	Mode manifest.Mode
	// ID, if set, makes repeats of the write have one effect.
	ID string
	// ReadVersion is the version that the values were computed from. A backfill
	// must give it, or be Blind. If a cell was written after it, the commit fails.
	ReadVersion manifest.Version
	// Blind writes over whatever is there.
	Blind bool
	// PrimaryKey declares the key of a new table, and must match an existing one's.
	PrimaryKey []string
	// ReplaceSchema lets an overwrite drop columns and change their types.
	ReplaceSchema bool

	// Lineage holds for every column written. A backfill never writes its Inputs.
	Lineage
	// ColumnLineage overrides it, by column.
	ColumnLineage map[string]Lineage

	// Group names the ColumnGroup for new columns, and Format the format of this
	// write's files and of new groups. Both have good defaults.
	Group, Format string
	// Dimensions makes new list columns fixed-size lists of the given lengths.
	Dimensions map[string]int
}

// Lineage is what made a column's values.
type Lineage struct {
	Producer string   // such as a model's name
	Inputs   []string // the columns that it read
}

const maxIDBytes = 256

// CheckID refuses an ID that the log should not have to keep.
func CheckID(id string) error {
	if len(id) > maxIDBytes {
		return errs.Invalid("id has %d bytes, more than the limit of %d", len(id), maxIDBytes)
	}
	return nil
}

// Check refuses options that contradict each other.
func (o Options) Check() error {
	switch o.Mode {
	case manifest.Append, manifest.Overwrite:
		if o.ReadVersion != 0 || o.Blind {
			return errs.Invalid("read_version is for backfills and upserts, not for mode %q", o.Mode)
		}
	case manifest.Backfill:
		if o.ReadVersion == 0 && !o.Blind {
			return errs.Invalid("a backfill needs read_version: the version that its values were computed from, or \"latest\" to write blindly")
		}
	case manifest.Upsert:
	default:
		return errs.Invalid("mode %q is unknown: use \"append\", \"backfill\", \"upsert\" or \"overwrite\"", o.Mode)
	}
	if o.ReadVersion != 0 && o.Blind {
		return errs.Invalid("a blind write has no read version")
	}
	if o.ReplaceSchema && o.Mode != manifest.Overwrite {
		return errs.Invalid("replace_schema is for mode \"overwrite\", not %q", o.Mode)
	}
	for name, n := range o.Dimensions {
		if n < 1 || n > 1<<24 {
			return errs.Invalid("column %q cannot have dimension %d", name, n)
		}
	}
	return CheckID(o.ID)
}

func (o Options) lineage(column string) Lineage {
	if l, ok := o.ColumnLineage[column]; ok {
		return l
	}
	return o.Lineage
}
