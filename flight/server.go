// Package flight serves an engine over Arrow Flight. It holds no storage logic:
// it parses requests, moves batches, and turns errors into gRPC codes.
package flight

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/grebe/engine"
	"example.com/grebe/tickets"
)

// maxMessage is gRPC's own limit. pyarrow sends a whole table as one message.
const maxMessage = math.MaxInt32

type service struct {
	flight.BaseFlightServer
	db  *engine.DB
	log *slog.Logger
}

// NewServer returns a gRPC server that has the Flight service of db.
func NewServer(db *engine.DB, log *slog.Logger) *grpc.Server {
	s := &service{db: db, log: log}
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.WriteBufferSize(512<<10),
		grpc.ReadBufferSize(256<<10),
		grpc.StaticStreamWindowSize(8<<20),
		grpc.StaticConnWindowSize(32<<20),
		// Long-lived workers spare each call the growing of a fresh stack.
		grpc.NumStreamWorkers(uint32(runtime.GOMAXPROCS(0))),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (_ any, err error) {
			defer s.finish(info.FullMethod, &err)
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
			defer s.finish(info.FullMethod, &err)
			return handle(server, stream)
		}),
	)
	flight.RegisterFlightServiceServer(server, s)
	return server
}

// finish, deferred, turns a handler's error or panic into a gRPC status.
func (s *service) finish(method string, err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("internal error: %v", p)
		s.log.Error("panic", "method", method, "stack", string(debug.Stack()))
	}
	if *err == nil {
		return
	}
	code, message := codeOf(*err), (*err).Error()
	if known, ok := status.FromError(*err); ok && code == codes.Internal {
		code, message = known.Code(), known.Message()
	}
	if code == codes.Internal || code == codes.DataLoss || code == codes.Unknown {
		s.log.Error("request failed", "method", method, "error", message)
	}
	// Clients drop a status whose escaped message passes their header limit.
	const limit = 2000
	if len(message) > limit {
		message = message[:limit-400] + " … " + message[len(message)-400:]
	}
	*err = status.Error(code, strings.ToValidUTF8(message, ""))
}

// codeOf goes by the first kind that matches; an error can wrap several.
func codeOf(err error) codes.Code {
	for _, k := range []struct {
		kind error
		code codes.Code
	}{
		{engine.ErrUnknownOutcome, codes.Unknown},
		{engine.ErrCorrupt, codes.DataLoss},
		{engine.ErrConflict, codes.Aborted},
		{engine.ErrNotFound, codes.NotFound},
		{engine.ErrExists, codes.AlreadyExists},
		{engine.ErrUnsupported, codes.Unimplemented},
		{engine.ErrInvalid, codes.InvalidArgument},
		{context.Canceled, codes.Canceled},
		{context.DeadlineExceeded, codes.DeadlineExceeded},
		{syscall.ENOSPC, codes.ResourceExhausted},
	} {
		if errors.Is(err, k.kind) {
			return k.code
		}
	}
	return codes.Internal
}

// parse decodes a request and finds its table.
func parse[R tickets.Request](s *service, data []byte) (R, *engine.Table, error) {
	request, err := tickets.Parse[R](data)
	if err != nil {
		return request, nil, err
	}
	table, err := s.db.Table(request.TableName())
	return request, table, err
}
