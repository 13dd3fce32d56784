package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/grebe/codecs"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// A VerifyReport says what was checked, and lists the damage found.
type VerifyReport struct {
	Version  manifest.Version `json:"version"`
	Versions int              `json:"versions"`
	Files    int              `json:"files"`
	Bytes    int64            `json:"bytes"`
	Problems []string         `json:"problems"`
}

type verifier struct {
	VerifyReport
	table        *chain.Table
	parts, blobs map[manifest.Blob]bool
	files        map[manifest.Blob]bool
	problems     map[string]bool
}

// Verify reads all that any retained version or staged upload refers to, past
// every cache, and checks it against its checksums. Damage is reported, not
// returned as an error.
func Verify(ctx context.Context, t *chain.Table) (VerifyReport, error) {
	ctx, env := store.Uncached(ctx), *t.Env
	env.Data, env.Metadata = nil, cache.NewKeyed(64<<20)
	v := verifier{table: chain.NewTable(&env, t.Name), problems: map[string]bool{}}
	v.parts, v.blobs, v.files = map[manifest.Blob]bool{}, map[manifest.Blob]bool{}, map[manifest.Blob]bool{}
	v.Problems = []string{}
	head, err := v.table.Head(ctx)
	if err != nil {
		err = v.note(ctx, origin{}, err)
		return v.VerifyReport, err
	}
	v.Version = head.Version
	err = eachVersion(ctx, v.table, head, head.Retained(), func(version manifest.Version, state *manifest.State, err error) error {
		v.Versions++
		from := origin{version: version}
		if err == nil {
			err = v.check(ctx, from, state)
		}
		return v.note(ctx, from, err)
	})
	if err == nil {
		err = v.checkUploads(ctx, head)
	}
	return v.VerifyReport, err
}

func (v *verifier) checkUploads(ctx context.Context, head *manifest.State) error {
	uploads, err := v.table.Uploads(ctx, head)
	for _, u := range uploads {
		from := origin{staged: u.Started}
		if err := v.note(ctx, from, v.check(ctx, from, u.Inventory())); err != nil {
			return err
		}
	}
	return v.note(ctx, origin{version: head.Version}, err)
}

// An origin is the version or the upload that refers to a file.
type origin struct {
	version manifest.Version
	staged  time.Time
}

// note records damage, and returns other errors. What cleanup has just removed is neither.
func (v *verifier) note(ctx context.Context, from origin, err error) error {
	err = v.table.ExplainWrite(ctx, from.version, from.staged, err)
	if errors.Is(err, errs.ErrCorrupt) && !v.problems[err.Error()] {
		v.problems[err.Error()], v.Problems = true, append(v.Problems, err.Error())
	}
	if errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrConflict) {
		return nil
	}
	return err
}

func (v *verifier) check(ctx context.Context, from origin, state *manifest.State) error {
	src, view := v.table.Source(ctx), packed.View{Table: v.table, State: state}
	var failed error
	fresh := map[manifest.Blob]bool{}
	err := state.Walk(src, seenOnce(v.parts), func(b manifest.Blob) {
		if !seenOnce(v.blobs)(b) && failed == nil {
			_, err := v.table.ReadBlobs(ctx, b)
			fresh[b], failed = true, v.note(ctx, from, err)
		}
	})
	if err = errors.Join(err, failed); err != nil || len(fresh) == 0 {
		return err
	}
	err = only(state.Files, fresh).Each(src, manifest.Everything, func(f *manifest.File) (err error) {
		if !seenOnce(v.files)(f.Tail) {
			if _, err = view.Open(ctx, f); err == nil {
				err = v.checkFile(ctx, f.Tail, f.Checksum)
			}
		}
		return v.note(ctx, from, err)
	})
	if err != nil {
		return err
	}
	return only(state.Segments, fresh).Each(src, manifest.Everything, func(g *manifest.Segment) error {
		if seenOnce(v.files)(g.Tail) {
			return nil
		}
		return v.note(ctx, from, v.checkFile(ctx, g.Tail, g.Checksum))
	})
}

// only returns a section's tail and some of its parts.
func only[T manifest.Item](s manifest.Section[T], parts map[manifest.Blob]bool) manifest.Section[T] {
	s.Parts = slices.DeleteFunc(slices.Clone(s.Parts), func(p manifest.Part) bool { return !parts[p.Blob] })
	return s
}

// checkFile reads a file from end to end.
func (v *verifier) checkFile(ctx context.Context, tail manifest.Blob, want uint32) error {
	file, size, sum := codecs.File{Store: v.table.Store, Name: v.table.Object(tail.Path)}, tail.Offset+tail.Length, uint32(0)
	v.Files, v.Bytes = v.Files+1, v.Bytes+size
	buf := make([]byte, min(size, 32<<20))
	for at := int64(0); at < size; at += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), size-at)]
		if err := file.Read(ctx, []store.Range{{Offset: at, Buf: buf}}); err != nil {
			return err
		}
		sum = checksum.Update(sum, buf)
	}
	if sum != want {
		return file.Damaged("it fails its checksum")
	}
	return nil
}
