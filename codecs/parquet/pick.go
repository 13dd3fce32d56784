package parquet

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/buffers"
)

// pick is the short way to join the n picks of pieces that hold numbers or
// strings and no nulls; otherwise it returns nil. A take from the cache is all
// memory latency, and these loops are tight enough for the misses to overlap.
func pick(dt arrow.DataType, pieces []piece, n int) arrow.Array {
	for _, p := range pieces {
		if p.rows.Picks == nil || p.data.NullN() != 0 || len(p.data.Children()) > 0 {
			return nil
		}
	}
	switch dt.ID() {
	case arrow.STRING, arrow.BINARY:
		return pickBytes[int32](dt, pieces, n)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return pickBytes[int64](dt, pieces, n)
	}
	switch arrays.Width(dt) {
	case 1:
		return pickFixed[uint8](dt, pieces, n)
	case 2:
		return pickFixed[uint16](dt, pieces, n)
	case 4:
		return pickFixed[uint32](dt, pieces, n)
	case 8:
		return pickFixed[uint64](dt, pieces, n)
	}
	return nil
}

func pickFixed[T integer](dt arrow.DataType, pieces []piece, n int) arrow.Array {
	buf := buffers.Dirty(n * arrays.Width(dt))
	dst := arrow.GetData[T](buf.Bytes())
	for _, p := range pieces {
		src := arrow.GetData[T](arrays.Bytes(p.data, 1))[p.data.Offset():]
		for i, row := range p.rows.Picks {
			dst[i] = src[row-p.base]
		}
		dst = dst[len(p.rows.Picks):]
	}
	return arrays.Make(dt, n, 0, []*memory.Buffer{nil, buf})
}

func pickBytes[O arrays.Offset](dt arrow.DataType, pieces []piece, n int) arrow.Array {
	offsetBuf, offsets := newOffsets[O](n)
	startBuf, starts := newOffsets[O](n)
	defer startBuf.Release()
	at, total := 0, 0
	for _, p := range pieces {
		src := arrays.Offsets[O](p.data)
		for _, row := range p.rows.Picks {
			starts[at] = src[row-p.base]
			total += int(src[row-p.base+1] - starts[at])
			at++
			offsets[at] = O(total)
		}
	}
	if total > math.MaxInt32 {
		return nil
	}
	data := buffers.Dirty(total)
	dst := data.Bytes()
	at = 0
	for _, p := range pieces {
		src := arrays.Bytes(p.data, 2)
		for range p.rows.Picks {
			copy(dst[offsets[at]:offsets[at+1]], src[starts[at]:])
			at++
		}
	}
	return arrays.Make(dt, n, 0, []*memory.Buffer{nil, offsetBuf, data})
}
