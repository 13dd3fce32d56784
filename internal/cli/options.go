package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/grebe/flight"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/telemetry"
)

// serveOptions are the settings of "serve". docs/cli.md lists them for users.
type serveOptions struct {
	settings      settings
	store         storeOptions
	listen, peers []string
	stopOnEOF     bool
	shareMemory   bool
	grace         time.Duration

	access, cert, key, clientCA                              string
	allowUnauthenticated, allowPlaintext, allowPublicMetrics bool

	memory, cache, maxMessage sizeFlag
	maxCalls                  int
	queueTimeout, keepalive   time.Duration

	sqlMemory  sizeFlag
	sqlTimeout time.Duration

	compactEvery time.Duration
	compactRate  sizeFlag
	indexEvery   time.Duration

	http, logFormat, logLevel string
	pprof                     bool
	telemetry                 telemetry.Options
}

func newServeOptions() *serveOptions {
	s := newSettings()
	o := &serveOptions{settings: s, compactRate: 64 << 20, maxMessage: flight.DefaultMaxMessage}
	s.StringVar(&o.store.location, "store", "./data", "the store's directory, or its s3:// or gs:// `URL`")
	s.StringArrayVar(&o.listen, "listen", []string{defaultAddress}, "an `address` to listen on, HOST:PORT or unix:///PATH; port 0 picks a free one")
	s.StringArrayVar(&o.peers, "peer", nil, "the `URI` of a server that shares partitioned reads, as clients reach it; repeat it for each, this one included")
	s.BoolVar(&o.shareMemory, "share-memory", false, "write results into memory that clients on Unix sockets offer, as the Python package does")
	s.BoolVar(&o.stopOnEOF, "stop-on-stdin-close", false, "stop when standard input ends, as a pipe does with the parent process")
	s.DurationVar(&o.grace, "stop-timeout", 30*time.Second, "how long calls may run on after SIGINT or SIGTERM")

	s.StringVar(&o.access, "access", "", "the YAML `file` that says who may do what")
	s.StringVar(&o.cert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `file`")
	s.StringVar(&o.key, "tls-key", "", "the PEM `file` with that certificate's key")
	s.StringVar(&o.clientCA, "tls-client-ca", "", "require client certificates from the authority in this PEM `file`")
	s.BoolVar(&o.allowUnauthenticated, "allow-unauthenticated", false, "listen beyond loopback, though anyone who connects can read and change every table")
	s.BoolVar(&o.allowPlaintext, "allow-plaintext", false, "listen beyond loopback without TLS, though the network then sees tokens and data")
	s.BoolVar(&o.allowPublicMetrics, "allow-public-metrics", false, "let --http, which has no TLS or authentication, listen beyond loopback")

	s.Var(&o.memory, "memory", "memory for caches, calls and SQL together (default 5 GiB, or 3/4 of a smaller container)")
	s.Var(&o.cache, "cache-size", "memory for decoded data and metadata; 0 caches no data (default 1/5 of --memory)")
	o.store.cacheFlags(s, " (default 1/10 of --memory)")
	s.Var(&o.sqlMemory, "sql-memory", "memory for all SQL joins, sorts and aggregates together (default 1/5 of --memory)")
	s.DurationVar(&o.sqlTimeout, "sql-timeout", sql.DefaultTimeout, "how long a SQL query may run, unless it is a plain scan")
	s.Var(&o.maxMessage, "max-message", "the largest message that a client may send")
	s.IntVar(&o.maxCalls, "max-calls", flight.DefaultMaxCalls, "the most calls at once; scans and uploads get three quarters")
	s.DurationVar(&o.queueTimeout, "queue-timeout", flight.DefaultQueueTimeout, "how long a call waits for memory in a queue that does not move")
	s.DurationVar(&o.keepalive, "keepalive", flight.DefaultKeepalive, "ping a client that is silent for this long, and drop it after as long again")

	s.DurationVar(&o.compactEvery, "compact-interval", time.Minute, "how often to look for compaction worth doing; 0 never does")
	s.Var(&o.compactRate, "compact-rate", "the most that background compaction writes in a second")
	s.DurationVar(&o.indexEvery, "index-interval", 15*time.Second, "how often to index new and corrected rows; 0 never does")

	s.StringVar(&o.http, "http", "", "serve /metrics and /healthz at this `address`")
	s.BoolVar(&o.pprof, "pprof", false, "serve /debug/pprof/ there too, on loopback only")
	s.StringVar(&o.telemetry.Endpoint, "otlp-endpoint", "", "send traces and metrics to this OTLP/HTTP `URL`")
	s.Float64Var(&o.telemetry.TraceRatio, "trace-ratio", 1, "the share of calls to trace, of those whose client has not decided")
	s.StringVar(&o.logFormat, "log-format", "text", "text or json")
	s.StringVar(&o.logLevel, "log-level", "info", "debug, which logs every call, info, warn or error")
	return o
}

func (o *serveOptions) check() error {
	switch {
	case len(o.listen) == 0:
		return errors.New("--listen needs an address")
	case o.compactRate == 0:
		return errors.New("--compact-rate must be positive: --compact-interval 0 turns compaction off")
	case (o.cert == "") != (o.key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.clientCA != "" && o.cert == "":
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	case o.maxMessage < 1<<20 || o.maxMessage > 2<<30:
		return errors.New("--max-message must be from 1MiB to 2GiB")
	case o.maxCalls < 4:
		return errors.New("--max-calls must be at least 4")
	case o.queueTimeout <= 0:
		return errors.New("--queue-timeout must be positive")
	case o.sqlTimeout <= 0:
		return errors.New("--sql-timeout must be positive")
	case o.settings.Changed("sql-memory") && o.sqlMemory < 16<<20:
		return errors.New("--sql-memory must be at least 16MiB")
	case o.keepalive < time.Second:
		return errors.New("--keepalive must be at least 1s")
	case o.pprof && o.http == "":
		return errors.New("--pprof needs --http")
	}
	for i, peer := range o.peers {
		u, err := url.Parse(peer)
		if err != nil || !slices.Contains([]string{"grpc", "grpc+tcp", "grpc+tls"}, u.Scheme) ||
			u.Hostname() == "" || u.Port() == "" || peer != u.Scheme+"://"+u.Host {
			return fmt.Errorf("--peer %d must be grpc://HOST:PORT or grpc+tls://HOST:PORT", i+1)
		} else if o.cert != "" && u.Scheme != "grpc+tls" {
			return fmt.Errorf("--peer %s must be grpc+tls://, or clients would send it their tokens unencrypted", peer)
		}
	}
	return nil
}

// checkExposure refuses to serve Flight to other hosts without protection.
func (o *serveOptions) checkExposure(address net.Addr) error {
	var lacks []string
	if o.access == "" && o.clientCA == "" && !o.allowUnauthenticated {
		lacks = append(lacks, "no authentication (give --access, or --allow-unauthenticated if the network is trusted)")
	}
	if o.cert == "" && !o.allowPlaintext {
		lacks = append(lacks, "no TLS (give --tls-cert and --tls-key, or --allow-plaintext if something else encrypts)")
	}
	if private(address) || lacks == nil {
		return nil
	}
	return fmt.Errorf("%s is beyond loopback, and the server has %s", address, strings.Join(lacks, " and "))
}

func (o *serveOptions) checkHTTPExposure(address net.Addr) error {
	switch {
	case private(address):
	case o.pprof:
		return fmt.Errorf("--pprof lets anyone load the server, so --http must be on loopback, not %s", address)
	case !o.allowPublicMetrics:
		return fmt.Errorf("--http %s is beyond loopback, and has no TLS or authentication: pass --allow-public-metrics", address)
	}
	return nil
}
