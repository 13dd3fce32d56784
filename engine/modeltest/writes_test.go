package modeltest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/store/faulty"
)

// newUpload makes up a write that suits the latest version.
func (h *history) newUpload() *upload {
	t := h.latest()
	u := &upload{read: t, blind: true, keyed: t.key != 0}
	u.mode = pick(h.dice, engine.Append, engine.Backfill, engine.Backfill, engine.Upsert)
	if h.oneIn(60) {
		u.mode, u.replace = engine.Overwrite, h.oneIn(2)
	}
	if !t.exists() || u.replace {
		u.keyed = !h.oneIn(5)
	}
	if u.mode == engine.Upsert && !u.keyed || u.mode == engine.Backfill && len(t.rows) == 0 {
		u.mode = engine.Append
	}
	if t.exists() && (u.mode == engine.Backfill || u.mode == engine.Upsert) && !h.oneIn(3) {
		readable := slices.DeleteFunc(h.retained(), func(old *table) bool { return old.version < t.epoch || !old.exists() })
		u.read, u.blind = pick(h.dice, readable[max(len(readable)-pick(h.dice, 1, 5, 50), 0):]...), false
	}
	u.keyed = u.keyed && u.mode != engine.Backfill
	h.chooseColumns(u)
	h.chooseRows(u)
	return u
}

func (h *history) chooseColumns(u *upload) {
	t, read := h.latest().contents, u.read.contents
	if u.replace {
		t, read = contents{}, contents{}
	}
	chosen := some(h.dice, 1+h.IntN(4), names)
	if t.exists() && (u.mode == engine.Append || u.mode == engine.Overwrite) {
		chosen = nil
		for _, c := range t.columns {
			if u.mode == engine.Overwrite || chosen == nil || !h.oneIn(4) {
				chosen = append(chosen, c.name)
			}
		}
	}
	if u.keyed && t.exists() {
		chosen = slices.Insert(chosen, 0, read.keyName())
	} else if u.keyed {
		chosen = slices.Insert(chosen, 0, "k1")
	}
	for _, name := range chosen {
		c := read.named(name) // A name means what it did to the sender.
		if c.id == 0 {
			c = t.named(name)
		}
		again := slices.ContainsFunc(u.columns, func(o sentColumn) bool { return o.id == c.id && c.id != 0 })
		if !again && (c.id == 0 || t.index(c.id) >= 0) {
			u.columns = append(u.columns, sentColumn{column: c})
		}
	}
	for i, c := range u.columns {
		if c.name[0] != 'k' && h.oneIn(2) {
			u.columns[i].producer = pick(h.dice, "", producers[0], producers[0], producers[1])
			if inputs := some(h.dice, h.IntN(3), append(slices.Clip(read.columns), u.columns[0].column)); len(inputs) > 0 {
				u.columns[i].inputs = inputs
			}
		}
	}
}

func (h *history) chooseRows(u *upload) {
	n, near, nulls := h.size(), h.IntN(spread), pick(h.dice, 1, 4, 4, 1000, 1000)
	var sent []int
	if u.mode == engine.Backfill {
		u.targets = some(h.dice, n, u.read.ids())
		n = len(u.targets)
	} else if u.keyed {
		sent = h.chooseKeys(u.mode, n)
		n = len(sent)
	}
	for i := range n {
		values := make(enginetest.Row, len(u.columns))
		for c, column := range u.columns {
			if column.name[0] == 'k' {
				values[c] = sent[i]
			} else if !h.oneIn(nulls) {
				values[c] = h.value(column.name, near)
			}
		}
		u.values = append(u.values, values)
	}
}

func (h *history) chooseKeys(mode engine.Mode, n int) []int {
	taken, reuse := h.latest().byKey(), mode != engine.Append || h.oneIn(10)
	var free []int
	for key := range keys {
		if _, exists := taken[key]; exists && reuse || !exists && (!reuse || key < len(taken)+n) {
			free = append(free, key)
		}
	}
	return some(h.dice, n, free)
}

