package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
)

type serveOptions struct {
	store              string
	listen             []string
	public, stopOnEOF  bool
	cache, compactRate sizeFlag
	compactEvery       time.Duration
	grace              time.Duration
}

func serveCommand() *cobra.Command {
	o := serveOptions{cache: engine.DefaultCacheBytes, compactRate: 64 << 20}
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Serve a store's tables over Arrow Flight",
		Example: "  flightsrv serve --store ./data --listen 127.0.0.1:8815",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.serve(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.store, "store", "./data", "the store's `directory`")
	flags.StringArrayVar(&o.listen, "listen", []string{defaultAddress}, "an `address` to listen on, HOST:PORT or unix:///PATH; port 0 picks a free one")
	flags.BoolVar(&o.stopOnEOF, "stop-on-stdin-close", false, "stop when standard input ends, as a pipe does with the parent process")
	flags.BoolVar(&o.public, "allow-unauthenticated", false, "listen beyond loopback, though anyone who connects can read and change every table")
	flags.Var(&o.cache, "cache-size", "memory for caches; 0 caches no data")
	flags.DurationVar(&o.compactEvery, "compact-interval", time.Minute, "how often to look for compaction worth doing; 0 never does")
	flags.Var(&o.compactRate, "compact-rate", "the most that background compaction writes in a second")
	flags.DurationVar(&o.grace, "stop-timeout", 30*time.Second, "how long calls may run on after SIGINT or SIGTERM")
	return cmd
}

func (o serveOptions) serve(cmd *cobra.Command) error {
	if o.compactRate == 0 {
		return fmt.Errorf("--compact-rate must be positive: --compact-interval 0 turns compaction off")
	}
	var listeners []net.Listener
	for _, text := range o.listen {
		address, err := resolve(text)
		if err != nil {
			return err
		}
		if !private(address) && !o.public {
			return fmt.Errorf("%s is beyond loopback, and the server has no authentication: pass --allow-unauthenticated if the network is trusted", text)
		}
		listener, err := listen(address)
		if err != nil {
			return err
		}
		defer listener.Close()
		listeners = append(listeners, listener)
	}
	store, err := openStore(o.store)
	if err != nil {
		return err
	}
	defer store.Close()
	limitMemory(int64(o.cache))
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	db := engine.Open(store, engine.Options{CacheBytes: cmp.Or(int64(o.cache), -1)})
	server := flight.NewServer(db, log)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	if o.compactEvery > 0 {
		background.Go(func() { db.CompactInBackground(ctx, o.compactEvery, int(o.compactRate), log) })
	}
	background.Go(func() {
		<-ctx.Done()
		defer time.AfterFunc(o.grace, server.Stop).Stop()
		server.GracefulStop()
	})
	if o.stopOnEOF {
		go func() {
			_, _ = io.Copy(io.Discard, cmd.InOrStdin()) // An error ends it too.
			stop()
		}()
	}
	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		scheme := "grpc"
		if listener.Addr().Network() == "unix" {
			scheme = "grpc+unix"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "serving %s on %s://%s\n", o.store, scheme, listener.Addr())
		background.Go(func() { failed <- server.Serve(listener) })
	}
	if err := <-failed; ctx.Err() == nil {
		return err
	}
	return nil
}

// limitMemory keeps the collector from letting garbage grow with the cache, as it
// would by default, and from running so often on a small heap that recycled
// buffers are lost. The usual environment variables override it.
func limitMemory(cacheBytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(cacheBytes + 400<<20)
		debug.SetGCPercent(400)
	}
}

// sizeFlag is a number of bytes, like 512MiB.
type sizeFlag int64

func (f *sizeFlag) String() string { return humanize.IBytes(uint64(*f)) }
func (*sizeFlag) Type() string     { return "size" }

func (f *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	*f = sizeFlag(min(n, 1<<60))
	return err
}
