package tickets

import (
	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// Text is an [engine.Text].
type Text struct {
	Ranked[string]
	Match    string   `json:"match,omitzero"`
	Language string   `json:"language,omitzero"`
	K1       *float64 `json:"k1,omitzero"`
	B        *float64 `json:"b,omitzero"`
}

func (t Text) addTo(s *engine.Search) error {
	if t.Match != "" && t.Match != "any" && t.Match != "all" {
		return errs.Invalid("match is %.50q, but must be \"any\" or \"all\"", t.Match)
	}
	queries, weight, err := t.queries(s)
	s.By = append(s.By, engine.Text{Column: t.Column, Queries: queries, All: t.Match == "all", Language: t.Language, K1: t.K1, B: t.B, Weight: weight})
	return err
}

// Sparse is an [engine.Sparse].
type Sparse struct{ Ranked[engine.SparseVector] }

func (p Sparse) addTo(s *engine.Search) error {
	queries, weight, err := p.queries(s)
	s.By = append(s.By, engine.Sparse{Column: p.Column, Queries: queries, Weight: weight})
	return err
}
