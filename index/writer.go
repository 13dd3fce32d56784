package index

import (
	"encoding/binary"
	"encoding/json"
	"io"

	"example.com/grebe/codecs"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
)

const (
	magic = "GRBINDEX"
	// MaxBlock is the most bytes that a block, or a file's footer, may take.
	MaxBlock = 1 << 30
	// An entry of the block table is a size and a checksum.
	entrySize = 8
	// Notes start at multiples of this, so they can be viewed as arrays of numbers.
	noteAlignment = 64
)

// A Format names a kind of segment and the version of its layout.
type Format struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
}

// A Section is a run of blocks. Blocks are numbered through the whole file, so
// one read can span sections.
type Section struct {
	First int `json:"first"`
	Len   int `json:"len"`
}

// The directory ends the footer, and says what else the file holds.
type directory struct {
	Format
	Blocks   int                `json:"blocks"`
	Sections map[string]Section `json:"sections"`
	Notes    map[string][2]int  `json:"notes"` // start and end within the footer
	Header   json.RawMessage    `json:"header"`
}

// A Writer streams a segment's file: blocks, which a reader fetches as it needs
// them, and then a footer, which it fetches on opening.
type Writer struct {
	out          codecs.Sealer
	dir          directory
	section      string
	notes, table []byte
}

// NewWriter starts a file on w.
func NewWriter(w io.Writer, format Format) *Writer {
	return &Writer{
		out: codecs.Sealer{W: w},
		dir: directory{Format: format, Sections: map[string]Section{}, Notes: map[string][2]int{}},
	}
}

// Section starts the section that the next blocks belong to. Each name is used once.
func (w *Writer) Section(name string) {
	w.section, w.dir.Sections[name] = name, Section{First: w.dir.Blocks}
}

// Block writes the parts, one after another, as the section's next block.
func (w *Writer) Block(parts ...[]byte) error {
	size, sum := 0, uint32(0)
	for _, part := range parts {
		if size += len(part); size > MaxBlock {
			return errs.Invalid("a block of index section %q takes over %d bytes", w.section, MaxBlock)
		}
		sum = checksum.Update(sum, part)
		if _, err := w.out.Write(part); err != nil {
			return err
		}
	}
	w.table = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(w.table, uint32(size)), sum)
	w.dir.Blocks++
	section := w.dir.Sections[w.section]
	section.Len++
	w.dir.Sections[w.section] = section
	return nil
}

// Note puts a copy of data in the footer. It is for what every search needs.
func (w *Writer) Note(name string, data []byte) {
	w.notes = append(w.notes, make([]byte, -len(w.notes)&(noteAlignment-1))...)
	w.dir.Notes[name] = [2]int{len(w.notes), len(w.notes) + len(data)}
	w.notes = append(w.notes, data...)
}

// Close writes the footer, with header as JSON. It does not close the underlying writer.
func (w *Writer) Close(header any) (_ codecs.Seal, err error) {
	if w.dir.Header, err = json.Marshal(header); err != nil {
		return codecs.Seal{}, err
	}
	dir, err := json.Marshal(w.dir)
	if err != nil {
		return codecs.Seal{}, err
	}
	footer := append(append(w.notes, w.table...), dir...)
	footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(dir))), magic...)
	if len(footer) > MaxBlock {
		return codecs.Seal{}, errs.Invalid("the footer of an index takes over %d bytes", MaxBlock)
	}
	w.out.StartTail()
	_, err = w.out.Write(footer)
	return w.out.Seal(), err
}
