package engine_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
)

// A refusals checks that bad requests are refused by name, and change nothing.
type refusals struct {
	*server
	before map[string]int64
}

const vectorFields = "_row_id int64; embedding fixed_size_list<float32>[2]"

// newRefusals starts from three clips with embeddings, of which the last is deleted.
func newRefusals(t *testing.T) refusals {
	s := newServer(t)
	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}}, batchOf("id int64; caption string!", clips(0, 3)...))
	s.write(from(1), batchOf(vectorFields, row{0, []any{1, 2}}))
	s.delete(2)
	s.tag("first", 1)
	return refusals{s, s.files()}
}

func (r refusals) check(kind error, cause string, err error) {
	r.t.Helper()
	requireError(r.t, err, kind, cause)
	require.Equal(r.t, r.before, r.files(), cause)
}

func (r refusals) invalid(cause string, err error) {
	r.t.Helper()
	r.check(engine.ErrInvalid, cause, err)
}

func (r refusals) missing(cause string, err error) {
	r.t.Helper()
	r.check(engine.ErrNotFound, cause, err)
}

func TestBadRowsAreRefused(t *testing.T) {
	r := newRefusals(t)
	put := func(o engine.WriteOptions, fields string, rows ...row) error {
		return errOf(r.try(o, batchOf(fields, rows...)))
	}
	r.invalid(`unknown column "extra"`, put(appending, clipFields+"; extra int32"))
	r.invalid(`did you mean "caption"`, put(appending, "id int64; Caption string"))
	r.invalid(`"caption" and "Caption" differ only in case`, put(blindly, "id int64; Caption string"))
	r.invalid(`"score" appears twice`, put(blindly, scoreFields+"; score int32"))
	r.invalid(`"_distance" is reserved`, put(blindly, "id int64; _distance float32"))
	r.invalid(`column "caption"`, put(appending, "id int64; caption int32"))
	r.invalid(`column "id", row 1`, put(appending, "id float64; caption string", row{5, ""}, row{5.5, ""}))
	r.invalid(`column "embedding", row 0`, put(blindly, "id int64; embedding list<float32>", row{0, []any{1, 2, 3}}))
	r.invalid(`column "embedding"`, put(blindly, "id int64; embedding fixed_size_list<float32>[3]"))
	r.invalid(`"caption", which is not nullable`, put(appending, "id int64"))
	r.invalid(`"caption", which is not nullable`, put(upserting, "id int64", row{9}))
	r.invalid(`"caption", row 0: null`, put(blindly, clipFields, row{0, nil}))
	r.invalid(`key column "id" was not sent`, put(appending, "caption string"))
	r.invalid("does not take _row_id", put(appending, clipFields+"; _row_id int64"))
	r.invalid("_row_id 3 was never issued", put(blindly, scoreFields, row{3, 0}))
	r.invalid("_row_id -1 was never issued", put(blindly, scoreFields, row{-1, 0}))
	r.invalid("_row_id 1 appears twice", put(blindly, scoreFields, row{1, 0}, row{0, 0}, row{1, 0}))
	r.invalid("_row_id is null in row 0", put(blindly, scoreFields, row{nil, 0}))
	r.invalid("as integers", put(blindly, "_row_id string; score int32"))
	r.invalid("no column to write", put(from(1, "caption"), "_row_id int64; caption string"))
	r.invalid("a key cannot change", put(blindly, scoreFields+"; id int64", row{0, 0, 1}))
	r.invalid(`would drop column "embedding"`, put(engine.WriteOptions{Mode: engine.Overwrite}, clipFields))
	r.missing("id = 2", put(blindly, "id int64; score int32", row{2, 0}))
	r.invalid("columns differ", errOf(enginetest.Begin(t.Context(), r.Table, appending, batchOf(clipFields), batchOf("id int64"))))

	union := arrow.Field{Name: "either", Type: arrow.SparseUnionOf(enginetest.Fields("a int32"), []arrow.UnionTypeCode{0})}
	r.check(engine.ErrUnsupported, `"either"`, errOf(r.NewWriter(t.Context(), arrow.NewSchema([]arrow.Field{enginetest.Field("id int64"), union}, nil), blindly)))
}

