package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/search"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// Readiness is what a version must have before a tag that searches follow may name it.
type Readiness struct {
	// Complete columns have no unwritten or stale rows.
	Complete []string
	// Indexed columns are complete, have an index that a search can use, and have no rows
	// that one of theirs lacks. Their vectors are by one producer.
	Indexed []string
	// Tolerance is how many rows may fall short in each of those ways.
	Tolerance int64
	// Wait is how long to wait for the latest version to be ready.
	Wait time.Duration
}

// notReady is the conflict of a version that falls short.
type notReady struct{ error }

func (e notReady) Unwrap() error { return e.error }

// TagWhenReady is Tag for a version that is ready. Otherwise it is an ErrConflict that says why.
func (t *Table) TagWhenReady(ctx context.Context, name string, at At, r Readiness, o TagOptions) (Result, error) {
	switch {
	case r.Tolerance < 0 || r.Wait < 0:
		return Result{}, errs.Invalid("a tolerance or a wait cannot be negative")
	case r.Wait > 0 && at != At{}:
		return Result{}, errs.Invalid("only the latest version can be waited for, since the others never change")
	}
	change, deadline := chain.Change{ID: o.ID, Digest: digest("tag", name, at, r.Complete, r.Indexed, r.Tolerance)}, t.chain.Now().Add(r.Wait)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		entry, err := t.commit(ctx, change, func(_ packed.View, change *chain.Change) error {
			s, err := t.Snapshot(ctx, at)
			if err != nil {
				return err
			}
			change.Edit = chain.Fixed(manifest.SetTag{Name: name, Version: s.Version(), Replace: o.Replace})
			return s.checkReady(ctx, r)
		})
		left := deadline.Sub(t.chain.Now())
		if _, early := errors.AsType[notReady](err); !early || left <= 0 {
			return resultOf(entry, err)
		}
		if t.chain.Sleep(ctx, min(pause, left)); ctx.Err() != nil {
			return Result{}, ctx.Err()
		}
	}
}

func (s *Snapshot) checkReady(ctx context.Context, r Readiness) error {
	refuse := func(column, format string, args ...any) error {
		return notReady{errs.Conflict("version %d is not ready: column %q "+format, append([]any{s.Version(), column}, args...)...)}
	}
	indexes, err := s.Indexes(ctx)
	if err != nil {
		return err
	}
	for i, name := range slices.Concat(r.Complete, r.Indexed) {
		at := s.view.State.Find(name)
		if at < 0 {
			return refuse(name, "does not exist") // A backfill may be about to add it.
		}
		c, err := search.Cover(ctx, s.view, at, nil)
		if err != nil {
			return err
		}
		if unwritten, stale := int64(c.Unwritten.GetCardinality()), int64(c.Stale.GetCardinality()); max(unwritten, stale) > r.Tolerance {
			return refuse(name, "has %d unwritten rows and %d stale ones", unwritten, stale)
		}
		if i < len(r.Complete) {
			continue
		}
		wanted, indexed := search.RankingTypes(c.Values.Plain), false
		for _, x := range indexes {
			if x.Column != name {
				continue
			} else if x.Unindexed > r.Tolerance {
				return refuse(name, "has %d rows that its %s index lacks", x.Unindexed, x.Type)
			}
			indexed = indexed || wanted == nil || slices.Contains(wanted, x.Type)
		}
		if !indexed && wanted == nil {
			return refuse(name, "has no index")
		} else if !indexed {
			return refuse(name, "has no index of type %s", strings.Join(wanted, " or "))
		}
		if producers, odd, err := s.vectorProducers(ctx, at); err != nil {
			return err
		} else if odd > r.Tolerance {
			return refuse(name, "mixes the vectors of producers %q", producers)
		}
	}
	return nil
}

// vectorProducers returns the named producers of a column of vectors, whose values
// cannot be compared with each other's, and how many rows are not by the commonest.
func (s *Snapshot) vectorProducers(ctx context.Context, at int) (names []string, odd int64, _ error) {
	if !manifest.IsVector(s.Schema().Field(at).Type) {
		return nil, 0, nil
	}
	var d Description
	if err := d.addColumns(s.view.Table.Source(ctx), s.view.State); err != nil {
		return nil, 0, err
	}
	var most int64
	for name, rows := range d.Columns[at].Producers {
		if name != "" && rows > 0 {
			names, odd, most = append(names, name), odd+rows, max(most, rows)
		}
	}
	slices.Sort(names)
	return names, odd - most, nil
}
