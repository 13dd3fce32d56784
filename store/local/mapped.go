package local

import (
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"example.com/grebe/internal/simd"
	"example.com/grebe/store"
)

const (
	// Ranges are scattered if there are this many, and they are small on average.
	minScattered  = 4
	maxSmallRange = 32 << 10
	// A range that takes this long to copy was not in memory.
	diskTime = 50 * time.Microsecond
)

// scattered reports whether system calls would cost more than the bytes do. Such
// ranges are copied out of a mapping, four times as fast. Scans are not: they
// gain little, and would count the whole file towards the resident size.
func scattered(ranges []store.Range) bool {
	total := 0
	for _, r := range ranges {
		total += len(r.Buf)
	}
	return len(ranges) >= minScattered && total <= len(ranges)*maxSmallRange
}

// mapFile leaves the handle unmapped if it fails, and reads use system calls.
func (h *handle) mapFile() {
	info, err := h.file.Stat()
	if err != nil {
		return
	}
	if h.mapped, err = unix.Mmap(int(h.file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED); err == nil {
		_ = unix.Madvise(h.mapped, unix.MADV_RANDOM) // only a hint
	}
}

// copyMapped fills leading ranges, and returns how many. It stops at one that is
// out of bounds or faults, as in a file cut short, so that a system call can say
// what is wrong; and after one that came from the disk, as the rest may too.
func (h *handle) copyMapped(ranges []store.Range) (done int) {
	h.mapOnce.Do(h.mapFile)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	source := func(i int) []byte {
		return h.mapped[ranges[i].Offset : ranges[i].Offset+int64(len(ranges[i].Buf)) : len(h.mapped)]
	}
	// A range is a few cache misses in a row, so later ones are started early.
	const lookahead, timedEvery = 4, 4
	start, last := time.Now(), time.Duration(0)
	for ; done < len(ranges); done++ {
		if done%timedEvery == 1 {
			now := time.Since(start)
			if now-last > diskTime {
				break
			}
			last = now
		}
		if done+lookahead < len(ranges) {
			simd.Prefetch(source(done + lookahead))
		}
		copy(ranges[done].Buf, source(done))
	}
	return done
}
