package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

const (
	// transactionsDir cannot be a table's. A transaction is stored outside its table,
	// since a client ends one by its ID alone.
	transactionsDir = ".transactions"
	// TransactionLife is how long after its beginning a transaction can write.
	TransactionLife = 7 * 24 * time.Hour
	// MaxSteps is the most changes in a transaction.
	MaxSteps = 10_000
)

// An Editor is a table, or a table as a transaction sees it.
type Editor interface {
	Name() string
	Snapshot(context.Context, At) (*Snapshot, error)
	NewWriter(context.Context, *arrow.Schema, WriteOptions) (*Writer, error)
	Delete(context.Context, Deletion) (Result, error)
	Alter(context.Context, Alteration) (Result, error)
	Drop(ctx context.Context, id string) (Result, error)
}

// A Transaction makes changes to one table and commits them as one version. From its
// first change on, it sees the version that was then the latest, and its own changes.
// Those are kept in the store, so any process can carry it on. It is not safe for
// concurrent use, but each call can resume it anew.
type Transaction struct {
	db        *DB
	id, owner string
	progress
}

// progress is a transaction's steps and their outcome. It is never modified.
type progress struct {
	steps       []*manifest.Step
	base, draft *manifest.State // nil until there is a step
}

type progressKey struct{ id string }

// Begin returns the ID of a new transaction. It does no I/O.
func (db *DB) Begin() string {
	id, _ := chain.NewTable(db.env, transactionsDir).NewID()
	return id
}

// Resume returns a transaction as it is now, or with steps >= 0 as it was after that
// many. Only the owner who made its first change can resume it.
func (db *DB) Resume(ctx context.Context, id, owner string, steps int) (*Transaction, error) {
	if parsed, err := uuid.Parse(id); err != nil || parsed.String() != id {
		return nil, errs.Invalid("%.50q is not a transaction ID", id)
	}
	x := &Transaction{db: db, id: id, owner: owner}
	if known, _ := cache.Get[progress](db.env.Metadata, progressKey{id}); steps < 0 || len(known.steps) <= steps {
		x.progress = known
	}
	for len(x.steps) != steps && !x.ended() {
		data, err := db.env.Store.Get(ctx, x.nextPath())
		if errors.Is(err, store.ErrNotExist) && steps < 0 {
			break
		}
		if errors.Is(err, store.ErrNotExist) {
			return nil, errs.NotFound("transaction %s has expired", id)
		} else if err != nil {
			return nil, err
		}
		step, err := manifest.Decode[manifest.Step](x.nextPath(), data)
		if err != nil {
			return nil, err
		}
		if step.Owner != owner {
			return nil, errNotOwner
		}
		next, _, err := x.after(ctx, step)
		if err != nil {
			return nil, err
		}
		x.advance(next)
	}
	if len(x.steps) > 0 && x.steps[0].Owner != owner {
		return nil, errNotOwner
	}
	return x, nil
}

var errNotOwner = errs.NotFound("the transaction is someone else's")

func (x *Transaction) nextPath() string {
	return fmt.Sprintf("%s/%s-%05d.avro", transactionsDir, x.id, len(x.steps)+1)
}

func (x *Transaction) advance(next progress) {
	x.progress = next
	x.db.env.Metadata.Put(progressKey{x.id}, next, next.draft.Footprint()+4096*len(next.steps))
}

func (p progress) ended() bool { return len(p.steps) > 0 && p.steps[len(p.steps)-1].Ends() }

// Steps returns the number of steps so far.
func (x *Transaction) Steps() int { return len(x.steps) }

// Changes returns the table that the transaction has changed, if it has.
func (x *Transaction) Changes() (table string) {
	if len(x.steps) == 0 {
		return ""
	}
	return x.steps[0].Table
}

// Table returns a table as the transaction sees it. The results of its changes have no version.
func (x *Transaction) Table(name string) (Editor, error) {
	if x.ended() {
		return nil, errs.Invalid("the transaction has ended: roll it back, and begin another")
	}
	t, err := x.db.Table(name)
	if err != nil {
		return nil, err
	}
	return &Table{db: x.db, chain: t.chain, transaction: x}, nil
}

// latest returns the latest state, which for a transaction has its changes.
func (t *Table) latest(ctx context.Context) (*manifest.State, error) {
	if x := t.transaction; x != nil && x.Changes() == t.Name() {
		return x.draft, nil
	}
	return t.chain.Head(ctx)
}

