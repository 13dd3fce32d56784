package tickets

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// Index creates, updates or drops an index. It is an [engine.IndexOptions].
type Index struct {
	Target
	Once
	Column   string            `json:"column"`
	Type     string            `json:"type,omitzero"`
	Metric   string            `json:"metric,omitzero"`
	Params   jsontext.Value    `json:"params,omitzero"`
	Replace  bool              `json:"replace,omitzero"`
	Full     bool              `json:"full,omitzero"`
	Split    int               `json:"split,omitzero"`
	Task     *engine.IndexTask `json:"task,omitzero"`
	Drop     bool              `json:"drop,omitzero"`
	Progress bool              `json:"progress,omitzero"`

	report func(Progress)
}

// Progress is a result that comes before an action's last, if the request asks for it.
type Progress struct {
	Done float64 `json:"done"`
}

// Name implements [Action].
func (Index) Name() string { return "index" }

// Destructive implements [Request].
func (x Index) Destructive() bool { return x.Replace || x.Drop }

// ReportTo says where progress goes.
func (x *Index) ReportTo(report func(Progress)) { x.report = report }

func (x Index) checkLimits() error { return atMost(MaxPartitions, x.Split, "tasks") }

// Run implements [Action].
func (x Index) Run(ctx context.Context, t *engine.Table) (engine.IndexReport, error) {
	o := engine.IndexOptions{Column: x.Column, Type: x.Type, Metric: x.Metric, Replace: x.Replace, Full: x.Full, Split: x.Split, Task: x.Task, ID: x.ID}
	if x.Params.Kind() != 'n' {
		o.Params = string(x.Params)
	}
	if x.Drop {
		if o.Metric != "" || o.Params != "" || o.Replace || o.Full || o.Split != 0 || o.Task != nil {
			return engine.IndexReport{}, errs.Invalid("dropping an index takes only its column and type")
		}
		result, err := t.DropIndex(ctx, x.Column, x.Type, x.ID)
		return engine.IndexReport{Version: result.Version, Type: x.Type}, err
	}
	if x.Progress && x.report != nil {
		reported := 0
		o.Progress = func(done float64) {
			if percent := int(100 * done); percent > reported {
				reported = percent
				x.report(Progress{float64(percent) / 100})
			}
		}
	}
	return t.Index(ctx, o)
}
