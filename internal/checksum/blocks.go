package checksum

// lanes is how many blocks are summed at once. One checksum is a chain of
// dependent steps, so only several together keep a CPU busy.
const lanes = 6

// Blocks sets sums[i] to the checksum of the i-th block of size bytes in b,
// which must hold exactly len(sums) blocks.
func Blocks(sums []uint32, b []byte, size int) {
	done := sweep(b, size, func(i int, sum uint32) { sums[i] = sum })
	for i := done; i < len(sums); i++ {
		sums[i] = Of(b[i*size : (i+1)*size])
	}
}

// sweep reports the checksums of b's first blocks, as many as fill all lanes,
// and returns their number. Each lane takes a stretch of consecutive blocks,
// which suits the CPU's prefetcher.
func sweep(b []byte, size int, report func(i int, sum uint32)) int {
	if len(b) < lanes*size {
		return 0
	}
	stretch := len(b) / (lanes * size)
	var blocks [lanes][]byte
	for i := range stretch {
		for lane := range blocks {
			blocks[lane] = b[(lane*stretch+i)*size:][:size]
		}
		for lane, sum := range ofLanes(&blocks) {
			report(lane*stretch+i, sum)
		}
	}
	return lanes * stretch
}

// A Verifier compares blocks with their checksums. It holds a few back to sum
// them together, so blocks scattered in memory go as fast as adjacent ones.
// The zero value is ready.
type Verifier struct {
	held       [lanes][]byte // of one length
	want       [lanes]uint32
	n          int
	difference uint32
}

// Add takes consecutive blocks of size bytes, of which the last may be shorter,
// and sums that start with theirs. b must not change until OK has returned.
func (v *Verifier) Add(b []byte, size int, sums []uint32) {
	i := sweep(b, size, func(i int, sum uint32) { v.difference |= sum ^ sums[i] })
	for b = b[i*size:]; len(b) > 0; i++ {
		n := min(size, len(b))
		if v.n == lanes || v.n > 0 && n != len(v.held[0]) {
			v.flush()
		}
		v.held[v.n], v.want[v.n], b = b[:n], sums[i], b[n:]
		v.n++
	}
}

// OK reports whether every block so far matches its checksum.
func (v *Verifier) OK() bool {
	v.flush()
	return v.difference == 0
}

func (v *Verifier) flush() {
	if v.n == lanes {
		for lane, sum := range ofLanes(&v.held) {
			v.difference |= sum ^ v.want[lane]
		}
	} else {
		for lane, b := range v.held[:v.n] {
			v.difference |= Of(b) ^ v.want[lane]
		}
	}
	v.n = 0
}

// ofLanes returns the checksums of blocks that have one length.
func ofLanes(blocks *[lanes][]byte) (sums [lanes]uint32) {
	if done := startLanes(&sums, blocks); done < len(blocks[0]) {
		for lane, b := range blocks {
			sums[lane] = Update(sums[lane], b[done:])
		}
	}
	return sums
}
