//go:build !amd64

package checksum

func startLanes(*[lanes]uint32, *[lanes][]byte) int { return 0 }
