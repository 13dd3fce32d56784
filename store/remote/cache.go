package remote

import (
	"bytes"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"example.com/grebe/store"
)

const (
	// memoryOverhead is about what the indexes spend on an extent.
	memoryOverhead = 256
	// No extent may take more than one part in maxShare of a cache.
	maxShare = 8
)

// An objectID is a hash of a bucket and a key.
type objectID = xxh3.Uint128

// An extent is a range exactly as a caller asked for it. Callers read the same
// pages and rows again, and aligned blocks would multiply the bytes of a take.
type extent struct {
	object       objectID
	offset, size int64
}

// A cache keeps extents in memory, on disk, both or neither.
type cache struct {
	bucket string
	memory *index[[]byte]
	disk   *disk
	// seen has a hash of some recent long extents, about as many as memory would hold.
	seen []atomic.Uint64
	// An epoch counts how often the objects that hash to it were forgotten.
	epochs [1024]atomic.Uint64
}

// A lease ends when its object is forgotten. Bytes that were read before that must
// not be kept after it: they may be the very ones that failed a checksum.
type lease struct {
	epoch *atomic.Uint64
	start uint64
}

func (l lease) ended() bool { return l.epoch.Load() != l.start }

func newCache(o Options) (c *cache, err error) {
	c = &cache{bucket: o.Bucket}
	if o.CacheBytes > 0 {
		c.seen = make([]atomic.Uint64, o.CacheBytes/(2*longRequest)+16)
		c.memory = newIndex[[]byte](o.CacheBytes, func(size int64) int64 { return size + memoryOverhead }, func(extent) {})
	}
	if o.DiskCacheDir != "" && o.DiskCacheBytes > 0 {
		c.disk, err = openDisk(o.DiskCacheDir, o.DiskCacheBytes)
	}
	return c, err
}

func (c *cache) identify(key string) (objectID, *atomic.Uint64) {
	id := xxh3.HashString128(c.bucket + "\x00" + key)
	return id, &c.epochs[id.Lo%uint64(len(c.epochs))]
}

// read fills the ranges that it can, has fetch fill the others, and keeps those.
func (c *cache) read(key string, ranges []store.Range, fetch func([]store.Range) error) error {
	if c.memory == nil && c.disk == nil {
		return fetch(ranges)
	}
	id, epoch := c.identify(key)
	held := lease{epoch, epoch.Load()}
	var missing []store.Range
	for _, r := range ranges {
		if len(r.Buf) > 0 && !c.get(extent{id, r.Offset, int64(len(r.Buf))}, r.Buf, held) {
			missing = append(missing, r)
		}
	}
	if err := fetch(missing); err != nil {
		return err
	}
	for _, r := range missing {
		e := extent{id, r.Offset, int64(len(r.Buf))}
		c.remember(e, r.Buf, held)
		if c.disk != nil {
			c.disk.offer(e, r.Buf, held)
		}
	}
	return nil
}

func (c *cache) get(e extent, buf []byte, held lease) bool {
	if c.memory != nil {
		if data, ok := c.memory.get(e); ok {
			copy(buf, data)
			return true
		}
	}
	if c.disk == nil || !c.disk.get(e, buf) {
		return false
	}
	c.remember(e, buf, held)
	return true
}

func (c *cache) remember(e extent, data []byte, held lease) {
	if c.memory != nil && c.memory.admits(e) && (e.size <= longRequest || c.seenBefore(e)) {
		c.memory.add(e, bytes.Clone(data))
		if held.ended() {
			c.memory.remove(e)
		}
	}
}

// seenBefore keeps a scan that memory cannot hold from copying all its bytes there.
func (c *cache) seenBefore(e extent) bool {
	hash := (e.object.Hi ^ uint64(e.offset)) * 0x9e3779b97f4a7c15
	return c.seen[hash>>32%uint64(len(c.seen))].Swap(hash) == hash
}

// forget drops every extent of an object.
func (c *cache) forget(key string) {
	id, epoch := c.identify(key)
	epoch.Add(1)
	if c.memory != nil {
		c.memory.removeObject(id)
	}
	if c.disk != nil {
		c.disk.index.removeObject(id)
	}
}

func (c *cache) close() {
	if c.disk != nil {
		c.disk.close()
	}
}
