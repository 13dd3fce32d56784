package cli

import (
	"cmp"
	"context"
	"fmt"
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
	store, listen      string
	public             bool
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
	flags.StringVar(&o.listen, "listen", defaultAddress, "the `address` to listen on; port 0 picks a free one")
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
	address, err := net.ResolveTCPAddr("tcp", o.listen)
	if err != nil {
		return err
	}
	if !address.IP.IsLoopback() && !o.public {
		return fmt.Errorf("%s is beyond loopback, and the server has no authentication: pass --allow-unauthenticated if the network is trusted", o.listen)
	}
	store, err := openStore(o.store)
	if err != nil {
		return err
	}
	defer store.Close()
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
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
	fmt.Fprintf(cmd.OutOrStdout(), "serving %s on grpc://%s\n", o.store, listener.Addr())
	if err := server.Serve(listener); ctx.Err() == nil {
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
