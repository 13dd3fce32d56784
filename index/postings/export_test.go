package postings

import "testing"

// Portably turns off the assembly until a test ends.
func Portably(t *testing.T) {
	was := vectorized
	vectorized = false
	t.Cleanup(func() { vectorized = was })
}
