package flight

import (
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// healthService answers without credentials, and so never reads a request: gRPC's
// own implementation would let any stranger make it hold a message of 2 GiB.
// Every service name therefore gets the answer for the whole server.
func healthService(stopping <-chan struct{}) *grpc.ServiceDesc {
	check := func(_ any, stream grpc.ServerStream) error {
		select {
		case <-stopping:
			return stream.SendMsg(&health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING})
		default:
			return stream.SendMsg(&health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING})
		}
	}
	var watches atomic.Int64
	watch := func(_ any, stream grpc.ServerStream) error {
		const most = 64 // gRPC buffers a window of whatever each one is sent.
		defer watches.Add(-1)
		if watches.Add(1) > most {
			return status.Errorf(codes.ResourceExhausted, "the server is at its limit of %d health watches: use Check", most)
		}
		if err := check(nil, stream); err != nil {
			return err
		}
		select {
		case <-stopping:
			return check(nil, stream)
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
	return &grpc.ServiceDesc{ServiceName: health.Health_ServiceDesc.ServiceName, Streams: []grpc.StreamDesc{
		{StreamName: "Check", Handler: check},
		{StreamName: "Watch", Handler: watch, ServerStreams: true},
	}}
}
