package engine

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/search"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/engine/internal/upkeep"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

type (
	// IndexOptions name an index, and say what to do about it.
	IndexOptions = search.Options
	// An IndexTask is a share of an index's build, which any process can do.
	IndexTask = search.Task
	// An IndexReport says what a build did.
	IndexReport = search.Report
)

// Index creates an index or brings one up to date, in one commit. It makes no writer fail.
func (t *Table) Index(ctx context.Context, o IndexOptions) (IndexReport, error) {
	if err := stage.CheckID(o.ID); err != nil {
		return IndexReport{}, err
	}
	if _, err := t.head(ctx); err != nil {
		return IndexReport{}, err
	}
	return search.Build(ctx, t.chain, o, digest("index", o.Column, o.Type, o.Metric, o.Params, o.Replace, o.Full, o.Split, o.Task))
}

// DropIndex removes a column's index of a type, or with no type its only one. If id
// is set, repeats have one effect.
func (t *Table) DropIndex(ctx context.Context, column, kind, id string) (Result, error) {
	return t.edit(ctx, id, digest("drop index", column, kind), func(_ context.Context, draft *manifest.State) (_ manifest.Edit, err error) {
		edit := manifest.DropIndex{Column: column, Type: kind}
		if at := draft.Find(column); at >= 0 && kind == "" {
			edit.Type, err = search.TypeOf(packed.View{State: draft}, at)
		}
		return edit, err
	})
}

// IndexInfo describes an index, and how far it has got.
type IndexInfo struct {
	Column   string         `json:"column"`
	Type     string         `json:"type"`
	Metric   string         `json:"metric,omitempty"`
	Params   jsontext.Value `json:"params"`
	Segments int            `json:"segments"`
	Bytes    int64          `json:"bytes"`
	// Indexed and Unindexed count the rows in which the column is written.
	Indexed   int64 `json:"indexed"`
	Unindexed int64 `json:"unindexed"`
}

// Indexes describes the snapshot's indexes, oldest first. A rebuilt one keeps its place.
func (s *Snapshot) Indexes(ctx context.Context) ([]IndexInfo, error) {
	state, infos := s.view.State, []IndexInfo{}
	for i, x := range state.Indexes {
		c, err := search.Cover(ctx, s.view, state.Index(x.Field), &state.Indexes[i])
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		info := IndexInfo{
			Column: c.Values.Field.Name, Type: x.Type, Metric: x.Metric, Params: jsontext.Value(x.Params), Segments: len(c.Served), Bytes: c.Bytes(),
			Unindexed: int64(c.Unindexed.GetCardinality()),
		}
		for _, served := range c.Served {
			info.Indexed += int64(served.Rows.GetCardinality())
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// BuildingBytes returns the memory that an index build may be holding right now.
func (db *DB) BuildingBytes() int64 {
	if db.env.Builds.Running() {
		return db.env.BuildBytes
	}
	return 0
}

// IndexInBackground keeps up the indexes of the tables that this DB has seen change,
// about once an interval, and asks the store nothing of the others. It leaves a table
// alone while another process does so. It returns when ctx ends.
func (db *DB) IndexInBackground(ctx context.Context, interval time.Duration, log *slog.Logger) {
	settled := map[string]Version{}
	for {
		if sleep(ctx, interval*3/4+rand.N(1+interval/2)); ctx.Err() != nil {
			return
		}
		db.tables.Range(func(_, table any) bool {
			t := table.(*Table)
			if known := t.chain.Known(); len(known.Indexes) > 0 && known.Version != settled[t.Name()] && t.catchUp(ctx, known, log) {
				settled[t.Name()] = known.Version
			}
			return ctx.Err() == nil
		})
	}
}

// catchUp gives each index a step, so that a long backlog holds up no other. It
// reports whether there is nothing more to be done until the table changes.
func (t *Table) catchUp(ctx context.Context, known *manifest.State, log *slog.Logger) (settled bool) {
	claim := upkeep.NewClaim(t.chain, upkeep.Indexing)
	defer claim.Release(ctx)
	settled = true
	for _, x := range known.Indexes {
		if x.Reserved.After(t.chain.Now()) {
			settled = false
			continue
		}
		column := known.Names([]manifest.FieldID{x.Field})[0]
		switch report, err := search.CatchUp(ctx, t.chain, x.ID, claim.Hold); {
		case ctx.Err() != nil || errors.Is(err, upkeep.ErrClaimed):
			return false
		case err != nil:
			log.Warn("background indexing failed", "table", t.Name(), "column", column, "type", x.Type, "error", err)
			settled = settled && (errors.Is(err, errs.ErrInvalid) || errors.Is(err, errs.ErrUnsupported) || errors.Is(err, errs.ErrCorrupt))
		case report.Version > 0:
			log.Info("indexed", "table", t.Name(), "column", column, "type", x.Type, "version", report.Version, "rows", report.Rows)
		}
	}
	return settled
}
