package tickets

import (
	"cmp"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// Once is the part that every request with an effect has.
type Once struct {
	// ID, if set, makes repeats of the request have one effect.
	ID string `json:"id,omitzero"`
}

// Resolution is how a commit treats what others have written.
type Resolution struct {
	OnConflict   engine.OnConflict `json:"on_conflict,omitzero"`
	MixProducers bool              `json:"mix_producers,omitzero"`
}

// Lineage is an [engine.Lineage].
type Lineage struct {
	Producer string   `json:"producer,omitzero"`
	Inputs   []string `json:"inputs,omitzero"`
}

// A Put is the command of DoPut.
type Put struct {
	Target
	Once
	Mode engine.Mode `json:"mode"`
	// A crashed writer looks like a finished one, so the end of a stream never
	// commits by itself. One of these two must be set.
	ExpectRows *int64 `json:"expect_rows,omitzero"`
	Stage      bool   `json:"stage,omitzero"`

	ReadVersion   Version  `json:"read_version,omitzero"`
	PrimaryKey    []string `json:"primary_key,omitzero"`
	ReplaceSchema bool     `json:"replace_schema,omitzero"`
	Lineage
	ColumnLineage map[string]Lineage `json:"lineage,omitzero"`
	Group         string             `json:"group,omitzero"`
	Format        string             `json:"format,omitzero"`
	Dimensions    map[string]int     `json:"dimensions,omitzero"`
	Resolution
}

// Destructive implements [Request].
func (p Put) Destructive() bool { return p.ReplaceSchema }

// A PutResult has the version that a put made, or the upload that it staged.
type PutResult struct {
	Version engine.Version `json:"version,omitzero"`
	Upload  string         `json:"upload,omitzero"`
	Rows    int64          `json:"rows"`
}

// Options checks all that can be without the table, and returns the request in
// the engine's terms.
func (p Put) Options() (engine.WriteOptions, engine.CommitOptions, error) {
	write := engine.WriteOptions{
		Mode: p.Mode, ID: p.ID, ReadVersion: p.ReadVersion.Number, Blind: p.ReadVersion == Latest,
		PrimaryKey: p.PrimaryKey, ReplaceSchema: p.ReplaceSchema, Lineage: engine.Lineage(p.Lineage),
		ColumnLineage: map[string]engine.Lineage{}, Group: p.Group, Format: p.Format, Dimensions: p.Dimensions,
	}
	for column, lineage := range p.ColumnLineage {
		write.ColumnLineage[column] = engine.Lineage(lineage)
	}
	commit := p.options(p.Once)
	return write, commit, cmp.Or(p.check(), write.Check(), commit.Check())
}

func (p Put) check() error {
	switch {
	case p.ExpectRows == nil && !p.Stage:
		return errs.Invalid("a put needs \"expect_rows\": N, to commit if exactly N rows arrive, or \"stage\": true, to commit later with the commit action; " +
			"the end of a stream cannot be told from a crash")
	case p.ExpectRows != nil && *p.ExpectRows < 0:
		return errs.Invalid("expect_rows is %d, but cannot be negative", *p.ExpectRows)
	case p.ReadVersion.Name != "" && p.ReadVersion != Latest:
		return errs.Invalid("read_version must be a number or \"latest\", since a tag can move: a read's schema metadata gives %s", engine.VersionKey)
	case p.Stage && p.Resolution != Resolution{}:
		return errs.Invalid("on_conflict and mix_producers belong in the commit action, when a put only stages")
	}
	return nil
}

func (r Resolution) options(once Once) engine.CommitOptions {
	return engine.CommitOptions{ID: once.ID, OnConflict: r.OnConflict, MixProducers: r.MixProducers}
}
