package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

// A memoryPlan divides --memory.
type memoryPlan struct {
	cache, storeCache int64
	// spare is what scans of a remote store borrow to read further ahead.
	spare int64
	// slack is for garbage, connections and the engine's least cache of metadata.
	slack int64
	calls int64
	// sql is DuckDB's, which the collector does not see.
	sql int64
}

const defaultMemory, leastForCalls = 5 << 30, 64 << 20

// planMemory gives the caches their shares, unless they were given sizes.
func (o *serveOptions) planMemory() (memoryPlan, error) {
	total := int64(o.memory)
	if !o.settings.Changed("memory") {
		total = min(defaultMemory, containerMemory()/4*3)
	}
	whole, sql := total, total/5
	if o.settings.Changed("sql-memory") {
		sql = int64(o.sqlMemory)
	}
	if total -= whole / 5; o.settings.Changed("memory") {
		total = whole - sql
	}
	p := memoryPlan{sql: sql, cache: total / 4, slack: min(total/8, 400<<20)}
	if o.store.remote() {
		p.storeCache, p.spare = total/8, total/8
		p.slack += min(total/16, 288<<20) // parts of uploads, and small files just written
	}
	p.calls = total - p.cache - p.storeCache - p.spare - p.slack
	if o.settings.Changed("cache-size") {
		p.cache = int64(o.cache)
	}
	if o.settings.Changed("store-cache-size") && o.store.remote() {
		p.storeCache = int64(o.store.cache)
	}
	if o.settings.Changed("memory") { // Otherwise a larger cache just makes a larger server.
		p.calls = total - p.cache - p.storeCache - p.spare - p.slack
	}
	if p.calls < leastForCalls {
		return p, fmt.Errorf("--memory of %s leaves calls less than %s beside %s for caches and SQL: raise it, or lower --cache-size, --store-cache-size and --sql-memory",
			size(whole), size(leastForCalls), size(p.cache+p.storeCache+p.sql))
	}
	return p, nil
}

func (p memoryPlan) total() int64 {
	return p.cache + p.storeCache + p.spare + p.slack + p.calls + p.sql
}

// containerMemory returns the limit of a cgroup v2 container, or else a huge number.
func containerMemory() int64 {
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // Without the file there is no number either.
	if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
		return n
	}
	return 1 << 60
}

// steerCollector keeps garbage from growing with the caches, as it would by default,
// and the collector from running so often on a small heap that recycled buffers are
// lost. Its limit follows what calls have reserved, so that a quiet server does not
// fill their share with garbage. The usual environment variables override it.
func (p memoryPlan) steerCollector(ctx context.Context, reserved func() int64) {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(400)
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for last := int64(0); ; {
		const step = 32 << 20 // Each change stops the world for a moment.
		if limit := p.cache + p.storeCache + p.spare + p.slack + reserved()/step*step; limit != last {
			debug.SetMemoryLimit(limit)
			last = limit
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}
