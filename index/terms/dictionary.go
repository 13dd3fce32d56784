package terms

import (
	"context"
	"slices"
	"sort"
	"strings"

	"example.com/grebe/index"
)

// A Dictionary finds the entries of a file. It is safe for concurrent use.
type Dictionary struct {
	file  *index.Reader
	pages *index.Blocks[page]
	// For each page: its first key, its block, and the work of all pages before it.
	firsts []string
	blocks []int
	before []int
}

type page struct {
	keys   string
	ends   []uint32 // of each key
	counts []uint32
	inline []byte
	places [][Parts]place
}

// A place is a range of a page's inline bytes, or if size is negative, a block.
type place struct{ at, size int32 }

// An Entry is a key's place in a dictionary. The zero Entry is that of a missing key.
type Entry struct {
	page *page
	i    int
}

// Count returns the length of the entry's list.
func (e Entry) Count() int {
	if e.page == nil {
		return 0
	}
	return int(e.page.counts[e.i])
}

// Inline returns a part, if it lies in the entry's page.
func (e Entry) Inline(part int) (data []byte, ok bool) {
	if p := e.page.places[e.i][part]; p.size >= 0 {
		return e.page.inline[p.at:][:p.size], true
	}
	return nil, false
}

// Open reads the dictionary's note. It asks nothing of the store.
func Open(file *index.Reader) (*Dictionary, error) {
	t := &Dictionary{file: file, before: []int{0}}
	t.pages = index.NewBlocks(file, section, t.decode)
	d := NewDecoder(file.Note(section))
	for len(d.rest) > 0 && !d.damaged {
		n, block, work := len(t.blocks), d.number(t.pages.Len()-1), d.number(pageEntries*work(MaxRows))
		first := string(d.Bytes(d.number(MaxKey)))
		d.Check(n == 0 || t.blocks[n-1] < block && t.firsts[n-1] < first)
		t.firsts, t.blocks, t.before = append(t.firsts, first), append(t.blocks, block), append(t.before, t.before[n]+work)
	}
	if !d.Done() {
		return nil, file.Damaged("its list of pages is malformed")
	}
	return t, nil
}

// Footprint is the memory that the dictionary, its file and its lists hold outside the cache.
func (t *Dictionary) Footprint() int {
	return 2*t.file.Footprint() + 32*len(t.blocks) + 16*(1+Parts)*t.pages.Len()
}

func (t *Dictionary) decode(block int, data []byte) (*page, int, error) {
	d, p := NewDecoder(data), new(page)
	n := d.number(pageEntries)
	shared, added := d.Unpack(nil, n), d.Unpack(nil, n)
	p.counts, p.ends, p.places = d.Unpack(nil, n), make([]uint32, n), make([][Parts]place, n)
	var sizes [Parts][]uint32
	for i := range sizes {
		sizes[i] = d.Unpack(nil, n)
	}
	var keys strings.Builder
	key := make([]byte, 0, MaxKey)
	for i := 0; i < n && d.Check(true) && d.Check(int(shared[i]) <= len(key) && int(shared[i])+int(added[i]) <= MaxKey); i++ {
		key = append(key[:shared[i]], d.Bytes(int(added[i]))...)
		keys.Write(key)
		p.ends[i] = uint32(keys.Len())
		d.Check(p.counts[i] > 0 && p.counts[i] <= MaxRows)
	}
	// Parts that are not inline have the blocks just before the page.
	at, next := len(d.rest), block
	for i := n - 1; i >= 0 && !d.damaged; i-- {
		for part := Parts - 1; part >= 0; part-- {
			if size := int(sizes[part][i]) - 1; size < 0 {
				next--
				p.places[i][part] = place{int32(next), -1}
			} else {
				at -= size
				p.places[i][part] = place{int32(at), int32(size)}
			}
		}
	}
	if !d.Check(at == 0 && next >= 0) {
		return nil, 0, t.file.Damaged("the page in block %d is malformed", block)
	}
	p.keys, p.inline = keys.String(), d.rest
	return p, len(data) + keys.Cap() + (8+8*Parts)*n, nil
}

func (p *page) key(i int) string {
	if i == 0 {
		return p.keys[:p.ends[0]]
	}
	return p.keys[p.ends[i-1]:p.ends[i]]
}

// seek returns the first entry at or after a key.
func (p *page) seek(key string) int {
	return sort.Search(len(p.ends), func(i int) bool { return p.key(i) >= key })
}

