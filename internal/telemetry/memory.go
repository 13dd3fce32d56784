package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// A Pool is the state of one part of the memory budget.
type Pool struct {
	Name           string
	Size, Reserved int64 // bytes
	Waiting        int64 // calls
}

// WatchMemory reports what pools returns whenever metrics are collected.
func (t *Telemetry) WatchMemory(pools func() []Pool) {
	if t == nil {
		return
	}
	gauge := func(name, unit, description string, value func(Pool) int64) error {
		_, err := t.meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description),
			metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
				for _, p := range pools() {
					o.Observe(value(p), metric.WithAttributes(attribute.String("pool", p.Name)))
				}
				return nil
			}))
		return err
	}
	if err := errors.Join(
		gauge("grebe.memory.size", "By", "Memory that calls may reserve", func(p Pool) int64 { return p.Size }),
		gauge("grebe.memory.reserved", "By", "Memory that calls have reserved", func(p Pool) int64 { return p.Reserved }),
		gauge("grebe.memory.waiting", "{call}", "Calls that wait for memory", func(p Pool) int64 { return p.Waiting }),
	); err != nil {
		otel.Handle(err)
	}
}
