package flight

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/engine"
	memorystore "example.com/grebe/store/memory"
)

// A script is a DoPut stream without a network.
type script struct {
	grpc.ServerStream
	ctx      context.Context
	messages []*flight.FlightData
}

func (s *script) Context() context.Context { return s.ctx }
func (s *script) SendMsg(any) error        { return nil }

func (s *script) Send(m *flight.FlightData) error {
	s.messages = append(s.messages, proto.CloneOf(m))
	return nil
}

func (s *script) RecvMsg(into any) error {
	if len(s.messages) == 0 {
		return io.EOF
	}
	data, err := proto.Marshal(s.messages[0])
	if s.messages = s.messages[1:]; err != nil {
		return err
	}
	return newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, into)
}

func messagesOf(t testing.TB, column arrow.Array, options ...ipc.Option) []*flight.FlightData {
	var s script
	schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: column.DataType(), Nullable: true}}, new(arrow.NewMetadata([]string{"k"}, []string{"v"})))
	w := flight.NewRecordWriter(&s, append(options, ipc.WithSchema(schema))...)
	require.NoError(t, w.Write(array.NewRecordBatch(schema, []arrow.Array{column}, int64(column.Len()))))
	return s.messages
}

func columnOf(t testing.TB, dt arrow.DataType, json string) arrow.Array {
	column, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(json))
	require.NoError(t, err)
	return column
}

// upload stages messages on a new server, whose messages can have 1 MiB.
func upload(t *testing.T, messages []*flight.FlightData) error {
	s := &service{Options: Options{MaxMessage: 1 << 20}.withDefaults(), db: engine.Open(new(memorystore.Store), engine.Options{CacheBytes: -1})}
	s.budget = newBudget(s.MemoryBytes, s.QueueTimeout)
	command := &flight.FlightData{FlightDescriptor: &flight.FlightDescriptor{
		Type: flight.DescriptorCMD, Cmd: []byte(`{"table": "t", "mode": "append", "stage": true}`),
	}}
	err := s.guard("DoPut", func(_ any, stream grpc.ServerStream) error {
		_, err := callOf(stream.Context()).receive()
		return err
	})(s, &script{ctx: t.Context(), messages: append([]*flight.FlightData{command}, messages...)})
	for _, p := range s.budget.usage() {
		require.Zero(t, p.Reserved, p.Name)
	}
	return err
}

func contentOf(m *flight.FlightData) table {
	return table{flatbuffers.Table{Bytes: m.DataHeader}}.at(0).child(messageHeader)
}

