// Package flight serves an engine over Arrow Flight and Flight SQL. It holds no storage logic:
// it admits calls, parses requests, moves batches, and turns errors into gRPC codes.
package flight

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/telemetry"
)

// The defaults of [Options].
const (
	// DefaultMaxMessage is also gRPC's own limit. pyarrow sends a whole table as one message.
	DefaultMaxMessage   = math.MaxInt32
	DefaultMaxCalls     = 2048
	DefaultMemoryBytes  = 2 << 30
	DefaultQueueTimeout = 2 * time.Minute
	DefaultKeepalive    = time.Minute
)

// Options configure a server. The zero value of each is its default.
type Options struct {
	Log *slog.Logger
	// TLS, if set, protects every connection but those over Unix sockets.
	TLS *tls.Config
	// Access says who may do what. Without it, anyone may do anything.
	Access    *auth.Access
	Telemetry *telemetry.Telemetry
	// Peers are the URIs of the servers that share out a partitioned read.
	Peers []string
	// ShareMemory lets clients on Unix sockets have results written to their memory.
	ShareMemory bool

	// MemoryBytes is what calls may reserve between them.
	MemoryBytes int64
	// QueueTimeout is how long a call waits for memory in a queue that does not move.
	QueueTimeout time.Duration
	// MaxCalls bounds the calls that are running or waiting.
	MaxCalls int
	// MaxMessage bounds a message's bytes, both as sent and decompressed.
	MaxMessage int
	// Keepalive is how long a client may be silent before it is pinged, and then
	// before it is taken for dead.
	Keepalive time.Duration

	// SQL limits the queries that run in DuckDB, whose memory is apart from MemoryBytes.
	SQL SQLOptions

	// turn is how long a scan keeps its memory while others wait for it.
	turn time.Duration
}

// SQLOptions are a MemoryBytes for all queries together, a ProcessBytes past which
// they get no more, and a Timeout for each.
type SQLOptions = sql.Options

func (o Options) withDefaults() Options {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.MemoryBytes = cmp.Or(o.MemoryBytes, DefaultMemoryBytes)
	o.QueueTimeout = cmp.Or(o.QueueTimeout, DefaultQueueTimeout)
	o.MaxCalls = cmp.Or(o.MaxCalls, DefaultMaxCalls)
	o.MaxMessage = cmp.Or(o.MaxMessage, DefaultMaxMessage)
	o.Keepalive = cmp.Or(o.Keepalive, DefaultKeepalive)
	o.turn = cmp.Or(o.turn, 2*time.Second)
	return o
}

// yieldingBytes is what scans send in a second for each core while there are takes.
// It is about half of what a core can, and so keeps queues for the CPU short.
const yieldingBytes = 500 << 20

type service struct {
	flight.BaseFlightServer
	Options
	db               *engine.DB
	sql              *sql.Service
	queries          queries
	budget           *budget
	calls, bulkCalls atomic.Int64
	scanPace         *rate.Limiter // of the bytes that all scans send while there are takes
	strangers        *rate.Limiter // of log lines, which anyone can cause
}

// A Server serves the Flight and health services.
type Server struct {
	grpc     *grpc.Server
	service  *service
	stopping func()
}

// NewServer returns a server of db's tables.
func NewServer(db *engine.DB, o Options) *Server {
	o = o.withDefaults()
	s := &service{Options: o, db: db, budget: newBudget(o.MemoryBytes, o.QueueTimeout), strangers: rate.NewLimiter(10, 100)}
	s.sql, s.queries.running = sql.New(db, o.SQL), map[*call]runningQuery{}
	s.scanPace = rate.NewLimiter(rate.Limit(runtime.GOMAXPROCS(0)*yieldingBytes), 2<<20)
	security := insecure.NewCredentials()
	if o.TLS != nil {
		security = tlsOverTCP{credentials.NewTLS(o.TLS)}
	}
	server := grpc.NewServer(
		grpc.Creds(security),
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(o.MaxMessage),
		grpc.MaxHeaderListSize(128<<10),
		grpc.ConnectionTimeout(20*time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: o.Keepalive, Timeout: o.Keepalive}),
		// By default gRPC hangs up on clients that ping often enough to keep a load balancer awake.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.WriteBufferSize(512<<10),
		grpc.ReadBufferSize(256<<10),
		grpc.StaticStreamWindowSize(8<<20),
		grpc.StaticConnWindowSize(32<<20),
		// Long-lived workers spare each call the growing of a fresh stack.
		grpc.NumStreamWorkers(uint32(runtime.GOMAXPROCS(0))),
		grpc.WaitForHandlers(true),
	)
	stopping := make(chan struct{})
	server.RegisterService(s.guarded(), s)
	server.RegisterService(healthService(stopping), nil)
	o.Telemetry.WatchMemory(s.budget.usage)
	return &Server{server, s, sync.OnceFunc(func() { close(stopping) })}
}

// Serve accepts connections until the server stops. It can run for several listeners.
func (s *Server) Serve(l net.Listener) error { return s.grpc.Serve(l) }

// GracefulStop takes no new calls, and returns when the running ones have ended.
func (s *Server) GracefulStop() {
	s.stopping()
	s.grpc.GracefulStop()
	s.service.sql.Close()
}

// Stop cancels the running calls, and returns when they have cleaned up.
func (s *Server) Stop() {
	s.grpc.Stop()
	s.service.sql.Close()
}

// Reserved returns the bytes of [Options.MemoryBytes] that calls hold now.
func (s *Server) Reserved() (bytes int64) {
	for _, u := range s.service.budget.usage() {
		bytes += u.Reserved
	}
	return bytes
}

// tlsOverTCP leaves Unix sockets to their file's permissions.
type tlsOverTCP struct {
	credentials.TransportCredentials
}

func (t tlsOverTCP) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if _, ok := conn.(*net.UnixConn); ok {
		return insecure.NewCredentials().ServerHandshake(conn)
	}
	return t.TransportCredentials.ServerHandshake(conn)
}