func (x *Transaction) expired() bool {
	began, _ := chain.Born(x.id)
	return x.db.env.Now().Sub(began) > TransactionLife
}

// checkWrite refuses a change that the transaction cannot take.
func (x *Transaction) checkWrite(table string) error {
	switch {
	case x.expired():
		return errs.Conflict("the transaction began over %d days ago, and what it wrote is discarded: roll it back, and begin another", TransactionLife/(24*time.Hour))
	case x.Changes() != "" && x.Changes() != table:
		return errs.Invalid("a transaction changes one table, and this one has changed %q: commit before changing %q, or turn autocommit on", x.Changes(), table)
	}
	return nil
}

// record adds a change that was made on a state, which is the draft if there is one.
func (x *Transaction) record(ctx context.Context, table string, on Version, step *manifest.Step) (Result, error) {
	if err := x.checkWrite(table); err != nil {
		return Result{}, err
	} else if len(x.steps) >= MaxSteps && !step.Ends() {
		return Result{}, errs.Invalid("a transaction makes at most %d changes: commit, or change more rows with each", MaxSteps)
	}
	if step.Owner, step.Table, step.Base = x.owner, table, on; x.base != nil {
		step.Base = x.base.Version
	}
	next, rows, err := x.after(ctx, step)
	if errors.Is(err, manifest.ErrNoChange) {
		return Result{}, nil
	} else if err != nil {
		return Result{}, err
	}
	data, err := manifest.Encode(step)
	if err != nil {
		return Result{}, err
	}
	if err := store.Put(ctx, x.db.env.Store, x.nextPath(), data); err != nil {
		// The step may be there all the same, if a reply was lost.
		stored, failed := x.db.env.Store.Get(ctx, x.nextPath())
		if failed != nil {
			return Result{}, errs.UnknownOutcome("the change may be part of the transaction, which should be rolled back: %w", err)
		} else if !slices.Equal(stored, data) {
			return Result{}, errs.Conflict("another statement ran in the transaction at the same time: run this one again")
		}
	}
	x.advance(next)
	return Result{Rows: rows}, nil
}

// end stores the decision, so that no change can slip in after it.
func (x *Transaction) end(ctx context.Context, kind manifest.StepKind) error {
	_, err := x.record(ctx, x.Changes(), 0, manifest.NewStep(kind))
	x.db.sweep(ctx)
	return err
}

// Commit publishes the changes as one version. A repeat has no further effect. After
// a conflict the transaction is over.
func (x *Transaction) Commit(ctx context.Context) (Result, error) {
	if err := x.checkWrite(x.Changes()); err != nil || len(x.steps) == 0 {
		return Result{}, err
	}
	if !x.ended() {
		if err := x.end(ctx, manifest.CommitStep); err != nil {
			return Result{}, err
		}
	}
	if x.steps[len(x.steps)-1].Kind == manifest.RollbackStep {
		return Result{}, errs.Invalid("the transaction was rolled back")
	}
	return x.publish(ctx)
}

// Rollback discards the changes, whose files cleanup then deletes. It fails if they are committed.
func (x *Transaction) Rollback(ctx context.Context) error {
	if len(x.steps) == 0 || x.expired() {
		return nil
	} else if !x.ended() {
		return x.end(ctx, manifest.RollbackStep)
	}
	t, err := x.db.Table(x.Changes())
	if err != nil {
		return err
	}
	head, err := t.chain.Head(ctx)
	if err != nil {
		return err
	}
	entry, err := head.Receipt(t.chain.Source(ctx), manifest.ClientID(x.id), 0)
	if entry != nil {
		return errs.Invalid("the transaction was committed, as version %d", entry.Rank.Version)
	}
	return err
}

// sweep deletes the steps of expired transactions, at most once an hour. What it
// fails to delete waits for the next time.
func (db *DB) sweep(ctx context.Context) {
	now := db.env.Now()
	if last := db.swept.Load(); now.Unix()-last < 3600 || !db.swept.CompareAndSwap(last, now.Unix()) {
		return
	}
	entries, _ := db.env.Store.List(ctx, transactionsDir)
	_ = db.env.Wave(len(entries), func(i int) error {
		// The extra day allows for clocks that differ.
		if began, ok := chain.Born(entries[i].Name); ok && now.Sub(began) > TransactionLife+24*time.Hour {
			return db.env.Store.Delete(ctx, transactionsDir+"/"+entries[i].Name)
		}
		return nil
	})
}
