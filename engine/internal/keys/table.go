package keys

import (
	"context"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/manifest"
)

const (
	// An entry is a key's hash above its row's offset within the table.
	offsetBits = 20
	offsetMask = 1<<offsetBits - 1
	// MaxRows is the most row IDs that one table spans.
	MaxRows = 1 << offsetBits

	blockEntries = 64
	// A table of at most this many keys is read whole, and cached.
	smallTable = 2048
	// Each key sets 5 bits of one 64-bit word; under 1% of absent keys get through.
	keysPerWord = 4
	// Bounds are cut to this many bytes, which keeps their order.
	boundBytes = 48
)

// A filter is all that a lookup needs before it reads a table's entries. It is
// stored as 64-bit words: the bounds' two lengths, the bounds in boundBytes each,
// the first entry and the checksum of each block, then the Bloom filter.
type filter struct {
	low, high Key
	firsts    []uint64
	sums      []uint64
	bloom     []uint64
}

func (k Key) bound() Key { return k[:min(len(k), boundBytes)] }

func bloomBits(hash uint64, words int) (word int, mask uint64) {
	mixed := hash * 0x9e3779b97f4a7c15
	for shift := 34; shift < 64; shift += 6 {
		mask |= 1 << (mixed >> shift & 63)
	}
	// Words follow the hashes' order, so building from sorted entries is one sweep.
	return int(hash >> 12 * uint64(words) >> (64 - offsetBits - 12)), mask
}

func (f *filter) mayHold(hash uint64) bool {
	word, mask := bloomBits(hash, len(f.bloom))
	return f.bloom[word]&mask == mask
}

func loadFilter(src manifest.Source, table *manifest.KeyTable) (*filter, error) {
	return manifest.Load(src, table.Filter, "key filter", func(data []byte) (*filter, int, error) {
		words, blocks := arrow.GetData[uint64](data), int(table.Count+blockEntries-1)/blockEntries
		f := &filter{low: Key(data[16:][:words[0]]), high: Key(data[16+boundBytes:][:words[1]])}
		words = words[2+2*boundBytes/8:]
		f.firsts, f.sums, f.bloom = words[:blocks], words[blocks:2*blocks], words[2*blocks:]
		return f, len(data), nil
	})
}

// blocks returns the blocks that may hold hashes in [low, high].
func (f *filter) blocks(low, high uint64) (first, end int) {
	first, _ = slices.BinarySearch(f.firsts, low<<offsetBits)
	end, exact := slices.BinarySearch(f.firsts, high<<offsetBits|offsetMask)
	if exact {
		end++
	}
	return max(first-1, 0), end
}

func (f *filter) block(table *manifest.KeyTable, i int) manifest.Blob {
	b, start := table.Entries, int64(i)*blockEntries*8
	b.Offset, b.Length, b.Checksum = b.Offset+start, min(b.Length-start, blockEntries*8), uint32(f.sums[i])
	return b
}

// loadEntries returns all of a table's entries, which the caller must not modify.
func loadEntries(ctx context.Context, t *chain.Table, table *manifest.KeyTable) ([]uint64, error) {
	if table.Count > smallTable {
		data, err := t.ReadBlobs(ctx, table.Entries)
		return arrow.GetData[uint64](data), err
	}
	return manifest.Load(t.Source(ctx), table.Entries, "key entries", func(data []byte) ([]uint64, int, error) {
		return arrow.GetData[uint64](data), len(data), nil
	})
}

// readBlocks returns the entries of some blocks, or more, in one request at most.
func (f *filter) readBlocks(ctx context.Context, t *chain.Table, table *manifest.KeyTable, blocks []int) ([]uint64, error) {
	if table.Count <= smallTable {
		return loadEntries(ctx, t, table)
	}
	blobs := make([]manifest.Blob, len(blocks))
	for i, block := range blocks {
		blobs[i] = f.block(table, block)
	}
	data, err := t.ReadBlobs(ctx, blobs...)
	return arrow.GetData[uint64](data), err
}

// A Builder makes the key tables of rows numbered from zero.
type Builder struct {
	Sink   manifest.Sink
	Tables []manifest.KeyTable
	// collided says that two entries of one table have had the same hash.
	collided bool

	rows      manifest.Range // of the table being built
	entries   []uint64
	low, high Key
}

// Add takes in the next rows' keys.
func (b *Builder) Add(keys ...Key) error {
	for _, key := range keys {
		b.widen(key.bound(), key.bound())
		b.entries = append(b.entries, key.hash()<<offsetBits|uint64(b.rows.Len()))
		if b.rows.End++; b.rows.Len() == MaxRows {
			if err := b.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Builder) widen(low, high Key) {
	if len(b.entries) == 0 {
		b.low, b.high = low, high
	}
	b.low, b.high = min(b.low, low), max(b.high, high)
}

// Flush finishes the table being built.
func (b *Builder) Flush() (err error) {
	if len(b.entries) == 0 {
		return nil
	}
	b.entries = sorted(b.entries)
	b.entries = slices.Compact(b.entries) // Two servers may have merged the same tables.
	var firsts, sums []uint64
	for block := range slices.Chunk(b.entries, blockEntries) {
		firsts, sums = append(firsts, block[0]), append(sums, uint64(checksum.Of(arrow.GetBytes(block))))
	}
	bloom := make([]uint64, len(b.entries)/keysPerWord+1)
	for i, entry := range b.entries {
		b.collided = b.collided || i > 0 && entry>>offsetBits == b.entries[i-1]>>offsetBits
		word, mask := bloomBits(entry>>offsetBits, len(bloom))
		bloom[word] |= mask
	}
	bounds := make([]uint64, 2*boundBytes/8)
	copy(arrow.GetBytes(bounds), b.low)
	copy(arrow.GetBytes(bounds)[boundBytes:], b.high)
	words := slices.Concat([]uint64{uint64(len(b.low)), uint64(len(b.high))}, bounds, firsts, sums, bloom)

	table := manifest.KeyTable{Rows: b.rows, Count: int64(len(b.entries))}
	if table.Filter, err = b.Sink.Add(arrow.GetBytes(words)); err != nil {
		return err
	}
	table.Entries, err = b.Sink.Add(arrow.GetBytes(b.entries))
	b.Tables, b.entries, b.rows.Start = append(b.Tables, table), b.entries[:0], b.rows.End
	return err
}

// Distinct reports whether the keys are known to differ without [CheckDistinct].
func (b *Builder) Distinct() bool { return len(b.Tables) <= 1 && !b.collided }

// sorted returns entries in order. Their top bits are uniform, so one pass puts
// each within a few places of its own.
func sorted(entries []uint64) []uint64 {
	shift := 64 - max(bits.Len(uint(len(entries)))-2, 1)
	ends, out := make([]int32, 1<<(64-shift)+1), make([]uint64, len(entries))
	for _, entry := range entries {
		ends[entry>>shift+1]++
	}
	for i := range ends[1:] {
		ends[i+1] += ends[i]
	}
	for _, entry := range entries {
		out[ends[entry>>shift]] = entry
		ends[entry>>shift]++
	}
	start := int32(0)
	for _, end := range ends {
		slices.Sort(out[start:end])
		start = end
	}
	return out
}
