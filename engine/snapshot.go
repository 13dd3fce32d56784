package engine

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/upkeep"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// An At chooses a version by number, tag or time. Set one at most; none means
// the latest.
type At struct {
	Version Version
	Tag     string
	Time    time.Time
}

// A Snapshot is one version of a table. It never changes, is safe for concurrent
// use, and needs no closing. It stays readable until cleanup expires its version.
type Snapshot struct {
	table *Table
	view  packed.View
	head  *manifest.State // the latest when it was taken, or if stale, a little before
	stale bool
}

// Latest returns a snapshot with every commit that was acknowledged, by any
// process, before the call.
func (t *Table) Latest(ctx context.Context) (*Snapshot, error) { return t.Snapshot(ctx, At{}) }

// Snapshot returns a version of the table. In a remote store, one that is chosen
// by number may be found for two seconds after cleanup has expired it.
func (t *Table) Snapshot(ctx context.Context, at At) (_ *Snapshot, err error) {
	head := t.chain.Recent()
	stale := t.transaction == nil && head != nil && head.CheckVersion(at.Version) == nil
	if !stale {
		if head, err = t.head(ctx); err != nil {
			return nil, err
		}
	}
	version, err := t.find(ctx, head, at)
	if err != nil {
		return nil, err
	}
	state, err := t.chain.At(ctx, head, version)
	if err != nil {
		return nil, err
	}
	if !state.Exists() {
		return nil, errs.NotFound("table %q was dropped in version %d", t.Name(), state.Epoch)
	}
	return &Snapshot{t, packed.View{Table: t.chain, State: state}, head, stale}, nil
}

// freshHead returns a head that is no older than the snapshot, as tags need.
func (s *Snapshot) freshHead(ctx context.Context) (*manifest.State, error) {
	if s.stale {
		return s.table.head(ctx)
	}
	return s.head, nil
}

func (t *Table) find(ctx context.Context, head *manifest.State, at At) (Version, error) {
	switch {
	case at.Version != 0 && at.Tag != "" || !at.Time.IsZero() && (at.Version != 0 || at.Tag != ""):
		return 0, errs.Invalid("choose a version by number, tag or time, not by several")
	case at.Tag != "":
		return head.Tagged(at.Tag)
	case !at.Time.IsZero():
		version, err := upkeep.VersionAt(ctx, t.chain, head, at.Time)
		if err == nil && version == 0 {
			err = errs.NotFound("table %q has no version from %s: that is before its creation, or cleanup has expired it",
				t.Name(), at.Time.Format(time.RFC3339Nano))
		}
		return version, err
	case at.Version != 0:
		return at.Version, nil
	}
	return head.Version, nil
}

// Version returns the snapshot's version.
func (s *Snapshot) Version() Version { return s.view.State.Version }

// UUID identifies the table; one dropped and created again has another.
func (s *Snapshot) UUID() string { return s.view.State.UUID }

// Tags returns the names of the table's tags, as of the snapshot's making.
func (s *Snapshot) Tags() (names []string) {
	for _, tag := range s.head.Tags {
		names = append(names, tag.Name)
	}
	return names
}

// Rows returns the number of rows.
func (s *Snapshot) Rows() int64 { return s.view.State.Rows }

// Schema returns the table's columns.
func (s *Snapshot) Schema() *arrow.Schema { return s.view.State.Schema.Schema }

// Key returns the primary key's columns, in the plain types that keys are given
// in. It is empty if the table has none.
func (s *Snapshot) Key() []arrow.Field {
	return packed.SchemaOf(s.view.PlainColumns(s.view.State.Key), nil).Fields()
}
