package remote

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"example.com/grebe/internal/checksum"
)

const (
	extentName = "%016x-%016x-%d-%d.extent"
	sumSize    = 4
	diskBlock  = 4 << 10
	// maxBacklog bounds the bytes that wait to be written. Beyond it extents are
	// dropped, so a slow disk never slows a read.
	maxBacklog = 128 << 20
)

// A disk keeps each extent in a file of its own, followed by a checksum of the
// file's name and bytes. Nothing is synced or renamed: whatever a crash or an
// operator does to a file, it fails the checksum and counts as a miss.
type disk struct {
	dir   string
	index *index[struct{}]

	mu      sync.Mutex
	queue   []pendingExtent
	backlog int64 // the cost of the queue and of what is being written
	writer  sync.WaitGroup
}

type pendingExtent struct {
	extent
	data []byte
	held lease
}

func diskCost(size int64) int64 { return (size + sumSize + diskBlock - 1) / diskBlock * diskBlock }

func (e extent) fileName() string {
	return fmt.Sprintf(extentName, e.object.Hi, e.object.Lo, e.offset, e.size)
}

func (e extent) sum(data []byte) uint32 {
	return checksum.Update(checksum.Of([]byte(e.fileName())), data)
}

// openDisk adopts the extents in a directory, and leaves other files alone.
func openDisk(dir string, budget int64) (*disk, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("disk cache: %w", err)
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("disk cache: %w", err)
	}
	d := &disk{dir: dir}
	d.index = newIndex[struct{}](budget, diskCost, d.discard)
	for _, f := range files {
		var e extent
		_, err := fmt.Sscanf(f.Name(), extentName, &e.object.Hi, &e.object.Lo, &e.offset, &e.size)
		switch {
		case err != nil || e.fileName() != f.Name():
		case e.size > 0 && d.index.admits(e):
			d.index.add(e, struct{}{})
		default:
			d.discard(e)
		}
	}
	return d, nil
}

func (d *disk) path(e extent) string { return filepath.Join(d.dir, e.fileName()) }
func (d *disk) discard(e extent)     { _ = os.Remove(d.path(e)) }

// get fills buf and reports true, or leaves anything in it.
func (d *disk) get(e extent, buf []byte) bool {
	if _, ok := d.index.get(e); !ok {
		return false
	}
	if !d.load(e, buf) {
		d.index.remove(e)
		return false
	}
	return true
}

func (d *disk) load(e extent, buf []byte) bool {
	f, err := os.Open(d.path(e))
	if err != nil {
		return false
	}
	defer f.Close()
	var sum [sumSize]byte
	if _, err = io.ReadFull(f, buf); err == nil {
		_, err = io.ReadFull(f, sum[:])
	}
	return err == nil && binary.LittleEndian.Uint32(sum[:]) == e.sum(buf)
}

// offer has a copy of data written in the background, if there is room to wait.
func (d *disk) offer(e extent, data []byte, held lease) {
	if !d.index.admits(e) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.backlog+diskCost(e.size) > maxBacklog {
		return
	}
	if d.backlog == 0 {
		d.writer.Go(d.drain)
	}
	d.backlog += diskCost(e.size)
	d.queue = append(d.queue, pendingExtent{e, append(make([]byte, 0, len(data)+sumSize), data...), held})
}

// drain runs for as long as there is a backlog.
func (d *disk) drain() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.backlog > 0 {
		p := d.queue[0]
		d.queue[0], d.queue = pendingExtent{}, d.queue[1:]
		d.mu.Unlock()
		d.write(p)
		d.mu.Lock()
		d.backlog -= diskCost(p.size)
	}
}

func (d *disk) write(p pendingExtent) {
	if _, ok := d.index.get(p.extent); ok || p.held.ended() {
		return
	}
	_ = os.MkdirAll(d.dir, 0o700) // Someone may have cleared the cache by removing it.
	if os.WriteFile(d.path(p.extent), binary.LittleEndian.AppendUint32(p.data, p.sum(p.data)), 0o600) != nil {
		d.discard(p.extent)
		return
	}
	d.index.add(p.extent, struct{}{})
	if p.held.ended() {
		d.index.remove(p.extent)
	}
}

func (d *disk) close() { d.writer.Wait() }
