package modeltest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

type call func(context.Context, *engine.Table) (engine.Result, error)

// An op is one request, to the engine and to the model.
type op struct {
	name, id string
	server   *enginetest.Server
	// repeat, if set, stands in for run when the request is made again.
	run, repeat call
	// apply makes the change in the model, or returns the kinds of refusal that fit.
	apply func(*table) error
	// upkeep changes no answer. Its apply, if any, only says when it may be refused.
	upkeep bool
	// fragile work may lose to a change of columns or of epoch that it races with.
	fragile bool
	uploads []*upload

	result engine.Result
	err    error
}

// mix returns ways of filling in an op, each as many times as it is to be likely.
// Each history leaves some out and favours others, which takes it to states that
// an even mix would not reach: a long run of deletes with no compaction, say.
func (h *history) mix() []func(*op) bool {
	times := func(n int, fill func(*op) bool) []func(*op) bool {
		return slices.Repeat([]func(*op) bool{fill}, n*pick(h.dice, 0, 1, 1, 3))
	}
	return slices.Concat(slices.Repeat([]func(*op) bool{h.write}, 100),
		times(24, h.commit), times(24, h.delete), times(14, h.alter), times(8, h.tag), times(2, h.restore), times(1, h.drop),
		times(16, h.compact), times(8, h.gc), times(30, h.index))
}

// newOp makes up an op that suits the latest version.
func (h *history) newOp(server *enginetest.Server) *op {
	for {
		h.ops++
		if op := (&op{id: fmt.Sprint("op", h.ops), server: server}); pick(h.dice, h.fills...)(op) {
			return op
		}
	}
}

func (t *table) need(columns ...string) error {
	if !t.exists() {
		return engine.ErrNotFound
	} else if slices.ContainsFunc(columns, func(name string) bool { return t.named(name).id == 0 }) {
		return engine.ErrInvalid
	}
	return nil
}

func (h *history) delete(op *op) bool {
	now, d := h.latest(), engine.Deletion{ID: op.id}
	if len(now.rows) == 0 {
		return false
	}
	var f filter
	switch ids := some(h.dice, 1+h.size()/2, now.ids()); {
	case h.oneIn(3):
		f = h.filter(now)
		step, passes := 1+h.IntN(5), f.passes
		d.Filter = fmt.Sprintf("(%s) AND _row_id %% %d = 0", f.text, step)
		f.passes = func(t *table, id int) bool { return passes(t, id) && id%step == 0 }
	case now.key != 0 && h.oneIn(2):
		keys := []any{h.IntN(keys)}
		for _, id := range ids {
			keys = append(keys, now.rows[id][now.key].value)
		}
		d.Keys = []arrow.Array{enginetest.Array(arrow.PrimitiveTypes.Int64, keys...)}
		f.passes = func(t *table, id int) bool { return slices.Contains(keys, t.rows[id][t.key].value) }
	default:
		d.Rows = int64s(append(ids, h.IntN(now.nextRow)))
		f.passes = func(_ *table, id int) bool { return slices.Contains(d.Rows, int64(id)) }
	}
	op.name, op.fragile = "delete", true
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) { return t.Delete(ctx, d) }
	op.apply = func(t *table) error {
		if err := t.need(f.columns...); err != nil {
			return err
		} else if d.Keys != nil && t.key == 0 {
			return engine.ErrInvalid
		}
		maps.DeleteFunc(t.rows, func(id int, _ row) bool { return f.passes(t, id) })
		return nil
	}
	return true
}

func (h *history) alter(op *op) bool {
	if !h.latest().exists() {
		return false
	}
	a, name := engine.Alteration{ID: op.id}, pick(h.dice, h.latest().columns...).name
	other := fmt.Sprintf("%c%d", name[0], 1+h.IntN(3))
	switch h.IntN(5) {
	case 0:
		a.Drop = []string{name}
	case 1:
		a.Rename = map[string]string{name: other}
	case 2:
		a.Widen = map[string]arrow.DataType{name: enginetest.Field(name + " " + types[name[0]][1]).Type}
	case 3:
		a.Drop, other = []string{name}, name
		fallthrough
	default:
		if other[0] == 'k' {
			return false
		}
		a.Add = enginetest.Fields(other + " " + types[other[0]][0])
	}
	op.name = "alter"
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) { return t.Alter(ctx, a) }
	op.apply = func(t *table) error { return t.alter(a) }
	return true
}

