package flight

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"example.com/grebe/internal/auth"
	"example.com/grebe/store"
	"example.com/grebe/store/memory"
	"example.com/grebe/tickets"
)

// accessByRight returns tokens whose index is their right on the table.
func accessByRight(t *testing.T) (access *auth.Access, tokens []string) {
	text := "principals:\n"
	for right, grant := range []string{"admin: [other]", "read: [t]", "write: [t]", "admin: [t]"} {
		token, hash := auth.NewToken()
		tokens = append(tokens, token)
		text += fmt.Sprintf("- {name: p%d, tokens: [%q], %s}\n", right, hash, grant)
	}
	path := filepath.Join(t.TempDir(), "access.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	access, err := auth.Open(path, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return access, tokens
}

func connect(t *testing.T, address string) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestEveryMethodRefusesAStrangerBeforeReadingItsRequest(t *testing.T) {
	access, _ := accessByRight(t)
	_, address := serve(t, new(memory.Store), Options{Access: access})
	conn, service := connect(t, address), protocol.FlightService_ServiceDesc
	var names []string
	for _, m := range service.Methods {
		names = append(names, m.MethodName)
	}
	for _, m := range service.Streams {
		names = append(names, m.StreamName)
	}
	for _, name := range names {
		stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+service.ServiceName+"/"+name)
		require.NoError(t, err)
		require.Equal(t, codes.Unauthenticated, status.Code(stream.RecvMsg(&flight.Empty{})), name)
	}
}

func TestEveryActionNeedsItsRight(t *testing.T) {
	access, tokens := accessByRight(t)
	_, address := serve(t, new(memory.Store), Options{Access: access})
	check := func(name, body string, needed auth.Right) {
		require.NotZero(t, needed, "say here what %s needs", name)
		for held, token := range tokens {
			stream, err := dial(t, address, ClientOptions{Token: token}).flight.DoAction(t.Context(), &flight.Action{Type: name, Body: []byte(body)})
			require.NoError(t, err)
			_, err = stream.Recv()
			require.Equal(t, auth.Right(held) < needed, status.Code(err) == codes.PermissionDenied, "%s with %s: %v", name, auth.Right(held), err)
		}
	}
	needs := map[string]auth.Right{
		"describe": auth.Read, "versions": auth.Read, "explain": auth.Read,
		"commit": auth.Write, "delete": auth.Write, "tag": auth.Write, "uploads": auth.Write, "index": auth.Write,
		"alter": auth.Admin, "restore": auth.Admin, "drop": auth.Admin, "compact": auth.Admin, "gc": auth.Admin, "verify": auth.Admin,
	}
	for _, a := range actions {
		check(a.name, `{"table": "t"}`, needs[a.name])
	}
	check("tag", `{"table": "t", "name": "a", "replace": true}`, auth.Admin)
	check("tag", `{"table": "t", "name": "a", "delete": true}`, auth.Admin)
	check("index", `{"table": "t", "column": "a", "replace": true}`, auth.Admin)
	check("index", `{"table": "t", "column": "a", "drop": true}`, auth.Admin)
}

// ADBC's Flight SQL driver authenticates through this method of the Go client.
func TestAHandshakeIsGoodOnAnotherServer(t *testing.T) {
	access, tokens := accessByRight(t)
	_, first := serve(t, new(memory.Store), Options{Access: access})
	_, second := serve(t, new(memory.Store), Options{Access: access})
	ctx, err := dial(t, first, ClientOptions{}).flight.AuthenticateBasicToken(t.Context(), "anyone", tokens[auth.Read])
	require.NoError(t, err)
	_, err = dial(t, second, ClientOptions{}).Tables(ctx)
	require.NoError(t, err)

	// JDBC sends padded credentials and one request, and looks only at the headers.
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("ab:"+tokens[auth.Read]))
	stream, err := dial(t, first, ClientOptions{}).flight.Handshake(metadata.AppendToOutgoingContext(t.Context(), authorization, basic))
	require.NoError(t, err)
	require.NoError(t, stream.Send(&flight.HandshakeRequest{}))
	require.NoError(t, stream.CloseSend())
	headers, err := stream.Header()
	require.NoError(t, err)
	require.Equal(t, []string{"Bearer " + tokens[auth.Read]}, headers.Get(authorization))
}

func TestATokenStaysOnThisHostWithoutTLS(t *testing.T) {
	_, err := Dial("grpc://grebe.invalid:8815", ClientOptions{Token: "secret"}) // Dial makes no connection.
	require.ErrorContains(t, err, "unencrypted")
	_, err = Dial("grpc://me:secret@localhost:8815", ClientOptions{})
	require.ErrorContains(t, err, "HOST:PORT")
	require.NotContains(t, err.Error(), "secret")
}

func TestHealthNeedsNoCredentialsAndTellsOfAStop(t *testing.T) {
	access, _ := accessByRight(t)
	server, address := serve(t, new(memory.Store), Options{Access: access})
	client := health.NewHealthClient(connect(t, address))
	reply, err := client.Check(t.Context(), &health.HealthCheckRequest{})
	require.NoError(t, err)
	require.Equal(t, health.HealthCheckResponse_SERVING, reply.Status)

	watch, err := client.Watch(t.Context(), &health.HealthCheckRequest{})
	require.NoError(t, err)
	for _, want := range []health.HealthCheckResponse_ServingStatus{health.HealthCheckResponse_SERVING, health.HealthCheckResponse_NOT_SERVING} {
		reply, err = watch.Recv()
		require.NoError(t, err)
		require.Equal(t, want, reply.Status)
		server.GracefulStop()
	}
	_, err = watch.Recv()
	require.ErrorIs(t, err, io.EOF)
}

type brokenStore struct {
	store.Store
	list func() error
}

func (s brokenStore) List(context.Context, string) ([]store.Entry, error) { return nil, s.list() }

func TestAStoreThatFailsOrPanicsFailsOnlyTheCall(t *testing.T) {
	for code, list := range map[codes.Code]func() error{
		codes.Unavailable:        func() error { return fmt.Errorf("listing: %w", store.ErrUnavailable) },
		codes.FailedPrecondition: func() error { return fmt.Errorf("listing: %w", store.ErrDenied) },
		codes.Internal:           func() error { panic("a bug") },
	} {
		_, address := serve(t, brokenStore{new(memory.Store), list}, Options{})
		c := dial(t, address, ClientOptions{})
		_, err := c.Tables(t.Context())
		require.Equal(t, code, status.Code(err))
		_, err = Do(t.Context(), c, tickets.Alter{Target: target})
		require.Equal(t, codes.InvalidArgument, status.Code(err))
	}
}
