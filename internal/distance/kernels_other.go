//go:build !amd64

package distance

func (Space) accumulateVector([]sums, *vector, []byte) (done int) { return 0 }
