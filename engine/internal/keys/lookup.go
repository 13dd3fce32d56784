package keys

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// Missing stands for the row of a key that no live row has.
const Missing = packed.Unbound

// Each calls visit with the keys of a scan's rows, and the columns behind them.
func Each(ctx context.Context, v packed.View, scan packed.Scan, visit func([]Key, []arrow.Array) error) error {
	scan.Columns = v.PlainColumns(v.State.Key)
	names := v.State.Names(v.State.Key)
	return v.Each(ctx, scan, func(batch arrow.RecordBatch) error {
		keys, err := Encode(batch.Columns(), names, 0)
		if err != nil {
			return err
		}
		return visit(keys, batch.Columns())
	})
}

// Find returns the ID of the live row within a range that has each key.
func Find(ctx context.Context, v packed.View, in manifest.Range, keys []Key) ([]int64, error) {
	const worthAThread = 1024
	found := slices.Repeat([]int64{Missing}, len(keys))
	// A probe holds no more keys than a table does.
	threads := max(min(runtime.GOMAXPROCS(0), len(keys)/worthAThread), len(keys)/MaxRows+1)
	if threads <= 1 {
		return found, find(ctx, v, in, keys, found)
	}
	var work errgroup.Group
	for i := range threads {
		from, to := len(keys)*i/threads, len(keys)*(i+1)/threads
		work.Go(func() (err error) {
			defer errs.Recover(&err, fmt.Errorf, "finding keys")
			return find(ctx, v, in, keys[from:to], found[from:to])
		})
	}
	return found, work.Wait()
}

