package manifest

import (
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/grebe/internal/errs"
)

// A Step is the stored form of one change in a transaction, or of its end.
type Step struct {
	Header `avro:"header"`
	Kind   StepKind  `avro:"kind"`
	Owner  string    `avro:"owner"`
	Table  string    `avro:"table"`
	Begun  time.Time `avro:"begun"` // the oldest of its files, if it has any
	// Base is the version that the transaction builds on.
	Base Version `avro:"base"`

	Upload  Upload `avro:"upload"`
	Create  bool   `avro:"create"`
	Deleted RowSet `avro:"deleted"`
	// An alteration renames From[i] to To[i].
	Drop  []string `avro:"drop"`
	From  []string `avro:"rename_from"`
	To    []string `avro:"rename_to"`
	Add   Schema   `avro:"add"`
	Widen Schema   `avro:"widen"`
}

// A StepKind says which of a step's fields count.
type StepKind string

// The kinds of step.
const (
	PutStep      StepKind = "put"
	DeleteStep   StepKind = "delete"
	AlterStep    StepKind = "alter"
	DropStep     StepKind = "drop"
	CommitStep   StepKind = "commit"
	RollbackStep StepKind = "rollback"
)

// NewStep returns an empty step.
func NewStep(kind StepKind) *Step { return &Step{Header: currentHeader, Kind: kind} }

// Ends reports whether no step can follow.
func (s *Step) Ends() bool { return s.Kind == CommitStep || s.Kind == RollbackStep }

// CheckSteps refuses steps that were made on base if what has been committed since
// stands in their way. Their puts can then be forced, as they must be to write over
// each other.
func (s *State) CheckSteps(src Source, base *State, steps []*Step) error {
	if err := s.checkBase(base.Version); err != nil {
		return err
	}
	for _, step := range steps {
		u, last := step.Upload, step.Deleted.End
		for _, m := range u.Updated.Marks {
			last = max(last, m.Rows.End)
		}
		if (step.Kind == DropStep || u.Mode == Overwrite) && s.NextRow != base.NextRow {
			return errs.Conflict("the transaction drops or replaces the table, and rows that it has not seen were added after version %d: run it again", base.Version)
		}
		// The transaction's own rows and columns were given the IDs that were next.
		if last > base.NextRow && s.NextRow != base.NextRow {
			return errs.Conflict("the transaction changes rows that it added, and someone else has added rows since version %d: run it again", base.Version)
		}
		own := func(c ColumnRef) bool { return c.ID > base.LastField }
		if s.LastField != base.LastField && slices.ContainsFunc(u.Columns, func(c UploadColumn) bool { return own(c.ColumnRef) || slices.ContainsFunc(c.Inputs, own) }) {
			return errs.Conflict("the transaction writes columns that it added, and someone else has added columns since version %d: run it again", base.Version)
		}
		u.Base, u.NextRow = base.Version, s.NextRow
		if names, rows, err := s.collided(src, &u); err != nil {
			return err
		} else if names != nil {
			return errs.Conflict("someone else wrote %q in %s after version %d, which the transaction builds on: run it again", names, describeRows(rows), base.Version)
		}
	}
	return nil
}

// Sequence is edits that take effect in order, all or none, as one entry in the log.
type Sequence []Edit

func (q Sequence) apply(s *State, src Source, e *Entry) error {
	var operations []string
	for _, edit := range q {
		next, part := *s, Entry{Rank: e.Rank, Time: e.Time}
		if err := edit.apply(&next, src, &part); errors.Is(err, ErrNoChange) {
			continue
		} else if err != nil {
			return err
		}
		*s, e.Time, e.Detail = next, part.Time, part.Detail
		e.Rows, e.Bytes = e.Rows+part.Rows, e.Bytes+part.Bytes
		e.addColumns(part.Columns)
		e.Producers = slices.Compact(slices.Sorted(slices.Values(append(e.Producers, part.Producers...))))
		if !slices.Contains(operations, part.Operation) {
			operations = append(operations, part.Operation)
		}
	}
	switch len(operations) {
	case 0:
		return ErrNoChange
	case 1:
		e.Operation = operations[0]
	default:
		e.Operation, e.Detail = "transaction", strings.Join(operations, ", ")
	}
	return nil
}
