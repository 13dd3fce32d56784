package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/resolve"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// after returns the progress that one more step makes, and the rows that it concerns.
func (x *Transaction) after(ctx context.Context, step *manifest.Step) (next progress, rows int64, err error) {
	next = x.progress
	if next.steps = append(slices.Clip(x.steps), step); step.Ends() {
		return next, 0, nil
	}
	t, err := x.db.Table(step.Table)
	if err != nil {
		return next, 0, err
	}
	if next.base == nil {
		if next.base = new(manifest.State); step.Base > 0 {
			head, err := t.chain.Head(ctx)
			if err == nil {
				next.base, err = t.chain.At(ctx, head, step.Base)
			}
			if err != nil {
				return next, 0, err
			}
		}
		next.draft = next.base.Next(x.db.env.Now())
	}
	edit, err := editOf(ctx, packed.View{Table: t.chain, State: next.draft}, step, nil)
	if err != nil {
		return next, 0, err
	}
	draft, entry, err := next.draft.Apply(t.chain.Source(ctx), manifest.Request{Edit: edit, Receipts: []string{x.id}})
	next.draft = draft
	return next, entry.Rows, err
}

// putOf prepares a step's upload for a state. What the step read is dated no later
// than the transaction's base, and so can only seem staler than it is.
func putOf(ctx context.Context, v packed.View, step *manifest.Step) (*resolve.Put, error) {
	u := step.Upload
	u.Base = max(step.Base, v.State.Epoch) // A later epoch is the transaction's own: CheckSteps refuses others.
	put := &resolve.Put{Put: manifest.Put{Uploads: []*manifest.Upload{&u}, Force: true}, Create: step.Create}
	return put, put.Prepare(ctx, v)
}

// editOf returns a step's edit for a draft. Its put may have been prepared.
func editOf(ctx context.Context, draft packed.View, step *manifest.Step, put *resolve.Put) (_ manifest.Edit, err error) {
	switch step.Kind {
	case manifest.PutStep:
		if put == nil {
			if put, err = putOf(ctx, draft, step); err != nil {
				return nil, err
			}
		}
		return put.Edit(ctx, draft.State)
	case manifest.DeleteStep:
		return manifest.Delete{Base: max(step.Base, draft.State.Epoch), Rows: step.Deleted}, nil
	case manifest.AlterStep:
		return alterationOf(step).edit(ctx, draft.State)
	case manifest.DropStep:
		return manifest.Drop{}, nil
	}
	return nil, errs.Unsupported("the transaction has a step of kind %q, which this release lacks", step.Kind)
}

// publish commits the steps before the last, which is their end.
func (x *Transaction) publish(ctx context.Context) (Result, error) {
	t, err := x.db.Table(x.Changes())
	if err != nil {
		return Result{}, err
	}
	steps, change := x.steps[:len(x.steps)-1], chain.Change{ID: x.id, Digest: digest("transaction")}
	for _, step := range steps {
		if !step.Begun.IsZero() && (change.Staged.IsZero() || step.Begun.Before(change.Staged)) {
			change.Staged = step.Begun
		}
	}
	// Other commits wait while an edit is made. Only the first step can be prepared
	// before then, since the others need the outcome of those before them.
	prepared := make([]*resolve.Put, len(steps))
	change.Edit = func(ctx context.Context, draft *manifest.State) (manifest.Edit, error) {
		src := t.chain.Source(ctx)
		if err := draft.CheckSteps(src, x.base, steps); err != nil {
			return nil, err
		}
		var edits manifest.Sequence
		for i, step := range steps {
			edit, err := editOf(ctx, packed.View{Table: t.chain, State: draft}, step, prepared[i])
			if err != nil {
				return nil, err
			}
			if next, _, err := draft.Apply(src, manifest.Request{Edit: edit, Receipts: []string{x.id}}); err == nil {
				draft, edits = next, append(edits, edit)
			} else if !errors.Is(err, manifest.ErrNoChange) {
				return nil, err
			}
		}
		return edits, nil
	}
	return resultOf(t.commit(ctx, change, func(head packed.View, _ *chain.Change) (err error) {
		if steps[0].Kind == manifest.PutStep {
			prepared[0], err = putOf(ctx, head, steps[0])
		}
		return err
	}))
}

// put makes a write the transaction's next step.
func (x *Transaction) put(w *Writer, o CommitOptions) (Result, error) {
	u, err := w.finish()
	if err != nil {
		return Result{}, err
	}
	switch {
	case o != CommitOptions{Create: o.Create, Discard: o.Discard, Unchanged: o.Unchanged} || u.Mode == Upsert && !u.Blind:
		err = errs.Unsupported("a write in a transaction takes no id, on_conflict or mix_producers, and an upsert no read version")
	case x.draft != nil && !u.Blind && u.Base < x.base.Version:
		err = errs.Invalid("the write read version %d, before the %d that the transaction builds on", u.Base, x.base.Version)
	default:
		step := manifest.NewStep(manifest.PutStep)
		step.Upload, step.Create, step.Begun = *u, o.Create, u.Started
		on := u.Base
		if o.Unchanged != nil {
			on = o.Unchanged.Version()
		}
		var result Result
		if result, err = x.record(w.ctx, w.table.Name(), on, step); err == nil || errors.Is(err, ErrUnknownOutcome) {
			return result, err
		}
	}
	w.files.Abort()
	return Result{}, err
}

// change makes the step that build returns for the latest state the transaction's next.
func (x *Transaction) change(ctx context.Context, t *Table, build func(packed.View) (*manifest.Step, error)) (Result, error) {
	head, err := t.head(ctx)
	if err != nil {
		return Result{}, err
	}
	step, err := build(packed.View{Table: t.chain, State: head})
	if err != nil {
		return Result{}, err
	}
	return x.record(ctx, t.Name(), head.Version, step)
}

func (a Alteration) step(packed.View) (*manifest.Step, error) {
	step := manifest.NewStep(manifest.AlterStep)
	var widen []arrow.Field
	for name, to := range a.Widen {
		widen = append(widen, arrow.Field{Name: name, Type: to})
	}
	for from, to := range a.Rename {
		step.From, step.To = append(step.From, from), append(step.To, to)
	}
	step.Drop, step.Add, step.Widen = a.Drop, manifest.NewSchema(a.Add, arrow.Metadata{}), manifest.NewSchema(widen, arrow.Metadata{})
	return step, nil
}

func alterationOf(step *manifest.Step) Alteration {
	a := Alteration{Drop: step.Drop, Add: step.Add.Fields(), Rename: map[string]string{}, Widen: map[string]arrow.DataType{}}
	for i, from := range step.From {
		a.Rename[from] = step.To[i]
	}
	for _, field := range step.Widen.Fields() {
		a.Widen[field.Name] = field.Type
	}
	return a
}
