// Package chain keeps a table's manifests in a store: it finds the latest,
// loads what they refer to, and publishes the next.
package chain

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// The directories below a table's.
const (
	MetadataDir = "_metadata"
	PartsDir    = "_metadata/parts"
	UploadsDir  = "_metadata/uploads"
	ClaimsDir   = "_metadata/claims"
	DataDir     = "_data"
	DeltaDir    = "_delta"
	StatsDir    = "_stats"
	IndexDir    = "_index"
)

// A Table is the endless chain of versions under one name. It is safe for
// concurrent use, and holds nothing that the store does not.
type Table struct {
	*Env
	Name string

	known   atomic.Pointer[position]
	lookups lookups
	hinter  hinter
	queue   queue
	turns   turns
}

// NewTable does no I/O.
func NewTable(env *Env, name string) *Table {
	t := &Table{Env: env, Name: name, lookups: lookups{running: make(chan struct{}, maxLookups)}}
	t.known.Store(&position{state: new(manifest.State)})
	return t
}

// Known returns the latest state that this process has seen. It does no I/O.
func (t *Table) Known() *manifest.State { return t.known.Load().state }

// Object returns the store's name for a path below the table's directory.
func (t *Table) Object(path string) string { return t.Name + "/" + path }

func belowTable(object string) string {
	_, path, _ := strings.Cut(object, "/")
	return path
}

// NewID returns a UUID that carries the time, and that time. Every file's name
// starts with one, which is how cleanup knows its age without trusting a store's
// clock. It is never before the cutoff, even if another server's clock is ahead.
func (t *Table) NewID() (string, time.Time) {
	ms := max(t.Now().UnixMilli(), t.known.Load().state.Cutoff.UnixMilli())
	id := uuid.New()
	copy(id[:6], binary.BigEndian.AppendUint64(nil, uint64(ms))[2:])
	id[6] = id[6]&0x0f | 0x70
	return id.String(), time.UnixMilli(ms).UTC()
}

// Born returns the time in the ID that a file's name starts with.
func Born(name string) (time.Time, bool) {
	const length = 36
	id, err := uuid.Parse(name[:min(length, len(name))])
	if err != nil || len(name) < length {
		return time.Time{}, false
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:8]) >> 16)).UTC(), true
}

func uploadPath(id string) string { return path.Join(UploadsDir, id+".avro") }

// SaveUpload stores an upload, so that any server can commit it.
func (t *Table) SaveUpload(ctx context.Context, u *manifest.Upload) error {
	data, err := manifest.Encode(u)
	if err != nil {
		return err
	}
	return store.Put(ctx, t.Store, t.Object(uploadPath(u.ID)), data)
}

// Upload returns a stored upload, or nil if there is none.
func (t *Table) Upload(ctx context.Context, id string) (*manifest.Upload, error) {
	if parsed, err := uuid.Parse(id); err != nil || parsed.String() != id {
		return nil, errs.Invalid("%q is not an upload ID", id)
	}
	name := t.Object(uploadPath(id))
	data, err := t.Store.Get(ctx, name)
	if errors.Is(err, store.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return manifest.Decode[manifest.Upload](name, data)
}

// ForgetUpload removes an upload's description, but not its files.
func (t *Table) ForgetUpload(ctx context.Context, id string) error {
	return t.Store.Delete(ctx, t.Object(uploadPath(id)))
}

// Uploads returns the uploads that are staged and not committed as of head.
func (t *Table) Uploads(ctx context.Context, head *manifest.State) ([]*manifest.Upload, error) {
	entries, err := t.Store.List(ctx, t.Object(UploadsDir))
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool {
		born, ok := Born(e.Name)
		return !ok || born.Before(head.Cutoff)
	})
	uploads := make([]*manifest.Upload, len(entries))
	err = t.Wave(len(entries), func(i int) error {
		u, err := t.Upload(ctx, strings.TrimSuffix(entries[i].Name, path.Ext(entries[i].Name)))
		if err != nil {
			return fmt.Errorf("listing uploads: %w", err)
		} else if u == nil {
			return nil
		}
		entry, err := head.Committed(t.Source(ctx), u)
		if entry == nil {
			uploads[i] = u
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(uploads, func(u *manifest.Upload) bool { return u == nil }), nil
}
