package engine_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/internal/typename"
)

// Each directory in testdata has a store that some release wrote, and what that
// release read from it. They are never rewritten: to cover a new stored feature,
// add it to buildFixture and write another beside them.
var newFixture = flag.String("new-fixture", "", "write a stored table to this new directory in testdata")

func TestStoredTablesStillOpen(t *testing.T) {
	dirs, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			want, err := os.ReadFile(filepath.Join(dir, "expected.txt"))
			require.NoError(t, err)
			s := loadFixture(t, dir)
			require.Empty(t, s.verify())
			got, err := s.commitAndRecite()
			require.NoError(t, err)
			require.Equal(t, string(want), got)

			// It must also take new work.
			rows := s.scan()
			s.compact(fully)
			s.gc(keepNothing)
			require.Equal(t, rows, s.another().scan())
			require.Empty(t, s.verify())
		})
	}
}

func loadFixture(t *testing.T, dir string) *server {
	s, files := newServer(t), os.DirFS(filepath.Join(dir, "store"))
	require.NoError(t, fs.WalkDir(files, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		s.replace(name, data)
		return err
	}))
	s.world.Clock.Advance(365 * day)
	return s
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("needs -new-fixture")
	}
	s, dir := buildFixture(t), filepath.Join("testdata", *newFixture)
	require.NoDirExists(t, dir)
	for name := range s.files() {
		path := filepath.Join(dir, "store", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, s.bytes(name), 0o666))
	}
	text, err := s.commitAndRecite()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "expected.txt"), []byte(text), 0o666))
}

// commitAndRecite commits the staged uploads, and returns as text all that can be
// read of every retained version.
func (s *server) commitAndRecite() (string, error) {
	ctx, out := s.t.Context(), new(strings.Builder)
	uploads, err := s.Uploads(ctx)
	for _, u := range uploads {
		if err == nil {
			_, err = s.tryCommit(u.Upload)
		}
	}
	if err != nil {
		return "", err
	}
	log, err := s.Log(ctx, 0, 0)
	for i, e := range log {
		fmt.Fprintf(out, "version %d: %s of %d rows, tags %v\n", e.Version, e.Operation, e.Rows, e.Tags)
		var snapshot *engine.Snapshot
		if snapshot, err = s.Snapshot(ctx, engine.At{Version: e.Version}); err == nil {
			err = s.recite(out, snapshot, log[max(i-1, 0)].Version)
		}
		if err != nil {
			break
		}
	}
	return out.String(), err
}

func (s *server) recite(out *strings.Builder, snapshot *engine.Snapshot, previous engine.Version) (err error) {
	read := func(q engine.Query) (rows []row) {
		if err == nil {
			rows, err = enginetest.Read(s.t.Context(), snapshot, q)
		}
		return rows
	}
	ids, key := []string{"_row_id"}, []string{}
	for _, field := range snapshot.Key() {
		key = append(key, field.Name)
	}
	keys := enginetest.Columns(snapshot.Key(), read(engine.Query{Columns: key})...)
	fmt.Fprintln(out, "  rows:", read(engine.Query{Columns: ids}))
	fmt.Fprintln(out, "  by key:", read(engine.Query{Columns: ids, Keys: keys}))
	fmt.Fprintln(out, "  filtered:", read(engine.Query{Columns: ids, Filter: "frame BETWEEN 3 AND 4 AND video < 'b'"}))
	fmt.Fprintln(out, "  changes:", read(engine.Query{Since: &engine.At{Version: previous}}))
	for _, field := range snapshot.Schema().Fields() {
		fmt.Fprintf(out, "  %s %s: %v\n", field.Name, typename.Format(field.Type), read(engine.Query{Columns: []string{field.Name}}))
		fmt.Fprintln(out, "    made by:", read(engine.Query{Columns: []string{"_row_id", "_producer." + field.Name}, Filter: `"_producer.` + field.Name + `" IS NOT NULL`}))
		fmt.Fprintln(out, "    pending:", read(engine.Query{Columns: ids, Pending: &engine.Pending{Column: field.Name}}))
	}
	indexes, failed := snapshot.Indexes(s.t.Context())
	for _, x := range indexes {
		fmt.Fprintf(out, "  %s index of %s: %s %s, has %d and lacks %d\n", x.Type, x.Column, x.Metric, x.Params, x.Indexed, x.Unindexed)
		if by := fixtureRanking(x); by != nil {
			for _, best := range read(engine.Query{Columns: ids, Search: &engine.Search{K: 1, By: []engine.Ranking{by}}}) {
				fmt.Fprintf(out, "    finds: %d at %.3f\n", best...)
			}
		}
	}
	return cmp.Or(err, failed)
}

func fixtureRanking(x engine.IndexInfo) engine.Ranking {
	switch x.Type {
	case "ivf", "hnsw":
		return engine.Vector{Column: x.Column, Metric: x.Metric, Queries: []engine.Point{{{6.5, 0}}}}
	case "sparse":
		return engine.Sparse{Column: x.Column, Queries: []engine.SparseVector{{Indices: []int64{5}, Values: []float64{2}}}}
	case "text":
		return engine.Text{Column: x.Column, Queries: []string{"take 25"}}
	}
	return nil
}

