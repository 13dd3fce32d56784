package auth

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// recheckEvery is how stale a watched value can be.
const recheckEvery = time.Second

// A watched is a value made from files, and made again when they change. It
// compares contents, since times and notifications miss the swapped links of a
// mounted secret, and it looks only when used, so it needs no goroutine.
type watched[T any] struct {
	paths []string
	parse func(contents [][]byte) (*T, error)
	log   *slog.Logger

	value atomic.Pointer[T]
	due   atomic.Pointer[time.Time]

	mu        sync.Mutex
	contents  [][]byte // of value
	complaint string   // the last one logged
}

func watch[T any](paths []string, log *slog.Logger, parse func([][]byte) (*T, error)) (*watched[T], error) {
	w := &watched[T]{paths: paths, parse: parse, log: log}
	w.due.Store(new(time.Now().Add(recheckEvery)))
	_, err := w.loadLocked()
	return w, err
}

// get returns the last good value.
func (w *watched[T]) get() *T {
	if time.Until(*w.due.Load()) <= 0 {
		w.refresh()
	}
	return w.value.Load()
}

// refresh makes other callers wait, or after a quiet hour they would get an
// hour-old answer.
func (w *watched[T]) refresh() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Until(*w.due.Load()) > 0 {
		return
	}
	changed, err := w.loadLocked()
	w.due.Store(new(time.Now().Add(recheckEvery)))
	switch {
	case err == nil:
		if w.complaint = ""; changed {
			w.log.Info("reloaded", "files", strings.Join(w.paths, ", "))
		}
	case err.Error() != w.complaint:
		w.complaint = err.Error()
		w.log.Error("cannot reload, so the last good version stays in force", "error", err)
	}
}

func (w *watched[T]) loadLocked() (changed bool, err error) {
	contents := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if contents[i], err = os.ReadFile(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return false, nil
	}
	value, err := w.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(w.paths, ", "), err)
	}
	w.contents = contents
	w.value.Store(value)
	return true, nil
}
