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
	Create       bool              `json:"create,omitzero"`
}

// Lineage is an [engine.Lineage].
type Lineage struct {
	Producer string   `json:"producer,omitzero"`
	Inputs   []string `json:"inputs,omitzero"`
}

// Write says how rows are written.
type Write struct {
	Mode          engine.Mode `json:"mode,omitzero"`
	ReadVersion   Version     `json:"read_version,omitzero"`
	PrimaryKey    []string    `json:"primary_key,omitzero"`
	ReplaceSchema bool        `json:"replace_schema,omitzero"`
	Lineage
	ColumnLineage map[string]Lineage `json:"lineage,omitzero"`
	Group         string             `json:"group,omitzero"`
	Format        string             `json:"format,omitzero"`
	Dimensions    map[string]int     `json:"dimensions,omitzero"`
}

func (w Write) writeOptions(id string) (engine.WriteOptions, error) {
	o := engine.WriteOptions{
		Mode: w.Mode, ID: id, ReadVersion: w.ReadVersion.Number, Blind: w.ReadVersion == Latest,
		PrimaryKey: w.PrimaryKey, ReplaceSchema: w.ReplaceSchema, Lineage: engine.Lineage(w.Lineage),
		ColumnLineage: map[string]engine.Lineage{}, Group: w.Group, Format: w.Format, Dimensions: w.Dimensions,
	}
	for column, lineage := range w.ColumnLineage {
		o.ColumnLineage[column] = engine.Lineage(lineage)
	}
	if w.ReadVersion.Name != "" && w.ReadVersion != Latest {
		return o, errs.Invalid("read_version must be a number or \"latest\", since a tag can move: a read's schema metadata gives %s", engine.VersionKey)
	}
	return o, o.Check()
}

// A Put is the command of DoPut.
type Put struct {
	Target
	Once
	Write
	// A crashed writer looks like a finished one, so the end of a stream never
	// commits by itself. One of these two must be set.
	ExpectRows *int64 `json:"expect_rows,omitzero"`
	Stage      bool   `json:"stage,omitzero"`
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
	write, err := p.writeOptions(p.ID)
	commit := p.options(p.Once)
	return write, commit, cmp.Or(p.check(), err, commit.Check())
}

func (p Put) check() error {
	switch {
	case p.ExpectRows == nil && !p.Stage:
		return errs.Invalid("a put needs \"expect_rows\": N, to commit if exactly N rows arrive, or \"stage\": true, to commit later with the commit action; " +
			"the end of a stream cannot be told from a crash")
	case p.ExpectRows != nil && *p.ExpectRows < 0:
		return errs.Invalid("expect_rows is %d, but cannot be negative", *p.ExpectRows)
	case p.Stage && p.Resolution != Resolution{}:
		return errs.Invalid("on_conflict, mix_producers and create belong in the commit action, when a put only stages")
	}
	return nil
}

func (r Resolution) options(once Once) engine.CommitOptions {
	return engine.CommitOptions{ID: once.ID, OnConflict: r.OnConflict, MixProducers: r.MixProducers, Create: r.Create}
}