// request returns what a client would send to make the upload.
func (h *history) request(u *upload) (engine.WriteOptions, []arrow.RecordBatch) {
	o := engine.WriteOptions{Mode: u.mode, ReplaceSchema: u.replace, ColumnLineage: map[string]engine.Lineage{}}
	o.Format, o.Blind = pick(h.dice, "", "", "", "parquet", "vortex"), u.blind && u.mode == engine.Backfill
	if !u.blind {
		o.ReadVersion = u.read.version
	}
	if u.keyed {
		o.PrimaryKey = []string{u.columns[0].name}
	}
	var fields []string
	for _, c := range u.columns {
		lineage := engine.Lineage{Producer: c.producer}
		for _, input := range c.inputs {
			lineage.Inputs = append(lineage.Inputs, input.name)
		}
		fields, o.ColumnLineage[c.name] = append(fields, c.name+" "+types[c.name[0]][0]), lineage
	}
	rows := slices.Clone(u.values)
	if u.mode == engine.Backfill {
		for _, address := range h.addresses(u.read) {
			fields = append(fields, address+" int64")
			for i, id := range u.targets {
				rows[i] = append(slices.Clip(rows[i]), u.read.get(id, address))
			}
		}
	}
	cut, schema := h.IntN(len(rows)+1), strings.Join(fields, "; ")
	return o, []arrow.RecordBatch{enginetest.BatchOf(schema, rows[:cut]...), enginetest.BatchOf(schema, rows[cut:]...)}
}

// addresses returns the columns by which a backfill names its rows.
func (h *history) addresses(t *table) []string {
	if t.key == 0 {
		return []string{"_row_id"}
	}
	return some(h.dice, 1+h.IntN(2), []string{"_row_id", t.keyName()})
}

func (h *history) commitOptions(id string) engine.CommitOptions {
	return engine.CommitOptions{
		ID: id, MixProducers: !h.oneIn(3),
		OnConflict: pick(h.dice, "", engine.Refuse, engine.KeepNewer, engine.KeepNewer, engine.OverwriteNewer),
	}
}

// write sends its rows before the round, so that the model knows which version
// it began at. What races with others is the rest.
func (h *history) write(op *op) bool {
	u := h.newUpload()
	if len(u.columns) == 0 {
		return false
	}
	options, batches := h.request(u)
	w, err := enginetest.Begin(h.ctx, op.server.Table, options, batches...)
	if errors.Is(err, faulty.ErrInjected) {
		return false
	}
	require.NoError(h.t, err)
	op.uploads = []*upload{u}
	if op.name = string(u.mode); h.oneIn(3) {
		op.name, op.upkeep = "stage", true
		op.run = func(context.Context, *engine.Table) (_ engine.Result, err error) {
			u.id, err = w.Stage()
			return engine.Result{}, err
		}
		return true
	}
	o := h.commitOptions(op.id)
	op.apply = func(t *table) error { return t.put(op.uploads, o) }
	op.run = func(context.Context, *engine.Table) (engine.Result, error) {
		result, err := w.Commit(o)
		if staged, ok := errors.AsType[*engine.StagedError](err); ok {
			u.id = staged.Upload
		}
		return result, err
	}
	op.repeat = func(ctx context.Context, t *engine.Table) (engine.Result, error) {
		w, err := enginetest.Begin(ctx, t, options, batches...)
		if err != nil {
			return engine.Result{}, err
		}
		return w.Commit(o)
	}
	return true
}

// commit takes staged uploads that can share a commit out of the pool.
func (h *history) commit(op *op) bool {
	if len(h.staged) == 0 {
		return false
	}
	var ids []string
	for _, id := range some(h.dice, 1+h.IntN(4), slices.Sorted(maps.Keys(h.staged))) {
		u := h.staged[id]
		if op.uploads == nil || u.mode == op.uploads[0].mode && u.replace == op.uploads[0].replace {
			op.uploads, ids = append(op.uploads, u), append(ids, u.id)
			delete(h.staged, id)
		}
	}
	o := h.commitOptions(op.id)
	op.name, op.apply = "commit", func(t *table) error { return t.put(op.uploads, o) }
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) { return t.Commit(ctx, ids, o) }
	return true
}
