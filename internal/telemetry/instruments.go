package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// instruments are the metrics. docs/operations.md lists them for users. A
// histogram's count is also the number of calls, so there is no counter for that.
type instruments struct {
	callSeconds, storeSeconds, httpSeconds metric.Float64Histogram
	callsInFlight                          metric.Int64UpDownCounter
	returnedRows, returnedBytes, readBytes metric.Int64Counter
	storeBytes, httpBytes                  metric.Int64Counter
}

func (i *instruments) define(meter metric.Meter) (err error) {
	counter := func(name, unit, description string) metric.Int64Counter {
		c, failure := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failure)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, failure := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 600))
		err = errors.Join(err, failure)
		return h
	}
	i.callsInFlight, err = meter.Int64UpDownCounter("grebe.calls.in_flight", metric.WithDescription("Flight calls that are running"))
	i.callSeconds = seconds("grebe.call.duration", "Flight calls")
	i.returnedRows = counter("grebe.returned.rows", "{row}", "Rows sent to clients")
	i.returnedBytes = counter("grebe.returned", "By", "Arrow bytes sent to clients")
	i.readBytes = counter("grebe.read", "By", "Bytes that Flight calls asked of the store")
	i.storeSeconds = seconds("grebe.store.duration", "Store operations, including those that its cache answered")
	i.storeBytes = counter("grebe.store", "By", "Bytes that store operations read or wrote")
	i.httpSeconds = seconds("grebe.store.http.duration", "HTTP requests to the store, until their bodies ended")
	i.httpBytes = counter("grebe.store.http", "By", "Bytes in the bodies of HTTP requests and responses")
	return err
}
