package engine_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/store/faulty"
	storage "example.com/grebe/store/memory"
)

// appendTogether appends each list of keys at once, through a store slow enough
// that they queue, and returns the keys that the table then has.
func appendTogether(t *testing.T, keys [][]int64, fault faulty.Fault) (stored []int64, failures []error, files int) {
	slow := &faulty.Store{Inner: new(storage.Store), Decide: func(faulty.Call) faulty.Fault { return faulty.None }}
	table, err := engine.Open(slow, engine.Options{}).Table("t")
	require.NoError(t, err)
	schema := arrow.NewSchema([]arrow.Field{{Name: "k", Type: arrow.PrimitiveTypes.Int64}}, nil)
	add := func(keys []int64) error {
		b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		b.Field(0).(*array.Int64Builder).AppendValues(keys, nil)
		batches, _ := array.NewRecordReader(schema, []arrow.RecordBatch{b.NewRecordBatch()})
		result, err := table.Write(t.Context(), batches, engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"k"}})
		if err == nil && result.Rows != int64(len(keys)) {
			t.Errorf("an append of %d rows was told of %d", len(keys), result.Rows)
		}
		return err
	}
	require.NoError(t, add([]int64{-1}))
	slow.Decide = func(c faulty.Call) faulty.Fault {
		if c.Op != faulty.Commit || !strings.Contains(c.Name, "manifest-") {
			return faulty.None
		}
		time.Sleep(30 * time.Millisecond)
		return fault
	}
	failures = make([]error, len(keys))
	var writers sync.WaitGroup
	for i := range keys {
		writers.Go(func() { failures[i] = add(keys[i]) })
	}
	writers.Wait()

	latest, err := table.Latest(t.Context())
	require.NoError(t, err)
	batches, err := latest.Read(t.Context(), engine.Query{Filter: "k >= 0"})
	require.NoError(t, err)
	defer batches.Release()
	for batches.Next() {
		stored = append(stored, batches.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
	}
	require.NoError(t, batches.Err())
	entries, err := slow.List(t.Context(), "t/_data")
	require.NoError(t, err)
	return stored, failures, len(entries)
}

func pairs(n int64) (keys [][]int64, all []int64) {
	for i := range n {
		keys, all = append(keys, []int64{2 * i, 2*i + 1}), append(all, 2*i, 2*i+1)
	}
	return keys, all
}

func TestSmallAppendsThatWaitShareFiles(t *testing.T) {
	keys, all := pairs(40)
	stored, failures, files := appendTogether(t, keys, faulty.None)
	require.Equal(t, make([]error, 40), failures)
	require.ElementsMatch(t, all, stored)
	require.Less(t, files, 20)
}

func TestOneBadAppendFailsNoOther(t *testing.T) {
	keys, all := pairs(20)
	stored, failures, _ := appendTogether(t, append(keys, []int64{500, -1}, []int64{600, 600}), faulty.None)
	require.Equal(t, make([]error, 20), failures[:20])
	require.ErrorIs(t, failures[20], engine.ErrExists)
	require.ErrorIs(t, failures[21], engine.ErrInvalid)
	require.ElementsMatch(t, all, stored)
}

func TestSharedAppendsOfUnknownOutcomeAreNotRepeated(t *testing.T) {
	keys, all := pairs(10)
	stored, failures, _ := appendTogether(t, keys, faulty.After)
	for _, err := range failures {
		require.ErrorIs(t, err, engine.ErrUnknownOutcome)
	}
	require.ElementsMatch(t, all, stored)
}
