package dense

import (
	"slices"

	"example.com/grebe/index"
)

// A query's siblings are up to maxSiblings rows beyond which the squared distance
// jumps siblingGap times. A larger group is a cluster, in which new queries fall too.
const (
	maxSiblings = 256
	siblingGap  = 4
)

// A vicinity keeps, in order, a query's siblings and the TrialK nearest other rows.
type vicinity struct {
	hits  []index.Hit
	bound float32 // nothing further is kept
}

func (v *vicinity) add(hit index.Hit, own float32) {
	if !(hit.Distance < v.bound) {
		return
	}
	at := len(v.hits)
	for v.hits = append(v.hits, hit); at > 0 && v.hits[at-1].Distance > hit.Distance; at-- {
		v.hits[at] = v.hits[at-1]
	}
	v.hits[at] = hit
	v.hits = v.hits[:min(len(v.hits), maxSiblings+TrialK)]
	reach, others := siblingReach(v.hits, own), 0
	for i, h := range v.hits {
		if apart(h, own) <= reach {
			continue
		}
		if others++; others == TrialK {
			v.hits, v.bound = v.hits[:i+1], h.Distance
			return
		}
	}
}

// apart returns how far a hit ranks from the query's own row, which under dot need not be first.
func apart(hit index.Hit, own float32) float32 {
	if hit.Distance < own {
		return own - hit.Distance
	}
	return hit.Distance - own
}

// siblingReach returns how far apart the last hit before a wide gap is, or -1 if
// no gap has TrialK hits beyond it.
func siblingReach(hits []index.Hit, own float32) float32 {
	if len(hits) <= TrialK {
		return -1
	}
	aparts := make([]float32, 0, 2*TrialK)
	for _, hit := range hits {
		aparts = append(aparts, apart(hit, own))
	}
	if hits[0].Distance < own {
		slices.Sort(aparts)
	}
	for i := len(aparts) - TrialK; i > 0; i-- {
		if aparts[i] > siblingGap*aparts[i-1] {
			return aparts[i-1]
		}
	}
	return -1
}
