package telemetry

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Transport returns next, measured. Of a request it records the method and host
// alone, and it adds nothing, since the request is already signed.
func (t *Telemetry) Transport(next http.RoundTripper) http.RoundTripper {
	if t == nil {
		return next
	}
	return measuredTransport{next, t}
}

type measuredTransport struct {
	next http.RoundTripper
	t    *Telemetry
}

func (m measuredTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	start := time.Now()
	ctx, span := m.t.child(r.Context(), "HTTP "+r.Method, trace.SpanKindClient)
	response, err := m.next.RoundTrip(r)
	status := "error"
	if err == nil {
		status = strconv.Itoa(response.StatusCode)
		span.SetAttributes(attribute.Int("http.response.status_code", response.StatusCode))
	} else if ctx.Err() != nil {
		status = "canceled" // as the loser of a hedged pair is
	}
	if status == "error" || status[0] == '5' {
		span.SetStatus(otelcodes.Error, "")
	}
	end := func(received int64) {
		m.t.httpSeconds.Record(ctx, time.Since(start).Seconds(),
			metric.WithAttributes(attribute.String("method", r.Method), attribute.String("status", status)))
		m.t.httpBytes.Add(ctx, max(r.ContentLength, 0), metric.WithAttributes(attribute.String("direction", "sent")))
		m.t.httpBytes.Add(ctx, received, metric.WithAttributes(attribute.String("direction", "received")))
		span.SetAttributes(attribute.String("http.request.method", r.Method), attribute.String("server.address", r.URL.Hostname()),
			attribute.Int64("http.response.body.size", received))
		span.End()
	}
	if err != nil {
		end(0)
		return nil, err
	}
	response.Body = &measuredBody{ReadCloser: response.Body, end: end}
	return response, nil
}

// A measuredBody can be closed twice, and during a Read.
type measuredBody struct {
	io.ReadCloser
	bytes atomic.Int64
	once  sync.Once
	end   func(received int64)
}

func (b *measuredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.bytes.Add(int64(n))
	return n, err
}

func (b *measuredBody) Close() error {
	b.once.Do(func() { b.end(b.bytes.Load()) })
	return b.ReadCloser.Close()
}