// buildFixture makes a small table that uses everything that can be stored.
func buildFixture(t *testing.T) *server {
	s := newServerWith(t, engine.Options{FileRows: 200})
	s.write(engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"video", "frame"}}, fixtureClips("a", 0, 200))
	s.write(withID("second", appending), fixtureClips("b", 0, 4))
	s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "video = 'a' AND frame > 7 AND (frame % 3 > 0 OR frame > 190)"}))
	s.ok(s.Delete(t.Context(), engine.Deletion{Filter: "frame > 9", ID: datedID(s.world.Clock.Now())}))
	s.write(by("encoder", from(s.version(), "caption")), fixtureVectors(203, 2, 7, 0, 200, 5, 1))
	for _, o := range []engine.IndexOptions{
		{Column: "dense"}, {Column: "dense", Type: "hnsw", Metric: "dot"}, {Column: "sparse"}, {Column: "caption"},
		{Column: "frame"}, {Column: "video", Type: "bitmap"},
	} {
		s.index(o)
	}
	s.tag("embedded", s.version())

	for i := range 26 { // enough for sections to spill
		o := by(fmt.Sprint("editor-", i%2), withID(fmt.Sprint("fix-", i), blindly))
		s.write(o, batchOf("_row_id int64; caption string", row{i % 3, fmt.Sprint("take ", i)}))
	}
	s.write(upserting, batchOf("video string; frame int16; caption string", row{"b", 0, "b at 0"}, row{"c", -1, "new"}, row{"a", 5, nil}))
	s.alter(engine.Alteration{
		Drop: []string{"draft"}, Rename: map[string]string{"caption": "text"}, Widen: map[string]arrow.DataType{"frame": arrow.PrimitiveTypes.Int64},
	})
	good := s.version()
	s.tag("corrected", good)
	s.delete(0, 1)
	s.restore(good)
	s.compact(engine.CompactOptions{Full: true, Columns: []string{"text"}})
	s.gc(keepNothing)

	read := s.write(by("scorer", from(s.version(), "text")), batchOf("video string; frame int64; score float32", row{"c", -1, 0.5}, row{"a", 2, 1.5}))
	s.write(by("encoder", from(read, "text")), fixtureVectors(1))
	s.index(engine.IndexOptions{Column: "text"})
	s.adopt("_files/ranks.parquet", batchOf("_row_id int64; rank int32", row{5, 1}, row{3, nil}, row{200, 2}))
	s.stage(by("scorer", from(read, "text")), batchOf("_row_id int64; score float32", row{9, 2.5}, row{3, nil}))

	head := s.world.Head(t.Context())
	require.NotEmpty(t, head.Kept)
	require.NotEmpty(t, head.Log.Parts)
	require.Positive(t, head.Folded)
	return s
}

// adopt commits some rows as a Parquet file that another library wrote.
func (s *server) adopt(path string, rows arrow.RecordBatch) {
	var file bytes.Buffer
	table := array.NewTableFromRecords(rows.Schema(), []arrow.RecordBatch{rows})
	require.NoError(s.t, pqarrow.WriteTable(table, &file, 2, nil, pqarrow.DefaultWriterProps()))
	s.replace(enginetest.Name+"/"+path, file.Bytes())
	s.ok(s.CommitFiles(s.t.Context(), []engine.File{{Path: path}}, engine.FilesOptions{Write: blindly, Partial: true}))
}

func fixtureClips(video string, start, end int) arrow.RecordBatch {
	size := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String, Ordered: true}
	fields := enginetest.Fields("video string!; frame int16!; caption string; draft bool; size int8")
	var rows []row
	for frame := start; frame < end; frame++ {
		rows = append(rows, row{video, frame, fmt.Sprint(video, " at ", frame), frame%2 == 0, frame % 3})
	}
	columns := enginetest.Columns(fields, rows...)
	fields[4].Type, columns[4] = size, array.NewDictionaryArray(size, columns[4], enginetest.Array(size.ValueType, "small", "medium", "large"))
	return enginetest.Batch(fields, columns...)
}

func fixtureVectors(ids ...int) arrow.RecordBatch {
	fields := append(enginetest.Fields("_row_id int64; dense fixed_size_list<float32>[2]; multi list<fixed_size_list<float32>[2]>"),
		arrow.Field{Name: "sparse", Type: arrow.StructOf(enginetest.Fields("indices list<uint32>; values list<float32>")...)})
	var rows []row
	for _, id := range ids {
		dense := []any{id, 1 / float64(len(ids)+1)}
		rows = append(rows, row{id, dense, []any{dense, dense}[:id%3], map[string]any{"indices": []any{id, 900}, "values": dense}})
	}
	return enginetest.Batch(fields, enginetest.Columns(fields, rows...)...)
}
