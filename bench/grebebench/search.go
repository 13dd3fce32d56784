package main

import (
	"context"
	"time"

	"example.com/grebe/tickets"
)

// search times finding the winners in an open snapshot, without their columns.
func (b *bench) search(ctx context.Context, c command) (r reply, err error) {
	request, table, err := parse[tickets.Read](b.db, c)
	if err != nil {
		return r, err
	}
	snapshot, query, err := request.Open(ctx, table)
	if err != nil {
		return r, err
	}
	start := time.Now()
	hits, err := snapshot.Hits(ctx, query)
	r.Seconds, r.Found = time.Since(start).Seconds(), make([][]int64, len(hits))
	for i, best := range hits {
		for _, hit := range best {
			r.Found[i] = append(r.Found[i], hit.Row)
		}
	}
	return r, err
}
