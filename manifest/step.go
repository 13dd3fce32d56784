package manifest

import (
	"errors"
	"fmt"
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
	// Tested are the fields by which the deleted rows were chosen.
	Tested []FieldID `avro:"tested"`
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
	upserted := false
	for _, step := range steps {
		if err := s.checkStep(src, base, step, upserted); err != nil {
			return err
		}
		upserted = upserted || step.Upload.Mode == Upsert
	}
	return nil
}

func (s *State) checkStep(src Source, base *State, step *Step, upserted bool) error {
	refuse := func(format string, args ...any) error {
		return errs.Conflict("after version %d, which the transaction builds on, someone else %s: run it again", base.Version, fmt.Sprintf(format, args...))
	}
	u, last := step.Upload, step.Deleted.End
	for _, m := range u.Updated.Marks {
		last = max(last, m.Rows.End)
	}
	own := func(c ColumnRef) bool { return c.ID > base.LastField }
	switch {
	case step.Kind == DropStep || u.Mode == Overwrite:
		return s.CheckUnchanged(src, base)
	// The transaction's own rows and columns were given the IDs that were next, and
	// which rows an upsert adds depends on which there are.
	case last > base.NextRow && s.NextRow != base.NextRow:
		return refuse("added rows, and the transaction changes rows that it added")
	case last > 0 && upserted && (s.NextRow != base.NextRow || s.Rows != base.Rows):
		return refuse("added or deleted rows, and the transaction changes rows after an upsert")
	case s.LastField != base.LastField && slices.ContainsFunc(u.Columns, func(c UploadColumn) bool { return own(c.ColumnRef) || slices.ContainsFunc(c.Inputs, own) }):
		return refuse("added columns, and the transaction writes columns that it added")
	case step.Kind == AlterStep && (s.LastField != base.LastField || !s.Schema.Equal(base.Schema.Schema)):
		return refuse("changed the columns, as the transaction does")
	}
	u.Base, u.NextRow = base.Version, s.NextRow
	if names, rows, err := s.collided(src, &u); err != nil {
		return err
	} else if names != nil {
		return refuse("wrote %q in %s", names, describeRows(rows))
	}
	if step.Kind != DeleteStep {
		return nil
	}
	rows, err := step.Deleted.Load(src)
	if err != nil {
		return err
	}
	return s.CheckChoice(src, base.Version, rows, step.Tested)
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