func TestBadWriteOptionsAreRefused(t *testing.T) {
	r := newRefusals(t)
	with := func(change func(*engine.WriteOptions)) error {
		o := from(1)
		change(&o)
		return errOf(r.try(o, batchOf("id int64; score int32", row{0, 1})))
	}
	type options = engine.WriteOptions
	r.invalid(`mode "merge" is unknown`, with(func(o *options) { o.Mode = "merge" }))
	r.invalid("needs read_version", with(func(o *options) { o.ReadVersion = 0 }))
	r.invalid("read_version is for backfills", with(func(o *options) { o.Mode = engine.Append }))
	r.invalid("has no read version", with(func(o *options) { o.Blind = true }))
	r.missing("version 9 does not exist", with(func(o *options) { o.ReadVersion = 9 }))
	r.invalid("replace_schema", with(func(o *options) { o.ReplaceSchema = true }))
	r.invalid(`the table's is ["id"]`, with(func(o *options) { o.PrimaryKey = []string{"caption"} }))
	r.invalid(`inputs: unknown column "text"`, with(func(o *options) { o.Inputs = []string{"text"} }))
	r.invalid(`column "other"`, with(func(o *options) { o.ColumnLineage = map[string]engine.Lineage{"other": {}} }))
	r.invalid("not a list", with(func(o *options) { o.Dimensions = map[string]int{"score": 3} }))
	r.invalid("dimension 0", with(func(o *options) { o.Dimensions = map[string]int{"score": 0} }))
	r.invalid("limit of 256", with(func(o *options) { o.ID = strings.Repeat("x", 257) }))
	r.check(engine.ErrUnsupported, `"orc"`, with(func(o *options) { o.Format = "orc" }))

	r.invalid("no uploads", errOf(r.tryCommit()))
	r.invalid("not an upload ID", errOf(r.tryCommit("../manifest-1")))
	r.missing("has no upload", errOf(r.tryCommit("019b79d2-8c6a-7d1c-b83a-970af497b67c")))
	first, second := r.stage(blindly, batchOf(scoreFields, row{0, 1})), r.stage(appending, batchOf(clipFields, clips(5, 6)...))
	r.before = r.files()
	r.invalid("differ in mode", errOf(r.tryCommit(first, second)))
	r.invalid(`on_conflict is "skip"`, errOf(r.Commit(t.Context(), []string{first}, engine.CommitOptions{OnConflict: "skip"})))
}

func TestBadQueriesAreRefused(t *testing.T) {
	r := newRefusals(t)
	read := func(q engine.Query) error { return errOf(enginetest.Read(t.Context(), r.at(0), q)) }
	r.invalid(`unknown column "nope": the table has id, caption, embedding`, read(engine.Query{Columns: []string{"nope"}}))
	r.invalid(`"id" is asked for twice`, read(engine.Query{Columns: []string{"id", "id"}}))
	r.invalid(`"_change"`, read(engine.Query{Columns: []string{"_change"}}))
	r.invalid("nope", read(engine.Query{Filter: "nope > 1"}))
	r.invalid("position", read(engine.Query{Filter: "id >"}))
	r.invalid("range [2, 1]", read(engine.Query{Ranges: []engine.Range{{Start: 2, End: 1}}}))
	r.invalid("limit is -1", read(engine.Query{Limit: new(int64(-1))}))
	r.invalid("rows or keys, not both", read(engine.Query{Rows: []int64{0}, Keys: keysOf(0)}))
	r.invalid("cannot also have ranges", read(engine.Query{Rows: []int64{0}, Ranges: []engine.Range{}}))
	r.invalid("one value for each", read(engine.Query{Keys: append(keysOf(0), keysOf(0)...)}))
	r.invalid("pending needs a column", read(engine.Query{Pending: &engine.Pending{}}))
	r.invalid("differ only in case", read(engine.Query{Pending: &engine.Pending{Column: "Embedding"}}))
	r.invalid("after version 1", errOf(r.at(1).Read(t.Context(), engine.Query{Since: &engine.At{Version: 2}})))
	r.missing("row 2 is deleted", read(engine.Query{Rows: []int64{0, 2}}))
	r.missing("row 3 was never issued", read(engine.Query{Rows: []int64{3}}))
	r.missing("id = 7", read(engine.Query{Keys: keysOf(0, 7)}))
	r.missing("the latest is 4", errOf(r.Snapshot(t.Context(), engine.At{Version: 5})))
	r.missing(`tagged "nope"`, errOf(r.Snapshot(t.Context(), engine.At{Tag: "nope"})))
	r.invalid("not by several", errOf(r.Snapshot(t.Context(), engine.At{Version: 1, Tag: "first"})))
}

