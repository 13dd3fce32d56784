package sql

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/internal/expr/syntax"
	"example.com/grebe/internal/sql/statement"
)

// A Load says where rows go, given whether their table exists.
type Load struct {
	Table statement.Name
	// Create makes a table that is missing. One that exists gets the rows if Append,
	// or is replaced if Replace, and is otherwise an error.
	Create, Append, Replace bool
	Key                     []string
}

// Load returns the table for a load, and how to write and commit it.
func (s *Session) Load(ctx context.Context, l Load) (_ engine.Editor, write engine.WriteOptions, commit engine.CommitOptions, _ error) {
	right := auth.Write
	if l.Replace {
		right = auth.Admin
	}
	editor, _, err := s.target(ctx, right, l.Table)
	write = engine.WriteOptions{Mode: engine.Append, PrimaryKey: l.Key}
	commit = engine.CommitOptions{Create: !l.Append && !l.Replace, Discard: true}
	switch {
	case editor != nil && missing(err) && l.Create:
		err = nil
	case err == nil && commit.Create:
		err = errs.Exists("table %q already exists", editor.Name())
	}
	if l.Replace {
		write.Mode, write.ReplaceSchema = engine.Overwrite, true
	}
	return editor, write, commit, err
}

func (s *Session) create(ctx context.Context, st *statement.Statement, body *statement.Create, parameters arrow.RecordBatch) (engine.Result, error) {
	result, err := s.fill(ctx, st, body, parameters)
	if body.IfNotExists && errors.Is(err, engine.ErrExists) {
		return engine.Result{}, nil
	}
	return result, err
}

func (s *Session) fill(ctx context.Context, st *statement.Statement, body *statement.Create, parameters arrow.RecordBatch) (engine.Result, error) {
	key := slices.Clone(body.Key)
	for i, name := range key {
		if at := slices.IndexFunc(body.Columns, func(f arrow.Field) bool { return syntax.Fold(f.Name) == syntax.Fold(name) }); at >= 0 {
			key[i] = body.Columns[at].Name
		}
	}
	editor, write, commit, err := s.Load(ctx, Load{Table: body.Table, Create: true, Replace: body.Replace, Key: key})
	if err != nil {
		return engine.Result{}, err
	}
	reads := func(t statement.Token) bool { return syntax.Fold(t.Text) == syntax.Fold(editor.Name()) }
	if t := s.opened[body.Table[len(body.Table)-1]]; t != nil && body.Replace && slices.ContainsFunc(body.Query.Tokens, reads) {
		commit.Unchanged = t.Snapshot
	}
	out := &sink{editor: editor, options: write}
	defer out.abort()
	if body.Query.Empty() {
		out.writer, err = editor.NewWriter(ctx, arrow.NewSchema(body.Columns, nil), write)
	} else {
		err = out.drain(ctx, s.part(ctx, st, body.Query, parameters).read)
	}
	if err != nil {
		return engine.Result{}, err
	}
	return out.commit(commit, true)
}

func (s *Session) alter(ctx context.Context, body *statement.Alter) (engine.Result, error) {
	editor, t, err := s.target(ctx, auth.Admin, body.Table)
	if err != nil {
		return engine.Result{}, err
	}
	field, exists := t.column(body.Column)
	if body.Lenient && exists == (body.Action == statement.AddColumn) {
		return engine.Result{}, nil
	}
	var change engine.Alteration
	switch name := cmp.Or(field.Name, body.Column); body.Action {
	case statement.AddColumn:
		change.Add = []arrow.Field{{Name: name, Type: body.Type}}
	case statement.DropColumn:
		change.Drop = []string{name}
	case statement.RenameColumn:
		change.Rename = map[string]string{name: body.NewName}
	case statement.SetType:
		change.Widen = map[string]arrow.DataType{name: body.Type}
	}
	return editor.Alter(ctx, change)
}

func (s *Session) drop(ctx context.Context, body *statement.Drop) (engine.Result, error) {
	editor, _, err := s.target(ctx, auth.Admin, body.Table)
	var result engine.Result
	if err == nil {
		result, err = editor.Drop(ctx, "")
	}
	if body.IfExists && missing(err) {
		err = nil
	}
	return engine.Result{Version: result.Version}, err
}
