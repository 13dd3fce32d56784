package telemetry

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
)

// A Call measures one Flight call. A nil one does nothing.
type Call struct {
	t      *Telemetry
	ctx    context.Context
	method attribute.KeyValue
	start  time.Time
	read   atomic.Int64 // bytes, added by the store
}

type callKey struct{}

// An Outcome is what is known of a call at its end.
type Outcome struct {
	// Action is an action's name or a put's mode. It labels metrics, so it must
	// come from a fixed set, and never straight from a client.
	Action           string
	Principal, Table string
	Version          int64 // that was read or made
	Rows, Bytes      int64 // returned
	Code             codes.Code
}

// StartCall begins a call, within the trace that the client's metadata names.
func (t *Telemetry) StartCall(ctx context.Context, method string) (context.Context, *Call) {
	if t == nil {
		return ctx, nil
	}
	if t.tracer != nil {
		carrier := propagation.MapCarrier{}
		for _, key := range []string{"traceparent", "tracestate"} {
			carrier[key] = strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
		}
		ctx, _ = t.tracer.Start(propagation.TraceContext{}.Extract(ctx, carrier), method, trace.WithSpanKind(trace.SpanKindServer))
	}
	c := &Call{t: t, method: attribute.String("method", method), start: time.Now()}
	c.ctx = context.WithValue(ctx, callKey{}, c)
	t.callsInFlight.Add(ctx, 1, metric.WithAttributes(c.method))
	return c.ctx, c
}

// End must be called once.
func (c *Call) End(o Outcome) {
	if c == nil {
		return
	}
	t, byMethod, read := c.t, metric.WithAttributes(c.method), c.read.Load()
	t.callsInFlight.Add(c.ctx, -1, byMethod)
	t.callSeconds.Record(c.ctx, time.Since(c.start).Seconds(),
		metric.WithAttributes(c.method, attribute.String("action", o.Action), attribute.String("code", o.Code.String())))
	t.readBytes.Add(c.ctx, read, byMethod)
	if o.Bytes > 0 {
		t.returnedRows.Add(c.ctx, o.Rows, byMethod)
		t.returnedBytes.Add(c.ctx, o.Bytes, byMethod)
	}
	span := trace.SpanFromContext(c.ctx)
	if !span.IsRecording() {
		return
	}
	if o.Action != "" {
		span.SetName(c.method.Value.AsString() + " " + o.Action)
	}
	span.SetAttributes(attribute.String("rpc.system", "grpc"), attribute.String("rpc.method", c.method.Value.AsString()),
		attribute.Int("rpc.grpc.status_code", int(o.Code)), attribute.String("grebe.principal", o.Principal),
		attribute.String("grebe.table", o.Table), attribute.Int64("grebe.version", o.Version), attribute.Int64("grebe.read_bytes", read),
		attribute.Int64("grebe.returned_rows", o.Rows), attribute.Int64("grebe.returned_bytes", o.Bytes))
	if o.Code != codes.OK {
		span.SetStatus(otelcodes.Error, o.Code.String())
	}
	span.End()
}

// child starts a span, but only within a sampled call: background upkeep would
// otherwise make a trace of each request. If there is none, the span does nothing.
func (t *Telemetry) child(ctx context.Context, name string, kind trace.SpanKind) (context.Context, trace.Span) {
	if t.tracer == nil || !trace.SpanContextFromContext(ctx).IsSampled() {
		return ctx, trace.SpanFromContext(context.Background())
	}
	return t.tracer.Start(ctx, name, trace.WithSpanKind(kind))
}
