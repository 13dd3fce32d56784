package flight

import (
	"context"
	"crypto/x509"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"example.com/grebe/internal/auth"
)

const authorization = "authorization"

func (s *service) authenticate(ctx context.Context) (*auth.Principal, error) {
	if s.Access == nil {
		return auth.Anyone, nil
	}
	var certificate *x509.Certificate
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			certificate = info.State.VerifiedChains[0][0]
		}
	}
	return s.Access.Authenticate(ctx, authorizationOf(ctx), certificate)
}

// authorizationOf takes the last header, since clients add a handshake's answer
// after what they were configured with.
func authorizationOf(ctx context.Context) string {
	if headers := metadata.ValueFromIncomingContext(ctx, authorization); len(headers) > 0 {
		return headers[len(headers)-1]
	}
	return ""
}

// Handshake answers with the token that it was sent, as a Bearer. There is no
// session, so the answer works on every server and is revoked with the token.
func (s *service) Handshake(stream flight.FlightService_HandshakeServer) error {
	if header := authorizationOf(stream.Context()); header != "" {
		token, err := auth.TokenOf(header)
		if err != nil { // Only a server that checks nothing gets this far.
			token = auth.Anyone.Name
		}
		// Some clients look in the headers, and others in the trailers.
		answer := metadata.Pairs(authorization, "Bearer "+token)
		stream.SetTrailer(answer)
		if err := stream.SendHeader(answer); err != nil {
			return err
		}
	}
	for { // pyarrow fails if the call ends before it has closed its side.
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.Send(&flight.HandshakeResponse{}); err != nil {
			return err
		}
	}
}
