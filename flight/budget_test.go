package flight

import (
	"context"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"example.com/grebe/store/memory"
	"example.com/grebe/tickets"
)

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, done, time.Minute, time.Millisecond)
}

func TestAPoolServesInOrderAndForgetsThoseWhoLeave(t *testing.T) {
	p := &pool{size: 100, patience: time.Hour}
	first, err := p.reserve(t.Context(), 1000)
	require.NoError(t, err)
	require.EqualValues(t, 50, first.bytes)
	second, err := p.reserve(t.Context(), 40)
	require.NoError(t, err)

	results := make(chan error)
	wait := func(ctx context.Context, bytes, place int64) {
		go func() {
			h, err := p.reserve(ctx, bytes)
			h.release()
			results <- err
		}()
		eventually(t, func() bool { return p.usage().Waiting == place })
	}
	ctx, leave := context.WithCancel(t.Context())
	wait(ctx, 50, 1)
	wait(t.Context(), 5, 2) // It would fit, but must not overtake.
	leave()
	require.ElementsMatch(t, []error{context.Canceled, nil}, []error{<-results, <-results})
	wait(t.Context(), 50, 1)
	first.release()
	require.NoError(t, <-results)
	second.release()
	require.Zero(t, p.usage().Reserved)
}

// slowClient has the smallest window, so that a scan that it does not read stalls.
func slowClient(t *testing.T, address string) *Client {
	c, err := flight.NewClientWithMiddleware(address, nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10))
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return &Client{c}
}

func rowIDs(t *testing.T, batches array.RecordReader) (ids []int64) {
	defer batches.Release()
	for batches.Next() {
		ids = append(ids, batches.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
	}
	require.NoError(t, batches.Err())
	return ids
}

// This is how ADBC reads endpoints. A stream opens only once its scan has memory,
// and there is room for two, so the earlier ones must have been paused.
func TestScansThatAreAllOpenedBeforeAnyIsReadTakeTurns(t *testing.T) {
	_, address := serve(t, new(memory.Store), Options{MemoryBytes: 112 << 20, turn: 10 * time.Millisecond})
	c := slowClient(t, address)
	put(t, c, counting(12_000))
	_, err := Do(t.Context(), c, tickets.Delete{Target: target, Filter: "_row_id % 1000 = 3"})
	require.NoError(t, err)
	reads := []tickets.Read{
		{}, {Filter: "_row_id % 7 <> 0"}, {Limit: new(int64(9000))}, {Since: tickets.Version{Number: 1}},
		{Ranges: [][2]tickets.RowID{{6000, 11_000}, {5, 900}, {1000, 7000}}, Filter: "_row_id > 10", Limit: new(int64(10_000))},
		{Pending: &tickets.Pending{Column: "next"}}, {}, {},
	}
	var want [][]int64
	var open []array.RecordReader
	for _, together := range []bool{false, true} {
		for _, r := range reads {
			r.Target, r.Columns = target, []string{"_row_id", "v"}
			batches, err := c.Read(t.Context(), r)
			require.NoError(t, err)
			if together {
				open = append(open, batches)
			} else {
				want = append(want, rowIDs(t, batches))
			}
		}
	}
	for i, batches := range open {
		require.NotEmpty(t, want[i])
		require.Equal(t, want[i], rowIDs(t, batches), "read %d", i)
	}
}

// stall starts scans and uploads that go no further, until ctx ends.
func stall(t *testing.T, ctx context.Context, c *Client, n int) { //nolint:revive // t comes first.
	for range n {
		_, err := c.flight.DoGet(ctx, &flight.Ticket{Ticket: []byte(`{"table": "t"}`)})
		require.NoError(t, err)
		batch := counting(1)
		require.NoError(t, flight.NewRecordWriter(startPut(t, ctx, c, 1_000_000), ipc.WithSchema(batch.Schema())).Write(batch))
	}
}

func TestStalledScansAndUploadsStarveNoSmallCall(t *testing.T) {
	server, address := serve(t, new(memory.Store), Options{MemoryBytes: 64 << 20, turn: time.Hour})
	c := slowClient(t, address)
	put(t, c, counting(8000))
	ctx, vanish := context.WithCancel(t.Context())
	stall(t, ctx, c, 5)
	eventually(t, func() bool {
		return server.service.budget.scans.usage().Waiting == 3 && server.service.budget.uploads.usage().Waiting == 3
	})
	require.LessOrEqual(t, server.Reserved(), int64(64<<20))

	batches, err := c.Read(t.Context(), tickets.Read{Target: target, Columns: []string{"_row_id", "v"}, Rows: tickets.RowIDs{7, 3}})
	require.NoError(t, err)
	require.Equal(t, []int64{7, 3}, rowIDs(t, batches))
	put(t, c, counting(10))
	described, err := Do(t.Context(), c, tickets.Describe{Target: target})
	require.NoError(t, err)
	require.EqualValues(t, 8010, described.Rows)

	vanish()
	eventually(t, func() bool { return server.Reserved() == 0 })
}

func TestAQueueThatDoesNotMoveEndsInARefusal(t *testing.T) {
	server, address := serve(t, new(memory.Store), Options{MemoryBytes: 64 << 20, turn: time.Hour, QueueTimeout: 20 * time.Millisecond})
	c := slowClient(t, address)
	put(t, c, counting(8000))
	eventually(t, func() bool { return server.Reserved() == 0 })
	stall(t, t.Context(), c, 2)
	eventually(t, func() bool { return server.service.budget.scans.usage().Reserved == server.service.budget.scans.size })
	_, err := c.Read(t.Context(), tickets.Read{Target: target})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.ErrorContains(t, err, "--memory")
}

func TestBulkCallsLeaveRoomForOthers(t *testing.T) {
	server, address := serve(t, new(memory.Store), Options{MaxCalls: 8})
	c := slowClient(t, address)
	put(t, c, counting(8000))
	eventually(t, func() bool { return server.service.bulkCalls.Load() == 0 })
	stall(t, t.Context(), c, 3)
	eventually(t, func() bool { return server.service.bulkCalls.Load() == 6 })
	_, err := c.Read(t.Context(), tickets.Read{Target: target})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.ErrorContains(t, err, "6 concurrent scans and uploads")
	_, err = Do(t.Context(), c, tickets.Describe{Target: target})
	require.NoError(t, err)

	for range 2 {
		_, err := c.flight.Handshake(t.Context())
		require.NoError(t, err)
	}
	eventually(t, func() bool { return server.service.calls.Load() == 8 })
	_, err = Do(t.Context(), c, tickets.Describe{Target: target})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.ErrorContains(t, err, "8 concurrent calls")
}
