package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/internal/auth"
	"example.com/grebe/store/location"
)

// A connection is how a client command reaches its tables.
type connection struct {
	settings         settings
	server           string
	store            storeOptions
	token, tokenFile string
	ca, cert, key    string
	allowPlaintext   bool
}

func (c *connection) addFlags(cmd *cobra.Command) {
	s := newSettings()
	s.StringVar(&c.server, "server", defaultAddress, "the server's `address`: HOST:PORT, grpc+tls://HOST:PORT or grpc+unix:///PATH")
	s.StringVar(&c.store.location, "store", "", "work directly on the store at this directory or `URL`, with no server")
	c.store.cacheFlags(s, "")
	s.StringVar(&c.token, "token", "", "the `token` to send; other users of this host can see a flag, but not the variable")
	s.StringVar(&c.tokenFile, "token-file", "", "read the token from this `file`")
	s.StringVar(&c.ca, "tls-ca", "", "use TLS, and trust the authority in this PEM `file`")
	s.StringVar(&c.cert, "tls-client-cert", "", "use TLS, and present the certificate in this PEM `file`")
	s.StringVar(&c.key, "tls-client-key", "", "the PEM `file` with that certificate's key")
	s.BoolVar(&c.allowPlaintext, "allow-plaintext", false, "send the token beyond loopback without TLS")
	s.addTo(cmd.Flags())
	c.settings = s
	cmd.MarkFlagsMutuallyExclusive("server", "store")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
}

// open connects. Only with create does it make a store that is not there.
func (c *connection) open(ctx context.Context, create bool) (client *flight.Client, disconnect func(), err error) {
	storeFlag, tokenFlag := c.settings.Changed("store"), c.settings.Changed("token")
	if err := c.settings.readEnvironment(); err != nil {
		return nil, nil, err
	}
	// A flag wins over its rival's variable too.
	if c.settings.Changed("server") && !storeFlag {
		c.store.location = ""
	}
	if tokenFlag {
		c.tokenFile = ""
	}
	if c.store.location != "" {
		return c.openStore(ctx, create)
	}
	client, err = c.dial()
	return client, func() { client.Close() }, err
}

func (c *connection) dial() (_ *flight.Client, err error) {
	o := flight.ClientOptions{Token: c.token, AllowPlaintext: c.allowPlaintext}
	if c.tokenFile != "" {
		text, err := os.ReadFile(c.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("reading the token's file: %w", errors.Unwrap(err)) // Its name may be the token, misplaced.
		}
		o.Token = string(text)
	}
	o.Token = strings.TrimSpace(o.Token)
	if (c.cert == "") != (c.key == "") {
		return nil, errors.New("--tls-client-cert and --tls-client-key go together")
	}
	if c.ca != "" || c.cert != "" {
		if o.TLS, err = auth.ClientTLS(c.ca, c.cert, c.key); err != nil {
			return nil, err
		}
	}
	return flight.Dial(c.server, o)
}

func (c *connection) openStore(ctx context.Context, create bool) (*flight.Client, func(), error) {
	if _, err := os.Stat(strings.TrimPrefix(c.store.location, "file://")); err != nil && !create && !c.store.remote() {
		return nil, nil, fmt.Errorf("there is no store at %s", c.store)
	}
	store, err := location.Open(ctx, c.store.location, c.store.options())
	if err != nil {
		return nil, nil, err
	}
	pipe := bufconn.Listen(1 << 20)
	client, err := flight.Dial("localhost:0", flight.ClientOptions{Connect: pipe.DialContext})
	if err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	server := flight.NewServer(engine.Open(store, engine.Options{}), flight.Options{})
	go server.Serve(pipe) //nolint:errcheck // It ends only when stopped.
	return client, func() { client.Close(); server.Stop(); store.Close() }, nil
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// explain words a call's error for a terminal.
func (c *connection) explain(err error) error {
	remote, ok := errors.AsType[statusError](err)
	if !ok {
		return err
	}
	// gRPC gives its own failures to connect the code of an unavailable store.
	s := remote.GRPCStatus()
	if s.Code() == codes.Unavailable && strings.HasPrefix(s.Message(), "connection error") {
		return fmt.Errorf("cannot reach a server at %s (%s): start one with \"flightsrv serve\", or give --store DIR", c.server, s.Message())
	}
	return errors.New(s.Message())
}
