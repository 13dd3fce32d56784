package vortex

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/buffers"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/simd"
	"example.com/grebe/store"
)

const (
	// A window grows by this much rather than be followed by another: to read
	// and verify the bytes between costs less than a system call.
	maxGap = 4 << 10
	// From this size on, it pays to split a range so that most of it needs no copy.
	minSplit = 16 << 10
	// Offsets and bitmaps up to this size are fetched whole for the cache.
	maxCached = 128 << 10
)

// A fetch fills byte slices from a file's buffers, in waves of one request each.
// A wave reads whole blocks, verifies them, and runs the steps that waited for
// it, which may ask for more.
type fetch struct {
	file    *codecs.File
	caching bool
	err     error // set by a step that fails

	windows  []window
	excerpts []excerpt
	steps    []func()

	ranges    []store.Range
	spanSpace []span
	borrowed  []*memory.Buffer
}

// A window is whole blocks of a buffer. Until its wave starts, one without data
// can still grow, and may end within a block.
type window struct {
	buffer     *buffer
	start, end int
	firstBlock int
	data       []byte
	keep       bool // data is for the cache
}

// An excerpt is a part of a window that is wanted elsewhere.
type excerpt struct {
	window, start int
	dst           []byte
}

// A take needs several slices as long as its rows, so they are reused.
var fetches = sync.Pool{New: func() any { return new(fetch) }}

func newFetch(file *codecs.File) *fetch {
	f := fetches.Get().(*fetch)
	f.file = file
	return f
}

func (f *fetch) close() {
	for _, b := range f.borrowed {
		b.Release()
	}
	*f = fetch{
		windows: emptied(f.windows), excerpts: emptied(f.excerpts), ranges: emptied(f.ranges),
		spanSpace: f.spanSpace[:0], borrowed: emptied(f.borrowed),
	}
	fetches.Put(f)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// scratch returns n dirty bytes that last until close.
func (f *fetch) scratch(n int) []byte {
	b := buffers.Dirty(n)
	f.borrowed = append(f.borrowed, b)
	return b.Bytes()
}

// spans returns an empty slice with room for n, which lasts until close.
func (f *fetch) spans(n int) []span {
	used := len(f.spanSpace)
	f.spanSpace = slices.Grow(f.spanSpace, n)[:used+n]
	return f.spanSpace[used : used : used+n]
}

// want asks for the len(dst) bytes at start in b. Whole blocks go straight to
// dst, and parts of blocks by way of scratch memory.
func (f *fetch) want(b *buffer, start int, dst []byte) {
	if len(dst) == 0 {
		return
	}
	end := start + len(dst)
	if last := f.last(b); last != nil && last.data == nil && last.start <= start && end <= last.end+maxGap {
		last.end = max(last.end, end)
		f.excerpt(start, dst)
		return
	}
	first := start / b.block
	w := window{buffer: b, start: first * b.block, end: end, firstBlock: first}
	switch {
	case w.start == start && b.blockEnd(end) == end:
		w.data = dst
		f.windows = append(f.windows, w)
	case len(dst) >= max(minSplit, 3*b.block):
		head, tail := b.blockEnd(start)-start, end/b.block*b.block-start
		f.want(b, start, dst[:head])
		f.want(b, start+head, dst[head:tail])
		f.want(b, start+tail, dst[tail:])
	default:
		f.windows = append(f.windows, w)
		f.excerpt(start, dst)
	}
}

// excerpt asks for a part of the latest window.
func (f *fetch) excerpt(start int, dst []byte) {
	f.excerpts = append(f.excerpts, excerpt{len(f.windows) - 1, start, dst})
}

// wantCached is want for offsets and bitmaps, which may be in memory already.
func (f *fetch) wantCached(b *buffer, start int, dst []byte) {
	if b.resident != nil {
		copy(dst, b.resident[start:])
	} else if cached := b.cached.Get(f.file.Cache); cached != nil {
		copy(dst, (*cached)[start:])
	} else if f.caching && b.size <= maxCached {
		if f.last(b) == nil {
			f.windows = append(f.windows, window{buffer: b, end: b.size, data: make([]byte, b.size), keep: true})
		}
		f.excerpt(start, dst)
	} else {
		f.want(b, start, dst)
	}
}

// blockEnd returns the first border between blocks at or after a position.
func (b *buffer) blockEnd(position int) int { return min(ceilDiv(position, b.block)*b.block, b.size) }

// last returns the latest window if it is onto b.
func (f *fetch) last(b *buffer) *window {
	if n := len(f.windows); n > 0 && f.windows[n-1].buffer == b {
		return &f.windows[n-1]
	}
	return nil
}

// mark notes what has been asked for so far.
func (f *fetch) mark() int { return len(f.windows) }

// after runs step once all that was asked for since mark has arrived. If that
// needed no I/O, what the step asks for still joins the current wave.
func (f *fetch) after(mark int, step func()) {
	if len(f.windows) == mark {
		step()
	} else {
		f.steps = append(f.steps, step)
	}
}

// run fetches waves until nothing more is wanted.
func (f *fetch) run(ctx context.Context) error {
	for f.err == nil && len(f.windows) > 0 {
		if err := f.wave(ctx); err != nil {
			return err
		}
		steps := f.steps
		f.windows, f.excerpts, f.ranges, f.steps = emptied(f.windows), emptied(f.excerpts), emptied(f.ranges), nil
		for _, step := range steps {
			step()
		}
	}
	return f.err
}

func (f *fetch) wave(ctx context.Context) error {
	f.place()
	if err := f.file.Read(ctx, f.ranges); err != nil {
		return err
	}
	var verifier checksum.Verifier
	for i := range f.windows {
		w := &f.windows[i]
		verifier.Add(w.data, w.buffer.block, w.buffer.sums[w.firstBlock:])
	}
	if !verifier.OK() {
		return f.file.Damaged("a block of its data fails its checksum")
	}
	for _, e := range f.excerpts {
		w := &f.windows[e.window]
		copy(e.dst, w.data[e.start-w.start:])
	}
	for i := range f.windows {
		if w := &f.windows[i]; w.keep {
			data := w.data
			w.buffer.cached.Put(f.file.Cache, &data, len(data))
		}
	}
	return nil
}

// place gives scratch memory to the windows that have none, and lists the ranges.
func (f *fetch) place() {
	size := 0
	for i := range f.windows {
		if w := &f.windows[i]; w.data == nil {
			w.end = w.buffer.blockEnd(w.end)
			size += w.end - w.start
		}
	}
	var scratch []byte
	if size > 0 {
		scratch = f.scratch(size)
	}
	for i := range f.windows {
		w := &f.windows[i]
		if w.data == nil {
			w.data, scratch = scratch[:w.end-w.start], scratch[w.end-w.start:]
		}
		simd.Prefetch(arrow.GetBytes(w.buffer.sums[w.firstBlock:][:1]))
		f.ranges = append(f.ranges, store.Range{Offset: w.buffer.offset + int64(w.start), Buf: w.data})
	}
}
