package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/arrays/arraytest"
	"example.com/grebe/internal/cast"
)

var formats = []string{"parquet", "vortex"}

// column returns the one column of a query's result, in its plain type.
func (s *server) column(q engine.Query) (arrow.Field, arrow.Array) {
	s.t.Helper()
	r, err := s.at(0).Read(s.t.Context(), q)
	require.NoError(s.t, err)
	defer r.Release()
	field := r.Schema().Field(0)
	plain, err := cast.Plain(field.Type)
	require.NoError(s.t, err)
	var parts []arrow.ArrayData
	var runs []arrays.Run
	for r.Next() {
		require.True(s.t, arrow.TypeEqual(field.Type, r.RecordBatch().Column(0).DataType()))
		values, err := cast.To(r.RecordBatch().Column(0), plain)
		require.NoError(s.t, err)
		runs, parts = append(runs, arrays.Run{Source: int32(len(parts)), Len: int32(values.Len())}), append(parts, values.Data())
	}
	require.NoError(s.t, r.Err())
	return field, arrays.Gather(plain, parts, runs)
}

func picked(values arrow.Array, rows []int64) arrow.Array {
	var runs []arrays.Run
	for _, i := range rows {
		runs = append(runs, arrays.Run{Start: int32(i), Len: 1})
	}
	return arrays.Gather(values.DataType(), []arrow.ArrayData{values.Data()}, runs)
}

func rowIDs(ids []int64) arrow.Array {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.AppendValues(ids, nil)
	return b.NewArray()
}

func encodedTypes() []arrow.DataType {
	text := arrow.BinaryTypes.String
	dictionary := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: text}
	return []arrow.DataType{
		dictionary, &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.PrimitiveTypes.Int64},
		arrow.ListOf(dictionary), arrow.StructOf(arrow.Field{Name: "label", Type: dictionary, Nullable: true}),
		arrow.BinaryTypes.StringView, arrow.BinaryTypes.BinaryView, arrow.ListOf(arrow.BinaryTypes.StringView),
		arrow.ListViewOf(arrow.PrimitiveTypes.Float32), arrow.LargeListViewOf(text),
		arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, text),
		extensions.NewUUIDType(), extensions.NewBool8Type(), extensions.NewOpaqueType(arrow.BinaryTypes.Binary, "geometry", "gis"),
	}
}

// Timestamps in every unit, zoned or not, and vectors with null rows, null
// elements and nothing but nulls are among these.
func TestEveryTypeComesBackAsItWasSent(t *testing.T) {
	for i, dt := range append(arraytest.Types(), encodedTypes()...) {
		for _, format := range formats {
			t.Run(fmt.Sprint(dt, " in ", format), func(t *testing.T) { roundTrip(t, rand.New(rand.NewPCG(uint64(i), 0)), dt, format) })
		}
	}
}

func roundTrip(t *testing.T, rng *rand.Rand, dt arrow.DataType, format string) {
	const n = 30
	field := arrow.Field{Name: "c", Type: dt, Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{"unit": "µs"})}
	plain, err := cast.Plain(dt)
	require.NoError(t, err)
	s, parts := newServer(t), []arrow.ArrayData{}
	send := func(nulls float64) arrow.Array {
		values := arraytest.Random(rng, plain, n, nulls)
		sent, err := cast.To(values, dt)
		require.NoError(t, err)
		parts = append(parts, values.Data())
		return sent
	}
	for _, nulls := range []float64{0, 0.3, 1} {
		s.write(engine.WriteOptions{Mode: engine.Append, Format: format}, enginetest.Batch([]arrow.Field{field}, send(nulls)))
	}
	var ids []int64
	runs := make([]arrays.Run, 3*n)
	for id := range runs {
		runs[id] = arrays.Run{Source: int32(id / n), Start: int32(id % n), Len: 1}
	}
	for i, id := range rng.Perm(3 * n)[:n] {
		ids, runs[id] = append(ids, int64(id)), arrays.Run{Source: 3, Start: int32(i), Len: 1}
	}
	s.write(blindly, enginetest.Batch([]arrow.Field{enginetest.Field("_row_id int64"), field}, rowIDs(ids), send(0.3)))
	want, taken := arrays.Gather(plain, parts, runs), []int64{70, 3, 41, 3, ids[0]}
	for range 2 {
		got, values := s.another().column(engine.Query{})
		require.True(t, arrow.TypeEqual(dt, got.Type, arrow.CheckMetadata()), "got %s", got.Type)
		unit, _ := got.Metadata.GetValue("unit")
		require.Equal(t, "µs", unit)
		arraytest.RequireEqual(t, want, values)
		_, values = s.column(engine.Query{Rows: taken})
		arraytest.RequireEqual(t, picked(want, taken), values)
		s.compact(fully)
	}
}

func TestSchemaMetadataAndUnknownExtensionsAreKept(t *testing.T) {
	field := enginetest.Field("shape binary")
	field.Metadata = arrow.MetadataFrom(map[string]string{"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": "{}"})
	metadata := arrow.MetadataFrom(map[string]string{"owner": "video", engine.VersionKey: "77", engine.UUIDKey: "other"})
	s := newServer(t)
	s.write(appending, array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field, enginetest.Field("__index_level_0__ int64")}, &metadata),
		[]arrow.Array{enginetest.Array(field.Type, "AAEC"), rowIDs([]int64{5})}, 1))
	s.alter(engine.Alteration{Rename: map[string]string{"shape": "outline"}})
	got, err := s.another().at(0).ResultSchema(t.Context(), engine.Query{})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"owner": "video", engine.VersionKey: "2", engine.UUIDKey: s.at(0).UUID()}, got.Metadata().ToMap())
	require.Equal(t, 1, got.NumFields())
	require.Equal(t, field.Metadata.ToMap(), got.Field(0).Metadata.ToMap())
}