// pageOf returns the page that would hold a key, or for one before all others, the first.
func (t *Dictionary) pageOf(key string) int {
	i, found := slices.BinarySearch(t.firsts, key)
	if found {
		return i
	}
	return max(i-1, 0)
}

// load returns blocks in the order asked, and reads a repeated one once.
func load[T any](ctx context.Context, from *index.Blocks[T], blocks []int) ([]*T, error) {
	distinct := slices.Clone(blocks)
	slices.Sort(distinct)
	distinct = slices.Compact(distinct)
	loaded, err := from.Load(ctx, distinct...)
	if err != nil {
		return nil, err
	}
	values := make([]*T, len(blocks))
	for i, block := range blocks {
		at, _ := slices.BinarySearch(distinct, block)
		values[i] = loaded[at]
	}
	return values, nil
}

// Find returns the entry of each key.
func (t *Dictionary) Find(ctx context.Context, keys []string) ([]Entry, error) {
	entries, blocks := make([]Entry, len(keys)), make([]int, len(keys))
	if len(t.blocks) == 0 {
		return entries, nil
	}
	for i, key := range keys {
		blocks[i] = t.blocks[t.pageOf(key)]
	}
	pages, err := load(ctx, t.pages, blocks)
	for i, p := range pages {
		if at := p.seek(keys[i]); at < len(p.ends) && p.key(at) == keys[i] {
			entries[i] = Entry{p, at}
		}
	}
	return entries, err
}

// A Span is the keys from one up to, but not including, another.
type Span = struct{ From, To string }

// Within returns the entries in some spans, or false if their lists would cost more
// than a budget of rows to read. It mostly knows that before it reads a page.
func (t *Dictionary) Within(ctx context.Context, spans []Span, budget int) (entries []Entry, ok bool, _ error) {
	if len(t.blocks) == 0 {
		return nil, true, nil
	}
	const seek = 16
	left, inner := budget-seek*len(spans), 0
	var blocks, owners []int
	for i, s := range spans {
		if s.To <= max(s.From, t.firsts[0]) {
			continue
		}
		first, last := t.pageOf(s.From), t.pageOf(s.To)
		if inner += max(t.before[last]-t.before[first+1], 0); inner > left {
			return nil, false, nil
		}
		for _, block := range t.blocks[first : last+1] {
			blocks, owners = append(blocks, block), append(owners, i)
		}
	}
	pages, err := load(ctx, t.pages, blocks)
	for k, p := range pages {
		for i, end := p.seek(spans[owners[k]].From), p.seek(spans[owners[k]].To); i < end; i++ {
			if left -= work(int(p.counts[i])); left < 0 {
				return nil, false, nil
			}
			entries = append(entries, Entry{p, i})
		}
	}
	return entries, true, err
}

// Lists decodes one part of a dictionary's entries, and caches the long ones.
type Lists[T any] struct {
	file   *index.Reader
	part   int
	decode func(d *Decoder) (value *T, size int)
	blocks *index.Blocks[T]
}

// NewLists returns the lists in a part. What decode returns may keep the decoder's bytes.
func NewLists[T any](t *Dictionary, part int, decode func(d *Decoder) (value *T, size int)) *Lists[T] {
	l := &Lists[T]{file: t.file, part: part, decode: decode}
	l.blocks = index.NewBlocks(t.file, section, l.checked)
	return l
}

func (l *Lists[T]) checked(_ int, data []byte) (*T, int, error) {
	d := NewDecoder(data)
	if value, size := l.decode(d); d.Done() {
		return value, size, nil
	}
	return nil, 0, l.file.Damaged("a list of %d bytes is malformed", len(data))
}

// Load returns the list of each entry, or nil for a missing one, in one call to the store.
func (l *Lists[T]) Load(ctx context.Context, entries []Entry) (lists []*T, err error) {
	lists = make([]*T, len(entries))
	var blocks, owners []int
	for i, e := range entries {
		if e.page == nil {
			continue
		}
		if data, ok := e.Inline(l.part); !ok {
			blocks, owners = append(blocks, int(e.page.places[e.i][l.part].at)), append(owners, i)
		} else if lists[i], _, err = l.checked(0, data); err != nil {
			return nil, err
		}
	}
	loaded, err := load(ctx, l.blocks, blocks)
	for k, list := range loaded {
		lists[owners[k]] = list
	}
	return lists, err
}
