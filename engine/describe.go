package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"example.com/grebe/internal/typename"
	"example.com/grebe/manifest"
)

// A Description sums up a version.
type Description struct {
	Table      string             `json:"table"`
	UUID       string             `json:"uuid"`
	Version    Version            `json:"version"`
	Time       time.Time          `json:"time"`
	Rows       int64              `json:"rows"`
	NextRowID  int64              `json:"next_row_id"`
	Bytes      int64              `json:"bytes"` // of its data files
	PrimaryKey []string           `json:"primary_key"`
	Columns    []ColumnInfo       `json:"columns"`
	Groups     []GroupInfo        `json:"groups"`
	Indexes    []IndexInfo        `json:"indexes"`
	DeltaLogs  int                `json:"delta_logs"`
	Tags       map[string]Version `json:"tags"`
}

// ColumnInfo describes a column, and how far it has been filled in.
type ColumnInfo struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
	Group    string `json:"group"`
	// Unwritten and Stale count the rows that are pending.
	Unwritten int64 `json:"unwritten"`
	Stale     int64 `json:"stale"`
	// Producers counts the written rows by what made them; "" if nobody said.
	Producers map[string]int64 `json:"producers"`
}

// GroupInfo describes a ColumnGroup.
type GroupInfo struct {
	Name    string   `json:"name"`
	Format  string   `json:"format"`
	Columns []string `json:"columns"`
	Files   int      `json:"files"`
	Bytes   int64    `json:"bytes"`
}

// Describe sums up the snapshot from its metadata.
func (s *Snapshot) Describe(ctx context.Context) (*Description, error) {
	state := s.view.State
	d := &Description{
		Table: s.table.Name(), UUID: state.UUID, Version: state.Version, Time: state.Time, Rows: state.Rows,
		NextRowID: state.NextRow, PrimaryKey: state.Names(state.Key), DeltaLogs: state.Deletes.Len(), Tags: map[string]Version{},
	}
	head, err := s.freshHead(ctx)
	if err != nil {
		return nil, err
	}
	for _, tag := range head.Tags {
		d.Tags[tag.Name] = tag.Version
	}
	src := s.view.Table.Source(ctx)
	if err := d.addColumns(src, state); err != nil {
		return nil, s.explain(ctx, err)
	}
	if d.Indexes, err = s.Indexes(ctx); err != nil {
		return nil, err
	}
	return d, s.explain(ctx, d.addGroups(src, state))
}

func (d *Description) addColumns(src manifest.Source, state *manifest.State) error {
	live, err := state.Live(src, manifest.AllRows)
	if err != nil {
		return err
	}
	history, err := state.History(src, manifest.AllRows)
	if err != nil {
		return err
	}
	for at, c := range state.Columns {
		field := state.Schema.Field(at)
		info := ColumnInfo{Name: field.Name, Type: typename.Format(field.Type), Nullable: field.Nullable, Group: c.Group, Producers: map[string]int64{}}
		unwritten, stale, err := history.Progress(c.ID, live, func(w *manifest.Write, rows *manifest.Bitmap) {
			info.Producers[w.Producer] += int64(rows.GetCardinality())
		})
		if err != nil {
			return err
		}
		info.Unwritten, info.Stale = int64(unwritten.GetCardinality()), int64(stale.GetCardinality())
		d.Columns = append(d.Columns, info)
	}
	return nil
}

func (d *Description) addGroups(src manifest.Source, state *manifest.State) error {
	index := map[string]int{}
	for i, g := range state.Groups {
		index[g.Name], d.Groups = i, append(d.Groups, GroupInfo{Name: g.Name, Format: g.Format})
	}
	for _, c := range d.Columns {
		g := &d.Groups[index[c.Group]]
		g.Columns = append(g.Columns, c.Name)
	}
	counted := map[string]bool{}
	return state.Files.Each(src, manifest.Everything, func(f *manifest.File) error {
		if counted[f.Path()] {
			return nil
		}
		counted[f.Path()] = true
		d.Bytes += f.Size()
		if i, ok := index[state.Shape(f).Group]; ok {
			d.Groups[i].Files++
			d.Groups[i].Bytes += f.Size()
		}
		return nil
	})
}

