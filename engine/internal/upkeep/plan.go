package upkeep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/manifest"
)

// A policy prices what compaction gains. The unit is the cost of writing one full
// file, and a rewrite happens where it gains more than it costs.
type policy struct {
	file    float64 // gained for each file fewer
	overlay float64 // the same, for a file of corrections
	dead    float64 // gained for a full file's worth of cells that no read reaches
	tidy    float64 // gained for dropping any such cells at all
	least   int     // files, delta logs or key tables worth a merge
}

var (
	eager      = policy{file: 0.5, overlay: 0.5, dead: 10, tidy: 1.0 / 256, least: 2}
	background = policy{file: 1.0 / 16, overlay: 1.0 / 128, dead: 4, least: 8}
)

// A job writes the resolved values of some cells.
type job struct {
	group  manifest.Group
	fields []manifest.FieldID
	rows   *manifest.Bitmap
	covers manifest.Range // if not empty, rows has all of the fields' cells in it
	cost   float64
}

// A member is a layer as one group sees it.
type member struct {
	layer
	shown      *manifest.Bitmap
	live, dead float64 // bytes
}

// A region is a range of rows that is rewritten whole or not at all: one large
// file, or the gap between two, with whatever lies over it.
type region struct {
	manifest.Range
	anchor      *member
	bytes, gain float64
	rows        *manifest.Bitmap
	forced      bool
}

type planner struct {
	policy
	view   packed.View
	group  manifest.Group
	fields []manifest.FieldID
	// force says whether a file must be rewritten whatever that costs.
	force func(m *member, group manifest.Group, overlay bool) bool
}

func (p planner) plan(ctx context.Context, layers []layer) ([]job, error) {
	var members []*member
	for _, l := range layers {
		m := &member{layer: l, shown: l.rows(p.fields)}
		if m.shown.IsEmpty() {
			continue
		}
		var err error
		if m.live, m.dead, err = l.weigh(ctx, p.view, p.fields); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	regions, overlays := p.regions(members)
	if jobs := p.rewrites(regions); len(jobs) > 0 {
		return jobs, nil
	}
	return p.merges(overlays), nil
}

// regions cuts the rows at the edges of the largest files. Earlier compactions'
// edges come first, so that repeated runs settle.
func (p planner) regions(members []*member) (regions []*region, overlays []*member) {
	priority := func(m *member) int64 {
		if m.Compacted() && m.Covers.Len() > 0 {
			return math.MaxInt64
		}
		return m.Solid().Len()
	}
	slices.SortStableFunc(members, func(a, b *member) int { return cmp.Compare(priority(b), priority(a)) })
	taken := new(manifest.Bitmap)
	var anchored []*region
	for _, m := range members {
		if solid := m.Solid(); solid.Len() > 0 && !taken.Intersects(solid.Bitmap()) {
			taken.AddRange(uint64(solid.Start), uint64(solid.End))
			anchored = append(anchored, &region{Range: solid, rows: new(manifest.Bitmap), anchor: m})
		} else {
			overlays = append(overlays, m)
		}
	}
	slices.SortFunc(anchored, func(a, b *region) int { return cmp.Compare(a.Start, b.Start) })
	end := int64(0)
	for _, r := range append(anchored, &region{Range: manifest.Range{Start: p.view.State.NextRow}}) {
		if end < r.Start {
			regions = append(regions, &region{Range: manifest.Range{Start: end, End: r.Start}, rows: new(manifest.Bitmap)})
		}
		if end = r.End; r.anchor != nil {
			p.include(r, r.anchor, r.anchor.shown, p.file)
			regions = append(regions, r)
		}
	}
	for _, m := range overlays {
		worth := p.overlay
		if m.Solid().Len() == 0 && len(anchored) == 0 {
			worth = p.file // These are not corrections but the data itself, shuffled.
		}
		for rows := m.shown.Iterator(); rows.HasNext(); {
			r := regions[sort.Search(len(regions), func(i int) bool { return regions[i].End > int64(rows.PeekNext()) })]
			p.include(r, m, roaring64.And(r.Bitmap(), m.shown), worth)
			rows.AdvanceIfNeeded(uint64(r.End))
		}
	}
	return regions, overlays
}

// include accounts for the rows that a file shows in a region.
func (p planner) include(r *region, m *member, rows *manifest.Bitmap, worth float64) {
	share := float64(rows.GetCardinality()) / float64(m.shown.GetCardinality())
	r.rows.Or(rows)
	r.bytes += share * m.live
	r.gain += share * (worth + p.dead*m.dead/float64(p.view.Table.FileBytes))
	if m.dead > 0 {
		r.gain += share * p.tidy
	}
	r.forced = r.forced || p.force(m, p.group, m != r.anchor)
}

func (p planner) cost(bytes float64, rows *manifest.Bitmap) float64 {
	return max(bytes/float64(p.view.Table.FileBytes), float64(rows.GetCardinality())/float64(p.view.Table.FileRows))
}

// rewrites joins neighbouring regions that are worth rewriting, up to a full file.
func (p planner) rewrites(regions []*region) (jobs []job) {
	open, gain, forced := p.newJob(p.fields), 0.0, false
	flush := func() {
		// Each file that the job writes takes back the gain of one.
		if forced || gain > p.file*math.Ceil(open.cost)+p.overlay*float64(p.least-2) && !open.rows.IsEmpty() {
			jobs = append(jobs, open)
		}
		open, gain, forced = p.newJob(p.fields), 0, false
	}
	for _, r := range regions {
		cost := p.cost(r.bytes, r.rows)
		wanted := r.forced || r.gain >= cost
		if !wanted || open.cost+cost > 1 {
			flush()
		}
		if wanted {
			open.rows.Or(r.rows)
			open.covers, open.cost = open.covers.Hull(r.Range), open.cost+cost
			gain, forced = gain+r.gain-cost, forced || r.forced
		}
	}
	flush()
	return jobs
}

func (p planner) newJob(fields []manifest.FieldID) job {
	return job{group: p.group, fields: fields, rows: new(manifest.Bitmap)}
}

// merges joins small files of corrections to the same columns, where folding them
// into the files beneath is not worth its cost.
func (p planner) merges(overlays []*member) (jobs []job) {
	byFields := map[string][]*member{}
	for _, m := range overlays {
		if p.cost(m.live, m.shown) < p.file/4 {
			key := fmt.Sprint(p.shared(m))
			byFields[key] = append(byFields[key], m)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byFields)) {
		members := byFields[key]
		j := p.newJob(p.shared(members[0]))
		for _, m := range members {
			j.rows.Or(m.shown)
			j.cost += p.cost(m.live, m.shown)
		}
		if len(members) >= p.least {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (p planner) shared(m *member) []manifest.FieldID {
	return slices.DeleteFunc(slices.Clone(p.fields), func(id manifest.FieldID) bool { return !slices.Contains(m.shape.Fields, id) })
}
