// Package proxy stands between a client and an HTTP/1.1 server, to add latency and
// faults and to count what passes.
//
// It relays bytes, with one connection to the server for each from a client, and
// parses only what it needs to find a message's end. That leaves signed requests
// intact, and costs a benchmark far less than net/http would.
package proxy

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Fault is what goes wrong with a request.
type Fault int

// The faults.
const (
	None       Fault = iota
	FailBefore       // a 503, and the server never sees the request
	FailAfter        // a 500 in place of the server's reply
	LoseReply        // the connection closes in place of the server's reply
	CutBody          // the connection closes halfway through the reply's body
	Delay            // the request waits for Config.Delay
)

// Config says what a proxy does to requests. The zero value only counts them.
type Config struct {
	// Latency is added to every request.
	Latency time.Duration
	// Faults gives the share of requests that meet each fault. Seed decides the
	// fault of the nth request; which request is the nth is up to the clients.
	Faults map[Fault]float64
	Seed   uint64
	// Decide, if set, has the last word. It sees a request before it is sent, with
	// the fault drawn for it and its stated length. Calls to it do not overlap.
	Decide func(Request) Fault
	// Delay is the length of the fault of that name.
	Delay time.Duration
	// Log keeps a record of every request.
	Log bool
}

// A Request is the record of one exchange.
type Request struct {
	Method string
	Path   string // without the query, which can hold a signature
	Range  string
	Status int // the server's, or zero if it gave none
	Fault  Fault
	// Up and Down count the bytes of the request's and the reply's body.
	Up, Down   int64
	Start, End time.Time
}

// Stats sum up the requests that have ended.
type Stats struct {
	Requests, Faults int64
	Up, Down         int64
	Log              []Request
}

// A Proxy is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	server   string
	ctx      context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	config Config
	random *rand.Rand
	stats  Stats
}

// Start listens at an address, and relays to a server given as host:port or as an http:// URL.
func Start(address, server string, c Config) (*Proxy, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, server: strings.TrimSuffix(strings.TrimPrefix(server, "http://"), "/")}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.Configure(c)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.relay(client) })
		}
	})
	return p, nil
}

// URL returns the endpoint for clients.
func (p *Proxy) URL() string { return "http://" + p.listener.Addr().String() }

// Close breaks every connection, and returns when nothing of the proxy runs.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
	p.running.Wait()
}

// Configure applies to the requests that start after it.
func (p *Proxy) Configure(c Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.config, p.random = c, rand.New(rand.NewPCG(c.Seed, 0))
}

// Stats returns the sums since the start or the last Reset. A client can have its
// reply a moment before the request is counted.
func (p *Proxy) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.Log = slices.Clone(stats.Log)
	return stats
}

// Reset returns the sums and starts them anew.
func (p *Proxy) Reset() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	p.stats = Stats{}
	return stats
}

// decide sets a request's fault, and returns how long it waits.
func (p *Proxy) decide(r *Request) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	draw := p.random.Float64()
	for f := FailBefore; f <= Delay && r.Fault == None; f++ {
		if draw -= p.config.Faults[f]; draw < 0 {
			r.Fault = f
		}
	}
	if p.config.Decide != nil {
		r.Fault = p.config.Decide(*r)
	}
	if r.Fault == Delay {
		return p.config.Latency + p.config.Delay
	}
	return p.config.Latency
}

func (p *Proxy) record(r *Request) {
	r.End = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Requests++
	p.stats.Up += r.Up
	p.stats.Down += r.Down
	if r.Fault != None {
		p.stats.Faults++
	}
	if p.config.Log {
		p.stats.Log = append(p.stats.Log, *r)
	}
}
