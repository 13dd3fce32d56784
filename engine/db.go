// Package engine is Grebe as a library: versioned tables in a store.
//
// [Open] a store and name a [Table]. Write to it with a [Writer], and read a
// [Snapshot] of it as one stream of Arrow batches. Any number of processes can do
// so at once, since all state lives in the store.
package engine

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"example.com/grebe/codecs"
	"example.com/grebe/codecs/foreign"
	"example.com/grebe/codecs/parquet"
	"example.com/grebe/codecs/vortex"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/internal/cache"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

// The kinds of error, for errors.Is.
var (
	// ErrInvalid marks bad input. Nothing has changed.
	ErrInvalid = errs.ErrInvalid
	// ErrNotFound marks a missing table, version, tag, row or upload.
	ErrNotFound = errs.ErrNotFound
	// ErrExists marks a primary key that is taken.
	ErrExists = errs.ErrExists
	// ErrConflict marks a commit that another one has ruled out.
	ErrConflict = errs.ErrConflict
	// ErrCorrupt marks a stored file that is damaged or missing.
	ErrCorrupt = errs.ErrCorrupt
	// ErrUnsupported marks a type, format or feature that this release lacks.
	ErrUnsupported = errs.ErrUnsupported
	// ErrUnknownOutcome marks a commit that may or may not have happened. After
	// any other error it has not.
	ErrUnknownOutcome = errs.ErrUnknownOutcome
)

// A Version numbers a table's states from 1.
type Version = manifest.Version

// A Range is the row IDs [Start, End).
type Range = manifest.Range

// DefaultCacheBytes is the default of Options.CacheBytes.
const DefaultCacheBytes = 1 << 30

// Options tune a DB. The zero value of each is its default.
type Options struct {
	// CacheBytes bounds the cache: three quarters for decoded data, and the rest,
	// with 128 MiB more, for metadata. If negative, no data is cached.
	CacheBytes int64
	// ReadAheadBytes bounds what one scan holds beyond its current batch: 16 MiB,
	// or 64 MiB from a remote store.
	ReadAheadBytes int
	// SpareBytes is what scans of a remote store may borrow between them to read
	// further ahead: 512 MiB. If negative, it is none.
	SpareBytes int64
	// A data file is closed at FileBytes of values (256 MiB) or FileRows (2 Mi).
	FileBytes, FileRows int64
	// BuildBytes bounds what the build of an index holds, beside the cache: 1 GiB. One runs at a time.
	BuildBytes int64
	// Now is the clock, and Sleep waits on it until d has passed or ctx has ended.
	// Set both or neither.
	Now   func() time.Time
	Sleep func(ctx context.Context, d time.Duration)
}

// A DB is the tables in one store. It is safe for concurrent use.
type DB struct {
	env    *chain.Env
	tables sync.Map     // by name
	swept  atomic.Int64 // when expired transactions were last looked for
}

// Open does no I/O. The store stays the caller's to close.
func Open(s store.Store, o Options) *DB {
	cacheBytes := max(cmp.Or(o.CacheBytes, DefaultCacheBytes), 0)
	readAhead := 16 << 20
	if s.Remote() {
		s, readAhead = chain.Echo(s, 32<<20), 64<<20
	}
	env := &chain.Env{
		Store:     s,
		Formats:   map[string]codecs.Format{},
		Data:      cache.New(cacheBytes / 4 * 3),
		Metadata:  cache.NewKeyed(cacheBytes/4 + 128<<20),
		Now:       o.Now,
		Sleep:     o.Sleep,
		FileBytes: cmp.Or(max(o.FileBytes, 0), 256<<20),
		FileRows:  min(cmp.Or(max(o.FileRows, 0), 2<<20), 1<<30),
		ReadAhead: cmp.Or(o.ReadAheadBytes, readAhead),
		Spare:     semaphore.NewWeighted(max(cmp.Or(o.SpareBytes, 512<<20), 0)),
		Lanes:     chain.NewLanes(s.Remote()),

		Builds:     make(chain.Gate, 1),
		Filters:    make(chain.Gate, 4*runtime.GOMAXPROCS(0)),
		Sweeps:     make(chain.Gate, 2*runtime.GOMAXPROCS(0)),
		BuildBytes: cmp.Or(max(o.BuildBytes, 0), 1<<30),
	}
	if env.Now == nil {
		env.Now = time.Now
	}
	if env.Sleep == nil {
		env.Sleep = sleep
	}
	for _, f := range []codecs.Format{parquet.Format{}, vortex.Format{}, foreign.Format{}} {
		env.Formats[f.Name()] = f
	}
	return &DB{env: env}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// ScanBytes returns the most memory that a scan holds, with rows of ordinary size,
// apart from what it borrows of [Options.SpareBytes].
func (db *DB) ScanBytes() int64 { return int64(db.env.ReadAhead) }

// Taking reports whether takes are being served, to which other work should yield.
func (db *DB) Taking() bool { return db.env.Lanes.Taking() }

// A Table is the versions under one name. It is safe for concurrent use.
type Table struct {
	db      *DB
	chain   *chain.Table
	carpool carpool
	// transaction, if set, takes the changes that an [Editor] can make.
	transaction *Transaction
}

// Table returns the table with a name. It does no I/O, and the table need not
// exist: an append creates it.
func (db *DB) Table(name string) (*Table, error) {
	if t, ok := db.tables.Load(name); ok {
		return t.(*Table), nil
	}
	first, _ := utf8.DecodeRuneInString(name)
	plain := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }
	odd := func(r rune) bool { return !plain(r) && !unicode.IsMark(r) && r != '-' && r != '.' }
	if !plain(first) || strings.ContainsFunc(name, odd) || len(name) > 128 {
		return nil, errs.Invalid("table name %.200q must be 1 to 128 bytes of letters, digits, '_', '-' and '.', and not start with '-' or '.'", name)
	}
	t, _ := db.tables.LoadOrStore(name, &Table{db: db, chain: chain.NewTable(db.env, name)})
	return t.(*Table), nil
}

// Tables returns the tables that exist, by name. One whose latest version cannot
// be read is among them, so that damage does not hide it or the others.
func (db *DB) Tables(ctx context.Context) ([]*Table, error) {
	return db.TablesNamed(ctx, func(string) bool { return true })
}

// TablesNamed is Tables for the names that keep accepts. It does not open the others.
func (db *DB) TablesNamed(ctx context.Context, keep func(name string) bool) ([]*Table, error) {
	entries, err := db.env.Store.List(ctx, ".")
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return !e.Dir || !keep(e.Name) })
	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Name, b.Name) })
	tables := make([]*Table, len(entries))
	err = db.env.Wave(len(entries), func(i int) error {
		t, _ := db.Table(entries[i].Name)
		if t == nil {
			return nil
		}
		switch _, err := t.Latest(ctx); {
		case err == nil || errors.Is(err, ErrCorrupt) || errors.Is(err, ErrUnsupported):
			tables[i] = t
		case !errors.Is(err, ErrNotFound):
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(tables, func(t *Table) bool { return t == nil }), nil
}

// Name returns the table's name.
func (t *Table) Name() string { return t.chain.Name }

// head returns the latest state of a name that has a history, if only of a table
// since dropped.
func (t *Table) head(ctx context.Context) (*manifest.State, error) {
	head, err := t.latest(ctx)
	if err == nil && head.Version == 0 {
		t.db.tables.Delete(t.Name()) // Asking for made-up names must not fill the map.
		return nil, errs.NotFound("table %q does not exist", t.Name())
	}
	return head, err
}