func find(ctx context.Context, v packed.View, in manifest.Range, keys []Key, found []int64) error {
	if len(keys) == 0 {
		return nil
	}
	deleted, err := v.Deleted(ctx)
	if err != nil {
		return err
	}
	p := probe{keys: keys, low: slices.Min(keys).bound(), high: slices.Max(keys).bound()}
	p.hashes = sync.OnceValue(p.hash)
	narrowed, err := p.narrow(ctx, v, in)
	if err != nil {
		return err
	}
	tables, err := narrowed.Select(v.Table.Source(ctx), manifest.Extent{Range: in})
	if err != nil {
		return err
	}
	// Among many keys a filter always lets some through, which would be another wait.
	v.Table.Prefetch(2*len(tables), func(i int) (err error) {
		if table := tables[i/2]; i%2 == 0 {
			_, err = loadFilter(v.Table.Source(ctx), table)
		} else if table.Count <= smallTable {
			_, err = loadEntries(ctx, v.Table, table)
		}
		return err
	})
	var ids []int64
	var askers []int
	var mu sync.Mutex
	err = v.Table.Wave(len(tables), func(i int) error {
		matches, err := p.search(ctx, v, tables[i])
		mu.Lock()
		defer mu.Unlock()
		for _, m := range matches {
			if m.row >= in.Start && m.row < in.End && !deleted.Contains(uint64(m.row)) {
				ids, askers = append(ids, m.row), append(askers, m.key)
			}
		}
		return err
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	return Each(ctx, v, packed.Scan{Take: ids}, func(stored []Key, _ []arrow.Array) error {
		for i, key := range stored {
			if key == keys[askers[i]] {
				found[askers[i]] = ids[i]
			}
		}
		ids, askers = ids[len(stored):], askers[len(stored):]
		return nil
	})
}

// A probe is keys to look for.
type probe struct {
	keys      []Key
	low, high Key
	hashes    func() []hashed // ascending; made once some table's bounds let them through
}

// A match is a row that may have the key at an index.
type match struct {
	key int
	row int64
}

func (p *probe) hash() []hashed {
	entries, hashes := make([]uint64, len(p.keys)), make([]hashed, len(p.keys))
	for i, key := range p.keys {
		entries[i] = key.hash()<<offsetBits | uint64(i)
	}
	for i, entry := range sorted(entries) {
		hashes[i] = hashed{hash: entry >> offsetBits, row: int64(entry & offsetMask)}
	}
	return hashes
}

type hashed struct {
	hash uint64
	row  int64 // in a probe, the key's index
	view int
}

func byHash(a, b hashed) int { return cmp.Compare(a.hash, b.hash) }

// narrow leaves out the parts of the list of tables that hold none of the keys.
// Their bounds are values, which no manifest may hold, so they live in the cache.
func (p *probe) narrow(ctx context.Context, v packed.View, in manifest.Range) (manifest.Section[manifest.KeyTable], error) {
	tables := v.State.Keys
	tables.Parts = slices.DeleteFunc(slices.Clone(tables.Parts), func(part manifest.Part) bool { return !part.Overlaps(in) })
	v.Table.Prefetch(len(tables.Parts), func(i int) error {
		_, _, err := boundsOf(ctx, v, tables.Parts[i])
		return err
	})
	var failed error
	tables.Parts = slices.DeleteFunc(tables.Parts, func(part manifest.Part) bool {
		low, high, err := boundsOf(ctx, v, part)
		failed = cmp.Or(failed, err)
		return p.high < low || high < p.low
	})
	return tables, failed
}

func boundsOf(ctx context.Context, v packed.View, part manifest.Part) (low, high Key, _ error) {
	type key manifest.Blob
	bounds, err := cache.Load(ctx, v.Table.Metadata, key(part.Blob), func(ctx context.Context) ([2]Key, int, error) {
		src, one := v.Table.Source(ctx), manifest.Section[manifest.KeyTable]{Parts: []manifest.Part{part}}
		tables, err := one.Select(src, manifest.Everything)
		ends := make([]Key, 2*len(tables))
		err = cmp.Or(err, v.Table.Wave(len(tables), func(i int) error {
			f, err := loadFilter(src, tables[i])
			if err == nil {
				ends[2*i], ends[2*i+1] = f.low, f.high
			}
			return err
		}))
		if err != nil {
			return [2]Key{}, 0, err
		}
		return [2]Key{slices.Min(ends), slices.Max(ends)}, 2 * boundBytes, nil
	})
	return bounds[0], bounds[1], err
}

// search returns the rows of a table whose hashes match.
func (p *probe) search(ctx context.Context, v packed.View, table *manifest.KeyTable) (matches []match, _ error) {
	f, err := loadFilter(v.Table.Source(ctx), table)
	if err != nil || f.high < p.low || p.high < f.low {
		return nil, err
	}
	var passed []hashed
	var blocks []int
	for _, h := range p.hashes() {
		if !f.mayHold(h.hash) {
			continue
		}
		passed = append(passed, h)
		for block, end := f.blocks(h.hash, h.hash); block < end; block++ {
			if len(blocks) == 0 || block > blocks[len(blocks)-1] {
				blocks = append(blocks, block)
			}
		}
	}
	if len(blocks) == 0 {
		return nil, nil
	}
	entries, err := f.readBlocks(ctx, v.Table, table, blocks)
	for _, h := range passed {
		for len(entries) > 0 && entries[0]>>offsetBits < h.hash {
			entries = entries[1:]
		}
		for i := 0; i < len(entries) && entries[i]>>offsetBits == h.hash; i++ {
			matches = append(matches, match{int(h.row), table.Rows.Start + int64(entries[i]&offsetMask)})
		}
	}
	return matches, err
}

// CheckDistinct refuses the first key that two rows of the views share. The views
// have no deleted rows. It goes through the hashes a slice at a time, so it needs
// little memory however many rows there are.
func CheckDistinct(ctx context.Context, views ...packed.View) error {
	var total int64
	for _, v := range views {
		total += v.State.Rows
	}
	const hashes = 1 << (64 - offsetBits)
	step := hashes/uint64(total/MaxRows+1) + 1
	for low := uint64(0); low < hashes && total > 1; low += step {
		slice, err := hashesIn(ctx, views, low, min(low+step, hashes)-1)
		if err != nil {
			return err
		}
		for first, i := 0, 1; i < len(slice); i++ {
			if slice[i].hash != slice[first].hash {
				first = i
			}
			for _, earlier := range slice[first:i] {
				if err := checkDiffer(ctx, views, earlier, slice[i]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func hashesIn(ctx context.Context, views []packed.View, low, high uint64) ([]hashed, error) {
	var slice []hashed
	for i, v := range views {
		err := v.State.Keys.Each(v.Table.Source(ctx), manifest.Everything, func(table *manifest.KeyTable) error {
			f, err := loadFilter(v.Table.Source(ctx), table)
			if err != nil {
				return err
			}
			var blocks []int
			for block, end := f.blocks(low, high); block < end; block++ {
				blocks = append(blocks, block)
			}
			entries, err := f.readBlocks(ctx, v.Table, table, blocks)
			for _, entry := range entries {
				if hash := entry >> offsetBits; hash >= low && hash <= high {
					slice = append(slice, hashed{hash, table.Rows.Start + int64(entry&offsetMask), i})
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(slice, byHash)
	return slice, nil
}

func checkDiffer(ctx context.Context, views []packed.View, a, b hashed) error {
	return Each(ctx, views[a.view], packed.Scan{Take: []int64{a.row}}, func(first []Key, _ []arrow.Array) error {
		v := views[b.view]
		return Each(ctx, v, packed.Scan{Take: []int64{b.row}}, func(second []Key, columns []arrow.Array) error {
			if first[0] != second[0] {
				return nil
			}
			return errs.Invalid("primary key %s appears twice in this write", Describe(columns, v.State.Names(v.State.Key), 0))
		})
	})
}
