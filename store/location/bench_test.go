package location_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/store"
	"example.com/grebe/store/location"
)

// BenchmarkTake reads 1,000 scattered vectors from S3. The server's share of the
// time is the larger, so it also reports this process's CPU time for a request.
func BenchmarkTake(b *testing.B) {
	const vectors, size, stride = 1000, 3072, 64 << 10
	testbed.Setenv(b)
	s, err := location.Open(b.Context(), testbed.S3(b).Location, location.Options{})
	require.NoError(b, err)
	defer s.Close()
	require.NoError(b, store.Put(b.Context(), s, "vectors", make([]byte, vectors*stride)))
	ranges := make([]store.Range, vectors)
	for i := range ranges {
		ranges[i] = store.Range{Offset: int64(i * stride), Buf: make([]byte, size)}
	}
	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	start := cpu()
	for b.Loop() {
		require.NoError(b, s.Read(b.Context(), "vectors", ranges))
	}
	b.ReportMetric(float64((cpu()-start).Microseconds())/float64(b.N*vectors), "cpu-µs/request")
}
