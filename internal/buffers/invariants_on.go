//go:build invariants

package buffers

const invariants = true
