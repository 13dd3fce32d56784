// Package terms is what all inverted indexes share: it turns rows of keys into a
// list of rows for each key, and stores those in a sorted dictionary.
//
// The dictionary is pages of entries, with each page's first key in the file's
// footer. Short lists lie in their page and long ones in blocks of their own, so any
// number of keys cost at most two waves of reads.
package terms

import (
	"encoding/binary"

	"example.com/grebe/index"
)

const (
	// MaxKey is the most bytes that a key may have.
	MaxKey = 256
	// MaxRows is the most rows that a segment may have.
	MaxRows = 1 << 22
	// Parts is how many strings of bytes an entry has. Each is read on its own.
	Parts = 2

	section     = "terms"
	pageBytes   = 16 << 10
	pageEntries = 1024
	// A part lies in its page if it is within both of these, and so is quick to decode each time.
	inlineBytes, inlineCount = 512, 256
)

// A Value is what is stored under a key.
type Value struct {
	// Count is the length of the key's list.
	Count int
	Parts [Parts][]byte
}

// work is about what it costs to read a list, in rows.
func work(count int) int { return count + 4 }

// A writer stores entries, given in ascending order of key.
type writer struct {
	file   *index.Writer
	blocks int
	note   []byte
	last   string
	draft
}

// A draft is the page being filled.
type draft struct {
	first                 string
	shared, added, counts []uint32
	sizes                 [Parts][]uint32
	suffixes, inline      []byte
	work                  int
}

func (w *writer) add(key string, v Value) error {
	shared := 0
	if len(w.counts) == 0 {
		w.first, w.last = key, ""
	}
	for shared < min(len(key), len(w.last)) && key[shared] == w.last[shared] {
		shared++
	}
	w.shared, w.added = append(w.shared, uint32(shared)), append(w.added, uint32(len(key)-shared))
	w.counts, w.suffixes = append(w.counts, uint32(v.Count)), append(w.suffixes, key[shared:]...)
	w.last, w.work = key, w.work+work(v.Count)
	for i, part := range v.Parts {
		if len(part) == 0 || len(part) <= inlineBytes && v.Count <= inlineCount {
			w.sizes[i], w.inline = append(w.sizes[i], uint32(len(part)+1)), append(w.inline, part...)
			continue
		}
		w.sizes[i], w.blocks = append(w.sizes[i], 0), w.blocks+1
		if err := w.file.Block(part); err != nil {
			return err
		}
	}
	if len(w.counts) == pageEntries || len(w.suffixes)+len(w.inline) >= pageBytes {
		return w.flush()
	}
	return nil
}

func (w *writer) flush() error {
	if len(w.counts) == 0 {
		return nil
	}
	head := binary.AppendUvarint(nil, uint64(len(w.counts)))
	for _, numbers := range append([][]uint32{w.shared, w.added, w.counts}, w.sizes[:]...) {
		head = Pack(head, numbers)
	}
	for _, n := range []int{w.blocks, w.work, len(w.first)} {
		w.note = binary.AppendUvarint(w.note, uint64(n))
	}
	err := w.file.Block(head, w.suffixes, w.inline)
	w.note, w.blocks, w.draft = append(w.note, w.first...), w.blocks+1, draft{}
	return err
}

func (w *writer) close() error {
	err := w.flush()
	w.file.Note(section, w.note)
	return err
}