func TestOrderedCategoriesKeepTheirOrder(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String, Ordered: true}
	sizes := func(categories []any, indices ...any) arrow.RecordBatch {
		return enginetest.Batch([]arrow.Field{{Name: "size", Type: dt, Nullable: true}},
			array.NewDictionaryArray(dt, enginetest.Array(dt.IndexType, indices...), enginetest.Array(dt.ValueType, categories...)))
	}
	s := newServer(t)
	s.write(appending, sizes([]any{"small", "medium", "large"}, 2, nil, 0))
	s.write(appending, batchOf("size string", row{"large"}))
	requireError(t, errOf(s.try(appending, batchOf("size string", row{"huge"}))), engine.ErrInvalid, `"size"`, "huge")
	requireError(t, errOf(s.try(appending, sizes([]any{"large", "small"}, 0))), engine.ErrInvalid, "ordered categories")
	s.compact(fully)
	s.gc(keepNothing)

	r, err := s.another().at(0).Read(t.Context(), engine.Query{})
	require.NoError(t, err)
	defer r.Release()
	require.True(t, r.Next())
	got := r.RecordBatch().Column(0).(*array.Dictionary)
	require.Equal(t, `["small" "medium" "large"] [2 (null) 0 2]`, fmt.Sprint(got.Dictionary(), " ", got.Indices()))
}

func TestAColumnAddedUnderADroppedNameIsEmpty(t *testing.T) {
	s := withClips(t, 2)
	s.alter(engine.Alteration{Drop: []string{"caption"}})
	s.write(blindly, batchOf("_row_id int64; caption int32", row{1, 5}))
	for range 2 {
		require.Equal(t, []row{{0, nil}, {1, 5}}, s.scan())
		require.Equal(t, []int{0}, s.pending("caption"))
		s.compact(fully)
	}
	require.Equal(t, clips(0, 2), s.readAt(1, engine.Query{}))
}

func TestAlteringTouchesNoData(t *testing.T) {
	s := newServer(t)
	s.write(appending, batchOf("n int16; x float32; gone string", row{-3, 0.5, "a"}))
	files := s.files()
	s.alter(engine.Alteration{
		Drop: []string{"gone"}, Rename: map[string]string{"n": "x", "x": "n"}, Add: enginetest.Fields("more string!"),
		Widen: map[string]arrow.DataType{"x": arrow.PrimitiveTypes.Int64, "n": arrow.PrimitiveTypes.Float64},
	})
	require.Len(t, s.files(), len(files)+1)
	require.Equal(t, []row{{-3, 0.5, nil}}, s.read(engine.Query{Columns: []string{"x", "n", "more"}, Filter: "x < -2 AND n = 0.5"}))
}

func TestOddNamesWork(t *testing.T) {
	names := []string{"a.b", "with space", "$x", `say "hi"`, "it's", "名前", "../../up", "select", "_producer"}
	i32 := arrow.PrimitiveTypes.Int32
	for _, format := range formats {
		s := newServer(t)
		nested := []arrow.Field{{Name: "a", Type: arrow.StructOf(arrow.Field{Name: "b", Type: i32}), Nullable: true}}
		s.write(engine.WriteOptions{Mode: engine.Append, Format: format},
			enginetest.Batch(nested, enginetest.Columns(nested, row{map[string]any{"b": -1}}, row{map[string]any{"b": -2}})...))
		for i, name := range names {
			fields, o := []arrow.Field{enginetest.Field("_row_id int64"), {Name: name, Type: i32}}, by(name, blindly)
			o.Format = format
			s.write(o, enginetest.Batch(fields, enginetest.Columns(fields, row{1, i})...))
		}
		s.compact(engine.CompactOptions{Columns: append(names, "a"), Group: "all", Format: format})
		for i, name := range names {
			filter := fmt.Sprintf(`"%s" = %d AND a.b = -2`, strings.ReplaceAll(name, `"`, `""`), i)
			require.Equal(t, []row{{i, name}}, s.another().read(engine.Query{Columns: []string{name, "_producer." + name}, Filter: filter}))
		}
		for name := range s.files() {
			require.Regexp(t, `^clips/_[a-z/]+/[-0-9a-z]+\.[a-z]+$`, name)
		}
	}
}

func TestEmbeddingsGetAVortexGroupAndTheColumnsType(t *testing.T) {
	s := newServer(t)
	s.write(engine.WriteOptions{Mode: engine.Append, Dimensions: map[string]int{"embedding": 2}},
		batchOf("id int64; embedding list<float32>; caption string", row{0, []any{1, 2}, "a"}))
	s.write(appending, batchOf("embedding list<float64>; id int32", row{[]any{0.1, 4}, 1}))
	require.Equal(t, []row{{0, []any{1.0, 2.0}, "a"}, {1, []any{float64(float32(0.1)), 4.0}, nil}}, s.scan())
	d := s.describe()
	require.Equal(t, "fixed_size_list<float32>[2]", d.Columns[1].Type)
	require.Equal(t, "default parquet [id caption] embedding vortex [embedding]",
		fmt.Sprintf("%s %s %s %s %s %s", d.Groups[0].Name, d.Groups[0].Format, d.Groups[0].Columns, d.Groups[1].Name, d.Groups[1].Format, d.Groups[1].Columns))
}