func (t *table) alter(a engine.Alteration) error {
	if err := t.need(slices.Concat(a.Drop, slices.Collect(maps.Keys(a.Rename)), slices.Collect(maps.Keys(a.Widen)))...); err != nil {
		return err
	}
	t.columns = slices.DeleteFunc(t.columns, func(c column) bool { return slices.Contains(a.Drop, c.name) })
	for i, c := range t.columns {
		if to, ok := a.Rename[c.name]; ok {
			t.columns[i].name = to
		}
		t.columns[i].wide = c.wide || a.Widen[c.name] != nil
	}
	for _, field := range a.Add {
		t.addColumn(field.Name)
	}
	twice := slices.ContainsFunc(t.columns, func(c column) bool { return t.named(c.name) != c })
	if twice || !t.exists() || t.key != 0 && t.index(t.key) < 0 {
		return engine.ErrInvalid
	}
	return nil
}

func (h *history) tag(op *op) bool {
	if h.latest().version == 0 {
		return false
	}
	name, target, replace := pick(h.dice, "train", "eval"), pick(h.dice, h.retained()...), h.oneIn(2)
	op.name = "tag"
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) {
		return t.Tag(ctx, name, engine.At{Version: target.version}, engine.TagOptions{Replace: replace, ID: op.id})
	}
	op.apply = func(t *table) error {
		if old, taken := t.tags[name]; !target.exists() || old.version == target.version {
			return target.need()
		} else if taken && !replace {
			return engine.ErrConflict
		}
		t.tags[name] = tag{version: target.version}
		return nil
	}
	if h.oneIn(4) {
		op.name = "untag"
		op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) { return t.Untag(ctx, name, op.id) }
		op.apply = func(t *table) error {
			if _, taken := t.tags[name]; !taken {
				return engine.ErrNotFound
			}
			delete(t.tags, name)
			return nil
		}
	}
	return true
}

func (h *history) restore(op *op) bool {
	if h.latest().version == 0 {
		return false
	}
	target := pick(h.dice, h.retained()...)
	op.name = "restore"
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) {
		return t.Restore(ctx, engine.At{Version: target.version}, op.id)
	}
	op.apply = func(t *table) error {
		t.epoch, t.contents = t.version, target.contents.clone()
		for name, old := range t.tags {
			if old.dropped > target.version {
				t.tags[name] = tag{version: old.version}
			}
		}
		return target.need()
	}
	return true
}

func (h *history) drop(op *op) bool {
	op.name = "drop"
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) { return t.Drop(ctx, op.id) }
	op.apply = func(t *table) error {
		err := t.need()
		t.epoch, t.contents = t.version, contents{}
		for name, old := range t.tags {
			if old.dropped == 0 {
				t.tags[name] = tag{old.version, t.version}
			}
		}
		return err
	}
	return true
}

func (h *history) compact(op *op) bool {
	if !h.latest().exists() {
		return false
	}
	o := engine.CompactOptions{Full: h.oneIn(3)}
	if h.oneIn(2) {
		for _, c := range some(h.dice, 1+h.IntN(2), h.latest().columns) {
			o.Columns = append(o.Columns, c.name)
		}
		o.Group, o.Format = pick(h.dice, "", "default", "cold"), pick(h.dice, "", "parquet", "vortex")
	}
	op.name, op.upkeep, op.fragile = "compact", true, true
	op.apply = func(t *table) error { return t.need(o.Columns...) }
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) {
		_, err := t.Compact(ctx, o)
		return engine.Result{}, err
	}
	return true
}

func (h *history) gc(op *op) bool {
	if h.latest().version == 0 || h.collecting {
		return false
	}
	retain := pick(h.dice, 0, 3*time.Hour, 30*time.Hour)
	o := engine.GCOptions{Retain: &retain, RetainJobs: pick(h.dice, nil, new(20*time.Hour)), DryRun: h.oneIn(10)}
	h.collecting, h.horizon = true, h.world.Clock.Now().Add(-retain)
	op.name, op.upkeep = "gc", true
	op.run = func(ctx context.Context, t *engine.Table) (engine.Result, error) {
		_, err := t.GC(ctx, o)
		return engine.Result{}, err
	}
	return true
}
