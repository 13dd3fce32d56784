// Grebebench is the Go-API side of the benchmark. It reads one JSON command from
// each line of its input and answers with one line, so that the driver can
// interleave Grebe with its peers. It ends when its input does.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/pprof"

	"example.com/grebe/engine"
	"example.com/grebe/store/location"
)

// A command names an operation. Its request is that of the wire protocol, and is
// parsed before the clock starts.
type command struct {
	Op      string
	Request json.RawMessage
	// Check asks a read for checksums, in place of touching its result.
	Check bool
	// Cold has a read open the store anew, and time that too.
	Cold bool
	// Batches is the Arrow file that a write sends, and Writers how many share it.
	Batches string
	Writers int
	// Profile is a file for one CPU profile of all consecutive commands that name it.
	Profile string
}

type reply struct {
	Seconds   float64  `json:"seconds"`
	Rows      int64    `json:"rows"`
	Checksums []uint32 `json:"checksums,omitempty"`
	Conflicts int64    `json:"conflicts"`
	// Touched is a read's sum, which is sent so that the compiler keeps its loads.
	Touched uint64 `json:"touched"`
	// Found has the rows that each query of a search found.
	Found [][]int64 `json:"found,omitempty"`
	// Written has the bytes that each commit of a lone writer added to the store.
	Written []int64 `json:"written,omitempty"`
}

type bench struct {
	dir     string
	options engine.Options
	store   *meteredStore
	db      *engine.DB
	profile *os.File
}

func main() {
	var b bench
	flag.StringVar(&b.dir, "store", ".", "the store's `directory` or URL")
	flag.Int64Var(&b.options.CacheBytes, "cache-bytes", 0, "the cache's size; 0 is the default, and -1 caches no data")
	flag.Int64Var(&b.options.FileBytes, "file-bytes", 0, "the size of a data file; 0 is the default")
	hasty := flag.Bool("hasty", false, "do not make writes durable, to build a data set quickly")
	flag.Parse()
	if err := b.serve(context.Background(), *hasty); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) serve(ctx context.Context, hasty bool) error {
	files, err := location.Open(ctx, b.dir, location.Options{})
	if err != nil {
		return err
	}
	defer files.Close()
	b.store = &meteredStore{Store: files}
	if b.db = engine.Open(b.store, b.options); hasty {
		b.db = engine.Open(hastyStore{files, b.dir}, b.options)
	}
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var c command
		if err := in.Decode(&c); errors.Is(err, io.EOF) {
			return b.profileTo("")
		} else if err != nil {
			return err
		}
		r, err := b.run(ctx, c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Op, err)
		}
		if err := out.Encode(r); err != nil {
			return err
		}
	}
}

func (b *bench) run(ctx context.Context, c command) (reply, error) {
	if err := b.profileTo(c.Profile); err != nil {
		return reply{}, err
	}
	switch c.Op {
	case "open":
		return b.open(ctx, c)
	case "read":
		return b.read(ctx, c)
	case "search":
		return b.search(ctx, c)
	case "put":
		return b.put(ctx, c)
	case "raw":
		return b.raw(ctx, c)
	case "delete":
		return b.delete(ctx, c)
	}
	return reply{}, errors.New("no such operation")
}

// profileTo keeps the profiler running into a file, or stops it if path is empty.
func (b *bench) profileTo(path string) (err error) {
	if b.profile != nil && b.profile.Name() != path {
		pprof.StopCPUProfile()
		err, b.profile = b.profile.Close(), nil
	}
	if err != nil || b.profile != nil || path == "" {
		return err
	}
	if b.profile, err = os.Create(path); err != nil {
		return err
	}
	return pprof.StartCPUProfile(b.profile)
}
