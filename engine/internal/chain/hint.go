package chain

import (
	"context"
	"sync"
	"time"

	"example.com/grebe/internal/avro"
	"example.com/grebe/manifest"
)

// HintPath is where a table in a remote store says how long its chains were lately.
const HintPath = MetadataDir + "/hint.avro"

// GCS takes about one write a second to a name.
const hintInterval = time.Second

// A hint is where a search starts. All in it was once true, so it can be old,
// damaged or absent, and costs only time.
type hint struct {
	Version manifest.Version `avro:"version"`
	Markers int64            `avro:"markers"`
	Floor   manifest.Version `avro:"floor"`
}

var hintCodec = avro.NewCodec[hint]()

// readHint returns a version that has existed, or zero.
func (t *Table) readHint(ctx context.Context) manifest.Version {
	data, err := t.Store.Get(ctx, t.Object(HintPath))
	if err != nil {
		return 0
	}
	h, err := hintCodec.Decode(data)
	if err != nil {
		return 0
	}
	t.learn(position{markers: h.Markers, floor: h.Floor})
	return h.Version
}

// A hinter paces the writes of a table's hint.
type hinter struct {
	mu           sync.Mutex
	resting, due bool
}

// updateHint writes what is known, in the background: at once, so that a process
// which ends after one commit has done it, or else when the interval is over.
func (t *Table) updateHint() {
	h := &t.hinter
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.due = h.resting; h.resting {
		return
	}
	h.resting = true
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		known := t.known.Load()
		if data, err := hintCodec.Encode(&hint{known.state.Version, known.markers, known.floor}); err == nil && known.state.Version > 0 {
			_ = t.Store.Replace(ctx, t.Object(HintPath), data)
		}
		time.AfterFunc(hintInterval, func() {
			h.mu.Lock()
			due := h.due
			h.resting = false
			h.mu.Unlock()
			if due {
				t.updateHint()
			}
		})
	}()
}
