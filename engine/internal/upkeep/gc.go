package upkeep

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Collector deletes what no retained version or running job needs.
type Collector struct {
	Table *chain.Table
	// Retain is how long a version is kept after the next one supersedes it.
	Retain time.Duration
	// RetainJobs is how long a job's uploads and read version are kept after its
	// last upload, and how long any write may take.
	RetainJobs time.Duration
	DryRun     bool
}

// A GCReport says what cleanup deleted, or would have.
type GCReport struct {
	Version  manifest.Version `json:"version"`
	Floor    manifest.Version `json:"floor"`
	Versions int              `json:"versions_deleted"`
	Uploads  int              `json:"uploads_deleted"`
	Files    int              `json:"files_deleted"`
	Bytes    int64            `json:"bytes_deleted"`
	DryRun   bool             `json:"dry_run"`
}

// Run commits its promise first, and only then deletes. From that commit on no
// writer can refer to what is going, so it does not matter who else is running.
func (c Collector) Run(ctx context.Context) (GCReport, error) {
	head, err := c.Table.Head(ctx)
	if err != nil {
		return GCReport{}, err
	}
	report, err := c.run(ctx, head)
	return report, c.Table.Explain(ctx, head.Version, err) // Another cleanup may be ahead.
}

func (c Collector) run(ctx context.Context, head *manifest.State) (GCReport, error) {
	t := c.Table
	expire, err := c.plan(ctx, head)
	if err != nil {
		return GCReport{}, err
	}
	promised, _, err := head.Next(t.Now()).Apply(t.Source(ctx), manifest.Request{Edit: expire})
	if err != nil {
		return GCReport{}, err
	}
	// What an expiring version refers to was committed once and cannot be again,
	// so it can go at any age. It must be read now, while the manifests are sure
	// to be the real ones.
	var spent, live references
	if err := spent.add(ctx, t, head, func(v manifest.Version) bool { return !promised.Retains(v) }); err != nil {
		return GCReport{}, err
	}
	if err := live.add(ctx, t, head, promised.Retains); err != nil {
		return GCReport{}, err
	}
	report, garbage, err := c.list(ctx, promised.Retention, spent, live)
	if report.Version, report.DryRun = head.Version, c.DryRun; err != nil || c.DryRun || len(garbage) == 0 {
		return report, err
	}

	if _, err := t.Commit(ctx, chain.Change{Edit: chain.Fixed(expire)}); err != nil {
		return report, err
	}
	// Others may have committed, tagged or restored before the promise landed.
	if head, err = t.Head(ctx); err != nil {
		return report, err
	}
	if err := live.add(ctx, t, head, head.Retains); err != nil {
		return report, err
	}
	if report, garbage, err = c.list(ctx, head.Retention, spent, live); err != nil {
		return report, err
	}
	if err := t.MarkFloor(ctx, head.Floor); err != nil {
		return report, err
	}
	if err := c.delete(ctx, garbage); err != nil {
		return report, err
	}
	report.Version, err = c.fold(ctx, head)
	return report, err
}

func (c Collector) plan(ctx context.Context, head *manifest.State) (expire manifest.Expire, err error) {
	now := c.Table.Now()
	// The version that was the latest at the horizon was superseded after it.
	if expire.Floor, err = VersionAt(ctx, c.Table, head, now.Add(-c.Retain)); err != nil {
		return expire, err
	}
	if c.Retain == 0 {
		expire.Floor = head.Version // even if another server's clock is ahead
	}
	uploads, err := c.Table.Uploads(ctx, head)
	if err != nil {
		return expire, err
	}
	horizon, running := now.Add(-c.RetainJobs), map[string]bool{}
	for _, u := range uploads {
		running[jobOf(u)] = running[jobOf(u)] || u.Finished.After(horizon)
	}
	expire.Cutoff = horizon
	for _, u := range uploads {
		if !running[jobOf(u)] {
			continue
		}
		if u.Started.Before(expire.Cutoff) {
			expire.Cutoff = u.Started
		}
		if u.NeedsBase() {
			expire.InUse = append(expire.InUse, u.Base)
		}
	}
	return expire, nil
}

// jobOf is the same for uploads that write the same columns from the same version.
func jobOf(u *manifest.Upload) string {
	job := []any{u.Mode}
	if !u.Blind {
		job = append(job, u.Base)
	}
	for _, c := range u.Columns {
		job = append(job, c.Name, c.Producer)
	}
	return fmt.Sprintf("%#v", job)
}

