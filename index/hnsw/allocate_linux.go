package hnsw

import "golang.org/x/sys/unix"

// allocate returns zeroed memory for a graph. It asks for huge pages, without which
// nearly every node visited also misses in the CPU's table of addresses.
func allocate(n int) []byte {
	data := make([]byte, n)
	if n >= 4<<20 {
		_ = unix.Madvise(data, unix.MADV_HUGEPAGE) // only advice
	}
	return data
}
