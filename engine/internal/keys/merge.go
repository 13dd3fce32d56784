package keys

import (
	"cmp"
	"context"
	"slices"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/manifest"
)

// Merge joins runs of at least so many neighbours among those of the tables that
// have at most small keys. Every table costs every lookup something.
func Merge(ctx context.Context, v packed.View, sink manifest.Sink, tables []*manifest.KeyTable, small int64, least int) (m manifest.KeyMerge, err error) {
	tables = slices.DeleteFunc(tables, func(t *manifest.KeyTable) bool { return t.Count > small })
	slices.SortFunc(tables, func(a, b *manifest.KeyTable) int { return cmp.Compare(a.Rows.Start, b.Rows.Start) })
	for len(tables) > 0 {
		var run []manifest.KeyTable
		var count int64
		for first := tables[0].Rows.Start; len(tables) > 0 && tables[0].Rows.End-first <= MaxRows; tables = tables[1:] {
			if count += tables[0].Count; count > 4*small {
				break
			}
			run = append(run, *tables[0])
		}
		if len(run) >= least {
			joined, err := join(ctx, v, sink, run)
			if err != nil {
				return m, err
			}
			m.Add, m.Retire = append(m.Add, joined...), append(m.Retire, run...)
		}
	}
	return m, nil
}

// Tidy merges the tables of recent small commits. A commit does this in passing,
// so that a stream of them leaves few tables even if compaction never runs. The
// id dates the file that it may write.
func Tidy(ctx context.Context, draft packed.View, id string) (m manifest.KeyMerge, err error) {
	least := 12
	if draft.Table.Store.Remote() {
		least = 64 // Tables are searched all at once, and a merge holds up the queue.
	}
	var recent []*manifest.KeyTable
	for _, table := range draft.State.Keys.Tail {
		if table.Version < draft.State.Version { // So a group of commits merges once.
			recent = append(recent, &table)
		}
	}
	err = draft.Table.WithSidecar(ctx, chain.StatsDir, id, func(sink manifest.Sink) (err error) {
		m, err = Merge(ctx, draft, sink, recent, smallTable, least)
		return err
	})
	return m, err
}

// join makes one table of several, without deleted rows; none if no row is left.
func join(ctx context.Context, v packed.View, sink manifest.Sink, tables []manifest.KeyTable) ([]manifest.KeyTable, error) {
	deleted, err := v.Deleted(ctx)
	if err != nil {
		return nil, err
	}
	b, newest := Builder{Sink: sink}, manifest.Version(0)
	for _, table := range tables {
		b.rows, newest = b.rows.Hull(table.Rows), max(newest, table.Version)
	}
	filters, entries := make([]*filter, len(tables)), make([][]uint64, len(tables))
	err = v.Table.Wave(len(tables), func(i int) (err error) {
		if filters[i], err = loadFilter(v.Table.Source(ctx), &tables[i]); err == nil {
			entries[i], err = loadEntries(ctx, v.Table, &tables[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, table := range tables {
		b.widen(filters[i].low, filters[i].high)
		for _, entry := range entries[i] {
			if id := table.Rows.Start + int64(entry&offsetMask); !deleted.Contains(uint64(id)) {
				b.entries = append(b.entries, entry&^offsetMask|uint64(id-b.rows.Start))
			}
		}
	}
	err = b.Flush()
	for i := range b.Tables {
		b.Tables[i].Version = newest
	}
	return b.Tables, err
}
