package modeltest

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

// An upload is the model of rows that were sent.
type upload struct {
	id      string // once staged
	mode    engine.Mode
	replace bool
	blind   bool
	read    *table
	// columns have ID zero if they did not exist. If keyed, the first is the key.
	columns []sentColumn
	keyed   bool
	values  []enginetest.Row
	targets []int // a backfill's rows
}

type sentColumn struct {
	column
	producer string
	inputs   []column
}

// resolve returns the ID that an upload's column has by now, or zero.
func (c contents) resolve(sent column) int {
	if sent.id == 0 {
		return c.named(sent.name).id
	} else if c.index(sent.id) < 0 {
		return 0
	}
	return sent.id
}

// A put commits uploads to the model. It carries on after a refusal, so as to
// find every reason for one: the engine may give any of them.
type put struct {
	*table
	engine.CommitOptions
	before   contents
	existing map[any]int     // rows by key
	sent     map[any]bool    // keys
	written  map[[2]int]bool // cells
	refusal  error
}

func (t *table) put(uploads []*upload, o engine.CommitOptions) error {
	p := put{table: t, CommitOptions: o, sent: map[any]bool{}, written: map[[2]int]bool{}}
	for _, u := range uploads {
		dropped := func(c sentColumn) bool { return c.id != 0 && t.index(c.id) < 0 }
		if u.read.version < t.epoch || slices.ContainsFunc(u.columns, dropped) {
			return engine.ErrConflict
		}
	}
	if first := uploads[0]; first.mode == engine.Overwrite && t.exists() {
		if t.epoch, t.rows = t.version, map[int]row{}; first.replace {
			t.columns, t.key = nil, 0
		}
	}
	empty := func(u *upload) bool { return len(u.values) == 0 }
	if others := slices.DeleteFunc(slices.Clone(uploads), empty); len(others) > 0 {
		uploads = others
	}
	p.before, p.existing = t.contents.clone(), t.byKey()
	for _, u := range uploads {
		p.add(u)
	}
	for _, u := range uploads {
		for _, c := range u.columns {
			p.refuseIf(c.isVector() && c.producer != "" && !o.MixProducers && t.mixed(t.resolve(c.column)), engine.ErrConflict)
		}
	}
	return p.refusal
}

func (p *put) refuseIf(reason bool, kind error) {
	if reason && !errors.Is(p.refusal, kind) {
		p.refusal = errors.Join(p.refusal, kind)
	}
}

func (t *table) mixed(id int) bool {
	producers := map[any]bool{nil: true}
	for _, r := range t.rows {
		producers[r.producer(id)] = true
	}
	return len(producers) > 2
}

// bind returns the IDs of an upload's columns, having added those that are new.
func (p *put) bind(u *upload) (ids []int) {
	creates := !p.exists()
	for _, c := range u.columns {
		id := p.resolve(c.column)
		if id == 0 {
			p.refuseIf(u.mode == engine.Append && !creates, engine.ErrConflict)
			id = p.addColumn(c.name)
		}
		p.refuseIf(slices.Contains(ids, id), engine.ErrConflict)
		ids = append(ids, id)
	}
	key := 0
	if u.keyed {
		key = ids[0]
	}
	if creates {
		p.key = key
	}
	p.refuseIf(u.mode != engine.Backfill && key != p.key, engine.ErrConflict)
	return ids
}

func (p *put) add(u *upload) {
	ids := p.bind(u)
	p.writes++
	writes := make([]*write, len(ids))
	for i, c := range u.columns {
		writes[i] = &write{number: p.writes, version: p.version, read: u.read.version, producer: c.producer}
		for _, input := range c.inputs {
			if id := p.resolve(input); id != 0 {
				writes[i].inputs = append(writes[i].inputs, id)
			}
		}
	}
	for i, values := range u.values {
		target, exists := 0, false
		if u.mode == engine.Backfill {
			target, exists = u.targets[i], true
		} else if u.keyed {
			target, exists = p.existing[values[0]]
			p.refuseIf(exists && u.mode == engine.Append, engine.ErrExists)
			p.refuseIf(p.sent[values[0]], engine.ErrInvalid)
			p.sent[values[0]] = true
			if _, seen := u.read.byKey()[values[0]]; seen && !exists && u.mode == engine.Upsert && !u.blind {
				if p.OnConflict == engine.KeepNewer {
					continue // It was deleted since, and stays so.
				}
				p.refuseIf(p.OnConflict != engine.OverwriteNewer, engine.ErrConflict)
			}
		}
		if exists {
			p.update(u, target, ids, writes, values)
		} else {
			p.insert(ids, writes, values)
		}
	}
}

func (p *put) insert(ids []int, writes []*write, values enginetest.Row) {
	r := row{}
	for i, value := range values {
		if value != nil {
			// Whenever it was computed, any change to its inputs comes later.
			w := *writes[i]
			w.read = 0
			r[ids[i]] = cell{value: value, last: &w}
		}
	}
	p.rows[p.nextRow] = r
	p.nextRow++
}

func (p *put) update(u *upload, target int, ids []int, writes []*write, values enginetest.Row) {
	r, live := row{}, p.rows[target] != nil
	maps.Copy(r, p.rows[target])
	for i, value := range values {
		id, sent, old := ids[i], u.columns[i], p.before.rows[target][ids[i]]
		same := u.mode == engine.Upsert && p.before.index(id) >= 0 && reflect.DeepEqual(old.value, value)
		if same && sent.producer == "" && sent.inputs == nil {
			continue
		}
		if live && !u.blind && (old.touched > u.read.version || target >= u.read.nextRow) {
			if p.OnConflict == engine.KeepNewer {
				continue
			}
			p.refuseIf(p.OnConflict != engine.OverwriteNewer, engine.ErrConflict)
		}
		p.refuseIf(p.written[[2]int{target, id}], engine.ErrInvalid)
		p.written[[2]int{target, id}] = true
		c := cell{value: value, last: writes[i], touched: p.version, changes: old.changes}
		if !same {
			c.changes = append(slices.Clip(c.changes), writes[i])
		}
		r[id] = c
	}
	if live {
		p.rows[target] = r
	}
}
