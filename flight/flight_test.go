package flight

import (
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/engine"
	"example.com/grebe/store"
	"example.com/grebe/store/local"
	"example.com/grebe/tickets"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var target = tickets.Target{Table: "t"}

func start(t *testing.T) (*Client, *local.Store) {
	store, err := local.Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	_, address := serve(t, store, Options{})
	return dial(t, address, ClientOptions{}), store
}

func serve(t *testing.T, s store.Store, o Options) (*Server, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := NewServer(engine.Open(s, engine.Options{}), o)
	go server.Serve(listener) //nolint:errcheck // It ends only when stopped.
	t.Cleanup(func() {
		server.Stop() // It waits for the handlers, so one that hangs fails the test.
		require.Zero(t, server.Reserved())
	})
	return server, listener.Addr().String()
}

func dial(t *testing.T, address string, o ClientOptions) *Client {
	client, err := Dial(address, o)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// counting returns vectors whose elements count up from zero.
func counting(rows int) arrow.RecordBatch {
	const dimension = 256
	b := array.NewFixedSizeListBuilder(memory.DefaultAllocator, dimension, arrow.PrimitiveTypes.Float32)
	values := make([]float32, rows*dimension)
	for i := range values {
		values[i] = float32(i)
	}
	b.AppendValues(slices.Repeat([]bool{true}, rows))
	b.ValueBuilder().(*array.Float32Builder).AppendValues(values, nil)
	column := b.NewArray()
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "v", Type: column.DataType()}}, nil), []arrow.Array{column}, int64(rows))
}

func put(t *testing.T, c *Client, batch arrow.RecordBatch) {
	batches, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, err)
	_, err = c.Put(t.Context(), tickets.Put{Target: target, Write: tickets.Write{Mode: engine.Append}, ExpectRows: new(batch.NumRows())}, batches)
	require.NoError(t, err)
}

// Under the invariants tag a buffer that is recycled too early turns to garbage.
func TestLentBuffersOutliveSlowAndVanishingReaders(t *testing.T) {
	c, _ := start(t)
	put(t, c, counting(30_000))
	for _, batchesRead := range []int{0, 1, 3, 1000} {
		ctx, vanish := context.WithCancel(t.Context())
		batches, err := c.Read(ctx, tickets.Read{Target: target})
		require.NoError(t, err)
		next := 0
		for i := 0; i < batchesRead && batches.Next(); i++ {
			for _, v := range batches.RecordBatch().Column(0).(*array.FixedSizeList).ListValues().(*array.Float32).Float32Values() {
				if v != float32(next) {
					t.Fatalf("element %d is %v", next, v)
				}
				next++
			}
		}
		require.NoError(t, batches.Err())
		require.Equal(t, batchesRead == 1000, next == 30_000*256)
		vanish()
		batches.Release()
	}
}

func startPut(t *testing.T, ctx context.Context, c *Client, rows int64) flight.FlightService_DoPutClient { //nolint:revive // t comes first.
	stream, err := c.flight.DoPut(ctx)
	require.NoError(t, err)
	command, err := tickets.Encode(tickets.Put{Target: target, Write: tickets.Write{Mode: engine.Append}, ExpectRows: &rows})
	require.NoError(t, err)
	require.NoError(t, stream.Send(&flight.FlightData{FlightDescriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}}))
	return stream
}

func TestAVanishingWriterLeavesNothing(t *testing.T) {
	c, store := start(t)
	ctx, vanish := context.WithCancel(t.Context())
	batch := counting(5000)
	require.NoError(t, flight.NewRecordWriter(startPut(t, ctx, c, 5000), ipc.WithSchema(batch.Schema())).Write(batch))
	temporary := func(want int) func() bool {
		return func() bool {
			entries, err := store.List(t.Context(), ".tmp")
			return err == nil && len(entries) == want
		}
	}
	require.Eventually(t, temporary(1), 10*time.Second, time.Millisecond)
	vanish()
	require.Eventually(t, temporary(0), 10*time.Second, time.Millisecond)
	_, err := Do(t.Context(), c, tickets.Describe{Target: target})
	require.Equal(t, codes.NotFound, status.Code(err))
}

// mangler damages one message of a stream.
type mangler struct {
	flight.DataStreamWriter
	sent, victim int
	damage       func(*flight.FlightData)
}

func (m *mangler) Send(data *flight.FlightData) error {
	if m.sent++; m.sent == m.victim {
		m.damage(data)
	}
	return m.DataStreamWriter.Send(data)
}

func TestMalformedArrowIsRefused(t *testing.T) {
	c, _ := start(t)
	for name, m := range map[string]*mangler{
		"schema":     {victim: 1, damage: func(d *flight.FlightData) { d.DataHeader = []byte("no flatbuffer") }},
		"header":     {victim: 2, damage: func(d *flight.FlightData) { d.DataHeader = d.DataHeader[:9] }},
		"short body": {victim: 2, damage: func(d *flight.FlightData) { d.DataBody = d.DataBody[:len(d.DataBody)-64] }},
		"no body":    {victim: 2, damage: func(d *flight.FlightData) { d.DataBody = nil }},
	} {
		stream, batch := startPut(t, t.Context(), c, 100), counting(100)
		m.DataStreamWriter = stream
		_ = flight.NewRecordWriter(m, ipc.WithSchema(batch.Schema())).Write(batch) // The server may have answered already.
		require.NoError(t, stream.CloseSend())
		_, err := stream.Recv()
		require.Equal(t, codes.InvalidArgument, status.Code(err), "%s: %v", name, err)
	}
}

func FuzzCodecAgreesWithProtobuf(f *testing.F) {
	f.Add([]byte("header"), []byte("body"), []byte("metadata"))
	f.Add(make([]byte, 120), make([]byte, 20_000), []byte{})
	f.Fuzz(func(t *testing.T, header, body, metadata []byte) {
		var decoded flight.FlightData
		encoded := append(prefix(header, len(body)), body...)
		require.NoError(t, proto.Unmarshal(encoded, &decoded))
		require.Equal(t, string(header), string(decoded.DataHeader[:len(header)]))
		require.Equal(t, string(body), string(decoded.DataBody))

		encoded, err := proto.Marshal(&flight.FlightData{DataHeader: header, DataBody: append(body, 1), AppMetadata: metadata})
		require.NoError(t, err)
		var got received
		require.NoError(t, newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded[:1]), mem.SliceBuffer(encoded[1:])}, &got))
		require.Equal(t, string(header), string(got.header))
		require.Equal(t, string(body)+"\x01", string(got.body.Bytes()))
		require.Error(t, newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded[:len(encoded)-1])}, new(received)))
	})
}