// VersionAt returns the last version from the floor on that was committed by a
// time, or zero if there is none.
func VersionAt(ctx context.Context, t *chain.Table, head *manifest.State, at time.Time) (manifest.Version, error) {
	first := max(head.Floor, 1)
	var failed error
	n := sort.Search(int(head.Version-first+1), func(i int) bool {
		state, err := t.At(ctx, head, first+manifest.Version(i))
		failed = errors.Join(failed, err)
		return err != nil || state.Time.After(at)
	})
	if n == 0 {
		return 0, failed
	}
	return first + manifest.Version(n-1), failed
}

// references collects the paths that versions refer to.
type references struct {
	paths    map[string]bool
	parts    map[manifest.Blob]bool
	versions map[manifest.Version]bool
}

// add walks some versions. Any error must stop cleanup, which would otherwise
// take what it could not read for garbage.
func (r *references) add(ctx context.Context, t *chain.Table, head *manifest.State, pick func(manifest.Version) bool) error {
	if r.paths == nil {
		*r = references{map[string]bool{}, map[manifest.Blob]bool{}, map[manifest.Version]bool{}}
	}
	versions := slices.DeleteFunc(head.Retained(), func(v manifest.Version) bool { return !pick(v) || r.versions[v] })
	return eachVersion(ctx, t, head, versions, func(v manifest.Version, state *manifest.State, err error) error {
		if err == nil {
			err = state.Walk(t.Source(ctx), seenOnce(r.parts), func(b manifest.Blob) { r.paths[b.Path] = true })
		}
		r.versions[v] = true
		return t.Explain(ctx, v, err)
	})
}

// eachVersion visits some versions in order, each with its state or why it has none.
func eachVersion(ctx context.Context, t *chain.Table, head *manifest.State, versions []manifest.Version,
	visit func(manifest.Version, *manifest.State, error) error,
) error {
	for wave := range slices.Chunk(versions, 128) {
		t.Prefetch(len(wave), func(i int) error {
			_, err := t.At(ctx, head, wave[i])
			return err
		})
		for _, v := range wave {
			state, err := t.At(ctx, head, v)
			if err := visit(v, state, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// seenOnce returns a test that is false the first time it is asked of a blob.
func seenOnce(seen map[manifest.Blob]bool) func(manifest.Blob) bool {
	return func(b manifest.Blob) bool {
		was := seen[b]
		seen[b] = true
		return was
	}
}

// list returns the paths to delete. Files that Grebe did not name are left alone.
func (c Collector) list(ctx context.Context, keep manifest.Retention, spent, live references) (report GCReport, garbage []string, err error) {
	report.Floor = max(keep.Floor, 1)
	for _, dir := range []string{chain.UploadsDir, chain.DataDir, chain.DeltaDir, chain.StatsDir, chain.IndexDir, chain.PartsDir, chain.ClaimsDir, chain.MetadataDir} {
		entries, err := c.Table.Store.List(ctx, c.Table.Object(dir))
		if err != nil {
			return report, nil, err
		}
		for _, e := range entries {
			name := path.Join(dir, e.Name)
			born, ours := chain.Born(e.Name)
			switch version, isManifest := chain.ManifestVersion(name); {
			case isManifest && !keep.Retains(version):
				report.Versions++
			case lapsed(name, c.Table.Now()):
				report.Files++
			case e.Dir || !ours || live.paths[name] || !spent.paths[name] && !born.Before(keep.Cutoff):
				continue
			case dir == chain.UploadsDir:
				report.Uploads++
			default:
				report.Files++
			}
			garbage, report.Bytes = append(garbage, name), report.Bytes+e.Size
		}
	}
	return report, garbage, nil
}

func (c Collector) delete(ctx context.Context, paths []string) error {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(64)
	for _, name := range paths {
		work.Go(func() error { return c.Table.Store.Delete(ctx, c.Table.Object(name)) })
	}
	return work.Wait()
}

// fold shrinks the write history below the floor, and returns the latest version.
func (c Collector) fold(ctx context.Context, head *manifest.State) (manifest.Version, error) {
	src, worthwhile := c.Table.Source(ctx), false
	err := head.Writes.Each(src, manifest.Extent{Range: manifest.AllRows, Version: head.Folded}, func(w *manifest.Write) error {
		worthwhile = worthwhile || w.Rank.Version <= head.Floor && head.Writes.Len() > 1
		return nil
	})
	if err != nil || !worthwhile {
		return head.Version, err
	}
	id, started := c.Table.NewID()
	var edit *manifest.Fold
	err = c.Table.WithSidecar(ctx, chain.PartsDir, id, func(sink manifest.Sink) (err error) {
		edit, err = manifest.NewFold(head, src, sink)
		return err
	})
	if err != nil {
		return head.Version, err
	}
	entry, err := c.Table.Commit(ctx, chain.Change{Staged: started, Edit: chain.Fixed(edit)})
	if errors.Is(err, errs.ErrConflict) {
		return head.Version, nil // The next cleanup will fold.
	}
	return entry.Rank.Version, err
}
