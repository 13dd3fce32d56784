// Package checksum computes CRC-32C, which guards every byte that Grebe stores.
package checksum

import "hash/crc32"

var table = crc32.MakeTable(crc32.Castagnoli)

// Of returns the checksum of b.
func Of(b []byte) uint32 { return crc32.Update(0, table, b) }

// Update returns the checksum of some bytes followed by b, given theirs.
func Update(sum uint32, b []byte) uint32 { return crc32.Update(sum, table, b) }
