package enginetest

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/internal/cache"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
	"example.com/grebe/store/faulty"
	"example.com/grebe/store/memory"
)

// Name is what tests call their table.
const Name = "clips"

// A Clock stands still until it is moved, but for a millisecond at each look, so
// that no two events share a time.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Add(int64(time.Millisecond))))
}

// Advance moves the clock on.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// A World is the store and the clock that some servers share.
type World struct {
	Store memory.Store
	Clock Clock
	// Far makes the store pass for a remote one.
	Far bool
	// Connect, if set, gives each server its way to a store that stands in for Store.
	Connect func() store.Store

	observe  sync.Once
	observer store.Store
}

func (w *World) connect() store.Store {
	if w.Connect != nil {
		return w.Connect()
	}
	return &w.Store
}

// A Server is a DB of its own, whose calls to the store can be watched and failed.
type Server struct {
	*engine.Table
	DB     *engine.DB
	Store  faulty.Store
	decide atomic.Pointer[func(faulty.Call) faulty.Fault]
}

// NewServer starts a server that knows nothing yet.
func (w *World) NewServer(o engine.Options) *Server {
	s := new(Server)
	s.Store.Inner, s.Store.Far = w.connect(), w.Far
	s.Store.Decide = func(c faulty.Call) faulty.Fault {
		if decide := *s.decide.Load(); decide != nil {
			return decide(c)
		}
		return faulty.None
	}
	s.Intercept(nil)
	if o.Now == nil {
		o.Now, o.Sleep = w.Clock.Now, func(_ context.Context, d time.Duration) { w.Clock.Advance(d) }
	}
	s.DB = engine.Open(&s.Store, o)
	s.Table = must(s.DB.Table(Name))
	return s
}

// Intercept has decide asked about each call to the store. Nil lets all through.
func (s *Server) Intercept(decide func(faulty.Call) faulty.Fault) { s.decide.Store(&decide) }

// Files returns the size of every object below a directory, by name.
func Files(s store.Store, dir string) map[string]int64 {
	files := map[string]int64{}
	for _, e := range must(s.List(context.Background(), dir)) {
		if name := path.Join(dir, e.Name); e.Dir {
			maps.Copy(files, Files(s, name))
		} else {
			files[name] = e.Size
		}
	}
	return files
}

// Unreferenced returns the objects that no retained version needs. It leaves out
// the floor markers, which stay for good, and the hint.
func (w *World) Unreferenced(ctx context.Context) []string {
	table := w.chain()
	files, head := Files(table.Store, Name), must(table.Head(ctx))
	for _, v := range head.Retained() {
		delete(files, table.Object(chain.ManifestPath(v)))
		err := must(table.At(ctx, head, v)).Walk(table.Source(ctx), func(manifest.Blob) bool { return false },
			func(b manifest.Blob) { delete(files, table.Object(b.Path)) })
		must(v, err)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		return must(path.Match(Name+"/_metadata/floor-*", name)) || name == table.Object(chain.HintPath)
	})
}

// Head returns the latest manifest.
func (w *World) Head(ctx context.Context) *manifest.State { return must(w.chain().Head(ctx)) }

// chain knows nothing, and goes by no hint or lease.
func (w *World) chain() *chain.Table {
	w.observe.Do(func() { w.observer = near{w.connect()} })
	return chain.NewTable(&chain.Env{Store: w.observer, Metadata: cache.NewKeyed(64 << 20)}, Name)
}

type near struct{ store.Store }

func (near) Remote() bool { return false }

// Entries returns the log after a version in order, that of expired versions included.
func (w *World) Entries(ctx context.Context, head *manifest.State, after engine.Version) []*manifest.Entry {
	entries := must(head.Log.Select(w.chain().Source(ctx), manifest.Extent{Range: manifest.AllRows, Version: after}))
	slices.SortFunc(entries, func(a, b *manifest.Entry) int { return a.Rank.Compare(b.Rank) })
	return entries
}
