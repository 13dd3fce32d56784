package tickets

import (
	"context"

	"example.com/grebe/engine"
)

// Explain asks how a read would find its rows.
type Explain struct{ Read }

// Name implements [Action].
func (Explain) Name() string { return "explain" }

// Run implements [Action].
func (e Explain) Run(ctx context.Context, t *engine.Table) (*engine.Explanation, error) {
	s, q, err := e.Open(ctx, t)
	if err != nil {
		return nil, err
	}
	return s.Explain(ctx, q)
}
