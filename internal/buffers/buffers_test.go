package buffers

import "testing"

func TestEachClassHasOneSizeThatFits(t *testing.T) {
	sizes := map[int]int{}
	for n := minPooled; n <= maxPooled; n += 1 + n/97 {
		class, size := classOf(n)
		if size < n || size > n+n/4 {
			t.Fatalf("%d bytes get a buffer of %d", n, size)
		}
		if again, _ := classOf(size); again != class {
			t.Fatalf("a buffer from class %d returns to class %d", class, again)
		}
		if other, ok := sizes[class]; ok && other != size {
			t.Fatalf("class %d holds sizes %d and %d", class, size, other)
		}
		sizes[class] = size
	}
}

func TestZeroedClearsRecycledMemory(t *testing.T) {
	for range 10 {
		b := Zeroed(10_000)
		for i, v := range b.Bytes() {
			if v != 0 {
				t.Fatalf("byte %d is %d", i, v)
			}
			b.Bytes()[i] = 1
		}
		b.Release()
	}
}
