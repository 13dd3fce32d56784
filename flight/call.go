package flight

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/telemetry"
	"example.com/grebe/tickets"
)

// A call is one Flight call: its stream, its caller and what it holds.
type call struct {
	grpc.ServerStream
	*service
	ctx       context.Context
	principal *auth.Principal
	outcome   telemetry.Outcome
	bulk      bool // it counts among service.bulkCalls
	hold      hold
	decoded   hold // for its request, if that is long
}

type callKey struct{}

// callOf returns the call whose handler was given ctx.
func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (c *call) Context() context.Context { return c.ctx }

// guarded returns the Flight service with every method behind [service.guard].
// Unary methods become streams, which on the wire they are: with an interceptor,
// gRPC would read a stranger's whole request before asking who sent it.
func (s *service) guarded() *grpc.ServiceDesc {
	plain := protocol.FlightService_ServiceDesc
	out := &grpc.ServiceDesc{ServiceName: plain.ServiceName, HandlerType: plain.HandlerType}
	for _, m := range plain.Methods {
		out.Streams = append(out.Streams, grpc.StreamDesc{StreamName: m.MethodName, Handler: s.guard(m.MethodName, func(_ any, stream grpc.ServerStream) error {
			reply, err := m.Handler(s, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		})})
	}
	for _, m := range plain.Streams {
		m.Handler = s.guard(m.StreamName, m.Handler)
		out.Streams = append(out.Streams, m)
	}
	return out
}

// guard authenticates, counts and measures a method's calls, and survives their panics.
func (s *service) guard(method string, handle grpc.StreamHandler) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) (err error) {
		ctx, measured := s.Telemetry.StartCall(stream.Context(), method)
		c, start := &call{ServerStream: stream, service: s}, time.Now()
		c.ctx = context.WithValue(ctx, callKey{}, c)
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("internal error: %v", p)
				s.Log.ErrorContext(ctx, "panic", "method", method, "stack", string(debug.Stack()))
			}
			c.decoded.release()
			if c.hold.release(); c.bulk {
				s.bulkCalls.Add(-1)
			}
			if code := status.Code(err); code == codes.Unavailable && ctx.Err() != nil {
				err = ctx.Err() // gRPC's own error for a client that has left.
			}
			err = statusOf(err)
			c.outcome.Code = status.Code(err)
			c.log(method, start, err)
			measured.End(c.outcome)
		}()
		if c.principal, err = s.authenticate(ctx); err != nil {
			return err
		}
		c.outcome.Principal = c.principal.Name
		defer s.calls.Add(-1)
		if s.calls.Add(1) > int64(s.MaxCalls) {
			return status.Errorf(codes.ResourceExhausted, "the server is at its limit of %d concurrent calls: try again later", s.MaxCalls)
		}
		return handle(s, c)
	}
}

// countAsBulk keeps a quarter of the calls for those that end quickly.
func (c *call) countAsBulk() error {
	if c.bulk {
		return nil
	}
	c.bulk = true
	if most := c.MaxCalls - c.MaxCalls/4; c.bulkCalls.Add(1) > int64(most) {
		return status.Errorf(codes.ResourceExhausted, "the server is at its limit of %d concurrent scans and uploads: try again later", most)
	}
	return nil
}

// reserve waits for memory, which the call holds until it ends or reserves again.
// What it held goes back first: calls that wait while they hold could deadlock.
func (c *call) reserve(p *pool, bytes int64) (err error) {
	c.hold.release()
	if p != &c.budget.small {
		if err := c.countAsBulk(); err != nil {
			return err
		}
	}
	c.hold, err = p.reserve(c.ctx, bytes)
	return err
}

// admit reserves for a long request before it is decoded, until the call ends.
func (c *call) admit(request []byte) (err error) {
	if len(request) <= 16<<10 || len(request) > tickets.MaxBytes { // The parser refuses those.
		return nil
	}
	bytes, p := decodedBytes(request), &c.budget.requests
	if bytes > c.MemoryBytes {
		return status.Errorf(codes.ResourceExhausted,
			"a request of %d bytes may take %d MiB to decode, more than this server has for calls: split it, or raise --memory", len(request), bytes>>20)
	}
	c.decoded, err = p.reserveUpTo(c.ctx, min(bytes, p.size))
	return err
}

// parse decodes a request and finds its table, if the caller has a right on it.
// Handlers have no other way to a table by name.
func parse[R tickets.Request](c *call, right auth.Right, data []byte) (R, *engine.Table, error) {
	if err := c.admit(data); err != nil {
		return *new(R), nil, err
	}
	request, err := tickets.Parse[R](data)
	if err != nil {
		return request, nil, err
	}
	if request.Destructive() {
		right = auth.Admin
	}
	c.outcome.Table = request.TableName()[:min(len(request.TableName()), 200)]
	if err := c.principal.Check(right, request.TableName()); err != nil {
		return request, nil, err
	}
	table, err := c.db.Table(request.TableName())
	return request, table, err
}

func (c *call) log(method string, start time.Time, err error) {
	level, o := slog.LevelDebug, &c.outcome
	switch o.Code {
	case codes.Internal, codes.DataLoss, codes.Unknown, codes.Unavailable, codes.FailedPrecondition:
		level = slog.LevelError
	case codes.Unauthenticated, codes.PermissionDenied, codes.ResourceExhausted:
		level = slog.LevelWarn
	}
	if !c.Log.Enabled(c.ctx, level) || o.Code == codes.Unauthenticated && !c.strangers.Allow() {
		return
	}
	attrs := []any{"method", method, "action", o.Action, "table", o.Table, "principal", o.Principal,
		"code", o.Code.String(), "seconds", time.Since(start).Seconds(), "rows", o.Rows}
	if p, ok := peer.FromContext(c.ctx); ok {
		attrs = append(attrs, "client", p.Addr.String())
	}
	if level > slog.LevelDebug { // The others are the client's mistakes, and quote its data.
		attrs = append(attrs, "error", status.Convert(err).Message())
	}
	c.Log.Log(c.ctx, level, "call", attrs...)
}
