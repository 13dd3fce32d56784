package engine

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"example.com/grebe/engine/internal/upkeep"
)

// CompactInBackground looks at the tables that have changed, about once an
// interval, and compacts where much is to be gained, writing at most bytesPerSecond
// if that is positive. It leaves a table alone while another process does so. It
// returns when ctx ends.
func (db *DB) CompactInBackground(ctx context.Context, interval time.Duration, bytesPerSecond int, log *slog.Logger) {
	limiter := rate.NewLimiter(rate.Limit(bytesPerSecond), bytesPerSecond)
	pace := func(ctx context.Context, bytes int) (err error) {
		for ; bytesPerSecond > 0 && bytes > 0 && err == nil; bytes -= limiter.Burst() {
			err = limiter.WaitN(ctx, min(bytes, limiter.Burst()))
		}
		return err
	}
	tidy := map[string]Version{}
	for {
		// Servers that start together should not go on looking together.
		if sleep(ctx, interval*3/4+rand.N(1+interval/2)); ctx.Err() != nil {
			return
		}
		tables, err := db.Tables(ctx)
		for _, t := range tables {
			if s, err := t.Latest(ctx); err != nil || s.Version() == tidy[t.Name()] {
				continue
			}
			claim := upkeep.NewClaim(t.chain, upkeep.Compacting)
			report, failed := upkeep.Compactor{Table: t.chain, Background: true, Pace: pace, Claim: claim}.Run(ctx)
			if claim.Release(ctx); errors.Is(failed, upkeep.ErrClaimed) {
				continue
			}
			if err = errors.Join(err, failed); failed == nil {
				tidy[t.Name()] = report.Version
			}
			if report.FilesRetired > 0 {
				log.Info("compacted", "table", t.Name(), "version", report.Version, "retired", report.FilesRetired, "bytes", report.BytesWritten)
			}
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("background compaction failed", "error", err)
		}
	}
}
