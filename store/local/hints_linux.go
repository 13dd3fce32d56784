package local

import (
	"os"

	"golang.org/x/sys/unix"

	"example.com/grebe/store"
)

// startWriteback is only a hint. Commit's sync reports any failure.
func startWriteback(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// startReading has the disk fetch ranges side by side, ahead of their reads.
func startReading(f *os.File, ranges []store.Range) {
	for _, r := range ranges {
		_ = unix.Fadvise(int(f.Fd()), r.Offset, int64(max(len(r.Buf), 1)), unix.FADV_WILLNEED)
	}
}
