package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"example.com/grebe/store"
)

// Store returns s, measured.
func (t *Telemetry) Store(s store.Store) store.Store {
	if t == nil {
		return s
	}
	return measuredStore{s, t}
}

// A measuredStore does not embed its store, so a new method cannot go unmeasured.
type measuredStore struct {
	inner store.Store
	t     *Telemetry
}

// An operation is one call of the store.
type operation struct {
	t          *Telemetry
	ctx        context.Context
	span       trace.Span
	kind, name string
	start      time.Time
}

func (s measuredStore) begin(ctx context.Context, kind, name string) operation {
	ctx, span := s.t.child(ctx, "store."+kind, trace.SpanKindInternal)
	return operation{s.t, ctx, span, kind, name, time.Now()}
}

func (o operation) end(bytes int, err error) {
	kind, outcome := attribute.String("operation", o.kind), outcomeOf(err)
	o.t.storeSeconds.Record(o.ctx, time.Since(o.start).Seconds(), metric.WithAttributes(kind, attribute.String("outcome", outcome)))
	if bytes > 0 && err == nil {
		o.t.storeBytes.Add(o.ctx, int64(bytes), metric.WithAttributes(kind))
		if call, ok := o.ctx.Value(callKey{}).(*Call); ok && (o.kind == "get" || o.kind == "read") {
			call.read.Add(int64(bytes))
		}
	}
	if o.span.IsRecording() {
		o.span.SetAttributes(attribute.String("grebe.object", o.name), attribute.Int("grebe.bytes", bytes), attribute.String("grebe.outcome", outcome))
		if outcome == "error" {
			o.span.SetStatus(otelcodes.Error, "")
		}
		o.span.End()
	}
}

// outcomeOf keeps the answers that commits expect apart from failures.
func outcomeOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, store.ErrNotExist):
		return "missing"
	case errors.Is(err, store.ErrExist):
		return "taken"
	case errors.Is(err, context.Canceled):
		return "canceled"
	}
	return "error"
}

func (s measuredStore) Remote() bool { return s.inner.Remote() }

func (s measuredStore) Get(ctx context.Context, name string) ([]byte, error) {
	o := s.begin(ctx, "get", name)
	data, err := s.inner.Get(o.ctx, name)
	o.end(len(data), err)
	return data, err
}

func (s measuredStore) Exists(ctx context.Context, name string) (bool, error) {
	o := s.begin(ctx, "exists", name)
	exists, err := s.inner.Exists(o.ctx, name)
	o.end(0, err)
	return exists, err
}

func (s measuredStore) Read(ctx context.Context, name string, ranges []store.Range) error {
	o, bytes := s.begin(ctx, "read", name), 0
	for _, r := range ranges {
		bytes += len(r.Buf)
	}
	err := s.inner.Read(o.ctx, name, ranges)
	o.end(bytes, err)
	return err
}

func (s measuredStore) List(ctx context.Context, dir string) ([]store.Entry, error) {
	o := s.begin(ctx, "list", dir)
	entries, err := s.inner.List(o.ctx, dir)
	o.end(0, err)
	return entries, err
}

func (s measuredStore) Delete(ctx context.Context, name string) error {
	o := s.begin(ctx, "delete", name)
	err := s.inner.Delete(o.ctx, name)
	o.end(0, err)
	return err
}

func (s measuredStore) Replace(ctx context.Context, name string, data []byte) error {
	o := s.begin(ctx, "replace", name)
	err := s.inner.Replace(o.ctx, name, data)
	o.end(len(data), err)
	return err
}

func (s measuredStore) Adopt(ctx context.Context, name string) (int64, error) {
	o := s.begin(ctx, "adopt", name)
	size, err := s.inner.Adopt(o.ctx, name)
	o.end(0, err)
	return size, err
}

func (s measuredStore) Create(ctx context.Context, name string) (store.Writer, error) {
	o := s.begin(ctx, "create", name)
	w, err := s.inner.Create(o.ctx, name)
	if err != nil {
		o.end(0, err)
		return nil, err
	}
	return &measuredWriter{inner: w, operation: o}, nil
}

// A measuredWriter is one operation, from Create to Commit or Abort.
type measuredWriter struct {
	inner     store.Writer
	operation operation
	bytes     int
	ended     bool
}

func (w *measuredWriter) Write(p []byte) (int, error) {
	n, err := w.inner.Write(p)
	if w.bytes += n; err != nil {
		w.end(err)
	}
	return n, err
}

func (w *measuredWriter) Commit() error {
	err := w.inner.Commit()
	w.end(err)
	return err
}

func (w *measuredWriter) Abort() {
	w.inner.Abort()
	w.end(context.Canceled)
}

func (w *measuredWriter) end(err error) {
	if !w.ended {
		w.ended = true
		w.operation.end(w.bytes, err)
	}
}
