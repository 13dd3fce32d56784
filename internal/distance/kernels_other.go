package distance

func (Space) accumulateVector([]sums, *vector, []byte) (done int) { return 0 }
