package postings

import (
	"context"

	"example.com/grebe/index/terms"
)

// A Phrase is terms that must stand at some distances from each other.
type Phrase []Place

// A Place is one of a query's terms, by its index, and its position in a phrase.
type Place struct {
	Term     int
	Position uint32
}

func (q *Query) placedKeys() (keys []string) {
	for _, phrase := range q.Phrases {
		for _, p := range phrase {
			keys = append(keys, q.Terms[p.Term].Key)
		}
	}
	return keys
}

// loadPositions readies the cursors of a search's phrases, given the entries of its terms.
func (s *Segment) loadPositions(ctx context.Context, x *search, entries []terms.Entry) error {
	placed := make([]terms.Entry, len(entries))
	for _, phrase := range x.Phrases {
		for _, p := range phrase {
			placed[p.Term] = entries[p.Term]
		}
	}
	loaded, err := s.positions.Load(ctx, placed)
	if err != nil {
		return err
	}
	for i, p := range loaded {
		if c := &x.cursors[i]; p != nil {
			if c.gaps, c.starts = p.gaps, c.list.starts(); int(c.starts[len(c.cells)]) != len(c.gaps) {
				return s.file.Damaged("a term's positions do not match its counts")
			}
		}
	}
	return nil
}

// hasPhrases checks a document of the window that has all their terms. The documents
// of one round of scoring must come in order.
func (x *search) hasPhrases(doc int) bool {
	for _, phrase := range x.Phrases {
		// starts holds where the phrase may start, given its terms so far.
		starts := x.starts[:0]
		for i, p := range phrase {
			c := &x.cursors[p.Term]
			c.at = c.seek(c.at, int(c.rest[0].end), doc)
			position, kept, next := uint32(0), 0, 0
			for _, gap := range c.gaps[c.starts[c.at]:c.starts[c.at+1]] {
				if position += gap; position < p.Position {
					continue
				}
				start := position - p.Position
				if i == 0 {
					starts, kept = append(starts, start), kept+1
					continue
				}
				for next < len(starts) && starts[next] < start {
					next++
				}
				if next < len(starts) && starts[next] == start {
					starts[kept], kept, next = start, kept+1, next+1
				}
			}
			if starts, x.starts = starts[:kept], starts; kept == 0 {
				return false
			}
		}
	}
	return true
}