// A LogEntry describes one edit. Edits that waited together share a version.
type LogEntry struct {
	Version   Version   `json:"version"`
	Time      time.Time `json:"time"`
	Operation string    `json:"operation"`
	// ID is the one that the client gave, or else one made for the edit.
	ID        string   `json:"id"`
	Rows      int64    `json:"rows"`
	Bytes     int64    `json:"bytes"` // of the data files that it added
	Columns   []string `json:"columns,omitempty"`
	Producers []string `json:"producers,omitempty"`
	Detail    string   `json:"detail,omitempty"`
	Tags      []string `json:"tags,omitempty"`
}

// Log returns the edits of the newest readable versions before a given one, or of
// all if that is zero, oldest first. A positive limit bounds the versions.
func (t *Table) Log(ctx context.Context, before Version, limit int) ([]LogEntry, error) {
	head, err := t.head(ctx)
	if err != nil {
		return nil, err
	}
	versions := slices.DeleteFunc(head.Retained(), func(v Version) bool { return before > 0 && v >= before })
	if limit > 0 {
		versions = versions[max(len(versions)-limit, 0):]
	}
	log := []LogEntry{}
	if len(versions) == 0 {
		return log, nil
	}
	entries, err := head.Log.Select(t.chain.Source(ctx), manifest.Extent{Range: manifest.AllRows, Version: versions[0] - 1})
	slices.SortFunc(entries, func(a, b *manifest.Entry) int { return a.Rank.Compare(b.Rank) })
	for _, e := range entries {
		if _, wanted := slices.BinarySearch(versions, e.Rank.Version); !wanted {
			continue
		}
		entry := LogEntry{e.Rank.Version, e.Time, e.Operation, e.Receipts[0], e.Rows, e.Bytes, e.Columns, e.Producers, e.Detail, nil}
		if id, chosen := strings.CutPrefix(e.Receipts[len(e.Receipts)-1], manifest.ClientPrefix); chosen {
			entry.ID = id
		}
		for _, tag := range head.Tags {
			if tag.Version == entry.Version {
				entry.Tags = append(entry.Tags, tag.Name)
			}
		}
		log = append(log, entry)
	}
	return log, t.chain.Explain(ctx, head.Version, err)
}

// UploadInfo describes an upload that is staged and not yet committed.
type UploadInfo struct {
	Upload      string    `json:"upload"`
	ID          string    `json:"id,omitempty"`
	Mode        Mode      `json:"mode"`
	ReadVersion Version   `json:"read_version,omitzero"`
	Time        time.Time `json:"time"`
	Rows        int64     `json:"rows"`
	Bytes       int64     `json:"bytes"`
	Columns     []string  `json:"columns"`
	Producer    string    `json:"producer,omitempty"`
}

// Uploads lists the uploads that can still be committed, oldest first.
func (t *Table) Uploads(ctx context.Context) ([]UploadInfo, error) {
	head, err := t.chain.Head(ctx)
	if err != nil {
		return nil, err
	}
	uploads, err := t.chain.Uploads(ctx, head)
	infos := make([]UploadInfo, len(uploads))
	for i, u := range uploads {
		info := UploadInfo{Upload: u.ID, ID: u.ClientID, Mode: u.Mode, Time: u.Finished, Rows: u.Count, Bytes: u.Bytes()}
		if !u.Blind {
			info.ReadVersion = u.Base
		}
		for _, c := range u.Columns {
			info.Columns, info.Producer = append(info.Columns, c.Name), cmp.Or(info.Producer, c.Producer)
		}
		infos[i] = info
	}
	slices.SortFunc(infos, func(a, b UploadInfo) int { return cmp.Compare(a.Upload, b.Upload) })
	return infos, t.chain.Explain(ctx, head.Version, err)
}
