package chaos

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/internal/testbed"
	"example.com/grebe/internal/testbed/proxy"
	"example.com/grebe/tickets"
)

const writers, readers, keys = 16, 4, 12

// A run is what the clients have done and seen. The table "pairs" has a primary
// key. The table "events" has none, so a row that is doubled shows.
type run struct {
	t       *testing.T
	ctx     context.Context
	servers []*server
	began   time.Time

	next, kills, expired, retired atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
	events  []int64 // those acknowledged
}

func TestThreeServersUnderFaults(t *testing.T) {
	least, err := time.ParseDuration(cmp.Or(os.Getenv("GREBE_SOAK"), "10s"))
	require.NoError(t, err)
	bucket, faults := testbed.S3(t).Proxied(t, proxy.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), least+5*time.Minute)
	defer cancel()
	r := &run{t: t, ctx: ctx, servers: []*server{newServer(t, bucket), newServer(t, bucket), newServer(t, bucket)}, began: time.Now()}
	first := r.client()
	_, err = first.put("pairs", tickets.Write{Mode: engine.Append, PrimaryKey: []string{"key"}}, -1, r.next.Add(1), false)
	require.NoError(t, err)
	r.appendEvent(first)

	faults.Configure(proxy.Config{Latency: time.Millisecond, Delay: 400 * time.Millisecond, Seed: 1, Faults: map[proxy.Fault]float64{
		proxy.FailBefore: 0.02, proxy.FailAfter: 0.02, proxy.LoseReply: 0.02, proxy.CutBody: 0.01, proxy.Delay: 0.005,
	}})
	var stopping atomic.Bool
	var clients sync.WaitGroup
	repeat := func(n int, step func(client)) {
		for range n {
			c := r.client()
			clients.Go(func() {
				for !stopping.Load() && !t.Failed() {
					step(c)
				}
			})
		}
	}
	repeat(writers, r.write)
	repeat(readers, r.read)
	repeat(2, r.tidy)
	// It goes on until all has happened, however slow the machine.
	for !t.Failed() && (time.Since(r.began) < least || r.kills.Load() < 6 || r.expired.Load() == 0 || r.retired.Load() == 0 || r.next.Load() < 300) {
		time.Sleep(time.Second/2 + rand.N(2*time.Second))
		victim := r.servers[rand.IntN(len(r.servers))]
		victim.kill()
		victim.start()
		r.kills.Add(1)
	}
	stopping.Store(true)
	clients.Wait()

	faults.Configure(proxy.Config{})
	r.check()
	t.Logf("%d operations and %d events, %d kills, %d faults in %d requests, %d versions expired, %d files compacted away",
		len(r.history), len(r.events), r.kills.Load(), faults.Stats().Faults, faults.Stats().Requests, r.expired.Load(), r.retired.Load())
}

func (r *run) client() client {
	c := client{Rand: rand.New(rand.NewPCG(rand.Uint64(), 0)), ctx: r.ctx}
	for _, s := range r.servers {
		c.servers = append(c.servers, s.dial())
	}
	return c
}

func (r *run) record(c client, req request) {
	called := time.Since(r.began)
	o, err := c.do(req)
	op := porcupine.Operation{Input: req, Output: o, Call: int64(called), Return: int64(time.Since(r.began))}
	if o.open {
		op.Return = math.MaxInt64
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if assert.NoError(r.t, err, "%v", req) {
		r.history = append(r.history, op)
	}
}

func (r *run) appendEvent(c client) {
	value := r.next.Add(1)
	_, err := c.put("events", tickets.Write{Mode: engine.Append}, 0, value, c.IntN(4) == 0)
	r.mu.Lock()
	defer r.mu.Unlock()
	if assert.NoError(r.t, err) {
		r.events = append(r.events, value)
	}
}

func (r *run) write(c client) {
	if verb := []string{"event", "event", "insert", "upsert", "delete"}[c.IntN(5)]; verb == "event" {
		r.appendEvent(c)
	} else {
		r.record(c, request{verb, c.Int64N(keys), r.next.Add(1)})
	}
}

func (r *run) read(c client) {
	time.Sleep(20 * time.Millisecond)
	if c.IntN(8) > 0 {
		r.record(c, request{verb: "read", key: c.Int64N(keys)})
		return
	}
	r.mu.Lock()
	acknowledged := slices.Clone(r.events)
	r.mu.Unlock()
	seen, err := c.values("events", nil)
	slices.Sort(seen)
	if assert.NoError(r.t, err) {
		assert.Len(r.t, slices.Compact(slices.Clone(seen)), len(seen), "an event is doubled")
		assert.Empty(r.t, slices.DeleteFunc(acknowledged, func(v int64) bool { _, found := slices.BinarySearch(seen, v); return found }), "events are lost")
	}
}

func (r *run) tidy(c client) {
	time.Sleep(time.Second / 2)
	target := tickets.Target{Table: []string{"pairs", "events"}[c.IntN(2)]}
	_, err := c.insist(func(server *flight.Client) error {
		if c.IntN(2) == 0 {
			report, err := flight.Do(c.ctx, server, tickets.Compact{Target: target})
			r.retired.Add(int64(report.FilesRetired))
			return err
		}
		// A write that cleanup discards is refused or unknown, and is sent again.
		report, err := flight.Do(c.ctx, server, tickets.GC{Target: target, RetainSeconds: new(float64(c.IntN(2))), RetainJobsSeconds: new(float64(c.IntN(5)))})
		r.expired.Add(int64(report.Versions))
		return err
	})
	assert.NoError(r.t, err)
}

// check looks through servers that have nothing in memory.
func (r *run) check() {
	for _, s := range r.servers {
		s.kill()
		s.start()
	}
	c := r.client()
	for key := range int64(keys) {
		r.record(c, request{verb: "read", key: key})
	}
	events, err := c.values("events", nil)
	require.NoError(r.t, err)
	require.Equal(r.t, slices.Sorted(slices.Values(r.events)), slices.Sorted(slices.Values(events)))
	for _, table := range []string{"pairs", "events"} {
		report, err := flight.Do(r.ctx, c.servers[0], tickets.Verify{Target: tickets.Target{Table: table}})
		require.NoError(r.t, err)
		require.Empty(r.t, report.Problems)
	}
	require.Equal(r.t, porcupine.Ok, porcupine.CheckOperationsTimeout(pairs, r.history, 2*time.Minute))

	// The checker must be able to fail: no read can have seen a value that nobody wrote.
	last := &r.history[len(r.history)-1]
	last.Output = outcome{found: r.next.Add(1)}
	require.Equal(r.t, porcupine.Illegal, porcupine.CheckOperationsTimeout(pairs, r.history, 2*time.Minute))
}
