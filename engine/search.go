package engine

// A Search ranks the rows that pass a query's filter, and returns the best.
type Search struct {
	// K is how many rows to return for each query.
	K int
}

// Size returns the most rows that the search returns.
func (s *Search) Size() int64 { return int64(s.K) }
