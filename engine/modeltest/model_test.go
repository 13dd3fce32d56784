package modeltest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/manifest"
	"example.com/grebe/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const defaultSeeds = 14

func TestRandomHistories(t *testing.T) {
	outcomes := map[string]int{}
	play := func(seed uint64) bool {
		return t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { newHistory(t, seed, outcomes, nil).play() })
	}
	if text := os.Getenv("GREBE_SEED"); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		require.NoError(t, err)
		play(seed)
		return
	}
	if text := os.Getenv("GREBE_SOAK"); text != "" {
		duration, err := time.ParseDuration(text)
		require.NoError(t, err)
		for end, passing := time.Now().Add(duration), true; passing && time.Now().Before(end); {
			passing = play(rand.Uint64())
		}
		t.Log(outcomes)
		return
	}
	for seed := range uint64(defaultSeeds) {
		if play(seed); testing.Short() && seed == 2 {
			return // The race detector needs only a few, and takes ten times as long.
		}
	}
	// Histories that never got anywhere would pass too.
	for _, outcome := range []string{
		"append ok", "backfill ok", "upsert ok", "overwrite ok", "commit ok", "delete ok", "alter ok", "tag ok", "restore ok",
		"drop ok", "gc ok", "log compact", "log fold", "backfill conflict", "append already exists",
		"backfill outcome unknown", "compact injected store fault", "spilled files", "spilled writes", "spilled log", "kept",
		"log index", "partly indexed",
	} {
		require.Positive(t, outcomes[outcome], "%q never happened: %v", outcome, outcomes)
	}
}

// A history is one seed's run.
type history struct {
	dice
	t       *testing.T
	ctx     context.Context
	world   enginetest.World
	servers []*enginetest.Server
	fills   []func(*op) bool

	head     *manifest.State // as of the last round
	versions []*table        // by number
	times    []time.Time     // when each was committed
	staged   map[int]*upload // by the order in which they were staged

	// collecting says that the round has a cleanup, which keeps what is past horizon.
	collecting bool
	horizon    time.Time

	rounds       int
	ops, uploads int
	notes        []string
	outcomes     map[string]int
}

// newHistory uses a store in memory, unless it is given a way to another.
func newHistory(t *testing.T, seed uint64, outcomes map[string]int, connect func() store.Store) *history {
	h := &history{
		dice: dice{rand.New(rand.NewPCG(seed, 0))}, t: t, ctx: t.Context(), outcomes: outcomes, rounds: 80,
		head: new(manifest.State), versions: []*table{{}}, times: []time.Time{{}}, staged: map[int]*upload{},
	}
	h.fills, h.world.Far, h.world.Connect = h.mix(), seed%2 == 1, connect
	for range 3 {
		h.servers = append(h.servers, h.world.NewServer(h.options()))
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("replay with GREBE_SEED=%d; the last steps were:\n%s", seed, strings.Join(h.notes[max(len(h.notes)-30, 0):], "\n"))
		}
	})
	return h
}

func (h *history) notef(format string, args ...any) {
	h.notes = append(h.notes, fmt.Sprintf(format, args...))
}

func (h *history) latest() *table { return h.versions[len(h.versions)-1] }

func (h *history) retained() (tables []*table) {
	for _, v := range h.head.Retained() {
		tables = append(tables, h.versions[v])
	}
	return tables
}

func (h *history) play() {
	stop := func() {}
	if h.oneIn(4) {
		stop = h.compactInBackground()
		defer stop()
	}
	for i := range h.rounds {
		h.notef("round %d, after version %d", i, h.latest().version)
		if h.playRound(); h.latest().version == 0 {
			continue
		}
		h.noteShape()
		h.check(h.latest())
		if h.collecting {
			h.checkAll()
		}
		if h.oneIn(10) {
			h.servers[h.IntN(len(h.servers))] = h.world.NewServer(h.options()) // a restart
		}
	}
	stop()
	h.catchUp()
	h.checkAll()
	h.checkUpkeep()
}

func (h *history) compactInBackground() (stop func()) {
	ctx, cancel := context.WithCancel(h.ctx)
	db := h.world.NewServer(h.options()).DB
	var running sync.WaitGroup
	running.Go(func() { db.CompactInBackground(ctx, 10*time.Millisecond, 1<<30, slog.New(slog.DiscardHandler)) })
	running.Go(func() { db.IndexInBackground(ctx, 10*time.Millisecond, slog.New(slog.DiscardHandler)) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (h *history) noteShape() {
	for name, n := range map[string]int{
		"spilled files": len(h.head.Files.Parts), "spilled writes": len(h.head.Writes.Parts), "spilled log": len(h.head.Log.Parts),
		"spilled keys": len(h.head.Keys.Parts), "spilled deltas": len(h.head.Deletes.Parts), "kept": len(h.head.Kept),
	} {
		h.outcomes[name] += min(n, 1)
	}
}

// catchUp learns of the versions that upkeep has made outside a round.
func (h *history) catchUp() { (&round{history: h}).settle() }

func (h *history) checkAll() {
	for _, t := range h.retained() {
		h.check(t)
	}
}

// checkUpkeep tidies up for good, and checks that nothing is left to do.
func (h *history) checkUpkeep() {
	server := h.servers[0]
	for _, full := range []bool{false, true} {
		if !h.latest().exists() {
			break
		}
		first, err := server.Compact(h.ctx, engine.CompactOptions{Full: full})
		require.NoError(h.t, err)
		second, err := server.Compact(h.ctx, engine.CompactOptions{Full: full})
		require.NoError(h.t, err)
		require.Equal(h.t, engine.CompactReport{Version: first.Version}, second, "a second compaction, full: %v", full)
	}
	h.verify()
	h.collecting, h.horizon = true, h.world.Clock.Now()
	_, err := server.GC(h.ctx, engine.GCOptions{Retain: new(time.Duration(0))})
	require.NoError(h.t, err)
	require.Empty(h.t, h.world.Unreferenced(h.ctx))
	h.catchUp()
	h.servers = []*enginetest.Server{h.world.NewServer(h.options())}
	h.checkAll()
	h.verify()
}

func (h *history) verify() {
	report, err := h.servers[0].Verify(h.ctx)
	require.NoError(h.t, err)
	require.Empty(h.t, report.Problems)
}
