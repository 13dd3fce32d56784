package remote

import (
	"cmp"
	"slices"

	"example.com/grebe/store"
)

const (
	// maxSpan bounds a request. One connection moves this much in about the time
	// that a request takes to start, so beyond it two requests are faster.
	maxSpan = 8 << 20
	// Gaps of up to maxGap are fetched, smallest first, while they add no more
	// than wastePercent to the bytes asked for.
	maxGap       = 1 << 20
	wastePercent = 15
	// Between two tiny ranges a tiny gap is always fetched: a request's headers
	// alone outweigh such a range, and the gap costs less time than a request.
	tinyRange = 256
	tinyGap   = 16 << 10
)

// A span is one request, and the ranges that lie within it.
type span struct {
	offset, end int64
	ranges      []store.Range
}

func (s span) size() int { return int(s.end - s.offset) }

func endOf(r store.Range) int64 { return r.Offset + int64(len(r.Buf)) }

// plan returns the requests that serve some ranges.
func plan(ranges []store.Range) []span {
	pieces := split(ranges)
	slices.SortFunc(pieces, func(a, b store.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	join := joins(pieces)
	spans := make([]span, 0, len(pieces))
	for i, r := range pieces {
		if join[i] {
			if last := &spans[len(spans)-1]; endOf(r)-last.offset <= maxSpan {
				last.end = max(last.end, endOf(r))
				last.ranges = pieces[i-len(last.ranges) : i+1]
				continue
			}
		}
		spans = append(spans, span{r.Offset, endOf(r), pieces[i : i+1]})
	}
	return spans
}

// split cuts ranges into even pieces of at most maxSpan, and drops empty ones.
func split(ranges []store.Range) []store.Range {
	pieces := make([]store.Range, 0, len(ranges))
	for _, r := range ranges {
		for left := (len(r.Buf) + maxSpan - 1) / maxSpan; left > 0; left-- {
			n := len(r.Buf) / left
			pieces = append(pieces, store.Range{Offset: r.Offset, Buf: r.Buf[:n]})
			r = store.Range{Offset: r.Offset + int64(n), Buf: r.Buf[n:]}
		}
	}
	return pieces
}

// joins reports for each of some sorted ranges whether to fetch it with the one before.
func joins(ranges []store.Range) []bool {
	type gap struct {
		before int
		size   int64
	}
	var gaps []gap
	var wanted, end int64
	join := make([]bool, len(ranges))
	for i, r := range ranges {
		switch size := r.Offset - end; {
		case i == 0:
		case size <= 0, size <= tinyGap && max(len(r.Buf), len(ranges[i-1].Buf)) <= tinyRange:
			join[i] = true
		case size <= maxGap:
			gaps = append(gaps, gap{i, size})
		}
		wanted += max(0, endOf(r)-max(end, r.Offset))
		end = max(end, endOf(r))
	}
	slices.SortStableFunc(gaps, func(a, b gap) int { return cmp.Compare(a.size, b.size) })
	budget := wanted * wastePercent / 100
	for _, g := range gaps {
		if budget -= g.size; budget < 0 {
			break
		}
		join[g.before] = true
	}
	return join
}