func TestBadChangesAreRefused(t *testing.T) {
	r, ctx := newRefusals(t), t.Context()
	alter := func(a engine.Alteration) error { return errOf(r.Alter(ctx, a)) }
	r.invalid("part of the primary key", alter(engine.Alteration{Drop: []string{"id"}}))
	r.invalid(`unknown column "nope"`, alter(engine.Alteration{Drop: []string{"caption", "nope"}}))
	r.invalid(`"id" appears twice`, alter(engine.Alteration{Rename: map[string]string{"caption": "id"}}))
	r.invalid(`"_row_id" is reserved`, alter(engine.Alteration{Rename: map[string]string{"caption": "_row_id"}}))
	r.invalid(`"caption" already exists`, alter(engine.Alteration{Add: enginetest.Fields("caption string")}))
	r.invalid("from int64 to int32", alter(engine.Alteration{Widen: map[string]arrow.DataType{"id": arrow.PrimitiveTypes.Int32}}))
	r.invalid("exactly one of", errOf(r.Delete(ctx, engine.Deletion{})))
	r.invalid("exactly one of", errOf(r.Delete(ctx, engine.Deletion{Filter: "true", Rows: []int64{}})))
	r.invalid("row 3 was never issued", errOf(r.Delete(ctx, engine.Deletion{Rows: []int64{0, 3}})))
	r.invalid("nope", errOf(r.Delete(ctx, engine.Deletion{Filter: "nope"})))
	r.invalid("must start with a letter", errOf(r.Tag(ctx, "7", engine.At{}, engine.TagOptions{})))
	r.check(engine.ErrConflict, "already names version 1", errOf(r.Tag(ctx, "first", engine.At{}, engine.TagOptions{})))
	r.missing(`tagged "nope"`, errOf(r.Untag(ctx, "nope", "")))
	r.missing("version 9", errOf(r.Restore(ctx, engine.At{Version: 9}, "")))
	r.invalid("need the columns", errOf(r.Compact(ctx, engine.CompactOptions{Format: "vortex"})))
	r.invalid(`unknown column "nope"`, errOf(r.Compact(ctx, engine.CompactOptions{Columns: []string{"nope"}})))
	r.check(engine.ErrUnsupported, `"orc"`, errOf(r.Compact(ctx, engine.CompactOptions{Columns: []string{"id"}, Format: "orc"})))
	r.invalid("negative", errOf(r.GC(ctx, engine.GCOptions{Retain: new(-day)})))
}

func TestATableThatIsNotThereIsRefused(t *testing.T) {
	r, ctx := refusals{newServer(t), map[string]int64{}}, t.Context()
	for _, name := range []string{"", "..", "../x", "a/b", ".hidden", "a b", "a\x00", strings.Repeat("x", 129)} {
		r.invalid("table name", errOf(r.DB.Table(name)))
	}
	for _, err := range []error{
		errOf(r.Latest(ctx)), errOf(r.try(blindly, batchOf(scoreFields))), errOf(r.Delete(ctx, engine.Deletion{Filter: "true"})),
		errOf(r.Alter(ctx, engine.Alteration{})), errOf(r.Drop(ctx, "")), errOf(r.Compact(ctx, fully)), errOf(r.GC(ctx, keepNothing)),
		errOf(r.Verify(ctx)), errOf(r.Log(ctx, 0, 0)), errOf(r.Restore(ctx, engine.At{Version: 1}, "")),
	} {
		r.missing(`table "clips" does not exist`, err)
	}
	r.invalid("needs a primary key", errOf(r.try(upserting, batchOf(clipFields))))
	r.invalid("cannot be in a primary key", errOf(r.try(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"x"}}, batchOf("x float64"))))
}
