package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/grebe/internal/buffers"
	"example.com/grebe/store"
)

// A transfer moves bytes to or from the store and does nothing with them: what the
// store and the way to it allow.
type transfer struct {
	Dir string
	// Bytes to write. If zero, the directory's Vortex files are read.
	Bytes int64
	// Piece is the size of a read or of a written object, and Width how many run at once.
	Piece int64
	Width int
	// Picks, if not zero, is how many pieces to read, at random.
	Picks int
}

func (b *bench) raw(ctx context.Context, c command) (reply, error) {
	var t transfer
	if err := json.Unmarshal(c.Request, &t); err != nil {
		return reply{}, err
	}
	steps, err := t.reads(ctx, b.store)
	if t.Bytes > 0 {
		steps = t.writes(ctx, b.store)
	}
	if err != nil {
		return reply{}, err
	}
	var work errgroup.Group
	work.SetLimit(t.Width)
	start := time.Now()
	for _, step := range steps {
		work.Go(step)
	}
	err = work.Wait()
	return reply{Seconds: time.Since(start).Seconds()}, err
}

func (t transfer) reads(ctx context.Context, s store.Store) (steps []func() error, _ error) {
	entries, err := s.List(ctx, t.Dir)
	for _, e := range entries {
		for at := int64(0); at < e.Size && strings.HasSuffix(e.Name, ".vortex"); at += t.Piece {
			steps = append(steps, func() error {
				buf := buffers.Dirty(int(min(t.Piece, e.Size-at)))
				defer buf.Release()
				return s.Read(ctx, t.Dir+"/"+e.Name, []store.Range{{Offset: at, Buf: buf.Bytes()}})
			})
		}
	}
	if t.Picks == 0 {
		return steps, err
	}
	picked := make([]func() error, t.Picks)
	for i := range picked {
		picked[i] = steps[rand.IntN(len(steps))]
	}
	return picked, err
}

func (t transfer) writes(ctx context.Context, s store.Store) (steps []func() error) {
	data := make([]byte, t.Piece)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for at := int64(0); at < t.Bytes; at += t.Piece {
		steps = append(steps, func() error { return store.Put(ctx, s, fmt.Sprint(t.Dir, "/", at), data[:min(t.Piece, t.Bytes-at)]) })
	}
	return steps
}
