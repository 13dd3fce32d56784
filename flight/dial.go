package flight

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"example.com/grebe/internal/auth"
)

// ClientOptions say how to connect. The zero value is right for a local server.
type ClientOptions struct {
	// TLS, if set, turns TLS on. A grpc+tls:// address does too, with the system's authorities.
	TLS *tls.Config
	// Token is sent with every call. It leaves this host only under TLS, or with AllowPlaintext.
	Token          string
	AllowPlaintext bool
	// Connect, if set, makes the connections in place of the network.
	Connect func(context.Context) (net.Conn, error)
}

// Dial returns a client of the server at HOST:PORT, or at a grpc://, grpc+tls:// or
// grpc+unix:// address. It connects at the first call.
func Dial(address string, o ClientOptions) (*Client, error) {
	scheme, place, ok := strings.Cut(address, "://")
	if !ok {
		scheme, place = "grpc", address
	}
	host, _, err := net.SplitHostPort(place)
	target, local := "passthrough:///"+place, auth.Loopback(host)
	switch {
	case scheme == "unix" || scheme == "grpc+unix":
		target, local, o.TLS = "unix://"+place, true, nil
	case err != nil || strings.ContainsAny(place, "@/?") || scheme != "grpc" && scheme != "grpc+tcp" && scheme != "grpc+tls":
		// It is not quoted, in case it holds a password.
		return nil, errors.New("a server's address is HOST:PORT, grpc://HOST:PORT, grpc+tls://HOST:PORT or grpc+unix:///PATH")
	case scheme == "grpc+tls" && o.TLS == nil:
		o.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	security := insecure.NewCredentials()
	if o.TLS != nil {
		security = credentials.NewTLS(o.TLS)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(security), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(DefaultMaxMessage))}
	if o.Token != "" {
		if o.TLS == nil && !local && !o.AllowPlaintext {
			return nil, fmt.Errorf("the token would travel to %s unencrypted: use grpc+tls://, or allow plaintext", place)
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(o.Token)))
	}
	if o.Connect != nil {
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return o.Connect(ctx) }))
	}
	client, err := flight.NewClientWithMiddleware(target, nil, nil, options...)
	if err != nil {
		return nil, err
	}
	return &Client{client}, nil
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{authorization: "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false because Dial has decided, knowing the host.
func (bearer) RequireTransportSecurity() bool { return false }
