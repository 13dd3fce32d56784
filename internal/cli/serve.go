package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/telemetry"
	"example.com/grebe/store/location"
)

func serveCommand() *cobra.Command {
	o := newServeOptions()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a store's tables over Arrow Flight",
		Example: `  flightsrv serve --store ./data --listen 127.0.0.1:8815
  flightsrv serve --store s3://bucket/tables --listen :8815 --tls-cert cert.pem --tls-key key.pem --access access.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return (&server{serveOptions: o, cmd: cmd}).serve() },
	}
	o.settings.addTo(cmd.Flags())
	return cmd
}

// A server is one run of "serve".
type server struct {
	*serveOptions
	cmd          *cobra.Command
	plan         memoryPlan
	flight       flight.Options
	listeners    []net.Listener
	httpListener net.Listener // nil without --http
}

func (s *server) serve() (err error) {
	if err := s.configure(); err != nil {
		return err
	}
	defer s.unbind()
	if err := s.bind(); err != nil {
		return err
	}
	ctx, log := s.cmd.Context(), s.flight.Log
	s.telemetry.Prometheus = s.http != ""
	if s.flight.Telemetry, err = telemetry.Start(ctx, s.telemetry, log); err != nil {
		return err
	}
	measure := s.flight.Telemetry
	defer flush(ctx, measure, log)
	options := s.store.options()
	if options.CacheBytes = s.plan.storeCache; measure != nil {
		options.Transport = measure.Transport
	}
	store, err := location.Open(ctx, s.store.location, options)
	if err != nil {
		return err
	}
	defer store.Close()
	return s.run(engine.Open(measure.Store(store), engine.Options{
		CacheBytes: cmp.Or(s.plan.cache, -1), SpareBytes: cmp.Or(s.plan.spare, -1), BuildBytes: s.plan.calls / 3,
	}))
}

// configure checks the settings, and reads the files that they name.
func (s *server) configure() (err error) {
	if err := s.settings.readEnvironment(); err != nil {
		return err
	}
	if err := s.check(); err != nil {
		return err
	}
	if s.plan, err = s.planMemory(); err != nil {
		return err
	}
	s.flight = flight.Options{
		Peers: s.peers, ShareMemory: s.shareMemory, MemoryBytes: s.plan.calls, QueueTimeout: s.queueTimeout, MaxCalls: s.maxCalls,
		MaxMessage: int(min(s.maxMessage, flight.DefaultMaxMessage)), Keepalive: s.keepalive,
		SQL: flight.SQLOptions{MemoryBytes: s.plan.sql, ProcessBytes: s.plan.total(), Timeout: s.sqlTimeout},
	}
	s.flight.Log, err = telemetry.NewLogger(s.cmd.ErrOrStderr(), s.logFormat, s.logLevel)
	if err == nil && s.cert != "" {
		s.flight.TLS, err = auth.ServerTLS(s.cert, s.key, s.clientCA, s.flight.Log)
	}
	if err == nil && s.access != "" {
		s.flight.Access, err = auth.Open(s.access, s.flight.Log)
	}
	return err
}

func (s *server) bind() (err error) {
	open := func(text string, allowed func(net.Addr) error) (net.Listener, error) {
		address, err := resolve(text)
		if err != nil {
			return nil, err
		} else if err := allowed(address); err != nil {
			return nil, err
		}
		return listen(address)
	}
	for _, text := range s.listen {
		listener, err := open(text, s.checkExposure)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, listener)
	}
	if s.http != "" {
		s.httpListener, err = open(s.http, s.checkHTTPExposure)
	}
	return err
}

func (s *server) unbind() {
	for _, listener := range s.listeners {
		listener.Close()
	}
	if s.httpListener != nil {
		s.httpListener.Close()
	}
}

// run serves until it is told to stop or a listener fails.
func (s *server) run(db *engine.DB) error {
	service, log := flight.NewServer(db, s.flight), s.flight.Log
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(s.cmd.Context())
	defer stop()
	background.Go(func() { s.plan.steerCollector(ctx, func() int64 { return service.Reserved() + db.BuildingBytes() }) })
	if s.compactEvery > 0 {
		background.Go(func() { db.CompactInBackground(ctx, s.compactEvery, int(s.compactRate), log) })
	}
	if s.indexEvery > 0 {
		background.Go(func() { db.IndexInBackground(ctx, s.indexEvery, log) })
	}
	if s.stopOnEOF {
		go func() {
			_, _ = io.Copy(io.Discard, s.cmd.InOrStdin()) // An error ends it too.
			stop()
		}()
	}
	failed := make(chan error, len(s.listeners)+1)
	for _, listener := range s.listeners {
		fmt.Fprintf(s.cmd.OutOrStdout(), "serving %s on %s://%s\n", s.store, s.scheme(listener), listener.Addr())
		background.Go(func() { failed <- service.Serve(listener) })
	}
	if s.httpListener != nil {
		web := newHTTPServer(s.flight.Telemetry, s.pprof, func() bool { return ctx.Err() != nil }, log)
		defer web.Close()
		fmt.Fprintf(s.cmd.OutOrStdout(), "metrics at http://%s/metrics\n", s.httpListener.Addr())
		background.Go(func() { failed <- web.Serve(s.httpListener) })
	}
	var err error
	select {
	case err = <-failed:
		stop()
	case <-ctx.Done():
	}
	defer time.AfterFunc(s.grace, service.Stop).Stop()
	service.GracefulStop()
	return err
}

func (s *server) scheme(listener net.Listener) string {
	if listener.Addr().Network() == "unix" {
		return "grpc+unix"
	} else if s.flight.TLS != nil {
		return "grpc+tls"
	}
	return "grpc"
}

func flush(ctx context.Context, t *telemetry.Telemetry, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := t.Stop(ctx); err != nil {
		log.Warn("the last telemetry was not sent", "error", err)
	}
}
