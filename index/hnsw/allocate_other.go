//go:build !linux

package hnsw

func allocate(n int) []byte { return make([]byte, n) }
