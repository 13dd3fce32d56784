//go:build !invariants

package buffers

const invariants = false
