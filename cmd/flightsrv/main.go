// Flightsrv is Grebe's server and its command line.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"example.com/grebe/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
