package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/tickets"
)

var schema = arrow.NewSchema([]arrow.Field{
	{Name: "key", Type: arrow.PrimitiveTypes.Int64},
	{Name: "value", Type: arrow.PrimitiveTypes.Int64},
	{Name: "vector", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float64)},
}, nil)

// A client sends each attempt to any server.
type client struct {
	*rand.Rand
	ctx     context.Context
	servers []*flight.Client
}

// insist repeats a call until it has an answer that no fault explains. It reports
// whether an earlier attempt was left with an unknown outcome.
func (c client) insist(call func(*flight.Client) error) (doubt bool, err error) {
	for {
		err = call(c.servers[c.IntN(len(c.servers))])
		switch text := fmt.Sprint(err); status.Code(err) {
		case codes.Unavailable, codes.Unknown:
			doubt = true
		case codes.Aborted, codes.NotFound:
			if !strings.Contains(text, "cleanup") && !strings.Contains(text, "expired") {
				return doubt, err
			}
		default:
			return doubt, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// put writes a row, in one call or as an upload that another server may commit.
func (c client) put(table string, write tickets.Write, key, value int64, staged bool) (doubt bool, _ error) {
	row, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema,
		strings.NewReader(fmt.Sprintf(`[{"key": %d, "value": %d, "vector": [%[1]d, %[2]d]}]`, key, value)))
	if err != nil {
		return false, err
	}
	put := tickets.Put{Target: tickets.Target{Table: table}, Write: write, ExpectRows: new(int64(1)), Stage: staged}
	put.ID = fmt.Sprint("put-", value)
	return c.insist(func(server *flight.Client) error {
		batches, _ := array.NewRecordReader(schema, []arrow.RecordBatch{row})
		result, err := server.Put(c.ctx, put, batches)
		if err == nil && staged {
			_, err = flight.Do(c.ctx, c.servers[c.IntN(len(c.servers))], tickets.Commit{Target: put.Target, Uploads: []string{result.Upload}})
		}
		return err
	})
}

// values reads a table's values, and checks each against its row's vector, which
// is in another file.
func (c client) values(table string, keys tickets.Keys) (values []int64, err error) {
	read := tickets.Read{Target: tickets.Target{Table: table}, Keys: keys}
	if keys != nil {
		read.Missing = "skip"
	}
	_, err = c.insist(func(server *flight.Client) error {
		batches, err := server.Read(c.ctx, read)
		if values = nil; err != nil {
			return err
		}
		defer batches.Release()
		for batches.Next() {
			vectors := batches.RecordBatch().Column(2).(*array.FixedSizeList).ListValues().(*array.Float64)
			for i, value := range batches.RecordBatch().Column(1).(*array.Int64).Int64Values() {
				if values = append(values, value); vectors.Value(2*i+1) != float64(value) {
					return status.Errorf(codes.DataLoss, "value %d has the vector of %v", value, vectors.Value(2*i+1))
				}
			}
		}
		return batches.Err()
	})
	return values, err
}

// do carries out a request on the table "pairs".
func (c client) do(r request) (o outcome, err error) {
	key := tickets.Keys{jsontext.Value(fmt.Sprint(r.key))}
	switch r.verb {
	case "read":
		values, err := c.values("pairs", key)
		if len(values) > 0 {
			o.found = values[0]
		}
		return o, err
	case "delete":
		remove := tickets.Delete{Target: tickets.Target{Table: "pairs"}, Once: tickets.Once{ID: fmt.Sprint("delete-", r.value)}, Keys: key}
		_, err = c.insist(func(server *flight.Client) error {
			result, err := flight.Do(c.ctx, server, remove)
			o.found = result.Rows
			return err
		})
	case "upsert":
		_, err = c.put("pairs", tickets.Write{Mode: engine.Upsert}, r.key, r.value, c.IntN(4) == 0)
	default:
		doubt, err := c.put("pairs", tickets.Write{Mode: engine.Append}, r.key, r.value, false)
		if status.Code(err) == codes.AlreadyExists {
			return outcome{found: 1, open: doubt}, nil
		}
		return o, err
	}
	return o, err
}
