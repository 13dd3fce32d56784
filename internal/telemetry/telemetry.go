// Package telemetry reports what a server does, as OpenTelemetry traces and
// metrics and as logs.
//
// A nil *Telemetry is off: it wraps nothing and starts nothing. Metrics never
// name a table or a principal, so they can be scraped without credentials. Spans
// name both, but hold no error text, header or query string, which can carry
// data or secrets.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/instrumentation/runtime"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const scope = "example.com/grebe"

// Options add to the standard OTEL_* environment variables, and win over them.
type Options struct {
	// Endpoint is the base URL of an OTLP/HTTP receiver.
	Endpoint string
	// TraceRatio is the share of calls to trace, of those whose client has not
	// decided. At 1, OTEL_TRACES_SAMPLER has the say.
	TraceRatio float64
	// Prometheus keeps metrics for [Telemetry.Metrics].
	Prometheus bool
}

// Telemetry is safe for concurrent use.
type Telemetry struct {
	instruments
	meter    metric.Meter
	tracer   trace.Tracer // nil if only metrics are on
	registry *prometheus.Registry
	stops    []func(context.Context) error
}

// Start returns nil if nothing is configured. It waits for no receiver.
func Start(ctx context.Context, o Options, log *slog.Logger) (*Telemetry, error) {
	traces, tracesErr := o.exports("TRACES")
	metrics, metricsErr := o.exports("METRICS")
	if err := cmp.Or(o.check(), tracesErr, metricsErr); err != nil || !traces && !metrics && !o.Prometheus {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", "error", err) }))
	otel.SetLogger(logr.FromSlogHandler(messagesOnly{log.Handler()}))
	self, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "grebe"), attribute.String("service.instance.id", uuid.NewString())),
		resource.WithFromEnv())
	t := &Telemetry{}
	if err == nil {
		err = t.startMetrics(ctx, o, metrics, self)
	}
	if err == nil && traces {
		err = t.startTraces(ctx, o, self)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting telemetry: %w", err), t.Stop(ctx))
	}
	return t, nil
}

func (o Options) check() error {
	u, err := url.Parse(o.Endpoint)
	if o.Endpoint != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "") {
		return errors.New("the OTLP endpoint must be a URL like http://localhost:4318; credentials go in OTEL_EXPORTER_OTLP_HEADERS")
	} else if !(o.TraceRatio >= 0 && o.TraceRatio <= 1) {
		return fmt.Errorf("the trace ratio is %v, but must be from 0 to 1", o.TraceRatio)
	}
	return nil
}

// exports reports whether a signal goes out over OTLP. Unlike the SDK, it does
// not assume a receiver on localhost.
func (o Options) exports(signal string) (bool, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch exporter := os.Getenv("OTEL_" + signal + "_EXPORTER"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", o.Endpoint+setting("ENDPOINT") == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_%s_EXPORTER is %q, but must be otlp or none", signal, exporter)
	case setting("PROTOCOL") != "" && setting("PROTOCOL") != "http/protobuf":
		return false, fmt.Errorf("the OTLP protocol is %q, but only http/protobuf is supported, usually on port 4318", setting("PROTOCOL"))
	}
	return true, nil
}

func (o Options) url(signal string) string {
	return strings.TrimSuffix(o.Endpoint, "/") + "/v1/" + signal
}

func (t *Telemetry) startTraces(ctx context.Context, o Options, self *resource.Resource) error {
	var where []otlptracehttp.Option
	if o.Endpoint != "" {
		where = append(where, otlptracehttp.WithEndpointURL(o.url("traces")))
	}
	exporter, err := otlptracehttp.New(ctx, where...)
	if err != nil {
		return err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(self), sdktrace.WithBatcher(exporter)}
	if o.TraceRatio < 1 {
		options = append(options, sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(o.TraceRatio))))
	}
	provider := sdktrace.NewTracerProvider(options...)
	t.tracer, t.stops = provider.Tracer(scope), append(t.stops, provider.Shutdown)
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, o Options, push bool, self *resource.Resource) error {
	options := []sdkmetric.Option{sdkmetric.WithResource(self)}
	if o.Prometheus {
		t.registry = prometheus.NewRegistry()
		t.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(t.registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(reader))
	}
	if push {
		var where []otlpmetrichttp.Option
		if o.Endpoint != "" {
			where = append(where, otlpmetrichttp.WithEndpointURL(o.url("metrics")))
		}
		exporter, err := otlpmetrichttp.New(ctx, where...)
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.stops = append(t.stops, provider.Shutdown)
	t.meter = provider.Meter(scope)
	return errors.Join(t.define(t.meter), runtime.Start(runtime.WithMeterProvider(provider)))
}

// Metrics serves the Prometheus format. It needs [Options.Prometheus].
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Stop sends what is pending, for as long as ctx allows.
func (t *Telemetry) Stop(ctx context.Context) (err error) {
	if t == nil {
		return nil
	}
	done := make(chan error) // One signal's dead receiver must not use up the other's time.
	for _, stop := range t.stops {
		go func() { done <- stop(ctx) }()
	}
	for range t.stops {
		err = errors.Join(err, <-done)
	}
	return err
}