func TestHostileArrowIsRefusedByName(t *testing.T) {
	type messages = []*flight.FlightData
	setNumber := func(field, i int, n int64) func(messages) {
		return func(m messages) {
			batch := contentOf(m[1])
			batch.MutateInt64(batch.Vector(batch.offset(field))+flatbuffers.UOffsetT(8*i), n)
		}
	}
	texts := columnOf(t, arrow.BinaryTypes.String, `["a", "bc", "def"]`)
	views := columnOf(t, arrow.BinaryTypes.StringView, `["longer than twelve bytes"]`)
	runs := func(n string) arrow.Array {
		ends, value := columnOf(t, arrow.PrimitiveTypes.Int32, "["+n+"]"), columnOf(t, arrow.BinaryTypes.String, `["`+strings.Repeat("x", 1000)+`"]`)
		return array.NewRunEndEncodedArray(ends, value, int(ends.(*array.Int32).Value(0)), 0)
	}
	offsets := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{0, 5000}))
	oneRow := array.MakeFromData(array.NewData(arrow.ListOf(runs("1").DataType()), 1, []*memory.Buffer{nil, offsets}, []arrow.ArrayData{runs("5000").Data()}, 0, 0))
	nulls := array.MakeFromData(array.NewData(arrow.ListOf(arrow.Null), 1,
		[]*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{0, 1 << 26}))}, []arrow.ArrayData{array.NewNull(1 << 26).Data()}, 0, 0))
	huge := arrow.FixedSizeListOf(1<<20, arrow.FixedSizeListOf(1<<20, arrow.PrimitiveTypes.Int8))

	for _, c := range []struct {
		want     string
		messages messages
		damage   func(messages)
	}{
		{"outside the body", messagesOf(t, texts), setNumber(batchBuffers, 4, 1<<40)},
		{"outside the body", messagesOf(t, texts), setNumber(batchBuffers, 5, -8)},
		{"overlap", messagesOf(t, texts), func(m messages) { setNumber(batchBuffers, 3, int64(len(m[1].DataBody)))(m) }},
		{"an array claims", messagesOf(t, texts), setNumber(batchNodes, 0, 1<<60)},
		{"a batch claims", messagesOf(t, texts), func(m messages) { new(contentOf(m[1])).MutateInt64Slot(slot(batchRows), 1<<60) }},
		{"a view array claims", messagesOf(t, views), setNumber(batchCounts, 0, 1<<40)},
		{"fewer arrays or buffers", messagesOf(t, views), func(m messages) {
			batch := contentOf(m[1])
			batch.MutateUint32(batch.Vector(batch.offset(batchCounts))-4, 0)
		}},
		{"offset", messagesOf(t, texts), func(m messages) { m[1].DataBody[4] = 5 }},
		{"not valid Arrow", messagesOf(t, texts), func(m messages) { m[1].DataBody[bytes.Index(m[1].DataBody, []byte("abc"))] = 0xFF }},
		{"longer than the header", messagesOf(t, texts), func(m messages) {
			schema := contentOf(m[0])
			schema.MutateUint32(schema.Vector(schema.offset(schemaFields))-4, 1<<31)
		}},
		{"nest deeper", messagesOf(t, columnOf(t, arrow.ListOf(arrow.Null), "[]")), func(m messages) { // A field that is its own child.
			field := contentOf(m[0]).element(schemaFields, 0)
			child := field.Vector(field.offset(fieldChildren))
			field.MutateUOffsetT(child, field.Pos-child)
		}},
		{"once decompressed", messagesOf(t, columnOf(t, arrow.BinaryTypes.String, `["`+strings.Repeat("x", 2<<20)+`"]`), ipc.WithZstd()), nil},
		{"once decompressed", messagesOf(t, texts, ipc.WithLZ4()), func(m messages) { binary.LittleEndian.PutUint64(m[1].DataBody, 1<<50) }},
		{"send smaller batches", messagesOf(t, runs("2000000000")), nil},
		{"row 0 of a batch", messagesOf(t, oneRow), nil},
		{"of the null type", messagesOf(t, nulls), nil},
		{"fixed sizes", messagesOf(t, columnOf(t, huge, "[]"))[:1], nil},
	} {
		if c.damage != nil {
			require.NoError(t, upload(t, c.messages), c.want)
			c.damage(c.messages)
		}
		err := upload(t, c.messages)
		require.ErrorContains(t, err, c.want)
		require.Contains(t, []codes.Code{codes.InvalidArgument, codes.ResourceExhausted}, status.Code(err), c.want)
	}
}

func FuzzAPutIsStagedOrRefused(f *testing.F) {
	int8s, text := arrow.PrimitiveTypes.Int8, arrow.BinaryTypes.String
	for _, seed := range []struct {
		dt   arrow.DataType
		json string
	}{
		{text, `["a", null, "bc"]`},
		{arrow.BinaryTypes.StringView, `["a", null, "longer than twelve bytes"]`},
		{arrow.FixedWidthTypes.Timestamp_us, `[1, null]`},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, `["1.25", null]`},
		{arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), `[[1, 2], null]`},
		{arrow.LargeListOf(arrow.FixedWidthTypes.Boolean), `[[true, null], [], null]`},
		{arrow.ListViewOf(int8s), `[[1, 2], null, [3]]`},
		{arrow.MapOf(text, int8s), `[[{"key": "a", "value": 1}], null]`},
		{arrow.StructOf(arrow.Field{Name: "a", Type: int8s, Nullable: true}, arrow.Field{Name: "b", Type: arrow.Null, Nullable: true}), `[{"a": 1}, null]`},
		{&arrow.DictionaryType{IndexType: int8s, ValueType: text}, `["a", "b", null, "a"]`},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, text), `["a", "a", null, "b"]`},
	} {
		for _, options := range [][]ipc.Option{nil, {ipc.WithZstd()}, {ipc.WithLZ4()}} {
			m := append(messagesOf(f, columnOf(f, seed.dt, seed.json), options...), &flight.FlightData{})
			f.Add(m[0].DataHeader, m[1].DataHeader, m[1].DataBody, m[2].DataHeader, m[2].DataBody)
		}
	}
	f.Fuzz(func(t *testing.T, schema, header1, body1, header2, body2 []byte) {
		err := upload(t, []*flight.FlightData{{DataHeader: schema}, {DataHeader: header1, DataBody: body1}, {DataHeader: header2, DataBody: body2}})
		if !slices.Contains([]codes.Code{codes.OK, codes.InvalidArgument, codes.ResourceExhausted, codes.Unimplemented}, status.Code(err)) {
			t.Fatal(err)
		}
	})
}
